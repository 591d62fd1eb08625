"""Times guarded SQL on SQLite and PostgreSQL, beside DBHub and beside Toolbox, which has no guard."""

import argparse
import json
import os
import pwd
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import measure
import report
from client import Failure
from contenders import EXECUTE_SQL, Contender, Peer, dbhub, install
from workloads import SALES, fill_database, workloads

# A masked column that no timed query uses, which is the usual case.
MASKING = {"rules": [{"table": "people", "column": "email", "action": "redact"}]}
PEOPLE = "CREATE TABLE people (id INTEGER PRIMARY KEY, email TEXT);"
EXPORTED_COPIES = 10
MANY_TABLES = 5_000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the heimdall to time, such as target/release/heimdall")
    parser.add_argument("--engines", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--peers", nargs="*", choices=["dbhub", "toolbox"], default=["dbhub", "toolbox"])
    parser.add_argument("--quick", action="store_true", help="make each call once: this checks answers, not speed")
    return parser.parse_args()


@contextmanager
def sqlite(folder: Path) -> Iterator[str]:
    fill_database(folder / "shop.db")
    dsn = f"sqlite://{folder}/shop.db"
    execute(dsn, PEOPLE)
    yield dsn


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """A server of our own, on loopback."""
    programs = os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
    owner = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None  # It refuses to run as root.
    os.chown(folder, -1 if owner is None else owner, -1)

    def pg_ctl(*arguments: str) -> None:
        program = shutil.which("pg_ctl", path=programs) or sys.exit("PostgreSQL is not installed")
        subprocess.run([program, "-s", "-D", "data", *arguments], cwd=folder, user=owner, check=True)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pg_ctl("initdb", "-o", "-U bench -A trust -E UTF8 --locale C.UTF-8 --no-sync")
    pg_ctl("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
    try:
        dsn = f"postgres://bench:unused@127.0.0.1:{port}/postgres?sslmode=disable"
        rows = "".join(f"{number}\t{city}\t{amount}\n" for number, city, amount in SALES)
        table = "CREATE TABLE sales (id INTEGER PRIMARY KEY, city TEXT, amount INTEGER);"
        execute(dsn, f"{PEOPLE} {table}\nCOPY sales FROM STDIN;\n{rows}\\.\nVACUUM ANALYZE;")
        yield dsn
    finally:
        pg_ctl("stop", "-m", "immediate")


def execute(dsn: str, script: str) -> None:
    url = urlsplit(dsn)
    if url.scheme == "sqlite":
        with closing(sqlite3.connect(url.path)) as database:
            database.executescript(f"BEGIN; {script} COMMIT;")
    else:
        subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", dsn], input=script.encode(), check=True)


def heimdall(binary: Path, folder: Path, dsn: str, settings: Mapping[str, object]) -> Contender:
    database = {"id": "shop", "type": urlsplit(dsn).scheme, "dsn": dsn, "read_timeout": "10m", **settings}
    # The peers cut no reply, so neither does Heimdall.
    config = {"workspace": "workspace", "limits": {"output": "1MiB"}, "databases": [database]}
    (folder / "heimdall.yaml").write_text(json.dumps(config))
    command = [str(binary.resolve()), "--config", "heimdall.yaml"]
    return Contender(folder.name, folder, command, {"HEIMDALL_DATA_DIR": str(folder / "data")})


def toolbox(folder: Path, dsn: str, closed_port: int) -> Contender:
    program = install("toolbox", Peer("pip", "toolbox-server", ["sql"])) / "toolbox_server/bin/toolbox"
    program.chmod(0o755)
    url = urlsplit(dsn)
    login = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    env = {f"{url.scheme.upper()}_{name}": str(value) for name, value in login.items() if value}
    env[f"{url.scheme.upper()}_DATABASE"] = url.path if url.scheme == "sqlite" else url.path[1:]
    # It would otherwise look for a cloud's metadata service.
    env["GCE_METADATA_HOST"] = f"127.0.0.1:{closed_port}"
    command = [str(program), "--prebuilt", url.scheme, "--stdio", "--disable-version-check"]
    return Contender("toolbox", folder, command, env, EXECUTE_SQL)


def compare(engine: str, servers: list[Contender], quick: bool) -> list[str]:
    """Prints the times, and returns what went wrong."""
    names, failures = [server.name for server in servers], []
    with ExitStack() as stack:
        running = [(server, stack.enter_context(closing(server.start()))) for server in servers]
        for pace, pause in measure.PACES.items():
            report.heading(f"{engine}, calls {pace}", names)
            for workload in (workload for workload in workloads() if workload.language == "sql"):
                row = measure.latency(running, workload, pause, 1 if quick else workload.calls)
                report.times(workload.title, names, row)
                failures += [f"{name}, {workload.title}: {it}" for name, it in row.items() if isinstance(it, Failure)]
    return failures


def at_scale(engine: str, server: Contender, dsn: str) -> None:
    report.heading(f"{engine}, at scale", ["time", "supervisor's peak"])
    with closing(server.start()) as client:

        def show(title: str, tool: str, arguments: Mapping[str, str], expected: str) -> None:
            answer = client.call(tool, arguments)
            if expected not in answer.text:
                raise Failure(f"expected {expected!r}, got {answer.text[:200]!r}")
            report.line(title, [f"{answer.seconds:.2f} s", f"{measure.peak_memory(client.process.pid) / 1024:.1f} MiB"])

        for copies in (1, EXPORTED_COPIES):
            sql, count = f"SELECT s.* FROM sales n CROSS JOIN sales s WHERE n.id < {copies}", copies * len(SALES)
            show(f"export {count:,} rows", "read_shop", {"sql": sql, "save_as": "all.csv"}, f"Saved {count} rows")
        execute(dsn, "".join(f"CREATE TABLE t{number} (id INTEGER PRIMARY KEY);\n" for number in range(MANY_TABLES)))
        show(f"inspect {MANY_TABLES:,} tables", "inspect_shop", {}, f'"t{MANY_TABLES - 1}"')


def main() -> int:
    options, failures = parse_options(), []
    for engine in options.engines:
        with ExitStack() as stack:
            top, data = (Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="heimdall-bench-"))) for _ in "ab")
            dsn = stack.enter_context({"sqlite": sqlite, "postgres": postgres}[engine](data))
            # Bound and not listening, so the port is ours and refuses every connection.
            closed = stack.enter_context(socket.socket())
            closed.bind(("127.0.0.1", 0))
            for name in ["heimdall", "with a mask", *options.peers]:
                (top / name).mkdir()
            servers = [
                heimdall(options.binary, top / "heimdall", dsn, {}),
                heimdall(options.binary, top / "with a mask", dsn, {"masking": MASKING}),
            ]
            if "dbhub" in options.peers:
                servers.append(dbhub(top / "dbhub", dsn))
            if "toolbox" in options.peers:
                servers.append(toolbox(top / "toolbox", dsn, closed.getsockname()[1]))
            failures += compare(engine, servers, options.quick)
            at_scale(engine, servers[0], dsn)
    print(*failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
