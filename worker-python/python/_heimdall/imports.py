"""Keeps imports as they are outside, although the template has already imported some modules."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_preloaded: frozenset[str] = frozenset()
_shadowed: dict[str, ModuleType] = {}
_own_path: list[str] = []


def seal(loaded_at_start: frozenset[str]) -> None:
    """Ends the template's imports, and gives `sys.path` the form that it has under `python -c`."""
    global _preloaded
    _preloaded = frozenset(name for name in sys.modules if "." not in name) - loaded_at_start
    sys.path.append(sys.path.pop(0))
    _own_path[:] = sys.path
    sys.path.insert(0, "")


def avoid_stale_bytecode() -> None:
    """A cached compilation is matched by size and whole second, so a quick edit to a new file would go unseen."""
    write = vars(SourceFileLoader)["_cache_bytecode"]

    def write_if_settled(loader: SourceFileLoader, source: str, cache: str, data: bytes) -> None:
        with suppress(OSError):
            if abs(time.time() - os.stat(source).st_mtime) > 1.1:
                write(loader, source, cache, data)

    SourceFileLoader._cache_bytecode = write_if_settled  # type: ignore[attr-defined]


def was_preloaded(package: str) -> bool:
    return package in _preloaded


def exists(name: str) -> bool:
    """A bare folder of that name does not count, since a real package would be preferred to it."""
    if name in sys.modules:
        return True
    specs = (finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return any(spec and spec.origin for spec in specs)


def yield_to_workspace() -> list[str]:
    """Forgets each preloaded module that the current folder also has. Returns the folder's names."""
    try:
        entries = os.listdir()
    except OSError:
        return []
    for name in _preloaded.intersection([entry.partition(".")[0] for entry in entries]).difference(_shadowed):
        spec = PathFinder.find_spec(name, [os.getcwd()])
        if spec and spec.origin and name not in sys.builtin_module_names:
            for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
                _shadowed[loaded] = sys.modules.pop(loaded)
    return entries


@contextmanager
def unshadowed() -> Iterator[None]:
    """For the runner's own late imports, which a workspace file such as `token.py` must not capture."""
    path, displaced = sys.path, {name: sys.modules.get(name) for name in _shadowed}
    sys.path = _own_path[:]
    sys.modules.update(_shadowed)
    try:
        yield
    finally:
        sys.path = path
        for name, module in displaced.items():
            if module is None:
                sys.modules.pop(name, None)
            else:
                sys.modules[name] = module


class _Watcher:
    """Calls a function once a module has been imported."""

    def __init__(self) -> None:
        self.hooks: dict[str, Callable[[ModuleType], None]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        hook = self.hooks.get(name)
        spec = PathFinder.find_spec(name, path, target) if hook else None
        if hook is None or spec is None or spec.loader is None:
            return None
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_then_call(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            execute(module)
            hook(module)

        vars(loader)["exec_module"] = execute_then_call
        return spec

    def invalidate_caches(self) -> None:
        pass


_watcher = _Watcher()


def after_import(submodule: str, hook: Callable[[ModuleType], None]) -> None:
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.hooks[submodule] = hook
