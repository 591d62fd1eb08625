//! `typecheck: true`, with the real compiler served by a registry of our own.

use serde_json::json;

use super::registry::Registry;
use super::{engines, setup};
use crate::support::{assert_contains, skip};

/// Serves the compiler and the type definitions that are installed beside the `tsc` on `PATH`.
fn registry_with_compiler() -> Option<Registry> {
    let tsc = which::which("tsc").ok()?.canonicalize().ok()?;
    let modules = tsc.ancestors().nth(3)?;
    let native = std::fs::read_dir(modules.join("@typescript")).ok()?.flatten().map(|entry| entry.path());
    let nested = Some(modules.join("@types/node/node_modules/undici-types")).filter(|folder| folder.is_dir());
    let others =
        ["typescript", "@types/bun", "@types/node", "bun-types", "undici-types"].map(|name| modules.join(name));
    let registry = others.iter().all(|folder| folder.is_dir()).then(Registry::start)?;
    native.chain(others).chain(nested).for_each(|folder| registry.publish_folder(&registry, &folder));
    Some(registry)
}

#[test]
fn code_with_type_errors_is_reported_by_line_and_not_run() {
    let Some(registry) = registry_with_compiler() else {
        return skip("the tsc on PATH is not TypeScript 7 with @types/bun beside it");
    };
    registry.publish("zod", "1.0.0");
    for engine in engines() {
        let setup = setup(engine, "").env("NPM_CONFIG_REGISTRY", &registry.url);
        setup.workspace_file("lib.ts", "export const half = (n: number): number => n / 2;");
        let server = setup.start();
        let snippet =
            "/** @description d */\nexport type Id = number;\nexport const show = (id: Id): string => `#${id}`;";
        server.call("save_snippet", json!({"name": "ids", "code": snippet})).ok();
        let check = |code: &str| {
            let code =
                format!("// @use-snippet: ids\nimport {{ half }} from './lib';\nimport fs from 'node:fs';\n{code}");
            server.call("run_code", json!({"code": code, "typecheck": true}))
        };

        let wrong = check("fs.writeFileSync('ran', '');\nconst id: Id = 'a';\nhalf(show(1));");
        let expected = "The code was not run: it has 2 type errors.\n\
            line 5 ([code].ts:5:7): error TS2322: Type 'string' is not assignable to type 'number'.\n\
            line 6 ([code].ts:6:6): error TS2345: Argument of type 'string' is not assignable to parameter of type 'number'.";
        assert_eq!(wrong.str("error"), expected);
        assert!(wrong.is_error && !setup.workspace().join("ran").exists());

        let right = check(
            "const twice = (n) => n * 2;\nconsole.log(show(twice(half(await 4))), fs.existsSync(process.cwd()));",
        );
        assert_eq!(right.ok()["output"], "#4 true\n");
        if engine == "bun" {
            let from_package = check("import id from 'zod';\nhalf(id);\nBun.file(true);");
            assert_contains(from_package.error(), "line 5 ([code].ts:5:6): error TS2345: Argument of type 'string'");
            assert_contains(from_package.error(), "line 6 ([code].ts:6:");
        }
    }
}

#[test]
fn code_is_not_run_unchecked_when_the_compiler_cannot_be_had() {
    let setup = setup("auto", "packages: { install: false }");
    let reply =
        setup.start().call("run_code", json!({"code": "require('fs').writeFileSync('ran', '')", "typecheck": true}));
    assert_contains(reply.error(), "the TypeScript compiler could not be installed: installs are turned off");
    assert!(!setup.workspace().join("ran").exists());
}
