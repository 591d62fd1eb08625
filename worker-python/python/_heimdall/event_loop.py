"""The event loop for top-level `await`. It lasts as long as the globals do, since their objects may be tied to it."""

from __future__ import annotations

import asyncio
import atexit
from collections.abc import Coroutine

_loop = asyncio.new_event_loop()


def run(code: Coroutine[object, object, object]) -> object:
    asyncio.set_event_loop(_loop)
    task = _loop.create_task(code)
    try:
        return _loop.run_until_complete(task)
    finally:
        if not task.done():  # An interrupt must not leave the code to resume in a later call.
            _cancel({task})
        elif not task.cancelled():
            task.exception()  # Marks it as seen.


def _cancel(tasks: set[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        _loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))


@atexit.register
def _close() -> None:
    if not _loop.is_closed():
        _cancel(asyncio.all_tasks(_loop))
        _loop.run_until_complete(_loop.shutdown_asyncgens())
        _loop.close()
