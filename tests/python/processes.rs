//! Threads, processes, and CPython's own tests.

use crate::support::{Finished, Server, assert_contains, skip};

#[test]
fn pools_work_under_every_start_method() {
    let server = Server::start();
    let unguarded = "import multiprocessing\ndef square(n): return n * n\nmultiprocessing.Pool(2).map(square, [2, 3])";
    if server.tier() == "landlock" {
        return assert_contains(server.python(unguarded).error(), "There is no /dev/shm in the `landlock` tier");
    }
    assert_eq!(server.python(unguarded).ok()["result"], "[4, 9]");
    for method in ["fork", "spawn", "forkserver"] {
        let code = format!(
            "import multiprocessing\nclass Box:\n    def __init__(self, n): self.n = n\ndef double(box): return Box(box.n * 2)\n\
             if __name__ == '__main__':\n    with multiprocessing.get_context('{method}').Pool(2) as pool:\n        \
             print([box.n for box in pool.map(double, [Box(1), Box(2)])])"
        );
        assert_eq!(server.python(&code).ok().text, "[2, 4]\n", "{method}");
    }
    let shared = "import multiprocessing, os\nfrom multiprocessing.shared_memory import SharedMemory\n\
        assert os.listdir('/dev/shm') == []\nlock, memory = multiprocessing.Lock(), SharedMemory(create=True, size=1)\n\
        def bump():\n    with lock: memory.buf[0] += 1\n\
        children = [multiprocessing.Process(target=bump) for _ in range(3)]\n\
        for child in children: child.start()\nfor child in children: child.join()\nmemory.unlink()\nmemory.buf[0]";
    assert_eq!(server.python(shared).ok()["result"], "3");
}

#[test]
fn threads_forks_and_subprocesses_work() {
    let server = Server::start();
    for (code, expected) in [
        ("from concurrent.futures import ThreadPoolExecutor\nsum(ThreadPoolExecutor(4).map(abs, [-1, -2]))", "3"),
        ("import os\npid = os.fork()\nif pid: os.waitpid(pid, 0)\n'parent' if pid else 'child'", "'parent'"),
        ("import subprocess, sys; subprocess.check_output([sys.executable, '-c', 'print(1)'])", "b'1\\n'"),
        ("import subprocess; subprocess.getoutput('ls /proc/self/fd').split()", "['0', '1', '2', '3']"),
        (
            "import signal\nfired = []\nsignal.signal(signal.SIGALRM, lambda *_: fired.append(1))\nsignal.alarm(500)\nfor _ in range(5000): print()\nsignal.alarm(0) > 0, fired",
            "(True, [])",
        ),
    ] {
        assert_eq!(server.python(code).ok()["result"], expected, "{code}");
    }
}

#[test]
fn modules_of_cpythons_test_suite_pass_as_they_do_outside() {
    let code = "import sys, unittest\n\
        names = 'bisect contextlib csv exception_variations fileio fractions generators glob heapq shlex string struct'.split()\n\
        suite = unittest.defaultTestLoader.loadTestsFromNames(['test.test_' + name for name in names])\n\
        result = unittest.TestResult()\nsuite.run(result)\n\
        print('\\noutcome', result.testsRun > 400, result.testsRun, sorted(test.id() for test, _ in result.errors + result.failures))";
    let server = Server::start();
    if server.python("import test.test_bisect").is_error {
        return skip("this Python comes without its test suite");
    }
    let interpreter = server.python("import sys; print(sys.executable, end='')").ok().text;
    let folder = tempfile::tempdir().unwrap();
    let mut outside = server.program(interpreter);
    let outside = Finished::of(outside.args(["-c", code]).env("LANG", "C.UTF-8").current_dir(&folder), "");
    let inside = server.call("execute_python", serde_json::json!({"code": code, "timeout": 170_000})).ok();
    let outcome = inside.str("stdout").lines().last().unwrap();
    assert_eq!(Some(outcome), outside.ok().lines().last());
    assert!(outcome.starts_with("outcome True") && outcome.ends_with("[]"), "{outcome}");
}
