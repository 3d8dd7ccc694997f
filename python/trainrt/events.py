"""What the library tells while it works: events, their fields, and the lines for the logger "trainrt"."""

from __future__ import annotations

import ctypes
import dataclasses
import logging
import os
import re
import types
from typing import Any

from . import _bindings
from ._library import lib
from .errors import call

_LOG_LEVELS = {"warning": logging.WARNING, "note": logging.INFO, "info": logging.INFO, "result": logging.INFO}


class Fields(types.SimpleNamespace):
    """Named values, as attributes. `vars` makes a dict of them."""


class Result(Fields):
    """The fields of a job's summary, which docs/training.md lists. One that does not apply is absent."""

    interrupted = False


@dataclasses.dataclass(frozen=True)
class Event:
    """trainrt_job.h lists the names and their fields. `text` is a line for people, if the event has one."""

    name: str
    text: str | None
    fields: Fields


def _value_of(field: _bindings.Field) -> Any:
    if field.kind == _bindings.FIELD_TEXT:
        return os.fsdecode(field.text)  # a path must still name its file if it is not UTF-8
    if field.kind == _bindings.FIELD_INTEGERS:
        return field.integers[: field.integer_count]
    if field.kind == _bindings.FIELD_BOOLEAN:
        return bool(field.integer)
    return field.number if field.kind == _bindings.FIELD_NUMBER else field.integer


def read_fields(fields: int | None) -> dict[str, Any]:
    """Copies a trainrt_fields."""
    values, field = {}, _bindings.Field()
    for index in range(lib.trainrt_fields_count(fields)):
        call(lib.trainrt_fields_at, fields, index, ctypes.byref(field))
        values[field.python_value("name")] = _value_of(field)
    return values


def read_event(event: _bindings.Event) -> Event:
    return Event(event.python_value("name"), event.python_value("text"), Fields(**read_fields(event.fields)))


def log(level: int, line: str) -> None:
    """A line may quote a user's file, whose control characters must not reach a terminal."""
    escaped = re.sub("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda each: ascii(each[0])[1:-1], line)
    logging.getLogger("trainrt").log(level, escaped)


def log_event(event: Event) -> None:
    if event.name == "resumable":
        log(logging.WARNING, f"the run ended early; resume=True and out={event.fields.out!r} go on with it")
    elif event.text and event.name in _LOG_LEVELS:
        log(_LOG_LEVELS[event.name], event.text)
