"""Standard streams that show each line at once, yet cost a burst of prints no more than a pipe would."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would convert every handler to an enum
import io
import os
import sys
import time

from . import libc

_BURST_FLUSHES = 200
_BURST_SECONDS = 0.05
_BUFFERED_NANOSECONDS = 100_000_000
# Ignored by default, so one that is pending across `exec` does no harm.
_SIGNAL = _signal.SIGURG


class _Pacer:
    """Buffers by line, and by block for a moment after each burst of flushes.

    The stream keeps its exact C types, which have fast paths; only `flush` is shadowed, and not during a burst.
    """

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream = stream
        self._buffer = stream.buffer
        self._flush = self._buffer.flush
        self._pid = os.getpid()
        self._timer: libc.Timer | None = None
        self._start_counting()

    def _start_counting(self) -> None:
        self._count = 0
        self._since = time.monotonic()
        vars(self._buffer)["flush"] = self._counted_flush

    def _counted_flush(self) -> None:
        self._flush()
        self._count += 1
        if self._count == _BURST_FLUSHES:
            if time.monotonic() - self._since > _BURST_SECONDS:
                self._start_counting()
            else:
                self._buffer_blocks()

    def _buffer_blocks(self) -> None:
        vars(self._buffer).pop("flush", None)
        # A forked child has no timer, and a handler of the job's own is not ours to replace.
        if os.getpid() != self._pid or _signal.getsignal(_SIGNAL) not in (_signal.SIG_DFL, self._buffer_lines):
            return
        try:
            _signal.signal(_SIGNAL, self._buffer_lines)
            self._timer = self._timer or libc.Timer(_SIGNAL)
        except (OSError, ValueError):  # Only the main thread can set a handler.
            self._start_counting()
            return
        self._stream.reconfigure(line_buffering=False)
        self._timer.fire_in(_BUFFERED_NANOSECONDS)

    def _buffer_lines(self, _signal_number: int, _frame: object) -> None:
        try:
            self._stream.reconfigure(line_buffering=True)
        except RuntimeError:  # The signal arrived in the middle of a write.
            if self._timer:
                self._timer.fire_in(_BUFFERED_NANOSECONDS)
        except (OSError, ValueError):  # The job has closed the stream.
            pass
        else:
            self._start_counting()


def open_paced(descriptor: int) -> io.TextIOWrapper:
    stream = _open(descriptor, "stdout")
    _Pacer(stream)
    return stream


def _open(descriptor: int, name: str) -> io.TextIOWrapper:
    like = getattr(sys, name)
    raw = io.FileIO(descriptor, "w", closefd=False)
    raw.name = f"<{name}>"
    stream = io.TextIOWrapper(io.BufferedWriter(raw), like.encoding, like.errors, "\n", line_buffering=True)
    vars(stream)["mode"] = "w"
    return stream


def reopen() -> None:
    """The template's streams remember facts about files that the spare no longer has."""
    if getattr(sys.stdout, "write_through", False):  # PYTHONUNBUFFERED
        return
    stdout, stderr = open_paced(1), _open(2, "stderr")
    vars(sys).update(stdout=stdout, __stdout__=stdout, stderr=stderr, __stderr__=stderr)


def flush() -> None:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        try:
            getattr(sys, name).flush()
        except Exception:  # noqa: S110  # The job may have closed, removed or replaced it.
            pass
