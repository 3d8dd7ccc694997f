"""The library's failures as exceptions, and exceptions of callbacks as failures."""

from __future__ import annotations

import ctypes
import threading
from typing import Any, Callable

from . import _bindings
from ._bindings import CALLBACK_ERROR, DOES_NOT_FIT, INVALID


class Error(RuntimeError):
    """A failure of the library. `status` is its trainrt_status."""

    def __init__(self, message: str, status: int = INVALID) -> None:
        super().__init__(message)
        self.status = status


class InvalidError(Error, ValueError):
    """A bad argument or file, or a call out of order."""


class DoesNotFitError(Error):
    """No plan is within the budgets. `working_budget_bytes` is a budget that works, or 0 if none is known."""

    working_budget_bytes = 0


class _Raised(threading.local):
    """What a callback raised during the call that this thread is making."""

    exception: BaseException | None = None


raised = _Raised()


def guard(function: Callable[..., object], fails: bool = True) -> Callable[..., int | None]:
    """Wraps a function for C to call, since no exception can pass through C. `call` raises it afterwards.

    With `fails`, C passes an error as one more argument and wants a status.
    """

    def guarded(*arguments: Any) -> int | None:
        try:
            function(*(arguments[:-1] if fails else arguments))
        except BaseException as exception:
            raised.exception = raised.exception or exception
            if fails:
                arguments[-1].contents.message = repr(exception).encode(errors="replace")[:900]
                return int(CALLBACK_ERROR)
        return 0 if fails else None

    return guarded


def call(function: Any, *arguments: Any) -> None:
    """Calls a function of the library whose last argument is its error, and raises what went wrong."""
    error = _bindings.Error()
    status = function(*arguments, ctypes.byref(error))
    cause, raised.exception = raised.exception, None
    if cause is not None and (status == 0 or not isinstance(cause, Exception)):
        raise cause
    if status == 0:
        return
    kind = {INVALID: InvalidError, DOES_NOT_FIT: DoesNotFitError}.get(status, Error)
    failure = kind(error.message.decode(errors="replace"), status)
    if isinstance(failure, DoesNotFitError):
        failure.working_budget_bytes = error.working_budget_bytes
    raise failure from cause
