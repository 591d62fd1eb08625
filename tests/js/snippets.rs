//! The snippet library.

use serde_json::json;

use super::{engines, output, run, setup};
use crate::support::{Reply, Server, assert_contains};

fn save(server: &Server, name: &str, body: &str) -> Reply {
    server.call("save_snippet", json!({"name": name, "code": format!("/** @description About {name} */\n{body}")}))
}

#[test]
fn snippets_are_saved_listed_read_and_deleted() {
    let setup = setup("auto", "");
    let code = "/** @description Fetches JSON from a URL */\nexport async function fetchJson(url: string) {\n  const res = await fetch(url);\n  return res.json();\n}";
    assert_eq!(setup.start().call("list_snippets", json!({})).ok()["snippets"], json!([]));
    setup.start().call("save_snippet", json!({"name": "fetch-json", "code": code})).ok();

    let (server, name) = (setup.start(), json!({"name": "fetch-json"}));
    let description = "Fetches JSON from a URL";
    let listed = server.call("list_snippets", json!({})).ok();
    assert_eq!(listed["snippets"], json!([{"name": "fetch-json", "description": description}]));
    let read = server.call("get_snippet", name.clone()).ok();
    assert_eq!(read.structured, json!({"name": "fetch-json", "description": description, "code": code}));
    let user = "// @use-snippet: fetch-json\nconsole.log(fetchJson.name)";
    assert_eq!(output(&server, user), "fetchJson\n");

    assert_eq!(server.call("delete_snippet", name.clone()).ok()["success"], true);
    for reply in [server.call("get_snippet", name.clone()), server.call("delete_snippet", name), run(&server, user)] {
        assert_contains(reply.error(), "the snippet `fetch-json` was not found");
    }
}

#[test]
fn a_bad_snippet_is_refused_and_the_old_one_stays() {
    let server = setup("auto", "").start();
    save(&server, "kept", "export const a = 1").ok();
    for (name, code, error) in [
        ("kept", "export const a = 2", "needs a JSDoc comment"),
        ("kept", "/** @description */ export const a = 2", "needs a JSDoc comment"),
        ("kept", "/** @description d */\nexport const a = ;", "at [snippet kept].ts:2:18\nline 2: export const a = ;"),
        ("kept", "/** @description d */\n// @use-snippet: ../x", "\"../x\" is not a valid snippet name"),
        ("../kept", "/** @description d */", "not a valid snippet name"),
        ("a.b", "/** @description d */", "not a valid snippet name"),
        ("", "/** @description d */", "not a valid snippet name"),
    ] {
        assert_contains(server.call("save_snippet", json!({"name": name, "code": code})).error(), error);
    }
    for tool in ["get_snippet", "delete_snippet"] {
        assert_contains(server.call(tool, json!({"name": "../snippets/kept"})).error(), "not a valid snippet name");
    }
    assert_eq!(output(&server, "// @use-snippet: kept\nconsole.log(a)"), "1\n");
}

#[test]
fn snippets_are_modules_that_use_each_other() {
    for engine in engines() {
        let setup = setup(engine, "");
        setup.workspace_file("rate.ts", "export default 10");
        let server = setup.start();
        for (name, body) in [
            ("base", "console.log('loaded');\nconst helper = 1;\nexport const one = helper;\nexport type Id = number;"),
            ("left", "// @use-snippet: base\nconst helper = 2;\nexport const left: Id = one + helper, both = 'l';"),
            (
                "right",
                "// @use-snippet: base\nimport rate from './rate';\nexport default function right() { return rate }\nexport const both = 'r';",
            ),
            ("faulty", "type T = 1;\nexport function fail(): T {\n  throw new Error('inside');\n}"),
        ] {
            save(&server, name, body).ok();
        }
        let uses = "// @use-snippet: left\n  //@use-snippet:right \r\n";
        for (code, expected) in [
            ("console.log(left, right(), typeof helper)", "loaded\n3 10 undefined\n"),
            ("const both = 'mine', left = 0; console.log(both, left, require('path').sep)", "loaded\nmine 0 /\n"),
        ] {
            assert_eq!(output(&server, &format!("{uses}{code}")), expected, "{engine}");
        }
        assert_contains(run(&server, &format!("{uses}both")).error(), "`left` and `right` both export `both`");
        let failed = run(&server, "// @use-snippet: base\n// @use-snippet: faulty\nconst id: Id = one;\nfail()");
        assert_contains(failed.error(), "Error: inside\n    at fail ([snippet faulty].ts:4:");
        assert!(failed.str("error").ends_with("\nline 4: fail()"), "{}", failed.text);

        save(&server, "base", "export const one = 100").ok();
        assert_eq!(output(&server, "// @use-snippet: left\nconsole.log(left)"), "102\n");
        let write = "require('fs').writeFileSync(process.env.HEIMDALL_SNIPPETS + '/base.ts', '')";
        assert_contains(run(&server, write).error(), if server.tier() == "landlock" { "EACCES" } else { "EROFS" });
    }
}

#[test]
fn a_cycle_is_reported_with_its_path() {
    let server = setup("auto", "").start();
    assert_contains(save(&server, "a", "// @use-snippet: b").ok().str("warning"), "`b`, which `a` uses, was not found");
    save(&server, "b", "// @use-snippet: c").ok();
    assert_contains(save(&server, "c", "// @use-snippet: a").ok().str("warning"), "c -> a -> b -> c");
    assert_contains(run(&server, "// @use-snippet: a").error(), "circular snippet dependency: a -> b -> c -> a");
}

#[test]
fn the_replaced_servers_folder_works_as_it_is() {
    let setup = setup("auto", "");
    let code = "\u{feff}/**\r\n * @description Formats\r\n * a date\r\n * @param at when\r\n */\r\nexport const formatDate = (at: number) => new Date(at).toISOString();\r\n";
    setup.file("old/snippets/format-date.ts", code);
    setup.file("old/snippets/notes.txt", "not a snippet");
    let folder = setup.root().join("old");
    let server = setup.clone().env("BUN_RUNNER_DATA_DIR", &folder).start();
    let listed = server.call("list_snippets", json!({})).ok();
    assert_eq!(listed["snippets"], json!([{"name": "format-date", "description": "Formats a date"}]));
    assert_eq!(
        output(&server, "// @use-snippet: format-date\nconsole.log(formatDate(0))"),
        "1970-01-01T00:00:00.000Z\n"
    );
    save(&server, "new", "export {}").ok();
    assert_eq!(
        std::fs::read_to_string(folder.join("snippets/new.ts")).unwrap(),
        "/** @description About new */\nexport {}"
    );
}
