"""What the job tells the worker beside its output: records of a tag, a little-endian length and that many bytes."""

from __future__ import annotations

import os

RESULT = b"r"
ERROR = b"e"
MISSING = b"m"
PICTURE = b"p"

_GIVEN_FD = 4
# Out of the way of code that expects its first files to be numbered as they are outside.
_KEPT_FD = 63
_MOST_CHARACTERS = 1 << 19
_owner = 0


def take_descriptor() -> None:
    global _owner
    _owner = os.getpid()
    os.dup2(_GIVEN_FD, _KEPT_FD, inheritable=False)
    os.close(_GIVEN_FD)


def is_owner() -> bool:
    """False in a process that the job forked, which may run on to the end of the code."""
    return os.getpid() == _owner


def send(tag: bytes, payload: bytes) -> bool:
    return is_owner() and write(tag + len(payload).to_bytes(4, "little") + payload)


def write(data: bytes) -> bool:
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[os.write(_KEPT_FD, rest) :]
    except OSError:
        return False
    return True


def send_text(tag: bytes, text: str) -> bool:
    if len(text) > _MOST_CHARACTERS:
        half = _MOST_CHARACTERS // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half} of {len(text)} characters left out]\n{text[-half:]}"
    return send(tag, text.encode("utf-8", "backslashreplace"))
