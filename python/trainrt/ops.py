"""Custom ops, whose rules and kernels are Python functions."""

from __future__ import annotations

import ctypes
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable, Optional, Union

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _bindings, _dlpack, _handles
from .errors import InvalidError, guard, raised
from .graph import GradientGraph, Value, id_of


@dataclasses.dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: DTypeLike = "float32"


def _type_of(operand: _bindings.Operand) -> TensorType:
    return TensorType(_handles.dims_of(operand.shape), _handles.dtype_name(operand.dtype))


def _view(address: int, kind: TensorType) -> NDArray[Any]:
    memory = (ctypes.c_byte * (math.prod(kind.shape) * np.dtype(kind.dtype).itemsize)).from_address(address)
    return np.ndarray(kind.shape, kind.dtype, memoryview(memory))


@dataclasses.dataclass(frozen=True)
class DeviceArray:
    """An operand on a GPU. `torch.from_dlpack` and `cupy.from_dlpack` view it without a copy."""

    address: int
    shape: tuple[int, ...]
    dtype: DTypeLike
    gpu: int

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA, self.gpu

    def __dlpack__(self, **options: Any) -> object:
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("an operand can only be viewed where it lies, and not copied")
        # NumPy makes the capsule, and never reads the address.
        capsule = _view(self.address, TensorType(self.shape, self.dtype)).__dlpack__()
        _dlpack.move_to_gpu(capsule, self.gpu)
        return capsule


@dataclasses.dataclass(frozen=True)
class OpCall:
    """What each of an op's functions is given. It lasts for that call, so keep none of its arrays.

    `inputs` and `results` hold a `TensorType` for the shape and workspace rules, a `Value` for the gradient
    rule, a NumPy array for the host's kernel and a `DeviceArray` for the GPU's. All of these have a `shape`.
    The other fields are those of trainrt_op_call; the workspace is an array of bytes.
    """

    inputs: Sequence[Any]
    results: Sequence[Any]
    settings: Mapping[str, float]
    training: bool
    workspace: Any
    stream: int | None
    first_row: int
    random_key: Any
    random_stream: int


ShapeRule = Callable[[OpCall], Union[TensorType, Sequence[TensorType]]]
GradientRule = Callable[..., Union[Value, Sequence[Optional[Value]], None]]


def _bits(inputs: Iterable[int]) -> int:
    return sum({1 << min(index, 31) for index in inputs})


class Op:
    """An op of your own, for `Graph.apply`. trainrt_graph.h says what a kernel must keep to.

    `kernel(call)` and `cuda_kernel(call)` fill `call.results`.
    `shape(call)` returns each result's `TensorType`. By default they are shaped as the first input.
    `gradient(call, *result_gradients)` applies ops to their `.graph`, and returns a `Value` for each input,
    or None where its gradient is zero.
    `workspace(call)` returns the bytes of scratch that the kernel needs.
    `settings` maps names to defaults; one of None must be given.
    `row_inputs` lists the inputs that can be sliced by rows with the results, and `replaceable_inputs` those
    that the first result may lie over.
    """

    def __init__(
        self,
        name: str,
        kernel: Callable[[OpCall], object] | None = None,
        *,
        inputs: int = 1,
        results: int = 1,
        shape: ShapeRule | None = None,
        gradient: GradientRule | None = None,
        workspace: Callable[[OpCall], int] | None = None,
        cuda_kernel: Callable[[OpCall], object] | None = None,
        settings: Mapping[str, float | None] | None = None,
        draws_random: bool = False,
        row_inputs: Iterable[int] = (),
        replaceable_inputs: Iterable[int] = (),
    ) -> None:
        self.name = name
        self._defaults = {
            key: math.nan if value is None else value for key, value in (settings or {}).items()
        }
        self._definition = _bindings.OpDefinition(
            name=_handles.text(name),
            input_count=_handles.whole(inputs, 32),
            result_count=_handles.whole(results, 32),
            settings=_handles.settings(self._defaults),
            setting_count=len(self._defaults),
            draws_random=bool(draws_random),
            row_inputs=_bits(row_inputs),
            replaceable_inputs=_bits(replaceable_inputs),
        )
        self._connect("shape", _bindings.ShapeRule, self._ask_shapes, shape)
        self._connect("gradient", _bindings.GradientRule, self._ask_gradients, gradient)
        self._connect("workspace", _bindings.WorkspaceRule, self._ask_workspace, workspace)
        self._connect("host_kernel", _bindings.Kernel, self._run, kernel)
        self._connect("cuda_kernel", _bindings.Kernel, self._run, cuda_kernel)

    def __call__(self, *inputs: Value, name: str | None = None, **settings: float) -> Value:
        """Applies the op in the graph of its inputs."""
        if not inputs or not isinstance(inputs[0], Value):
            raise TypeError(f"{self.name} is applied to values of a graph")
        return inputs[0].graph.apply(self, *inputs, name=name, **settings)

    def _connect(self, field: str, prototype: Any, adapter: Callable[..., None], function: Any) -> None:
        if function is not None:
            callback = guard(lambda call, *arguments: adapter(function, call.contents, *arguments))
            setattr(self._definition, field, prototype(callback))

    def _describe(self, call: _bindings.OpCall) -> OpCall:
        def wrap(address: int | None, kind: TensorType, writeable: bool) -> Any:
            if address is None:
                return kind
            if call.gpu >= 0:
                return DeviceArray(address, kind.shape, kind.dtype, call.gpu)
            array = _view(address, kind)
            array.flags.writeable = writeable
            return array

        def wrap_all(operands: Any, count: int, writeable: bool) -> list[Any]:
            return [
                wrap(each.data, _type_of(each), writeable) for each in (operands[:count] if operands else [])
            ]

        key = ctypes.cast(call.random_key, ctypes.c_void_p).value
        return OpCall(
            inputs=wrap_all(call.inputs, call.input_count, False),
            results=wrap_all(call.results, call.result_count, True),
            settings=dict(zip(self._defaults, call.settings[: len(self._defaults)])),
            training=bool(call.training),
            workspace=call.workspace
            and wrap(call.workspace, TensorType((call.workspace_bytes,), "uint8"), True),
            stream=call.stream,
            first_row=call.first_row,
            random_key=key and wrap(key, TensorType((1,), "uint64"), False),
            random_stream=call.random_stream,
        )

    def _run(self, kernel: Callable[[OpCall], object], call: _bindings.OpCall) -> None:
        described = self._describe(call)
        try:
            returned = kernel(described)
        except KeyboardInterrupt as interrupt:
            # Some libraries catch Ctrl-C in C and raise it themselves. A kernel can run again, as in a
            # replay, unless it may have written over an input.
            if self._definition.replaceable_inputs:
                raise
            raised.exception = raised.exception or interrupt
            returned = kernel(described)
        if isinstance(returned, np.ndarray) and not any(returned is each for each in described.results):
            raise InvalidError(
                "a kernel writes into `call.results`, and an array that it returns would be lost"
            )

    def _ask_workspace(self, rule: Callable[[OpCall], int], call: _bindings.OpCall, answer: Any) -> None:
        answer[0] = _handles.whole(rule(self._describe(call)))

    def _ask_shapes(self, rule: ShapeRule, call: _bindings.OpCall, results: Any) -> None:
        answer = rule(self._describe(call))
        types = [answer] if isinstance(answer, TensorType) else list(answer)
        if len(types) != call.result_count or not all(isinstance(kind, TensorType) for kind in types):
            raise InvalidError(f"it must return {call.result_count} of trainrt.TensorType, not {answer!r}")
        for index, kind in enumerate(types):
            results[index].shape = _handles.shape(kind.shape)
            results[index].dtype = _handles.dtype_code(np.dtype(kind.dtype).name)

    def _ask_gradients(self, rule: GradientRule, call: _bindings.OpCall, pointer: int, given: Any) -> None:
        values = given.contents
        with GradientGraph(pointer) as graph:

            def wrap(ids: Any, count: int) -> list[Value | None]:
                return [graph._wrap(each) if each else None for each in ids[:count]]

            inputs, results = wrap(values.inputs, call.input_count), wrap(values.results, call.result_count)
            described = dataclasses.replace(self._describe(call), inputs=inputs, results=results)
            answer = rule(described, *wrap(values.result_gradients, call.result_count))
        gradients = [answer] if answer is None or isinstance(answer, Value) else list(answer)
        if len(gradients) != call.input_count:
            raise InvalidError(f"it must return {call.input_count} gradients, not {len(gradients)}")
        for index, gradient in enumerate(gradients):
            values.input_gradients[index] = id_of(gradient)
