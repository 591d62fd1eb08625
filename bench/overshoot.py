"""Measures how far a job gets past each limit where there is no cgroup: python3 bench/overshoot.py PATH_TO_HEIMDALL"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 10
# Each job is bounded, and calls `took` for each MiB or process.
PRELUDE = """import ctypes, mmap, os, signal, socket, struct, threading, time
progress, held, MIB = os.open("progress", os.O_WRONLY | os.O_CREAT | os.O_APPEND), [], 1 << 20
def took(count=1): os.write(progress, b"x" * count)
"""
MEMORY = 'for _ in range(4096): held.append(b"x" * MIB); took()'
CROWD = """gate, opener = os.pipe()
for _ in range(100):
    if not os.fork():
        ctypes.CDLL(None).setsid(); os.close(opener); os.read(gate, 1)
        for _ in range(40): held.append(b"x" * MIB); took()
        time.sleep(9); os._exit(0)
time.sleep(0.3); os.close(opener); time.sleep(9)"""
LOCKED = """def contend():
    while True: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE).close(); time.sleep(0.001)
parent = os.getpid()
if not os.fork():
    while status := open(f"/proc/{parent}/status").read():
        took(max(0, int(status.split("RssAnon:")[1].split()[0]) // 1024 - os.fstat(progress).st_size))
        time.sleep(0.002)
threading.Thread(target=contend, daemon=True).start()
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096 * MIB), 3, 0x22 | mmap.MAP_POPULATE, -1, 0); time.sleep(9)"""
RESTLESS = """c, timers = ctypes.CDLL(None), [ctypes.c_void_p() for _ in range(100)]
for it in timers: c.timer_create(time.CLOCK_MONOTONIC, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(it))
c.mmap.restype = ctypes.c_void_p
for _ in range(512):
    for n, it in enumerate(timers): c.timer_settime(it, 0, struct.pack("4q", 0, 50_000_000, 0, n * 500_000 + 1), None)
    at = c.mmap(None, 8 * MIB, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0); ctypes.memset(at, 1, 8 * MIB)
    c.munmap(ctypes.c_void_p(at + 4096), 8 * MIB - 4096); took(8)
time.sleep(9)"""
UNWAITED = """signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(512):
    held.append(mmap.mmap(-1, 8 * MIB)); done, end = os.pipe()
    if not os.fork(): held[-1].write(bytes(8 * MIB)); took(8); os._exit(0)
    os.close(end); os.read(done, 1); os.close(done)
time.sleep(9)"""
LONG_WRITES = """files = [os.memfd_create("") for _ in range(4)]
for file in files: threading.Thread(target=os.writev, args=[file, [bytes(MIB)] * 1000]).start()
for file in files:
    while not os.fstat(file).st_size: pass
    os.close(file)
time.sleep(9)"""
PROCESSES = "for _ in range(2048): os.fork() or (time.sleep(9), os._exit(0)); took()"
BOMB = """setsid = ctypes.CDLL(None).setsid
for _ in range(11): took() if os.fork() else setsid()
time.sleep(9)"""
DISK = """filler = os.open("filler", os.O_WRONLY | os.O_CREAT)
for _ in range(1024): os.write(filler, bytes(MIB)); took()"""
DELETED = """for _ in range(128):
    file = os.open("filler", os.O_WRONLY | os.O_CREAT); os.unlink("filler")
    for _ in range(32): os.write(file, bytes(MIB)); took()
time.sleep(9)"""
CASES = [
    ("memory", "256MiB", "one process", MEMORY),
    ("memory", "256MiB", "100 processes at once, in sessions of their own", CROWD),
    ("memory", "256MiB", "blocking the count", LOCKED),
    ("memory", "256MiB", "hiding it and refusing to stop", RESTLESS),
    ("memory", "256MiB", "hiding it through children that it does not wait for", UNWAITED),
    ("memory", "256MiB", "hiding it in long writes", LONG_WRITES),
    ("processes", "256", "one parent", PROCESSES),
    ("processes", "256", "each forks, in a session of its own", BOMB),
    ("workspace_size", "256MiB", "one file", DISK),
    ("workspace_size", "256MiB", "deleted files", DELETED),
]


def shared_mebibytes() -> int:
    return int(Path("/proc/meminfo").read_text().split("Shmem:")[1].split()[0]) // 1024


def reached(heimdall: str, tier: str, setting: str, limit: str, job: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "heimdall.yaml")
        config.write_text(f"{{ sandbox: {{ tier: {tier} }}, limits: {{ {setting}: {limit} }} }}")
        environment = {"PATH": "/usr/bin:/bin", "HEIMDALL_DATA_DIR": f"{folder}/data"}
        command = [heimdall, "--config", str(config), "run", "bash", f"python3 -c '{PRELUDE}{job}'"]
        before = most = shared_mebibytes()
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as run:
            # A job that is being held cannot say how far its writes have got.
            while job == LONG_WRITES and run.poll() is None:
                most = max(most, shared_mebibytes())
                time.sleep(0.002)
            said = run.communicate()[1]
        if f"limits.{setting}" not in said:
            sys.exit(f"limits.{setting} did not stop the job: {said}")
        return Path(folder, "data/workspace/progress").stat().st_size + most - before


def main() -> None:
    for setting, limit, how, job in CASES:
        tiers = ("namespaces", "landlock")
        most = {tier: max(reached(sys.argv[1], tier, setting, limit, job) for _ in range(RUNS)) for tier in tiers}
        print(f"limits.{setting} of {limit}, {how}: at most {most} in {RUNS} runs")


if __name__ == "__main__":
    main()
