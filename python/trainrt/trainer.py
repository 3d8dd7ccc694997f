"""Training a graph within a budget."""

from __future__ import annotations

import ctypes
import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

from . import _bindings, _dlpack, _handles, _signals
from ._handles import PathLike, Size, reported
from ._library import lib
from ._struct import Growable
from .errors import InvalidError, call, guard
from .events import log
from .graph import Graph
from .planner import Plan, Trace, plan_options


@dataclasses.dataclass(frozen=True)
class Progress:
    """The stage is "compile", "plan", "start", "step", "save" or "load". `total` is 0 if it is not known."""

    stage: str
    done: int
    total: int


@dataclasses.dataclass(frozen=True)
class StepReport:
    step: int
    loss: float
    learning_rate: float
    seconds: float
    profiling: bool
    replanned: bool


@dataclasses.dataclass(frozen=True)
class TensorReport:
    name: str
    kind: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int


def _log(context: None, level: int, message: bytes) -> None:
    log(logging.WARNING if level == _bindings.WARNING else logging.INFO, message.decode(errors="replace"))


_LOG = _bindings.Log(guard(_log, fails=False))


def _tensor_report(report: Growable) -> TensorReport:
    dtype, shape = _handles.dtype_name(report.dtype), _handles.dims_of(report.shape)
    return report.convert(TensorReport, dtype=dtype, shape=shape)


def _as_array(data: Any, tensor: TensorReport) -> NDArray[Any]:
    """In the tensor's dtype, and as DLPack can carry it. It is a copy only if it has to be."""
    try:
        foreign = hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray)
        array = np.from_dlpack(data) if foreign else np.asarray(data)
    except (BufferError, RuntimeError, ValueError) as error:
        raise InvalidError(
            f'the array for "{tensor.name}" cannot be read ({error}); '
            f"it must be on the host, without a gradient, and of a dtype that NumPy has"
        ) from None
    if array.dtype.kind not in ("biuf" if tensor.dtype == "float32" else "biu"):
        raise InvalidError(f'"{tensor.name}" is {tensor.dtype}, which cannot hold {array.dtype}')
    converted = np.require(array, tensor.dtype, ["ALIGNED", "WRITEABLE"])
    if tensor.dtype == "int32" and converted is not array and not np.array_equal(converted, array):
        raise InvalidError(f'the array for "{tensor.name}" has numbers that do not fit in 32 bits')
    return converted


def _bfloat16_bits(data: Any, tensor: TensorReport) -> NDArray[np.uint16]:
    """Ties round to the even neighbour, and a NaN stays one."""
    array = _as_array(data, dataclasses.replace(tensor, dtype="float32"))
    if array.shape != tensor.shape:
        raise InvalidError(f'"{tensor.name}" has the shape {tensor.shape}, and the array {array.shape}')
    bits = np.ascontiguousarray(array).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.ascontiguousarray(np.where(np.isnan(array), 0x7FC0, rounded), np.uint16)


class TrainerView(_handles.Lendable):
    """What can be read of a trainer. A `Run` lends its trainer as one of these."""

    steps: int = reported("steps", "Taken so far.")
    parameter_count: int = reported("parameter_count")
    budget_bytes: int = reported("budget_bytes")
    arena_bytes: int = reported("arena_bytes", "No more than the budget.")
    host_bytes: int = reported("host_bytes", "Of the slow tier.")
    update_seconds: float = reported("update_seconds", "Predicted for an update with all its micro-batches.")

    def _report(self) -> Growable:
        return self._ask(lib.trainrt_trainer_describe, _bindings.TrainerReport())

    @property
    def device(self) -> str:
        """The one that was chosen: "cpu", "cuda:0" or "ref"."""
        return str(self._report().device.decode())

    @property
    def trace(self) -> Trace:
        """A live view of the step's trace, whose times are measured after the first two steps."""
        trace = Trace()
        trace._lender = self, lib.trainrt_trainer_trace
        return trace

    @property
    def plan(self) -> Plan:
        """A live view of the plan that the next step will follow."""
        plan = Plan(self.trace)
        plan._lender = self, lib.trainrt_trainer_plan
        return plan

    @property
    def tensors(self) -> dict[str, TensorReport]:
        """The inputs, state and outputs, by name."""
        with self._use() as pointer:
            count = lib.trainrt_trainer_tensor_count(pointer)
            reports = [
                self._ask(lib.trainrt_trainer_tensor, _bindings.TensorReport(), i) for i in range(count)
            ]
            return {tensor.name: tensor for tensor in map(_tensor_report, reports)}

    def _find(self, name: str) -> TensorReport:
        return _tensor_report(
            self._ask(lib.trainrt_trainer_find, _bindings.TensorReport(), _handles.text(name))
        )

    def read(self, name: str) -> NDArray[Any]:
        """A copy of a tensor. Other frameworks take it with their `from_dlpack`.

        NumPy has no bfloat16, so such a tensor comes as float32, with the same values.
        """
        tensor = self._find(name)
        if tensor.dtype == "bfloat16":
            bits = np.empty(tensor.shape, np.uint16)
            self._call(lib.trainrt_trainer_read, _handles.text(name), 0, bits.ctypes.data, bits.nbytes)
            return (bits.astype(np.uint32) << 16).view(np.float32)
        array = np.empty(tensor.shape, tensor.dtype)
        self.read_into(name, array)
        return array

    def read_into(self, name: str, array: Any) -> None:
        """Copies a tensor into an array of its dtype and shape that has `__dlpack__`."""
        with _dlpack.borrow(array) as tensor:
            self._call(lib.trainrt_trainer_read_dlpack, _handles.text(name), tensor)

    def state_hash(self) -> str:
        """Of all weights, buffers and optimizer state."""
        digits = ctypes.create_string_buffer(_bindings.HASH_TEXT_BYTES)
        self._call(lib.trainrt_trainer_state_hash, digits)
        return digits.value.decode()


class Trainer(TrainerView):
    """Differentiates a graph, plans its step within `budget`, and owns the state.

    `budget` is bytes, "2GiB", a share of the need such as "25%", or "none"; by default it is what is free.
    Further keywords are the optimizer's settings: `lr`, `weight_decay`, `clip`, and `momentum` for "sgd" or
    `beta1`, `beta2` and `epsilon` for "adamw" and "adamw-8bit".
    The rest is as in trainrt_trainer_options and in `Trace.plan`.
    With `machine`, a name or file as for `trainrt plan --machine`, it only plans.
    Notes and warnings go to the logger "trainrt". Ctrl-C during a step is raised when the step has ended.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        budget: Size | None = None,
        optimizer: str = "adamw",
        schedule: str = "constant",
        warmup_steps: int = 0,
        total_steps: int = 0,
        seed: int = 0,
        dtype: str = "f32",
        state_dtype: str = "f32",
        evaluates: bool = False,
        accumulates: bool = False,
        micro_batches: int = 0,
        evaluates_only: bool = False,
        device: str = "auto",
        threads: int = 0,
        allow_tf32: bool = False,
        cuda_graph: bool = False,
        swap_folder: PathLike | None = None,
        link_bytes_per_s: float = 0,
        host_budget: Size | None = None,
        disk_budget: Size | None = None,
        disk_writes: Size | None = None,
        slice_limit: Size | None = None,
        policy: str = "auto",
        effort: str = "normal",
        overrides: Mapping[str, str] | None = None,
        machine: PathLike | None = None,
        plan_path: PathLike | None = None,
        progress: Callable[[Progress], object] | None = None,
        **optimizer_settings: float,
    ) -> None:
        super().__init__()
        device_options = _bindings.DeviceOptions(
            name=_handles.text(device),
            threads=_handles.whole(threads, 32),
            allow_tf32=bool(allow_tf32),
            swap_folder=_handles.text(swap_folder),
            link_bytes_per_s=link_bytes_per_s,
            log=_LOG,
            cuda_graph=bool(cuda_graph),
        )
        self._options = _bindings.TrainerOptions(
            device=ctypes.pointer(device_options),
            planning=ctypes.pointer(
                plan_options(budget, host_budget, policy, effort, overrides, disk_budget, disk_writes)
            ),
            plan_path=_handles.text(plan_path),
            optimizer=_handles.text(optimizer),
            optimizer_settings=_handles.settings(optimizer_settings),
            optimizer_setting_count=len(optimizer_settings),
            schedule=_handles.text(schedule),
            warmup_steps=_handles.whole(warmup_steps),
            total_steps=_handles.whole(total_steps),
            seed=seed,
            dtype=_handles.member("dtype", dtype, _bindings.Dtype),
            state_dtype=_handles.member("state_dtype", state_dtype, _bindings.Dtype),
            micro_batches=_handles.whole(micro_batches),
            evaluates=bool(evaluates),
            slice_limit_bytes=_handles.size("the slice limit", slice_limit),
            accumulates=bool(accumulates),
            evaluates_only=bool(evaluates_only),
        )
        if progress is not None:
            tell = guard(lambda context, told: progress(told.contents.convert(Progress)), fails=False)
            self._options.progress = _bindings.ProgressHandler(tell)
        self._machine = _handles.Handle()
        if machine is not None:
            self._machine._create(
                lib.trainrt_machine_load, lib.trainrt_machine_destroy, _handles.text(machine)
            )
            self._options.machine = self._machine._pointer
        self._ops = graph._ops  # whose kernels the trainer calls
        with graph._use() as pointer:
            self._create(
                lib.trainrt_trainer_create, lib.trainrt_trainer_destroy, pointer, ctypes.byref(self._options)
            )

    def write(self, name: str, data: Any) -> None:
        """Copies in an array of the tensor's shape: NumPy's, or any on the host that has `__dlpack__`.

        For a tensor of bfloat16, the values are rounded to the nearest.
        """
        found = self._find(name)
        if found.dtype == "bfloat16":
            bits = _bfloat16_bits(data, found)
            self._call(lib.trainrt_trainer_write, _handles.text(name), 0, bits.ctypes.data, bits.nbytes)
            return
        with _dlpack.borrow(_as_array(data, found)) as tensor:
            self._call(lib.trainrt_trainer_write_dlpack, _handles.text(name), tensor)

    def _feed(self, inputs: Mapping[str, Any] | None, more: Mapping[str, Any]) -> None:
        for name, data in {**(inputs or {}), **more}.items():
            self.write(name, data)

    def _run(self, function: Any, *arguments: Any) -> None:
        """For the calls that run kernels."""
        with _signals.deferred():
            self._call(function, *arguments)

    def step(self, inputs: Mapping[str, Any] | None = None, /, **more: Any) -> StepReport:
        """Writes the inputs that are given, by name, and makes one update. Others keep their values."""
        self._feed(inputs, more)
        report = _bindings.StepReport()
        self._run(lib.trainrt_trainer_step, ctypes.byref(report))
        step: StepReport = report.convert(StepReport)
        return step

    def accumulate(self, share: float, inputs: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Adds this micro-batch's gradient, weighted by its share of the batch, to the next step's."""
        self._feed(inputs, more)
        self._run(lib.trainrt_trainer_accumulate, share)

    def evaluate(self, inputs: Mapping[str, Any] | None = None, /, **more: Any) -> float:
        """The forward pass, which changes no state. It returns the loss, and other outputs can be read."""
        self._feed(inputs, more)
        self._run(lib.trainrt_trainer_evaluate)
        return float(self.read("loss")[0])

    def save(self, path: PathLike, note: str = "", *, requires_finite: bool = False) -> None:
        """Writes a checkpoint, atomically. `checkpoint_note` reads its note."""
        options = _bindings.SaveOptions(note=_handles.text(note), requires_finite=bool(requires_finite))
        self._call(lib.trainrt_trainer_save, _handles.text(path), ctypes.byref(options))

    def load(self, path: PathLike) -> None:
        """Reads a checkpoint of the same model, from any budget or device."""
        self._call(lib.trainrt_trainer_load, _handles.text(path))


def checkpoint_note(path: PathLike) -> str:
    note = ctypes.create_string_buffer(_bindings.CHECKPOINT_NOTE_BYTES)
    call(lib.trainrt_checkpoint_note, _handles.text(path), note, len(note))
    return note.value.decode(errors="replace")
