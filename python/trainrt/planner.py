"""The planner alone: traces, and plans for them. docs/formats.md says what their fields mean."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from . import _bindings, _handles
from ._handles import PathLike, Size, reported
from ._library import lib
from ._struct import Growable
from .errors import InvalidError, call


def policies() -> dict[str, str]:
    """The planner's policies, each with a summary."""
    names = _handles.names(lib.trainrt_policy_name)
    return {name: lib.trainrt_policy_summary(index).decode() for index, name in enumerate(names)}


def plan_options(
    budget: Size | None,
    host_budget: Size | None,
    policy: str,
    effort: str,
    overrides: Mapping[str, str] | None,
    disk_budget: Size | None = None,
    disk_writes: Size | None = None,
) -> _bindings.PlanOptions:
    actions = [
        (_handles.text(pattern), _handles.member("action", action, _bindings.Action))
        for pattern, action in (overrides or {}).items()
    ]
    options = _bindings.PlanOptions(
        host_budget_bytes=_handles.size("the host's budget", host_budget),
        disk_budget_bytes=_handles.size("the disk's budget", disk_budget),
        disk_write_bytes=_handles.size("the limit on writes", disk_writes),
        policy=_handles.text(policy),
        effort=_handles.text(effort),
        overrides=_handles.array(_bindings.Override, actions),
        override_count=len(actions),
    )
    if isinstance(budget, str) and budget.endswith("%"):
        with contextlib.suppress(ValueError):
            options.budget_share = float(budget[:-1]) / 100
        if not options.budget_share > 0:
            raise InvalidError(f'the budget cannot be {budget!r}; a share is above 0, such as "25%"')
    else:
        options.budget_bytes = _handles.size("the budget", budget)
    return options


@dataclasses.dataclass(frozen=True)
class TraceTensor:
    name: str
    bytes: int
    kind: str
    constant: bool
    in_file: bool = False


@dataclasses.dataclass(frozen=True)
class TraceOp:
    name: str
    layer: str
    op_class: str
    phase: str
    seconds: float


class Trace(_handles.Lendable):
    """One step, from `Trace.load`, a `TraceBuilder`, a `Trainer` or `trainrt.torch.trace`."""

    unconstrained_bytes: int = reported(
        "unconstrained_bytes", "The peak of live bytes, with all state resident."
    )
    largest_op_bytes: int = reported("largest_op_bytes", "The smallest budget that works with swapping.")
    compute_seconds: float = reported("compute_seconds", "The sum over the ops.")

    @classmethod
    def load(cls, path: PathLike) -> Trace:
        trace = cls()
        trace._create(lib.trainrt_trace_load, lib.trainrt_trace_destroy, _handles.text(path))
        return trace

    def save(self, path: PathLike) -> None:
        """As JSON, gzipped if the name ends in ".gz"."""
        self._call(lib.trainrt_trace_save, _handles.text(path))

    def _report(self) -> Growable:
        return self._ask(lib.trainrt_trace_describe, _bindings.TraceReport())

    @property
    def bytes_at_peak(self) -> dict[str, int]:
        """By kind of tensor. The rest of the peak is workspace."""
        by_kind = self._report().bytes_at_peak
        return {kind.name.lower(): by_kind[kind] for kind in _bindings.Kind}

    @property
    def tensors(self) -> list[TraceTensor]:
        count = self._report().tensor_count
        entries = (self._ask(lib.trainrt_trace_tensor, _bindings.TensorEntry(), i) for i in range(count))
        return [entry.convert(TraceTensor) for entry in entries]

    @property
    def ops(self) -> list[TraceOp]:
        count = self._report().op_count
        return [
            self._ask(lib.trainrt_trace_op, _bindings.OpReport(), i).convert(TraceOp) for i in range(count)
        ]

    def set_link_speed(self, bytes_per_s: float) -> None:
        """Gives the trace a link of this speed in both directions."""
        self._change(lib.trainrt_trace_set_link_speed, bytes_per_s)

    def set_disk_speed(self, read_bytes_per_s: float, write_bytes_per_s: float) -> None:
        """Gives the trace a disk below its host. With both 0 it has none."""
        self._change(lib.trainrt_trace_set_disk_speed, read_bytes_per_s, write_bytes_per_s)

    def _change(self, function: Any, *arguments: Any) -> None:
        if self._lender is not None:
            raise InvalidError("a trainer's trace cannot be changed; save it and load a copy")
        self._call(function, *arguments)

    def plan(
        self,
        budget: Size | None = None,
        *,
        host_budget: Size | None = None,
        disk_budget: Size | None = None,
        disk_writes: Size | None = None,
        policy: str = "auto",
        effort: str = "normal",
        overrides: Mapping[str, str] | None = None,
    ) -> Plan:
        """Plans within `budget`: bytes, "2GiB", or a share of `unconstrained_bytes` such as "25%".

        `disk_writes` is the most that one step may write to a disk.
        `overrides` maps shell patterns of tensors' names to "keep", "swap" or "recompute".
        """
        options = plan_options(budget, host_budget, policy, effort, overrides, disk_budget, disk_writes)
        plan = Plan(self)
        with self._use() as pointer:
            plan._create(lib.trainrt_plan_create, lib.trainrt_plan_destroy, pointer, ctypes.byref(options))
        return plan


@dataclasses.dataclass(frozen=True)
class Decision:
    """What a plan does with a tensor between two of its uses, and why."""

    tensor: str
    bytes: int
    action: str
    reason: str


class Plan(_handles.Lendable):
    """Where and when each op of a trace runs and each tensor is copied. `Trace.plan` makes one."""

    budget_bytes: int = reported("budget_bytes")
    device_peak_bytes: int = reported("device_peak_bytes")
    host_peak_bytes: int = reported("host_peak_bytes")
    disk_peak_bytes: int = reported("disk_peak_bytes")
    out_bytes: int = reported("out_bytes", "In one step, as are the other copies and `replays`.")
    in_bytes: int = reported("in_bytes")
    read_bytes: int = reported("read_bytes", "From the disk to the host.")
    write_bytes: int = reported("write_bytes")
    replays: int = reported("replays")
    predicted_seconds: float = reported("predicted_seconds")
    bound_seconds: float = reported("bound_seconds", "No plan with this order of ops is faster.")

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    @classmethod
    def load(cls, trace: Trace, path: PathLike) -> Plan:
        """Reads a plan, and checks it against the trace."""
        plan = cls(trace)
        with trace._use() as pointer:
            plan._create(lib.trainrt_plan_load, lib.trainrt_plan_destroy, pointer, _handles.text(path))
        return plan

    def save(self, path: PathLike) -> None:
        self._call(lib.trainrt_plan_save, _handles.text(path))

    def _report(self) -> Growable:
        return self._ask(lib.trainrt_plan_describe, _bindings.PlanReport())

    @property
    def decisions(self) -> list[Decision]:
        with self.trace._use() as trace:
            count = self._report().decision_count
            found = (
                self._ask(lib.trainrt_plan_decision, _bindings.Decision(), trace, i) for i in range(count)
            )
            return [each.convert(Decision) for each in found]


def _ids(tensors: Iterable[int]) -> Any:
    return _handles.array(ctypes.c_int32, [_handles.whole(tensor, 32) for tensor in tensors])


class TraceBuilder(_handles.Handle):
    """Builds a trace. Tensors and ops are numbered from 0, and the ops are added in an order that works.

    `link_bytes_per_s` is the speed of copies to and from the host, which inputs and swapping need. A pair
    gives the speeds out and in. `disk_bytes_per_s` adds a disk below the host, and a pair gives its speeds of
    reading and writing. The rest is as in trainrt_trace_options.
    """

    def __init__(
        self,
        name: str = "",
        *,
        link_bytes_per_s: float | tuple[float, float] = 0,
        latency_seconds: float = 0,
        duplex: bool = True,
        alignment: int = 256,
        disk_bytes_per_s: float | tuple[float, float] = 0,
        host_is_disk: bool = False,
        compute_seconds_per_byte: float = 0,
    ) -> None:
        super().__init__()
        speeds = link_bytes_per_s if isinstance(link_bytes_per_s, tuple) else (link_bytes_per_s,) * 2
        disk_speeds = disk_bytes_per_s if isinstance(disk_bytes_per_s, tuple) else (disk_bytes_per_s,) * 2
        options = _bindings.TraceOptions(
            name=_handles.text(name),
            alignment=_handles.whole(alignment),
            out_bytes_per_s=speeds[0],
            in_bytes_per_s=speeds[1],
            latency_seconds=latency_seconds,
            half_duplex=not duplex,
            disk_read_bytes_per_s=disk_speeds[0],
            disk_write_bytes_per_s=disk_speeds[1],
            host_is_disk=bool(host_is_disk),
            compute_seconds_per_byte=compute_seconds_per_byte,
        )
        self._create(
            lib.trainrt_trace_builder_create, lib.trainrt_trace_builder_destroy, ctypes.byref(options)
        )

    def _add(self, function: Any, entry: Growable) -> int:
        with self._use() as pointer:
            index: int = function(pointer, ctypes.byref(entry))
            if index < 0:
                call(lib.trainrt_trace_builder_finish, pointer, ctypes.byref(ctypes.c_void_p()))
        return index

    def tensor(
        self,
        name: str,
        size_bytes: int,
        kind: str = "activation",
        *,
        constant: bool = False,
        in_file: bool = False,
    ) -> int:
        """Its kind is "parameter", "optimizer", "buffer", "input", "activation", "gradient" or "output".

        `in_file` marks constant state whose home in the slowest tier is a file of its own.
        """
        entry = _bindings.TensorEntry(
            name=_handles.text(name),
            bytes=_handles.whole(size_bytes),
            kind=_handles.member("kind", kind, _bindings.Kind),
            constant=bool(constant),
            in_file=bool(in_file),
        )
        return self._add(lib.trainrt_trace_builder_tensor, entry)

    def op(
        self,
        name: str,
        seconds: float,
        *,
        reads: Iterable[int] = (),
        writes: Iterable[int] = (),
        updates: Iterable[int] = (),
        inplace: Iterable[tuple[int, int]] = (),
        workspace_bytes: int = 0,
        replayable: bool = True,
        flops: float = 0,
        layer: str | None = None,
        op_class: str | None = None,
        phase: str | None = None,
    ) -> int:
        """`inplace` pairs a written tensor with a read one whose place it may take."""
        entry = _bindings.OpEntry(
            name=_handles.text(name),
            seconds=seconds,
            workspace_bytes=_handles.whole(workspace_bytes),
            flops=flops,
            once=not replayable,
            layer=_handles.text(layer),
            op_class=_handles.text(op_class),
            phase=_handles.text(phase),
        )
        pairs = [tensor for written, read in inplace for tensor in (written, read)]
        lists = [_ids(each) for each in (reads, writes, updates, pairs)]
        entry.reads, entry.writes, entry.updates, entry.inplace = lists
        entry.read_count, entry.write_count, entry.update_count = map(len, lists[:3])
        entry.inplace_count = len(pairs) // 2
        return self._add(lib.trainrt_trace_builder_op, entry)

    def finish(self) -> Trace:
        """Checks the trace, and hands it over."""
        trace = Trace()
        with self._use() as pointer:
            trace._create(lib.trainrt_trace_builder_finish, lib.trainrt_trace_destroy, pointer)
        return trace
