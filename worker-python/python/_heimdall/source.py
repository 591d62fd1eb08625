"""Compiles a job's code into its statements and its last expression."""

from __future__ import annotations
import __future__

import _ast
import io
import linecache
from types import CodeType

_AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_FUTURE_FLAGS = __future__.annotations.compiler_flag
# Building a tree of Python objects triples the cost of compiling, which matters from about this size.
_LARGE = 2048


def remember(code: str, filename: str) -> None:
    """Lets tracebacks, warnings and `inspect` show the code's lines."""
    lines = io.StringIO(code, newline=None).readlines()
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    linecache.cache[filename] = (len(code), None, lines, filename)


def compile_job(code: str, filename: str) -> list[CodeType]:
    """Parts to evaluate in turn. The value of the last is the job's result."""
    if len(code) > _LARGE:
        try:
            return _compile_in_two(code, filename)
        except (SyntaxError, RecursionError):
            pass
    try:
        return _compile_through_tree(code, filename, _AWAIT)
    except RecursionError:  # The compiler accepts deeper expressions than the tree does.
        return [compile(code, filename, "exec", _AWAIT, dont_inherit=True)]


def _compile_through_tree(code: str, filename: str, flags: int) -> list[CodeType]:
    tree = compile(code, filename, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, _ast.Module)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, _ast.Expr):
        return [compile(tree, filename, "exec", flags, dont_inherit=True)]
    tree.body.pop()
    parts = [compile(tree, filename, "exec", flags, dont_inherit=True)] if tree.body else []
    return [*parts, compile(_ast.Expression(last.value), filename, "eval", flags, dont_inherit=True)]


def _compile_in_two(code: str, filename: str) -> list[CodeType]:
    """Splits before the last unindented line. If both sides compile, that was a boundary between statements."""
    start = len(code)
    while (start := code.rfind("\n", 0, start)) > 0 and code[start + 1 : start + 2] in " \t\r\n#)]}":
        pass
    head, tail = code[: start + 1], code[start + 1 :]
    if "\r" in head.replace("\r\n", ""):
        raise SyntaxError("lines cannot be counted")
    tail = "\n" * head.count("\n") + tail
    first = compile(head, filename, "exec", _AWAIT, dont_inherit=True)
    return [first, *_compile_through_tree(tail, filename, _AWAIT | first.co_flags & _FUTURE_FLAGS)]
