//! What programs can do on each engine.

use std::path::Path;

use serde_json::json;

use super::{engines, has_bun, output, run, setup};
use crate::support::{Finished, Setup, assert_contains, binary};

#[test]
fn programs_print_what_they_print_on_unconfined_bun() {
    if !has_bun() {
        return;
    }
    let servers = ["bun", "quickjs"].map(|engine| (engine, setup(engine, "").start()));
    let programs = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/js/programs")).unwrap();
    let programs: Vec<_> = programs.map(|entry| entry.unwrap().path()).collect();
    assert!(programs.len() >= 9);
    for program in programs {
        let (code, outside) = (std::fs::read_to_string(&program).unwrap(), Setup::new());
        let file = outside.file("program.ts", &code);
        let expected = Finished::of(outside.program("bun").arg(file).current_dir(outside.root()), "");
        assert_ne!(expected.ok(), "");
        for (engine, server) in &servers {
            let reply = run(server, &code).ok();
            assert_eq!(reply.str("output"), expected.stdout, "{} on {engine}", program.display());
            assert_eq!(reply.str("stderr"), expected.stderr, "{} on {engine}", program.display());
        }
    }
}

#[test]
fn the_engine_in_force_is_named() {
    for engine in engines() {
        let server = setup(engine, "").start();
        assert_eq!(server.call("sandbox_status", json!({})).ok()["js_engine"], engine);
        let tool = server.tools().into_iter().find(|tool| tool["name"] == "run_code").unwrap();
        assert_contains(tool["description"].as_str().unwrap(), &format!("Engine: {engine}"));
        let reply = server.call("run_code", json!({"code": "console.log('Hello, world!')", "timeout": 30000}));
        let expected =
            json!({"success": true, "output": "Hello, world!\n", "stderr": "", "error": null, "exitCode": 0});
        assert_eq!(reply.structured, expected);
    }
}

#[test]
fn without_bun_the_built_in_engine_serves_unless_bun_was_asked_for() {
    let no_bun = |setup: Setup| {
        let empty = setup.root().join("home");
        setup.env("PATH", empty).start()
    };
    assert_eq!(output(&no_bun(setup("auto", "")), "console.log(typeof Bun)"), "undefined\n");
    assert_contains(run(&no_bun(setup("bun", "")), "1").error(), "Bun was not found; install Bun");
}

#[test]
fn jobs_share_no_state_and_no_random_numbers() {
    for engine in engines() {
        let server = setup(engine, "").start();
        let code = "console.log(globalThis.left, Math.random(), crypto.randomUUID()); globalThis.left = 1";
        let printed: Vec<String> = (0..4).map(|_| output(&server, code)).collect();
        let words: std::collections::BTreeSet<&str> = printed.iter().flat_map(|line| line.split_whitespace()).collect();
        assert!(printed.iter().all(|line| line.starts_with("undefined ")), "{printed:?}");
        assert_eq!(words.len(), 1 + 2 * printed.len(), "{printed:?}");
    }
}

#[test]
fn a_waiting_engine_sees_the_workspace_as_it_is_now() {
    for engine in engines() {
        let setup = setup(engine, "");
        let server = setup.start();
        for round in 0..4 {
            // The spare for the next call already exists.
            setup.workspace_file(&format!("new{round}.ts"), "export { value } from './lib/changing';");
            setup.workspace_file("lib/changing.ts", format!("export const value: number = {round};"));
            let code = format!("import {{ value }} from './new{round}'; console.log(value)");
            assert_eq!(output(&server, &code), format!("{round}\n"), "{engine}");
        }
    }
}

#[test]
fn settings_left_in_the_workspace_change_nothing() {
    if !has_bun() {
        return;
    }
    let setup = setup("bun", "");
    setup.workspace_file("bunfig.toml", "preload = ['./preload.ts']");
    setup.workspace_file("preload.ts", "console.log('preloaded')");
    setup.workspace_file(".env", "LEFT=behind");
    let (server, code) = (setup.start(), "console.log(process.env.LEFT)");
    assert_eq!(server.bash(&format!("bun -e '{code}'")).ok()["stdout"], "preloaded\nbehind\n");
    assert_eq!(server.bash(&format!("js-exec -c '{code}'")).ok()["stdout"], "undefined\n");
    for _ in 0..3 {
        assert_eq!(output(&server, code), "undefined\n");
    }
}

#[test]
fn bun_has_its_own_apis() {
    if !has_bun() {
        return;
    }
    let setup = setup("bun", "");
    setup.workspace_file("worker.ts", "postMessage('from a worker')");
    let server = setup.start();
    let wasm = "0061736d0100000001070160027f7f017f030201000707010361646400000a09010700200020016a0b";
    let add = format!(
        "console.log((await WebAssembly.instantiate(Buffer.from('{wasm}', 'hex'))).instance.exports.add(2, 3))"
    );
    for (code, expected) in [
        ("await Bun.write('a.txt', 'hi'); console.log(await Bun.file('a.txt').text())", "hi\n"),
        ("console.log((await Bun.$`echo a b | tr a-z A-Z`.text()).trim())", "A B\n"),
        ("console.log(String(require('child_process').execSync('bun -p 1+1; cat')).trim())", "2\n"),
        (
            "import { Database } from 'bun:sqlite'; console.log(new Database('a.db').query('select 4').values()[0][0])",
            "4\n",
        ),
        ("import z from 'node:zlib'; console.log(String(z.gunzipSync(z.gzipSync('zip'))))", "zip\n"),
        (
            "const w = new Worker('./worker.ts'); w.onmessage = (e) => { console.log(e.data); w.terminate() }",
            "from a worker\n",
        ),
        (
            "console.log(new Intl.NumberFormat('de').format(1234.5), JSON.stringify(await Bun.stdin.text()))",
            "1.234,5 \"\"\n",
        ),
        (&add, "5\n"),
    ] {
        assert_eq!(output(&server, code), expected, "{code}");
    }
}

#[test]
fn what_the_built_in_engine_lacks_is_an_error_that_says_how_to_get_bun() {
    let server = setup("quickjs", "").start();
    for (code, lacking) in [
        ("import _ from 'lodash'; _.chunk", "The module \"lodash\""),
        ("require('node:child_process')", "The module \"node:child_process\""),
        ("import { watch } from 'node:fs'; watch", "watch of node:fs"),
        ("require('fs').createReadStream('a')", "fs.createReadStream"),
        ("require('fs').statSync('.', { bigint: true })", "The option bigint of fs.stat"),
        ("require('crypto').createHash('sha3-256')", "The hash sha3-256"),
        ("import * as util from 'node:util'; util.styleText('red', 'a')", "util.styleText"),
        ("const logged = () => {};\n@logged class A {}", "A decorator"),
        ("process.memoryUsage()", "process.memoryUsage"),
        ("Bun.file('a')", "Bun"),
        ("new Intl.NumberFormat()", "Intl"),
        ("new Date().toLocaleDateString()", "Date's toLocaleDateString"),
        ("(1000).toLocaleString('de')", "toLocaleString for de"),
        ("(1).toLocaleString('en-US', { style: 'percent' })", "The option style of toLocaleString"),
        ("'é'.localeCompare('f')", "localeCompare of text that is not plain ASCII"),
    ] {
        let expected = format!("{lacking} is not available in the built-in quickjs engine. To use it, install Bun");
        assert_contains(run(&server, code).error(), &expected);
    }
}

#[test]
fn showing_an_iterator_does_not_use_it_up() {
    let code = "const keys = new Set([1, 2]).keys(); keys.next(); console.log(keys); console.log([...keys])";
    assert_eq!(output(&setup("quickjs", "").start(), code), "SetIterator {\n  2,\n}\n[ 2 ]\n");
}

#[test]
fn code_runs_in_the_background() {
    for engine in engines() {
        let server = setup(engine, "").start();
        let started = server.call("run_code", json!({"code": "console.log(await 1)", "background": true})).ok();
        let ended = server.call("job", json!({"id": started["job"], "wait": 120_000})).ok();
        assert_eq!((&ended["running"], &ended["output"]), (&json!(false), &json!("1\n")));
    }
}

#[test]
fn jobs_cannot_read_outside_the_workspace() {
    for engine in engines() {
        let setup = setup(engine, "");
        setup.workspace_file("inside.txt", "open");
        let (outside, server) = (setup.file("outside.txt", "private"), setup.start());
        let read = |path: &str| {
            output(
                &server,
                &format!(
                    "try {{ console.log(require('fs').readFileSync({path:?}, 'utf8')) }} catch (e) {{ console.log(e.code) }}"
                ),
            )
        };
        assert_eq!(read("inside.txt"), "open\n");
        assert_eq!(read(outside.to_str().unwrap()), if server.tier() == "landlock" { "EACCES\n" } else { "ENOENT\n" });
    }
}

#[test]
fn the_shell_has_js_exec() {
    for engine in engines() {
        let setup = setup(engine, "");
        setup.workspace_file("test", "const words: string[] = process.argv.slice(2); console.log(words.join('+'))");
        let server = setup.start();
        for (command, expected) in [
            ("js-exec -c 'console.log(6 * 7 as number, process.argv.slice(1))' a", "42 [ \"a\" ]\n"),
            ("js-exec test a --b", "a+--b\n"),
            ("echo 'console.log(await 1)' | js-exec", "1\n"),
            ("echo piped | js-exec -c 'console.log(require(\"fs\").readFileSync(0, \"utf8\").trim())'", "piped\n"),
            ("js-exec -c 'process.exit(3)'; echo $?", "3\n"),
            ("js-exec -c 'throw new Error(\"bo\" + \"om\")' 2>&1 >/dev/null | grep -ci 'error: boom'", "1\n"),
        ] {
            assert_eq!(server.bash(command).ok()["stdout"], expected, "{command} on {engine}");
        }
    }
}

#[test]
fn the_command_line_and_the_standalone_worker_run_both_engines() {
    let code = "console.log(typeof Bun as string);\nthrow new Error('boom')";
    for engine in engines() {
        let setup = setup(engine, "");
        let standalone = |tier| {
            let mut worker = setup.program(binary("heimdall-worker-js"));
            Finished::of(worker.args(["--runtime", engine, "--tier", tier]), code)
        };
        for finished in [setup.run(&["run", "js", code]), standalone("auto"), standalone("landlock")] {
            assert_eq!(finished.stdout, if engine == "bun" { "object\n" } else { "undefined\n" }, "{finished:?}");
            assert_contains(&finished.stderr, "Error: boom\n    at [code].ts:2:");
            assert_eq!(finished.code, Some(1));
        }
        let exited = setup.run(&["run", "js", "process.exit(7)"]);
        assert_eq!((exited.code, exited.stderr.contains("exited")), (Some(7), false));
    }
}
