"""Times Heimdall over stdio, beside a server that starts a plain unconfined subprocess for each call."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path

import contenders
import measure
import over_http
import project
import proxy
import report
from client import Failure
from contenders import BASELINE, PEERS, TIERS, Contender
from workloads import Workload, fill_database, fill_workspace, workloads


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench", description=__doc__)
    parser.add_argument("--binary", type=Path, metavar="PATH", help="the heimdall to time (default: build a release)")
    only = "only the rows whose name has one of these, such as bash, start-up, project, proxy, footprint or http"
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORDS", help=only)
    parser.add_argument("--tiers", nargs="+", choices=TIERS, default=TIERS)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), help="install and time these too (default: all)")
    parser.add_argument("--quick", action="store_true", help="make each call once: this checks answers, not speed")
    return parser.parse_args()


def build_release() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    built = subprocess.run(command, cwd=Path(__file__).resolve().parents[1], check=True, stdout=subprocess.PIPE)
    programs = [json.loads(line).get("executable") for line in built.stdout.splitlines()]
    return next(Path(program) for program in programs if program and Path(program).name == "heimdall")


def prepare(options: argparse.Namespace, top: Path) -> list[Contender]:
    binary = (options.binary or build_release()).resolve()
    database = top / "database" / "shop.db"
    database.parent.mkdir()
    fill_database(database)
    peers = [] if options.peers is None else options.peers or PEERS
    found = []
    for name in [BASELINE, *options.tiers, *peers]:
        folder = top / name
        fill_workspace(folder / "workspace")
        if name not in TIERS:
            found.append(contenders.other(name, folder, database))
            continue
        server = contenders.heimdall(binary, name, folder, database)
        try:
            with closing(server.start()) as client:
                client.call("execute_bash", {"command": "true"})
            found.append(server)
        except Failure as failure:
            print(f"The {name} tier is left out: {failure}")
    if not any(server.name in TIERS for server in found):
        sys.exit("Heimdall cannot run jobs here; see `heimdall doctor`")
    return found


def run(options: argparse.Namespace, servers: Sequence[Contender]) -> dict[tuple[str, str], Failure]:
    """Prints the tables, and returns the failures by server and row."""
    names, failures = [server.name for server in servers], {}

    def is_wanted(name: str) -> bool:
        return any(words in name for words in options.only)

    def record(title: str, row: measure.Row) -> None:
        report.times(title, names, row)
        failures.update({(name, title): cell for name, cell in row.items() if isinstance(cell, Failure)})

    def able(workload: Workload) -> list[Contender]:
        return [server for server in servers if workload.language in server.tools]

    runnable = [workload for workload in workloads() if workload.language != "js" or shutil.which("bun")]
    if not shutil.which("bun"):
        print("JavaScript is left out: there is no bun on PATH to compare with.")
    chosen = [workload for workload in runnable if is_wanted(workload.name)]
    for pace, pause in measure.PACES.items() if chosen else []:
        report.heading(f"Calls {pace}", names)
        # After a job of seconds, the pause makes no difference.
        for workload in (workload for workload in chosen if pause or workload.calls > measure.ROUNDS):
            with ExitStack() as stack:
                running = []
                row: measure.Row = {}
                for server in able(workload):
                    try:
                        running.append((server, stack.enter_context(closing(server.start()))))
                    except Failure as failure:
                        row[server.name] = failure
                row |= measure.latency(running, workload, pause, 1 if options.quick else workload.calls)
                record(workload.name, row)

    if is_wanted("start-up"):
        report.heading("From start-up to the first answer", names)
        for workload in (next(group) for _, group in groupby(runnable, key=lambda workload: workload.language)):
            starts = 1 if options.quick else 7
            record(workload.name, {it.name: measure.first_answer(it, workload, starts) for it in able(workload)})

    if is_wanted("proxy"):
        failures |= proxy.run(servers, options.quick)

    if is_wanted("project"):
        report.heading("The project", names)
        for title, row in project.rows(servers, servers[0].folder.parent, options.quick):
            record(title, row)

    if is_wanted("footprint"):
        columns = {server.name: measure.footprint(server) for server in servers if server.name in TIERS}
        report.heading("Footprint", list(columns))
        for title in next(iter(columns.values())):
            report.line(title, [column[title] for column in columns.values()])

    if is_wanted("http"):
        trivial = [next(group) for _, group in groupby(runnable, key=lambda workload: workload.language)]
        failures |= over_http.run(servers, trivial, options.quick)
    return failures


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="heimdall-bench-") as top:
        servers = prepare(options, Path(top))
        print(f"Linux {platform.release()} on {platform.machine()}, {os.cpu_count()} cores, ", end="")
        print(f"load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}. Medians, and ratios to {BASELINE}.")
        failures = run(options, servers)
    for (name, title), failure in failures.items():
        print(f"\n{name} failed at {title}: {str(failure).strip()[:300]}")
    # A peer that cannot do a job is a result, not an error.
    return int(any(name not in PEERS for name, _ in failures))


sys.exit(main())
