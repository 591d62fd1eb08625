"""What the worker asks for: a little-endian length, and then four fields separated by NULs."""

from __future__ import annotations

import os


class Request:
    def __init__(self, body: bytes) -> None:
        end_of_call, needs, cwd, code = body.split(b"\0", 3)
        # The mark that ends a call's report. Only a session has one.
        self.end_of_call = end_of_call
        # Modules without which the code is not to be run.
        self.needs = needs.decode().split(",") if needs else []
        self.cwd = os.fsdecode(cwd)
        self.code = code.decode()


def receive(descriptor: int) -> Request:
    return Request(_read(descriptor, int.from_bytes(_read(descriptor, 4), "little")))


def _read(descriptor: int, length: int) -> bytes:
    parts = []
    while length:
        parts.append(os.read(descriptor, min(length, 1 << 16)))
        if not parts[-1]:
            os._exit(0)
        length -= len(parts[-1])
    return b"".join(parts)
