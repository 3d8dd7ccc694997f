"""What the package's classes share: owning an object of the library, and turning arguments into C's."""

from __future__ import annotations

import contextlib
import ctypes
import enum
import functools
import itertools
import operator
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Union

from . import _bindings
from ._struct import Growable
from .errors import InvalidError, call

Self = TypeVar("Self", bound="Handle")
PathLike = Union[str, "os.PathLike[str]"]
Size = Union[int, str]
"""Bytes, or text as the command takes it: "2GiB", "1.5G", "500MB" or "none"."""


class Handle:
    """An object of the library. `close`, the end of a `with` block or the garbage collector frees it."""

    _pointer: int | None = None
    _destroy: Any = None

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        self._process = os.getpid()

    def _own_lock(self) -> threading.RLock:
        """A forked child inherits a lock as it was, but not the thread that held it."""
        if self._process != os.getpid():
            self._lock, self._users, self._process = threading.RLock(), 0, os.getpid()
        return self._lock

    def _create(self, create: Any, destroy: Any, *arguments: Any) -> None:
        made = ctypes.c_void_p()
        self._destroy = destroy
        try:
            call(create, *arguments, ctypes.byref(made))
        finally:  # a callback's exception comes after the object is made
            self._pointer = made.value

    @contextlib.contextmanager
    def _use(self) -> Iterator[int]:
        """The pointer, for one thread at a time. Nothing can close it meanwhile."""
        with self._own_lock():
            if self._pointer is None:
                raise InvalidError(f"the {type(self).__name__} is closed")
            self._users += 1
            try:
                yield self._pointer
            finally:
                self._users -= 1

    def _call(self, function: Any, *arguments: Any) -> None:
        with self._use() as pointer:
            call(function, pointer, *arguments)

    def _ask(self, function: Any, answer: Growable, *arguments: Any) -> Growable:
        self._call(function, *arguments, ctypes.byref(answer))
        return answer

    def close(self) -> None:
        with self._own_lock():
            if self._users > 0:
                raise InvalidError(f"a callback cannot close the {type(self).__name__} that called it")
            pointer, self._pointer = self._pointer, None
            if pointer is not None and self._destroy is not None:
                self._destroy(pointer)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._pointer is not None:
            self.close()

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


class Lendable(Handle):
    """It owns its object, or borrows it from another handle, which it asks again at every use."""

    _lender: tuple[Handle, Any] | None = None

    @contextlib.contextmanager
    def _use(self) -> Iterator[int]:
        if self._lender is None:
            with super()._use() as pointer:
                yield pointer
        else:
            with self._lender[0]._use() as pointer:
                yield self._lender[1](pointer)


def reported(name: str, text: str | None = None) -> Any:
    """A property that is a field of the object's report."""
    return property(lambda self: getattr(self._report(), name), doc=text)


def text(value: PathLike | None) -> bytes | None:
    encoded = None if value is None else os.fsencode(value)
    if encoded is not None and b"\0" in encoded:
        raise InvalidError(f"{value!r} holds a zero character")
    return encoded


def whole(value: int, bits: int = 64) -> int:
    """ctypes would silently wrap a number that is too large."""
    number = operator.index(value)
    if not -(1 << (bits - 1)) <= number < 1 << (bits - 1):
        raise InvalidError(f"{number} does not fit in {bits} bits")
    return number


def choice(what: str, name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise InvalidError(f"there is no {what} {name!r}; choose from {', '.join(names)}")
    return names.index(name)


def member(what: str, name: str, members: type[enum.IntEnum]) -> int:
    """The member of one of the library's enums that has this name in lower case."""
    return list(members)[choice(what, name, [each.name.lower() for each in members])]


@functools.cache
def dtype_name(dtype: int) -> str:
    """As NumPy spells it: TRAINRT_BF16 is "bfloat16"."""
    words = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}
    name = _bindings.Dtype(dtype).name.lower()
    return re.sub("^[a-z]+", lambda letters: words.get(letters[0], letters[0]), name)


def dtype_code(name: str) -> int:
    codes: list[int] = list(_bindings.Dtype)
    return codes[choice("dtype", name, [dtype_name(code) for code in codes])]


def names(name_at: Any) -> list[str]:
    """All that one of the library's `_name` functions gives, from index 0 to its NULL."""
    return [name.decode() for name in itertools.takewhile(bool, map(name_at, itertools.count()))]


def array(ctype: Any, items: Iterable[Any]) -> Any:
    listed = list(items)
    return (ctype * len(listed))(*listed)


def shape(dims: int | Iterable[int]) -> _bindings.Shape:
    listed = [whole(dim) for dim in (dims if isinstance(dims, Iterable) else [dims])] or [1]
    if len(listed) > _bindings.MAX_RANK:
        raise InvalidError(f"a shape has at most {_bindings.MAX_RANK} axes, not {len(listed)}")
    return _bindings.Shape(len(listed), tuple(listed))


def dims_of(shape: _bindings.Shape) -> tuple[int, ...]:
    return tuple(shape.dims[: shape.rank])


def settings(values: Mapping[str, float]) -> Any:
    return array(_bindings.Setting, [(text(name), float(value)) for name, value in values.items()])


def size(what: str, value: Size | None) -> int:
    """In bytes; 0, the library's default, for None."""
    if value is None or value == "none":
        return 0 if value is None else _bindings.UNLIMITED
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(ib|b)?|b)?\s*", value.lower())
        if match is None:
            raise InvalidError(f'{what} cannot be {value!r}; write it as 1000000, "2GiB" or "500MB"')
        power = "kmgt".index(match[2]) + 1 if match[2] else 0
        value = int(float(match[1]) * (1000 if match[3] == "b" else 1024) ** power)
    if isinstance(value, float) and not (value > 1 and value % 1 == 0):
        raise InvalidError(f'{what} cannot be {value} bytes; a budget that is a share is written as "25%"')
    if value <= 0:
        raise InvalidError(f"{what} must be above 0")
    return whole(int(value))
