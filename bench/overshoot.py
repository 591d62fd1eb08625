"""Measures how far a job gets past each limit where there is no cgroup: python3 bench/overshoot.py PATH_TO_HEIMDALL"""

import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 10
# Each job is bounded, and adds a byte to `progress` for each MiB or process that it has taken.
MEMORY = """python3 -c 'import os
progress, held = os.open("progress", os.O_WRONLY | os.O_CREAT), []
for _ in range(2048): held.append(b"x" * (1 << 20)); os.write(progress, b"x")'"""
PROCESSES = """python3 -c 'import os, time
progress = os.open("progress", os.O_WRONLY | os.O_CREAT)
for _ in range(2048): os.fork() or (time.sleep(9), os._exit(0)); os.write(progress, b"x")'"""
DISK = """python3 -c 'import os
progress, filler = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in ("progress", "filler"))
for _ in range(1024): os.write(filler, bytes(1 << 20)); os.write(progress, b"x")'"""
CASES = [
    ("memory", "256MiB", MEMORY, "MiB"),
    ("processes", "256", PROCESSES, "processes"),
    ("workspace_size", "256MiB", DISK, "MiB"),
]


def reached(heimdall: str, tier: str, setting: str, limit: str, job: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "heimdall.yaml")
        config.write_text(f"{{ sandbox: {{ tier: {tier} }}, limits: {{ {setting}: {limit} }} }}")
        environment = {"PATH": "/usr/bin:/bin", "HEIMDALL_DATA_DIR": f"{folder}/data"}
        command = [heimdall, "--config", str(config), "run", "bash", job]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if f"limits.{setting}" not in done.stderr:
            sys.exit(f"limits.{setting} did not stop the job: {done.stderr}")
        return Path(folder, "data/workspace/progress").stat().st_size


def main() -> None:
    for tier in ("namespaces", "landlock"):
        for setting, limit, job, unit in CASES:
            most = max(reached(sys.argv[1], tier, setting, limit, job) for _ in range(RUNS))
            print(f"{tier}: limits.{setting} of {limit}: at most {most} {unit} in {RUNS} runs")


if __name__ == "__main__":
    main()
