"""Lets `multiprocessing` use functions and classes that the job's code defines, under every start method."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import ModuleType

from . import imports


def install(current_code: Callable[[], str]) -> None:
    imports.after_import("multiprocessing.context", _fork_by_default)
    imports.after_import("multiprocessing.spawn", lambda spawn: _give_children_the_code(spawn, current_code))


def _fork_by_default(context: ModuleType) -> None:
    # Python 3.14 changed the default to one that runs the code again unless it has a `__main__` guard.
    context._default_context._default_context = context._concrete_contexts["fork"]


def _give_children_the_code(spawn: ModuleType, current_code: Callable[[], str]) -> None:
    prepare = spawn.get_preparation_data
    files: dict[str, str] = {}

    def prepare_with_main(name: str) -> dict[str, object]:
        data: dict[str, object] = prepare(name)
        if "init_main_from_name" not in data and "init_main_from_path" not in data:
            code = current_code()
            if code not in files:
                files[code] = os.path.join(os.environ.get("TMPDIR", "."), f"main-{os.urandom(4).hex()}.py")
                with open(files[code], "w", encoding="utf-8") as file:
                    file.write(code)
            data["init_main_from_path"] = files[code]
        return data

    vars(spawn)["get_preparation_data"] = prepare_with_main
