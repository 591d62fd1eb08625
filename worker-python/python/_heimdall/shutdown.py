"""Ends a job with the effects of Python's own finalisation, without the cost of freeing the template's objects."""

from __future__ import annotations

import _thread
import atexit
import gc
import io
import os
import sys
from importlib.machinery import ExtensionFileLoader
from itertools import compress

from . import imports, libc, streams

_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "lib-dynload")
# These save or unlock files when their objects are freed, and have no `__del__` to call.
_NEED_FREEING = frozenset({"_sqlite3", "_dbm", "_gdbm"})


def end(status: int, known_modules: frozenset[str], has_c_libraries: bool) -> None:
    streams.flush()
    threading = sys.modules.get("threading")
    if threading is not None and hasattr(threading, "_shutdown"):
        threading._shutdown()
    if _thread._count() or _loaded_unknown_c_code(known_modules):
        sys.exit(status)
    atexit._run_exitfuncs()
    finalise_objects()
    streams.flush()
    libc.exit_now(status, run_handlers=has_c_libraries)


def _loaded_unknown_c_code(known_modules: frozenset[str]) -> bool:
    if len(sys.modules) == len(known_modules):
        return False
    for name in sys.modules.keys() - known_modules:
        if name in _NEED_FREEING:
            return True
        if type(sys.modules[name]) is type(sys) and not imports.was_preloaded(name.partition(".")[0]):
            loader = vars(sys.modules[name]).get("__loader__")
            if isinstance(loader, ExtensionFileLoader) and not loader.path.startswith(_STANDARD_LIBRARY):
                return True
    return False


def finalise_objects() -> None:
    """Calls `__del__` on what the job left alive, which flushes unclosed files. Frozen objects are not listed."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
    if not kinds:
        return
    streams.flush()
    remaining = list(compress(objects, map(kinds.__contains__, map(type, objects))))
    for item in sorted(remaining, key=_closing_order):
        try:
            if not gc.is_finalized(item):
                item.__del__()
        except Exception as error:
            print(f"Exception ignored in {type(item).__name__}.__del__: {error!r}", file=sys.__stderr__)
    # Nothing may be freed from here on, or its `__del__` would run a second time.
    _finalised.append(remaining)


_finalised: list[object] = []


def _closing_order(item: object) -> int:
    """Whatever may write to a file comes before it: objects, text layers, compressors, buffers, descriptors."""
    kind = type(item)
    if not issubclass(kind, io.IOBase):
        return 0
    if issubclass(kind, io.TextIOBase):
        return 1
    if issubclass(kind, (io.BufferedWriter, io.BufferedRandom, io.BufferedReader, io.BytesIO)):
        return 3
    return 4 if issubclass(kind, io.RawIOBase) else 2
