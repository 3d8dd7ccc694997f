"""The built-in ops, as the library describes them."""

from __future__ import annotations

import ctypes
import dataclasses
import math

from . import _bindings, _handles
from ._library import lib
from .errors import call


@dataclasses.dataclass(frozen=True)
class BuiltinOpSetting:
    """`default` is None if the setting is required, or if the op's summary says what happens without it."""

    name: str
    range: str
    default: float | None
    is_required: bool

    def __str__(self) -> str:
        absent = "required" if self.is_required else "optional"
        return (
            f"{self.name}: {self.range} ({absent if self.default is None else f'default {self.default:g}'})"
        )


@dataclasses.dataclass(frozen=True)
class BuiltinOp:
    """Print it to read it. `inputs` lists them in order, with the optional ones in brackets."""

    name: str
    inputs: str
    summary: str
    settings: list[BuiltinOpSetting]

    def __str__(self) -> str:
        return "\n  ".join([f"{self.name}({self.inputs})", self.summary, *map(str, self.settings)])


def _describe_setting(op: str, index: int) -> BuiltinOpSetting:
    report = _bindings.BuiltinOpSettingReport()
    call(lib.trainrt_builtin_op_describe_setting, op.encode(), index, ctypes.byref(report))
    default = None if math.isnan(report.default_value) else report.default_value
    setting: BuiltinOpSetting = report.convert(BuiltinOpSetting, default=default)
    return setting


def _describe(name: str) -> BuiltinOp:
    report = _bindings.BuiltinOpReport()
    call(lib.trainrt_builtin_op_describe, name.encode(), ctypes.byref(report))
    settings = [_describe_setting(name, index) for index in range(report.setting_count)]
    op: BuiltinOp = report.convert(BuiltinOp, name=name, settings=settings)
    return op


def builtin_ops() -> dict[str, BuiltinOp]:
    """The ops that `Graph.apply` knows by name. Images are N x H x W x C, and sequences B x S x C."""
    return {name: _describe(name) for name in _handles.names(lib.trainrt_builtin_op_name)}
