"""Holds back Ctrl-C while the library is in the midst of a step."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Python's handlers of the stopping signals run when the block ends, and not within it.

    Python runs a handler at its next instruction, which during a step is in a kernel. An exception there
    would leave the state half updated.
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # handlers run only in the main thread
        return
    arrived: dict[int, FrameType | None] = {}
    with contextlib.ExitStack() as stack:
        handlers = {number: signal.getsignal(number) for number in STOPPING_SIGNALS}

        def run_handler(number: signal.Signals) -> None:
            handler = handlers[number]
            if number in arrived and callable(handler):
                handler(number, arrived[number])

        def restore(number: signal.Signals) -> None:
            if signal.getsignal(number) == arrived.__setitem__:  # a callback may have set another
                signal.signal(number, handlers[number])

        # The stack unwinds in reverse, so every handler is back before the first one runs.
        for number in handlers:
            stack.callback(run_handler, number)
        for number, handler in handlers.items():
            if callable(handler):
                stack.callback(restore, number)
                signal.signal(number, arrived.__setitem__)
        yield
