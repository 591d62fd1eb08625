"""Prints the results as Markdown tables, a row at a time."""

from collections.abc import Iterable, Sequence

from client import Failure
from contenders import BASELINE
from measure import Row


def line(title: str, cells: Iterable[str]) -> None:
    print(f"| {title:<42} | " + " | ".join(f"{cell:>18}" for cell in cells) + " |", flush=True)


def heading(title: str, names: Sequence[str]) -> None:
    print()
    line(title, names)
    line("-" * 42, ["-" * 17 + ":" for _ in names])


def times(title: str, names: Sequence[str], row: Row) -> None:
    """Each time is followed by its ratio to the unconfined one. Below 1 is faster."""
    baseline = row.get(BASELINE)

    def cell(name: str) -> str:
        seconds = row.get(name)
        if seconds is None or isinstance(seconds, Failure):
            return "" if seconds is None else "failed"
        ratio = f" ({seconds / baseline:.2f}x)" if name != BASELINE and isinstance(baseline, float) else ""
        return f"{seconds * 1000:.{2 if seconds < 0.1 else 0}f} ms{ratio}"

    line(title, map(cell, names))
