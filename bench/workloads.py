"""The jobs that are timed, the files that they work on, and their answers, which are worked out here."""

import hashlib
import importlib.util
import io
import shutil
import sqlite3
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

CITIES = ["São Paulo", "Zürich", "東京", "Київ", "Lagos", "Reykjavík", "Đà Nẵng"]
SALES = [(number, CITIES[number * number % 11 % 7], number * 37 % 1009) for number in range(100_000)]
ARCHIVED_FILES = 10_000


@dataclass(frozen=True)
class Workload:
    language: str
    title: str
    code: str
    answer: str
    # For each server and pace. Fewer where one takes long.
    calls: int
    # A folder that the job makes. It is removed before each call, off the clock.
    leaves: str | None = None
    # More arguments for Heimdall's tool, and the code that does the same without Heimdall if that differs.
    arguments: Mapping[str, str] = field(default_factory=dict)
    elsewhere: str | None = None

    @property
    def name(self) -> str:
        return f"{self.language} {self.title}"

    def is_answered_by(self, text: str) -> bool:
        # Each server lays rows out in its own way.
        return self.answer in text if self.language == "sql" else text.strip() == self.answer

    def reset(self, workspace: Path) -> None:
        if self.leaves:
            shutil.rmtree(workspace / self.leaves, ignore_errors=True)


def fill_workspace(folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "sales.csv").write_text("".join(f"{a},{b},{c}\n" for a, b, c in SALES), encoding="utf-8")
    with tarfile.open(folder / "tree.tar", "w") as archive:
        for number in range(ARCHIVED_FILES):
            content = f"file {number}\n".encode() * 20
            entry = tarfile.TarInfo(f"folder{number % 100}/file{number}.txt")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def fill_database(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE sales (id INTEGER PRIMARY KEY, city TEXT, amount INTEGER)")
        database.executemany("INSERT INTO sales VALUES (?, ?, ?)", SALES)


def sum_of_remainders(count: int) -> str:
    """The sum of `n % 7` for each n below `count`."""
    return str(count // 7 * 21 + sum(range(count % 7)))


UNPACK_AND_COMMIT = """set -e
mkdir repo && cd repo && tar xf ../tree.tar --no-same-owner
git -c init.defaultBranch=main init -q && git add .
git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c maintenance.auto=false commit -qm files
git ls-tree -r HEAD | wc -l"""

PYTHON_TOTALS = """import collections, csv
totals = collections.Counter()
with open("sales.csv", encoding="utf-8") as rows:
    for _, city, amount in csv.reader(rows):
        totals[city] += int(amount)
print(max(totals.values()))"""

PANDAS_TOTALS = """import pandas
sales = pandas.read_csv("sales.csv", names=["id", "city", "amount"])
print(sales.groupby("city").amount.sum().max())"""

SMALL_PANDAS = """import pandas
frame = pandas.DataFrame({"city": list("abab"), "amount": [1, 2, 3, 4]})
print(frame.groupby("city").amount.sum().max())"""

PLOT = """import matplotlib.pyplot as plt
plt.bar(list("abc"), [3, 1, 2])
plt.savefig("plot.png")
plt.close()
print("saved")"""

MILLION_ROWS = "SELECT sales.* FROM sales, (SELECT id FROM sales WHERE id < 10) AS times"
FRAME_FROM_HEIMDALL = f"import heimdall\nprint(heimdall.dataframe('shop', '{MILLION_ROWS}').amount.sum())"
FRAME_FROM_SQLITE = f"""import os, pandas, sqlite3
print(pandas.read_sql("{MILLION_ROWS}", sqlite3.connect(os.environ["SHOP_FILE"])).amount.sum())"""

JS_TOTALS = """import { readFileSync } from "node:fs";
const totals = new Map<string, number>();
for (const line of readFileSync("sales.csv", "utf8").trimEnd().split("\\n")) {
  const [, city, amount] = line.split(",");
  totals.set(city, (totals.get(city) ?? 0) + Number(amount));
}
console.log(Math.max(...totals.values()));"""

JS_ORDERS = """enum State { Open, Paid }
interface Order { id: number; state: State }
const orders: Order[] = Array.from({ length: 1000 }, (_, id) => ({ id, state: id % 4 ? State.Paid : State.Open }));
const copy: Order[] = JSON.parse(JSON.stringify(orders));
console.log(copy.filter((order) => order.state === State.Paid).length);"""

JS_FILES = """import { mkdir, readdir, writeFile } from "node:fs/promises";
await mkdir("notes");
await Promise.all(Array.from({ length: 20 }, (_, n) => writeFile(`notes/${n}.txt`, "note")));
console.log((await readdir("notes")).length);"""

JS_HASH = """import { createHash } from "node:crypto";
console.log(createHash("sha256").update("hello").digest("hex"));"""


def workloads() -> Iterator[Workload]:
    totals: Counter[str] = Counter()
    for _, city, amount in SALES:
        totals[city] += amount
    most = str(max(totals.values()))

    yield Workload("bash", "echo", "echo hi", "hi", 200)
    yield Workload("bash", "echo in a session", "echo hi", "hi", 200, arguments={"session": "bench"})
    yield Workload("bash", "pipeline", "cut -d, -f2 sales.csv | sort | uniq | wc -l", str(len(totals)), 30)
    yield Workload("bash", "200 processes", "for i in {1..200}; do cat /dev/null; done; echo $i", "200", 20)
    loop = "for ((n = s = 0; n < 700000; n++)); do ((s += n % 7)); done; echo $s"
    yield Workload("bash", "long loop", loop, sum_of_remainders(700_000), 5)
    yield Workload("bash", "unpack and commit", UNPACK_AND_COMMIT, str(ARCHIVED_FILES), 5, leaves="repo")

    yield Workload("python", "print", "print(1)", "1", 200)
    yield Workload("python", "print in a session", "print(1)", "1", 200, arguments={"session": "bench"})
    # The lines add up to less than a reply holds.
    yield Workload("python", "30,000 prints", "for _ in range(30_000):\n    print()\nprint(1)", "1", 30)
    yield Workload("python", "csv", PYTHON_TOTALS, most, 30)
    if importlib.util.find_spec("pandas"):
        yield Workload("python", "pandas", PANDAS_TOTALS, most, 15)
        yield Workload("python", "small pandas", SMALL_PANDAS, "6", 15)
        total = str(10 * sum(totals.values()))
        yield Workload("python", "million rows", FRAME_FROM_HEIMDALL, total, 10, elsewhere=FRAME_FROM_SQLITE)
    if importlib.util.find_spec("matplotlib"):
        yield Workload("python", "plot", PLOT, "saved", 15)
    loop = "s = 0\nfor n in range(20_000_000):\n    s += n % 7\nprint(s)"
    yield Workload("python", "long loop", loop, sum_of_remainders(20_000_000), 5)

    yield Workload("js", "log", "console.log(1)", "1", 200)
    yield Workload("js", "types and JSON", JS_ORDERS, "750", 100)
    yield Workload("js", "files", JS_FILES, "20", 100, leaves="notes")
    yield Workload("js", "hash", JS_HASH, hashlib.sha256(b"hello").hexdigest(), 100)
    yield Workload("js", "csv", JS_TOTALS, most, 30)
    loop = "let s = 0; for (let n = 0; n < 1e9; n++) s += n % 7; console.log(s)"
    yield Workload("js", "long loop", loop, sum_of_remainders(10**9), 5)

    yield Workload("sql", "one row", "SELECT id * 1000 + amount AS a FROM sales WHERE id = 5000", "5000353", 200)
    yield Workload("sql", "1000 rows", "SELECT * FROM sales WHERE id >= 70000 AND id < 71000", "70999", 100)
    yield Workload("sql", "group by", "SELECT city, SUM(amount) AS total FROM sales GROUP BY city", most, 30)
