"""The measurements. Every answer is checked, on the clock or not."""

import os
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from client import Caller, Failure
from contenders import Contender
from workloads import Workload

PACES = {"30 ms apart": 0.030, "back to back": 0.0}
ROUNDS = 5
WARM_UP_CALLS = 3
FLOOD_BYTES = 100_000_000

Row = dict[str, float | Failure]


def latency(running: Sequence[tuple[Contender, Caller]], workload: Workload, pause: float, calls: int) -> Row:
    """The median seconds of each server. They take turns in rounds, so a slow spell of the machine falls on all."""
    samples: dict[str, list[float]] = {contender.name: [] for contender, _ in running}
    failures: dict[str, Failure] = {}

    def timed(contender: Contender, client: Caller, count: int) -> Iterator[float]:
        for _ in range(count):
            workload.reset(contender.workspace)
            if pause:
                time.sleep(pause)
            yield contender.ask(client, workload).seconds

    rounds = min(ROUNDS, calls)
    for turn in range(rounds):
        first = turn % len(running)
        for contender, client in [*running[first:], *running[:first]]:
            if contender.name in failures:
                continue
            # Back to back, the first call of a round would find a spare that had had time to get ready.
            unmeasured = 0 if calls <= ROUNDS else WARM_UP_CALLS if turn == 0 else 0 if pause else 1
            try:
                samples[contender.name] += list(timed(contender, client, unmeasured + calls // rounds))[unmeasured:]
            except Failure as failure:
                failures[contender.name] = failure
            time.sleep(PACES["30 ms apart"])
    return {name: failures.get(name) or statistics.median(times) for name, times in samples.items()}


def first_answer(contender: Contender, workload: Workload, starts: int) -> float | Failure:
    """The median seconds from starting a server, through the handshake and the tool list, to its first answer."""
    times = []
    try:
        for _ in range(starts):
            began = time.perf_counter()
            with closing(contender.start()) as client:
                contender.ask(client, workload)
                times.append(time.perf_counter() - began)
    except Failure as failure:
        return failure
    return statistics.median(times)


def footprint(contender: Contender) -> Mapping[str, str]:
    """What a flood of output does to the supervisor's memory, and what the server costs while idle."""
    with closing(contender.start()) as client:
        pid = client.process.pid
        client.call("execute_bash", {"command": "echo hi"})
        before = peak_memory(pid)
        flood = client.call("execute_bash", {"command": f"yes 123456789 | head -c {FLOOD_BYTES - 4}; echo end"})
        if "123456end" not in flood.text or str(FLOOD_BYTES) not in flood.text.replace(",", ""):
            raise Failure(f"the reply lacks the output's tail or its size: {flood.text[-300:]!r}")
        after = peak_memory(pid)
        time.sleep(1)
        busy = cpu_seconds(pid)
        time.sleep(3)
        idle = cpu_seconds(pid) - busy
    return {
        "supervisor's peak memory after `echo hi`": f"{before / 1024:.1f} MiB",
        "and after 100 MB of output": f"{after / 1024:.1f} MiB",
        "time for that output": f"{flood.seconds:.2f} s",
        "CPU of all processes in 3 idle seconds": f"{idle * 1000:.1f} ms",
    }


def peak_memory(pid: int) -> int:
    """In KiB."""
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith("VmHWM:"))


def cpu_seconds(root: int) -> float:
    """Of a process and all its descendants."""
    parents, ticks = {}, {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(") ")[2].split()
        except OSError:
            continue
        parents[int(stat.parent.name)] = int(fields[1])
        # Its own user and system time, and those of the children that it has reaped.
        ticks[int(stat.parent.name)] = sum(map(int, fields[11:15]))
    tree = [root]
    for pid in tree:
        tree += [child for child, parent in parents.items() if parent == pid]
    return sum(ticks[pid] for pid in tree) / os.sysconf("SC_CLK_TCK")
