"""Holds back Ctrl-C while the library is in the midst of a step or a job."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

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


class Interruption:
    """A block in which an exception of a signal's handler or of a callback does not interrupt the library.

    It calls `stop`, so that the library saves its work and returns, and is raised when the block ends.
    """

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._held: list[BaseException] = []
        self._terminations: list[int] = []
        self._replaced: dict[int, Any] = {}

    @contextlib.contextmanager
    def holding_exceptions(self) -> Iterator[None]:
        try:
            yield
        except BaseException as exception:
            self._held.append(exception)
            self._stop()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if callable(self._replaced[number]):
            with self.holding_exceptions():
                self._replaced[number](number, frame)
        else:
            self._terminations.append(number)
            self._stop()

    def _replace_handlers(self, matches: Callable[[object], bool]) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in STOPPING_SIGNALS:
                if number not in self._replaced and matches(signal.getsignal(number)):
                    self._replaced[number] = signal.getsignal(number)
                    signal.signal(number, self._on_signal)

    def postpone_termination(self) -> None:
        """For when there is work to lose: a signal that would end the process does so when the block ends."""
        self._replace_handlers(lambda handler: handler == signal.SIG_DFL)

    def __enter__(self) -> Interruption:
        self._replace_handlers(callable)
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        for number, handler in self._replaced.items():
            if signal.getsignal(number) == self._on_signal:  # a callback may have set another
                signal.signal(number, handler)
        for number in self._terminations:
            signal.raise_signal(number)
        if self._held:
            raise self._held[0]
