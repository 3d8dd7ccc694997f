"""A model's forward pass, as a graph of built-in and custom ops."""

from __future__ import annotations

import ctypes
import dataclasses
import math
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _bindings, _handles
from ._library import lib
from .errors import call

if TYPE_CHECKING:
    from .ops import Op

_applying = threading.local()  # its `graph` is the one whose ops' rules may be called


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor of one graph. It has a shape and no data. `+` adds two, and `*` multiplies or scales."""

    graph: Graph = dataclasses.field(repr=False)
    id: int = dataclasses.field(repr=False)
    shape: tuple[int, ...]

    def reshape(self, *shape: int) -> Value:
        """The same elements under another shape, at no cost. One axis may be -1."""
        if shape.count(-1) == 1 and math.prod(shape) < 0:
            rest = math.prod(self.shape) // -math.prod(shape)
            shape = tuple(rest if dim == -1 else dim for dim in shape)
        return self.graph._value(lib.trainrt_graph_reshape, self.id, ctypes.byref(_handles.shape(shape)))

    def result(self, index: int) -> Value:
        """Another result of the op that made this one."""
        return self.graph._value(lib.trainrt_graph_result, self.id, _handles.whole(index, 32))

    def __add__(self, other: Value) -> Value:
        return self.graph.apply("add", self, other)

    def __mul__(self, other: Value | float) -> Value:
        if isinstance(other, Value):
            return self.graph.apply("multiply", self, other)
        return self.graph.apply("scale", self, factor=other)

    __rmul__ = __mul__


def id_of(value: Value | None) -> int:
    if value is not None and not isinstance(value, Value):
        raise TypeError(f"expected a trainrt.Value, not {type(value).__name__}")
    return 0 if value is None else value.id


class Graph(_handles.Handle):
    """A forward pass. A call that fails raises at once, and every later one raises the same."""

    def __init__(self) -> None:
        super().__init__()
        self._defined: set[Op] = set()
        self._ops: set[Op] = set()  # also those of gradient rules, whose callbacks must stay alive too
        self._create(lib.trainrt_graph_create, lib.trainrt_graph_destroy)

    def _change(self, function: Any, *arguments: Any) -> Any:
        with self._use() as pointer:
            outer, _applying.graph = getattr(_applying, "graph", None), self
            try:
                result = function(pointer, *arguments)
            finally:
                _applying.graph = outer
            call(lib.trainrt_graph_status, pointer)
        return result

    def _value(self, function: Any, *arguments: Any) -> Value:
        return self._wrap(self._change(function, *arguments))

    def _wrap(self, value: int) -> Value:
        with self._use() as pointer:
            return Value(self, value, _handles.dims_of(lib.trainrt_graph_shape(pointer, value)))

    def _state(
        self, function: Any, name: str, shape: int | Iterable[int], init: str, scale: float, frozen: bool
    ) -> Value:
        distribution = _handles.member("distribution", init, _bindings.Distribution)
        options = _bindings.StateOptions(distribution=distribution, frozen=bool(frozen), scale=scale)
        return self._value(
            function, _handles.text(name), ctypes.byref(_handles.shape(shape)), ctypes.byref(options)
        )

    def input(self, name: str, shape: int | Iterable[int], dtype: DTypeLike = "float32") -> Value:
        """An input of float32 or int32. The first axis of the first input is the batch."""
        dtype = np.dtype(dtype).name
        _handles.choice("dtype of an input", dtype, ("float32", "int32"))
        code = _handles.dtype_code(dtype)
        return self._value(
            lib.trainrt_graph_input, _handles.text(name), code, ctypes.byref(_handles.shape(shape))
        )

    def parameter(
        self,
        name: str,
        shape: int | Iterable[int],
        init: str = "constant",
        scale: float = 0,
        *,
        frozen: bool = False,
    ) -> Value:
        """It begins "constant" at `scale`, "uniform" within it, or "normal" with that deviation."""
        return self._state(lib.trainrt_graph_parameter, name, shape, init, scale, frozen)

    def buffer(
        self, name: str, shape: int | Iterable[int], init: str = "constant", scale: float = 0
    ) -> Value:
        """State without a gradient, such as running statistics."""
        return self._state(lib.trainrt_graph_buffer, name, shape, init, scale, False)

    def apply(self, op: str | Op, *inputs: Value | None, name: str | None = None, **settings: float) -> Value:
        """Applies an `Op`, or one of `builtin_ops()` by its name, and returns its first result."""
        if not isinstance(op, str):
            self._define(op)
        return self._value(
            lib.trainrt_graph_apply,
            _handles.text(op if isinstance(op, str) else op.name),
            _handles.text(name),
            _handles.array(ctypes.c_uint64, map(id_of, inputs)),
            len(inputs),
            _handles.settings(settings),
            len(settings),
        )

    def _define(self, op: Op) -> None:
        if op not in self._defined:
            self._change(lib.trainrt_graph_define, ctypes.byref(op._definition))
            self._defined.add(op)
            self._ops.add(op)

    def output(self, name: str, value: Value) -> None:
        """Makes a value readable after a step or an evaluation."""
        self._change(lib.trainrt_graph_output, _handles.text(name), id_of(value))

    def loss(self, value: Value) -> None:
        """Names the scalar that training lowers. It is also the output "loss"."""
        self._change(lib.trainrt_graph_loss, id_of(value))


class GradientGraph(Graph):
    """The library's own graph for one call of a gradient rule. It knows the ops of the graph that calls."""

    def __init__(self, pointer: int) -> None:
        _handles.Handle.__init__(self)
        self._pointer = pointer
        self._defined = set(_applying.graph._defined)
        self._ops = _applying.graph._ops
