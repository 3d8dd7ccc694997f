"""A job's keywords, which are the options in the library's table with underscores for dashes."""

from __future__ import annotations

import ctypes
import dataclasses
import difflib
import itertools
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Union

from . import _bindings
from ._handles import PathLike
from ._library import lib
from .errors import InvalidError, call

Scalar = Union[bool, int, float, PathLike]
OptionValue = Union[Scalar, Sequence[Scalar], Mapping[str, Scalar], None]


class KeywordError(InvalidError, TypeError):
    """A keyword that is no option, or a value of a type that its option cannot take."""


@dataclasses.dataclass(frozen=True)
class Option:
    """As trainrt_option_report."""

    name: str
    value_name: str | None
    section: str
    help: str
    default_text: str | None
    repeats: bool
    varies: bool


def _read_option(index: int) -> Option:
    report = _bindings.OptionReport()
    call(lib.trainrt_option_at, index, ctypes.byref(report))
    option: Option = report.convert(Option)
    return option


OPTIONS = {each.name.replace("-", "_"): each for each in map(_read_option, range(lib.trainrt_option_count()))}


def find(keyword: str) -> Option:
    if keyword not in OPTIONS:
        (nearest,) = difflib.get_close_matches(keyword, OPTIONS, n=1, cutoff=0)
        raise KeywordError(f"there is no option {keyword!r}; the nearest is {nearest!r}")
    return OPTIONS[keyword]


def takes(command: str, keyword: str) -> bool:
    return bool(lib.trainrt_command_takes(command.encode(), find(keyword).name.encode()))


def _text(keyword: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, os.PathLike):
        # Path("none") and Path("gpt2") are paths, although the same words alone mean something else.
        path = os.fsdecode(value)
        return path if os.sep in path else os.path.join(os.curdir, path)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        is_whole = isinstance(value, numbers.Integral) or float(value).is_integer()
        return str(int(value)) if is_whole else repr(float(value))  # type: ignore[call-overload]
    raise KeywordError(f"{keyword} takes {find(keyword).value_name}, not {value!r}")


def texts(keyword: str, value: OptionValue, in_sweep: bool) -> list[str | None]:
    """What would follow the flag, each time that it is given. For a switch that is None."""
    option = find(keyword)
    if value is None:
        return []
    if option.value_name is None:
        if value not in (True, False):
            raise KeywordError(f"{keyword} is True or False, not {value!r}")
        return [None] if value else []
    if isinstance(value, Mapping) and "=" in option.value_name:
        pairs = {key: int(each) if isinstance(each, bool) else each for key, each in value.items()}
        return [f"{key}={_text(keyword, each)}" for key, each in pairs.items()]
    if isinstance(value, (str, bytes)) or not isinstance(value, Sequence):
        return [_text(keyword, value)]
    if not value:  # such as a search for data that found none; the default would hide that
        raise InvalidError(f"{keyword} is an empty list; leave it out, or pass None, for the default")
    if option.repeats:
        return [_text(keyword, each) for each in value]
    if option.varies and in_sweep:
        return [",".join(_text(keyword, each) for each in value)]
    raise KeywordError(f"{keyword} takes one value, and not a list")


def _help_line(keyword: str, option: Option) -> str:
    default = f" ({option.default_text})" if option.default_text else ""
    usage = f"{keyword}={option.value_name or True}{', or a list' if option.repeats else ''}"
    return f"  {usage:34} {option.help}{default}"


def help_lines() -> list[str]:
    lines = []
    for section, entries in itertools.groupby(OPTIONS.items(), lambda entry: entry[1].section):
        lines += ["", f"{section}:", *itertools.starmap(_help_line, entries)]
    return lines
