//! How a job that goes wrong is reported, on both engines.

use serde_json::json;

use super::{engines, output, run, setup};
use crate::support::assert_contains;

/// Types make the compiled code shorter than the source, so a line is only right if it was mapped back.
const PREAMBLE: &str = "interface Row {\n  id: number;\n}\n\nconsole.log('before');\n";

#[test]
fn errors_point_at_the_line_of_the_source() {
    for engine in engines() {
        let setup = setup(engine, "");
        setup.workspace_file("lib.ts", "type A = 1;\n\nexport function boom(): A {\n  throw new TypeError('deep');\n}");
        let server = setup.start();
        for (code, start, line) in [
            ("throw new RangeError('plain')", "RangeError: plain\n", 6),
            ("await 1;\nPromise.reject(new Error('unhandled'))", "Error: unhandled\n", 7),
            ("setTimeout(() => {\n  missing();\n}, 1)", "ReferenceError: missing is not defined\n", 7),
            ("function f() {\n  const row: any = null;\n  row.id;\n  row.id;\n}\nf()", "TypeError: ", 8),
            ("function f(o: any) {\n  const row = o.row;\n  return row.id;\n}\nf({})", "TypeError: ", 8),
            ("class Mine extends Error { name = 'Mine' }\nthrow new Mine('own')", "Mine: own\n", 7),
            ("import { boom } from './lib';\nboom()", "TypeError: deep\n    at boom (lib.ts:4:", 7),
            ("const fs = require('fs');\nfs.readFileSync('absent')", "Error: ENOENT: no such file or directory", 7),
            ("const f = (): number => 1 + f();\nf()", "RangeError: Maximum call stack size exceeded", 6),
            ("// é 🎉\r\nJSON.parse('{')\r\n", "SyntaxError: ", 7),
        ] {
            let source = format!("{PREAMBLE}{code}");
            let reply = run(&server, &source);
            let (error, quoted) = (reply.str("error"), source.lines().nth(line - 1).unwrap().trim());
            assert!(error.starts_with(start), "{engine}: {error}");
            assert!(error.ends_with(&format!("\nline {line}: {quoted}")), "{engine}: {error}");
            assert_contains(reply.error(), &format!("[code].ts:{line}"));
            assert_eq!(
                (&reply["output"], &reply["success"], &reply["exitCode"]),
                (&json!("before\n"), &json!(false), &json!(1))
            );
        }
    }
}

#[test]
fn every_kind_of_failure_is_explained() {
    for engine in engines() {
        let server = setup(engine, "").start();
        for (code, status, error) in [
            ("console.log(1);\n\nlet x = ;", 1, "    at [code].ts:3:9\nline 3: let x = ;"),
            ("let a;\nlet a;\nlet b;\nlet b;", 1, "line 2: let a;"),
            ("throw { code: 7 }", 1, "Uncaught {\n  code: 7,\n}"),
            ("Promise.reject()", 1, "Uncaught undefined"),
            ("throw new Error('outer', { cause: new Error('inner') })", 1, "Caused by Error: inner"),
            ("throw new Error('x'.repeat(1e6))", 1, "… (996000 more characters)"),
            ("throw new Error('\\ud800')", 1, "Error: \u{fffd}"),
            ("import { a } from './absent'; a", 1, "Cannot find module './absent'"),
            ("await new Promise(() => {})", 13, "A top-level await never settled"),
            ("process.exit(3)", 3, "The code exited with status 3."),
            ("process.exitCode = 4", 4, "The code exited with status 4."),
        ] {
            let reply = run(&server, code);
            assert!(reply.is_error, "{code} on {engine}");
            assert_contains(reply.str("error"), error);
            assert_eq!((&reply["exitCode"], &reply["output"]), (&json!(status), &json!("")), "{code} on {engine}");
        }
    }
}

#[test]
fn output_from_before_a_timeout_is_kept() {
    for engine in engines() {
        let server = setup(engine, "").start();
        for forever in ["setInterval(() => {}, 1000)", "while (true) {}"] {
            // On a slow machine the limit may come before the first line, so it grows until it does not.
            let attempt = |timeout| {
                server
                    .call("run_code", json!({"code": format!("console.log('before'); {forever}"), "timeout": timeout}))
            };
            let reply = [300, 3000, 30_000].into_iter().map(attempt).find(|reply| reply["output"] != "").unwrap();
            assert_eq!((&reply["output"], &reply["exitCode"]), (&json!("before\n"), &json!(124)));
            assert_contains(reply.str("error"), "limit");
        }
    }
}

#[test]
fn a_large_write_just_before_the_end_is_kept() {
    for engine in engines() {
        for end in ["throw new Error('late')", "process.exit(1)"] {
            let code = format!("process.stdout.write('x'.repeat(3e6)); console.log(); {end}");
            let finished = setup(engine, "").run(&["run", "js", &code]);
            assert_eq!((finished.stdout.find('\n'), finished.code), (Some(3_000_000), Some(1)), "{end} on {engine}");
        }
    }
}

#[test]
fn awkward_source_gets_an_answer_and_leaves_the_engine_working() {
    for engine in engines() {
        let server = setup(engine, "").start();
        let large = format!("const text = '{}';\nconsole.log(text.length)", "x".repeat(2 << 20));
        for (code, expected) in [
            ("", ""),
            ("\u{feff}#!/usr/bin/env bun\r\nconsole.log(1) // no newline", "1\n"),
            ("const a = 'a\0b'; console.log(a.length, /\0/.test(a))", "3 true\n"),
            ("const a = `\n// @use-snippet: absent\n`; console.log(a.length)", "25\n"),
            (&large, "2097152\n"),
        ] {
            assert_eq!(output(&server, code), expected, "{code:.60} on {engine}");
        }
        let nested = run(&server, &format!("const a =\n{}import('a')", "[".repeat(200_000)));
        assert_contains(nested.error(), "nested too deeply");
        assert_eq!(output(&server, "console.log(2)"), "2\n");
    }
}
