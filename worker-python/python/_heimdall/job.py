"""Runs code in a fresh `__main__`, and reports its value or its error."""

from __future__ import annotations

import builtins
import os
import sys
from types import CodeType, ModuleType

from . import display, errors, imports, report, source, streams
from .request import Request

_CO_COROUTINE = 0x80
INTERRUPTED = 130


class Interpreter:
    def __init__(self) -> None:
        self.main = ModuleType("__main__")
        vars(self.main).update(__builtins__=builtins, __annotations__={})
        self.code = ""

    def run(self, request: Request, filename: str) -> int:
        """Returns the status that `python -c` would exit with."""
        self.code = code = request.code
        try:
            try:
                if request.cwd:
                    os.chdir(request.cwd)
                if "import" in code or "exec" in code:
                    display.configure(imports.yield_to_workspace())
                source.remember(code, filename)
                parts = source.compile_job(code, filename)
                if missing := [name for name in request.needs if not imports.exists(name)]:
                    for name in missing:
                        report.send_text(report.MISSING, name)
                    return 1
                if any(part.co_flags & _CO_COROUTINE for part in parts):
                    value = self._await(parts)
                else:
                    for part in parts:
                        value = eval(part, vars(self.main))
                if value is not None:
                    report.send_text(report.RESULT, display.describe(value))
            finally:
                streams.flush()
            display.show_open_figures()
        except SystemExit as exiting:
            status = _exit_status(exiting.code)
            if status == 0:
                display.show_open_figures()
            return status
        except BaseException as error:
            _report_error(error, filename)
            return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
        return 0

    def _await(self, parts: list[CodeType]) -> object:
        with imports.unshadowed():
            from . import event_loop

        async def evaluate() -> object:
            for part in parts:
                value = eval(part, vars(self.main))
                if part.co_flags & _CO_COROUTINE:
                    value = await value
            return value

        return event_loop.run(evaluate())


def _exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _report_error(error: BaseException, filename: str) -> None:
    text = errors.describe(error, filename)
    if not report.send_text(report.ERROR, text):
        print(text, end="", file=sys.stderr)
    if sys.excepthook is not sys.__excepthook__:
        sys.excepthook(type(error), error, error.__traceback__)
