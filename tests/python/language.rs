//! Code behaves as under `python -c`, and also has a result.

use serde_json::json;

use crate::support::{Server, Setup, assert_contains};

pub const RESULTS: &[(&str, Option<&str>)] = &[
    ("1 + 1", Some("2")),
    ("x = 'é'; x", Some("'é'")),
    ("x = 1", None),
    ("", None),
    ("print", Some("<built-in function print>")),
    ("if True:\n    1", None),
    ("\u{feff}x = [\r\n1,\r\n]\r\nx  # done\r\n\r\n", Some("[1]")),
    ("'A docstring.'\n__doc__, __name__", Some("('A docstring.', '__main__')")),
    ("[name for name in globals() if not name.startswith('__')]", Some("[]")),
    ("import sys; sys.argv, sys.path[0], sys.stdin.read()", Some("(['-c'], '', '')")),
    ("from __future__ import annotations\ndef f(x: Later): pass\nf.__annotations__", Some("{'x': 'Later'}")),
    ("import asyncio\nawait asyncio.sleep(0, 5)", Some("5")),
    ("import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 6))\nawait task", Some("6")),
    ("import asyncio\nasync def f(): return 7\nasyncio.run(f())", Some("7")),
    // Slow, so that the loop must be woken through its socket pair.
    ("import asyncio, time\nawait asyncio.to_thread(lambda: time.sleep(0.2) or 8)", Some("8")),
    ("import pickle\nclass A: n = 9\npickle.loads(pickle.dumps(A())).n", Some("9")),
    ("from dataclasses import dataclass\n@dataclass\nclass A: n: int\nA(1)", Some("A(n=1)")),
    ("import inspect\ndef f(): pass\ninspect.getsource(f)", Some("'def f(): pass\\n'")),
    ("import sys; sys.exit(0); 1", None),
];

#[test]
fn the_last_expression_is_the_result() {
    let server = Server::start();
    // Long code is compiled another way.
    let padding = format!("# {}\n", "-".repeat(5000));
    for (code, expected) in RESULTS {
        for code in [code.to_string(), padding.clone() + code.trim_start_matches('\u{feff}')] {
            let reply = server.python(&code).ok();
            assert_eq!((&reply["result"], &reply["stderr"]), (&json!(expected), &json!("")), "{code}");
        }
    }
    for (ending, expected) in
        [("x = '''\nprint(1)\n'''", None), ("x = 1\n(x +\n2\n)", Some("3")), ("1 + \\\n3", Some("4"))]
    {
        assert_eq!(server.python(&(padding.clone() + ending)).ok()["result"], json!(expected), "{ending}");
    }
}

#[test]
fn a_traceback_has_the_codes_lines_and_none_of_ours() {
    let server = Server::start();
    // These would capture the imports that formatting a traceback needs.
    for name in ["ast", "traceback", "tokenize", "unicodedata"] {
        server.workspace_file(&format!("{name}.py"), "raise SystemExit('the workspace module was imported')");
    }
    let frames =
        |error: &str| error.lines().filter(|line| !line.trim().starts_with(['^', '~'])).collect::<Vec<_>>().join("\n");
    let reply = server.python("import os\nprint('before')\ndef f(n):\n    return len('é') / n\nf(0)");
    let expected = "Traceback (most recent call last):\n  File \"<code>\", line 5, in <module>\n    f(0)\n  \
        File \"<code>\", line 4, in f\n    return len('é') / n\nZeroDivisionError: division by zero";
    assert_eq!(frames(reply.str("error")), expected);
    assert_eq!((&reply["stdout"], &reply["success"], reply.is_error), (&json!("before\n"), &json!(false), true));

    let server = Server::start();
    for (code, expected) in [
        ("print(1)\nx = (", "line 2\n    x = ("),
        ("return 1", "    return 1\n"),
        ("import asyncio\nawait asyncio.sleep(0)\nraise KeyError('k')", "last):\n  File \"<code>\", line 3"),
        ("try: 1 / 0\nexcept Exception as error: raise ValueError('v') from error", "the direct cause"),
        ("def f(): f()\nf()", "RecursionError"),
        ("class A:\n    def __repr__(self): raise OSError('r')\nA()", "OSError: r"),
        ("x = '\0'", "null bytes"),
        ("input()", "Standard input is empty"),
        ("import no_such_module", "call install_packages"),
        ("import micropip", "There is no micropip here"),
    ] {
        let reply = server.python(code);
        assert_contains(reply.error(), expected);
        assert!(!reply.text.contains("_heimdall") && !reply.text.contains("base_events"), "{}", reply.text);
    }
}

#[test]
fn failures_keep_the_output_so_far() {
    let server = Server::start();
    for (code, status, complaint) in [
        ("import sys; sys.exit(3)", 3, "exit code 3"),
        ("raise SystemExit('why')", 1, "[stderr]\nwhy"),
        ("import os; os._exit(4)", 4, "exit code 4"),
        ("import ctypes; ctypes.string_at(0)", 139, "SIGSEGV"),
    ] {
        let reply = server.python(&format!("print('before')\n{code}"));
        assert_contains(reply.error(), complaint);
        assert_eq!((&reply["stdout"], &reply["exitCode"]), (&json!("before\n"), &json!(status)), "{code}");
        assert!(reply["error"].is_string());
    }
    for stuck in
        ["while True: pass", "import time\nwhile True:\n    try: time.sleep(9)\n    except BaseException: pass"]
    {
        let code = format!("for n in range(3000): print(n)\n{stuck}");
        let reply = server.call("execute_python", json!({"code": code, "timeout": 1500}));
        assert_contains(reply.str("error"), "timed out");
        assert_eq!((reply.str("stdout").lines().count(), &reply["exitCode"]), (3000, &json!(124)), "{stuck}");
    }
}

#[test]
fn all_output_is_captured_in_order() {
    let code = "import ctypes, os, subprocess, sys\nprint('python é')\nsubprocess.run(['echo', 'child'])\n\
        os.write(1, b'raw \\xff\\n')\nprint('warning', file=sys.stderr)\n_ = ctypes.CDLL(None).puts(b'C')";
    let server = Server::start();
    let reply = server.python(code).ok();
    assert_eq!((reply.str("stdout"), reply.str("stderr")), ("python é\nchild\nraw \u{fffd}\nC\n", "warning\n"));
    assert_contains(&server.python("for n in range(100_000): print(n)").ok().text, "588890 bytes in 100000 lines");
    assert!(server.python("'x' * 10_000_000").ok().text.len() < 40_000);
}

#[test]
fn a_job_ends_as_a_script_does() {
    let server = Server::start();
    for (code, expected) in [
        ("import atexit; _ = atexit.register(print, 'bye')", "bye\n"),
        ("import threading; threading.Timer(0.1, print, ['late']).start()", "late\n"),
        ("import threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start()", ""),
        ("import os\nclass A:\n    def __del__(self): print(os.sep)\na = A()", "/\n"),
        ("def g():\n    try: yield\n    finally: print('closed')\nit = g(); next(it)", "closed\n"),
        ("import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('wrapped')", "wrapped\n"),
        ("import sys; print('last', end=''); sys.stdout.close()", "last"),
    ] {
        let reply = server.python(code).ok();
        assert_eq!((reply.str("stdout"), reply.str("stderr")), (expected, ""), "{code}");
    }
    server.workspace_file("logger.py", "file = open('c.txt', 'w')");
    let unclosed = "import gzip, logger, zipfile\na = open('a.txt', 'w'); a.write('a'); cycle = [a]; cycle.append(cycle)\n\
        b = gzip.open('b.gz', 'wt'); b.write('b'); logger.file.write('c')\nd = zipfile.ZipFile('d.zip', 'w'); d.writestr('d', 'd')";
    assert_eq!(server.python(unclosed).ok()["stderr"], "");
    let read = "import gzip, zipfile\nopen('a.txt').read(), gzip.open('b.gz').read(), open('c.txt').read(), zipfile.ZipFile('d.zip').read('d')";
    assert_eq!(server.python(read).ok()["result"], "('a', b'b', 'c', b'd')");
}

#[test]
fn calls_share_nothing_but_files() {
    let server = Server::start();
    server.python("import builtins, json, os; left = builtins.left = json.left = os.environ['LEFT'] = 'x'").ok();
    let probe =
        "import json, os; 'left' in dir(), hasattr(__builtins__, 'left'), hasattr(json, 'left'), 'LEFT' in os.environ";
    assert_eq!(server.python(probe).ok()["result"], "(False, False, False, False)");
    let draws: std::collections::HashSet<_> =
        (0..6).map(|_| server.python("import random; random.random()").ok().text).collect();
    assert_eq!(draws.len(), 6);
}

#[test]
fn workspace_modules_win_as_they_do_outside() {
    let server = Server::start();
    assert_eq!(server.python("import csv; hasattr(csv, 'mine')").ok()["result"], "False");
    server.workspace_file("csv.py", "mine = 1");
    server.workspace_file("json/notes.txt", "A folder without code is no package.");
    server.workspace_file("shop/__init__.py", "from .prices import tax");
    server.workspace_file("shop/prices.py", "tax = 20");
    let code = "import json, csv, shop; csv.mine, shop.tax, json.dumps(1)";
    assert_eq!(server.python(code).ok()["result"], "(1, 20, '1')");
    // Same length and, most likely, the same second: a cached compilation would be taken as current.
    server.workspace_file("shop/prices.py", "tax = 21");
    assert_eq!(server.python(code).ok()["result"], "(1, 21, '1')");
}

#[test]
fn the_command_line_runs_python() {
    let finished = Setup::new().run(&["run", "python", "print('a'); import sys; sys.exit(5)"]);
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(5), "a\n"));
}
