"""What a template imports and exercises once, so that its forks need not."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module

_EVERYDAY_MODULES = ("json", "math", "random", "datetime", "csv")


def load(packages: list[str]) -> None:
    for name in _EVERYDAY_MODULES:
        import_module(name)
    # Some libraries read settings from the current folder, which earlier jobs could write to.
    workspace = os.getcwd()
    os.chdir(os.path.dirname(__file__))
    for name in packages:
        try:
            import_module(name)
            _EXERCISES.get(name, lambda: None)()
        except Exception:  # noqa: S110  # The job's own import will fail the same way, and show why.
            pass
    os.chdir(workspace)


def reseed() -> None:
    """The `random` module does this for itself after a fork."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def _exercise_pandas() -> None:
    frame = sys.modules["pandas"].read_csv(io.StringIO("key,value\na,1.5\nb,2\n"))
    repr(frame.groupby("key").sum().describe())
    frame.to_csv()


def _exercise_pyplot() -> None:
    pyplot = sys.modules["matplotlib.pyplot"]
    figure, axes = pyplot.subplots()
    axes.plot([0, 1])
    axes.set_title("warm")
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    pyplot.close(figure)
    import_module("_heimdall.pictures")
    # The fonts that were opened stay out of the forks, which would share their file offsets.
    fonts = sys.modules["matplotlib.font_manager"]
    getattr(fonts, "_get_font", fonts.get_font).cache_clear()


def _exercise_numpy() -> None:
    import_module("numpy.random")


_EXERCISES = {"numpy": _exercise_numpy, "pandas": _exercise_pandas, "matplotlib.pyplot": _exercise_pyplot}
