"""One trainrt_job, which is one command with its options, and what happens while the library works on it."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Callable

from . import _bindings, _handles, _options, _signals
from ._library import lib
from .errors import InvalidError, guard
from .events import Event, Fields, Result, log_event, read_event, read_fields

EventHandler = Callable[[Event], object]


def prefer_this_interpreter() -> None:
    """Jinja2 and pyarrow are then found in the environment into which this package was installed."""
    if not os.environ.get("TRAINRT_PYTHON") and sys.executable:
        os.environ["TRAINRT_PYTHON"] = sys.executable


class Command(_handles.Handle):
    def __init__(
        self, command: str, options: Mapping[str, _options.OptionValue], on_event: EventHandler | None
    ) -> None:
        super().__init__()
        prefer_this_interpreter()
        self._on_event = on_event
        self._interruption: _signals.Interruption | None = None
        # `stop` cannot wait for the handle's own lock, which is held for all of a run.
        self._existence = existence = threading.RLock()

        def destroy(pointer: int) -> None:
            with existence:
                lib.trainrt_job_destroy(pointer)

        this = weakref.proxy(self)  # a cycle would keep the arena until the garbage collector runs
        self._handler = _bindings.EventHandler(guard(lambda context, event: this._hear(event.contents)))
        self._create(lib.trainrt_job_create, destroy, command.encode(), self._handler, None)
        for keyword, value in options.items():
            name = _options.find(keyword).name.encode()
            for text in _options.texts(keyword, value, command == "sweep"):
                self._call(lib.trainrt_job_set, name, _handles.text(text))

    def _hear(self, told: _bindings.Event) -> None:
        assert self._interruption is not None
        with self._interruption.holding_exceptions():
            event = read_event(told)
            if event.name == "begin":
                self._interruption.postpone_termination()
            log_event(event)
            if self._on_event is not None:
                self._on_event(event)

    def _work(self, function: Any, *arguments: Any, stop: Callable[[], None] = lambda: None) -> None:
        """For the calls that send events. Without `stop`, an interrupted call ends, and the job can go on."""
        with self._use():
            if self._interruption is not None:
                raise InvalidError("a callback cannot put the job that called it to work")
            try:
                with _signals.Interruption(stop) as self._interruption:
                    self._call(function, *arguments)
            finally:
                self._interruption = None

    def _fields(self, function: Any) -> Fields:
        fields = ctypes.c_void_p()
        with self._use():
            self._work(function, ctypes.byref(fields))
            return Fields(**read_fields(fields.value))

    def _finish(self) -> Result:
        with self._use() as pointer:
            self._work(lib.trainrt_job_run, stop=self.stop)
            return Result(**read_fields(lib.trainrt_job_result(pointer)))

    def stop(self) -> None:
        """Asks the work to end as soon as it can without loss. A callback or any thread may call it."""
        with self._existence:
            lib.trainrt_job_stop(self._pointer)
