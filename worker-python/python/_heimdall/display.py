"""Turns values and figures into what the caller sees. No library is imported here that the job did not import."""

from __future__ import annotations

import sys
from types import ModuleType

from . import imports

TYPE_CHECKING = False  # Importing `typing` would make every fork larger.
if TYPE_CHECKING:
    from typing import Any

_TABLE_COLUMNS = 40


def install() -> None:
    imports.after_import("matplotlib.pyplot", _capture_show)


def configure(names_in_folder: list[str]) -> None:
    """Reads the settings that a preloaded matplotlib would have found, had the job imported it."""
    if imports.was_preloaded("matplotlib") and "matplotlibrc" in names_in_folder and not _configured:
        _configured.append(True)
        sys.modules["matplotlib"].rc_file("matplotlibrc")


_configured: list[bool] = []


def describe(value: Any) -> str:
    if _is_a(value, "pandas", "DataFrame"):
        return _table(sys.modules["pandas"], value)
    if _is_a(value, "PIL.Image", "Image"):
        _pictures().show_image(value)
    elif _is_a(value, "matplotlib.figure", "Figure"):
        _show_figure(value)
    return repr(value)


def show_open_figures(*_arguments: object, **_options: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is not None:
        for number in pyplot.get_fignums():
            _show_figure(pyplot.figure(number))


def _show_figure(figure: Any, *_arguments: object, **_options: object) -> None:
    """As in a notebook, a figure that has been shown is closed."""
    try:
        if len(figure.get_children()) > 1:  # An empty figure has only its background.
            _pictures().show_figure(figure)
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)


def _capture_show(pyplot: ModuleType) -> None:
    vars(pyplot)["show"] = show_open_figures
    pyplot.Figure.show = _show_figure


def _is_a(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def _table(pandas: ModuleType, frame: object) -> str:
    """pandas fits a table to an 80-column terminal by leaving columns out."""
    columns = pandas.get_option("display.max_columns")
    columns = _TABLE_COLUMNS if columns == 0 else columns
    with pandas.option_context("display.max_columns", columns, "display.expand_frame_repr", False):
        return repr(frame)


def _pictures() -> ModuleType:
    with imports.unshadowed():
        from . import pictures
    return pictures
