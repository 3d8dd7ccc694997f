"""The structs of the C headers. A field is named as there, and a class as its struct, without `trainrt_`."""

from __future__ import annotations

import ctypes
import dataclasses
from ctypes import CFUNCTYPE, POINTER, c_char, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from ctypes import c_char_p as text
from ctypes import c_double as double
from typing import Any, TypeVar

Report = TypeVar("Report")

KINDS = ("parameter", "optimizer", "buffer", "input", "activation", "gradient", "output")
DTYPES = ("float32", "bfloat16", "int32", "uint8", "float64")
DISTRIBUTIONS = ("constant", "uniform", "normal")
ACTIONS = ("keep", "swap", "recompute")
TASK_KINDS = ("run", "out", "in")
MAX_RANK = 6
UNLIMITED = 2**63 - 1
HASH_TEXT_BYTES = 33
CHECKPOINT_NOTE_BYTES = 1 << 20


def fields(ctype: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, ctype) for name in names.split()]


class Growable(ctypes.Structure):
    """A struct that begins with its size."""

    _fields_ = fields(c_size_t, "size")

    def __init__(self, **values: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **values)

    def convert(self, report: type[Report], **given: Any) -> Report:
        """A dataclass of the fields that have the same names, but for those given."""
        for field in dataclasses.fields(report):  # type: ignore[arg-type]
            if field.name not in given:
                value = getattr(self, field.name)
                value = value.decode(errors="replace") if isinstance(value, bytes) else value
                given[field.name] = bool(value) if field.type == "bool" else value
        return report(**given)


class Error(ctypes.Structure):
    _fields_ = [("status", c_int32), ("working_budget_bytes", c_int64), ("message", c_char * 1024)]


class Shape(ctypes.Structure):
    _fields_ = [("rank", c_int32), ("dims", c_int64 * MAX_RANK)]

    def as_tuple(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])


class Setting(ctypes.Structure):
    _fields_ = [("name", text), ("value", double)]


# ---- Graphs ----


class StateOptions(Growable):
    _fields_ = [*fields(c_int32, "distribution frozen"), ("scale", double)]


class Operand(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("dtype", c_int32), ("shape", Shape)]


class OpCall(Growable):
    _fields_ = [
        ("context", c_void_p),
        ("settings", POINTER(double)),
        *fields(POINTER(Operand), "inputs results"),
        *fields(c_int32, "input_count result_count gpu training"),
        ("workspace", c_void_p),
        ("workspace_bytes", c_int64),
        ("stream", c_void_p),
        ("first_row", c_int64),
        ("random_key", c_void_p),
        ("random_stream", c_int64),
    ]


class GradientValues(Growable):
    _fields_ = fields(POINTER(c_uint64), "inputs results result_gradients input_gradients")


SHAPE_RULE = CFUNCTYPE(c_int32, POINTER(OpCall), POINTER(Operand), POINTER(Error))
GRADIENT_RULE = CFUNCTYPE(c_int32, POINTER(OpCall), c_void_p, POINTER(GradientValues), POINTER(Error))
WORKSPACE_RULE = CFUNCTYPE(c_int32, POINTER(OpCall), POINTER(c_int64), POINTER(Error))
KERNEL = CFUNCTYPE(c_int32, POINTER(OpCall), POINTER(Error))


class OpDefinition(Growable):
    _fields_ = [
        ("name", text),
        ("context", c_void_p),
        *fields(c_int32, "input_count result_count"),
        ("settings", POINTER(Setting)),
        *fields(c_int32, "setting_count draws_random"),
        ("shape", SHAPE_RULE),
        ("gradient", GRADIENT_RULE),
        ("workspace", WORKSPACE_RULE),
        *fields(KERNEL, "host_kernel cuda_kernel"),
        *fields(c_uint32, "row_inputs replaceable_inputs"),
    ]


# ---- The planner ----


class TraceOptions(Growable):
    _fields_ = [
        ("name", text),
        ("alignment", c_int64),
        *fields(double, "out_bytes_per_s in_bytes_per_s latency_seconds"),
        ("half_duplex", c_int32),
    ]


class TensorEntry(Growable):
    _fields_ = [("name", text), ("bytes", c_int64), *fields(c_int32, "kind constant")]


class OpEntry(Growable):
    _fields_ = [
        ("name", text),
        ("seconds", double),
        *fields(POINTER(c_int32), "reads writes updates inplace"),
        *fields(c_int32, "read_count write_count update_count inplace_count"),
        ("workspace_bytes", c_int64),
        *fields(text, "layer op_class phase"),
        ("flops", double),
        ("once", c_int32),
    ]


class TraceReport(Growable):
    _fields_ = [
        ("name", text),
        *fields(c_int64, "tensor_count op_count unconstrained_bytes"),
        ("bytes_at_peak", c_int64 * len(KINDS)),
        ("largest_op_bytes", c_int64),
        ("largest_op", text),
        *fields(double, "compute_seconds out_bytes_per_s in_bytes_per_s"),
    ]


class OpReport(Growable):
    _fields_ = [*fields(text, "name layer op_class phase"), ("seconds", double)]


class Override(ctypes.Structure):
    _fields_ = [("pattern", text), ("action", c_int32)]


class PlanOptions(Growable):
    _fields_ = [
        ("budget_bytes", c_int64),
        ("budget_share", double),
        ("host_budget_bytes", c_int64),
        *fields(text, "policy effort"),
        ("overrides", POINTER(Override)),
        ("override_count", c_int32),
    ]


class PlanReport(Growable):
    _fields_ = [
        *fields(c_int64, "budget_bytes device_peak_bytes host_peak_bytes out_bytes in_bytes replays"),
        *fields(double, "predicted_seconds bound_seconds"),
        ("decision_count", c_int64),
    ]


class Decision(Growable):
    _fields_ = [("tensor", text), ("bytes", c_int64), ("action", c_int32), ("reason", text)]


class Place(ctypes.Structure):
    _fields_ = [("tensor", c_int32), ("at", c_int64)]


class Task(Growable):
    _fields_ = [
        *fields(c_int32, "kind index"),
        ("name", text),
        *fields(c_int64, "arena_at host_at bytes"),
        *fields(POINTER(Place), "reads writes updates"),
        *fields(c_int32, "read_count write_count update_count is_replay"),
        ("waits", c_int32 * len(TASK_KINDS)),
        ("number", c_int32),
    ]


class RunnerReport(Growable):
    _fields_ = fields(c_int64, "arena_bytes host_bytes task_count")


class Home(Growable):
    _fields_ = fields(c_int64, "arena_at host_at")


TASK_HANDLER = CFUNCTYPE(c_int32, c_void_p, POINTER(Task), POINTER(Error))


class ExecuteOptions(Growable):
    _fields_ = [("handler", TASK_HANDLER), ("context", c_void_p), ("overlaps", c_int32)]


# ---- Trainers ----


class Progress(Growable):
    _fields_ = [("stage", text), *fields(c_int64, "done total")]


LOG = CFUNCTYPE(None, c_void_p, c_int32, text)
PROGRESS_HANDLER = CFUNCTYPE(None, c_void_p, POINTER(Progress))


class DeviceOptions(Growable):
    _fields_ = [
        ("name", text),
        *fields(c_int32, "threads allow_tf32"),
        ("swap_folder", text),
        ("link_bytes_per_s", double),
        ("log", LOG),
        ("log_context", c_void_p),
        ("cuda_graph", c_int32),
    ]


class TrainerOptions(Growable):
    _fields_ = [
        ("device", POINTER(DeviceOptions)),
        ("planning", POINTER(PlanOptions)),
        *fields(text, "plan_path optimizer"),
        ("optimizer_settings", POINTER(Setting)),
        ("optimizer_setting_count", c_int32),
        ("schedule", text),
        *fields(c_int64, "warmup_steps total_steps"),
        ("seed", c_uint64),
        *fields(c_int32, "dtype evaluates"),
        ("slice_limit_bytes", c_int64),
        *fields(c_int32, "measures_link accumulates evaluates_only"),
        ("progress", PROGRESS_HANDLER),
        *fields(c_void_p, "progress_context machine"),
    ]


class TrainerReport(Growable):
    _fields_ = [
        *fields(text, "device device_description host_description"),
        *fields(c_int32, "swaps_to_disk profiled"),
        *fields(c_int64, "parameter_count budget_bytes arena_bytes host_bytes headroom_bytes steps"),
        ("accumulation_seconds", double),
    ]


class StepReport(Growable):
    _fields_ = [
        ("step", c_int64),
        *fields(double, "loss learning_rate seconds"),
        *fields(c_int32, "profiling replanned"),
    ]


class TensorReport(Growable):
    _fields_ = [("name", text), *fields(c_int32, "kind dtype"), ("shape", Shape), ("bytes", c_int64)]


class SaveOptions(Growable):
    _fields_ = [("note", text), ("requires_finite", c_int32)]
