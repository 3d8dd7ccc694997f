"""The base classes of the structs in `_bindings.py`, which the build makes from the public headers."""

from __future__ import annotations

import ctypes
import dataclasses
import enum
from typing import Any, ClassVar, TypeVar

Report = TypeVar("Report")


class Struct(ctypes.Structure):
    """It has no attributes but its fields, so setting one that the header lacks is an error."""

    __slots__ = ()
    _enums_: ClassVar[dict[str, type[enum.IntEnum]]]

    def python_value(self, field: str) -> Any:
        """Text becomes a str, and a member of an enum its name in lower case."""
        value = getattr(self, field)
        if field in self._enums_:
            return self._enums_[field](value).name.lower()
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def convert(self, report: type[Report], **replaced: Any) -> Report:
        """A dataclass whose fields are those of the same names, except for those in `replaced`."""
        for field in dataclasses.fields(report):  # type: ignore[arg-type]
            if field.name not in replaced:
                value = self.python_value(field.name)
                replaced[field.name] = bool(value) if field.type == "bool" else value
        return report(**replaced)


class Growable(Struct):
    """A struct that begins with its size."""

    __slots__ = ()

    def __init__(self, **values: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **values)
