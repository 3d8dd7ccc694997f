"""A recorded step. Its tensors are PyTorch's storages, so no view can hide bytes or count them twice."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from typing import TYPE_CHECKING, Any

import torch

from ..planner import Trace, TraceBuilder
from ._values import storage_key

if TYPE_CHECKING:
    from . import Speeds

STATE = ("parameter", "optimizer", "buffer")


@dataclasses.dataclass(eq=False)
class Tensor:
    name: str
    size_bytes: int
    kind: str
    is_given: bool = False
    is_constant: bool = False
    made_by: int = 0  # these three are indices of ops
    last_used_by: int = -1
    freed_before: int | None = None  # where PyTorch let go of it


@dataclasses.dataclass
class Op:
    name: str
    layer: str
    phase: str
    op_class: str = "light"
    flops: float = 0
    seconds: float | None = None  # None unless it was measured
    replayable: bool = True
    is_pointwise: bool = False
    touched_bytes: int = 0
    workspace_bytes: int = 0
    reads: list[Tensor] = dataclasses.field(default_factory=list)
    writes: list[Tensor] = dataclasses.field(default_factory=list)
    updates: list[Tensor] = dataclasses.field(default_factory=list)
    inplace: list[tuple[Tensor, Tensor]] = dataclasses.field(default_factory=list)

    def fraction(self, share: float) -> Op:
        """An op like this one, without operands, that takes a share of its time."""
        seconds = None if self.seconds is None else self.seconds * share
        return Op(
            self.name, self.layer, self.phase, self.op_class, self.flops * share, seconds, self.replayable
        )


def _dense_parts(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """A sparse gradient is its indices and its values."""
    return [
        part
        for tensor in tensors
        for part in ((tensor._indices(), tensor._values()) if tensor.is_sparse else (tensor,))
    ]


def _is_whole(tensor: torch.Tensor) -> bool:
    return bool(tensor.nbytes == tensor.untyped_storage().nbytes())


class Step:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._tensors: list[Tensor] = []
        self._ops: list[Op] = []
        self._newest: dict[Any, Tensor] = {}  # by storage
        self._watches: list[Any] = []

    def _counted(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        return [
            tensor
            for tensor in _dense_parts(tensors)
            if tensor.device.type == self.device.type and tensor.untyped_storage().nbytes() > 0
        ]

    def _create(self, tensor: torch.Tensor, name: str, kind: str) -> Tensor:
        key = storage_key(tensor)
        if key in self._newest:
            self._newest[key].freed_before = len(self._ops)
        else:
            self._watches.append(weakref.finalize(tensor.untyped_storage(), self._note_freed, key))
        self._newest[key] = Tensor(name, tensor.untyped_storage().nbytes(), kind, made_by=len(self._ops))
        self._tensors.append(self._newest[key])
        return self._newest[key]

    def _note_freed(self, key: Any) -> None:
        self._newest[key].freed_before = len(self._ops)

    def declare(self, tensor: Any, name: str, kind: str) -> None:
        """A tensor that exists before the step. Of tied ones, the first gives the name."""
        for counted in self._counted([tensor] if isinstance(tensor, torch.Tensor) else []):
            if storage_key(counted) not in self._newest:
                given = self._create(counted, name, kind)
                given.is_given = True
                given.is_constant = kind in STATE and not tensor.requires_grad

    def label(self, tensor: torch.Tensor | None, name: str, kind: str) -> None:
        for counted in self._counted([] if tensor is None else [tensor]):
            found = self._newest.get(storage_key(counted))
            if found is not None and not found.is_given:
                found.name, found.kind = name, kind

    def _find(self, tensor: torch.Tensor, op: Op) -> Tensor:
        """One that no op made and nobody declared was captured from outside, as labels often are."""
        self.declare(tensor, f"{op.name}.operand", "input")
        found = self._newest[storage_key(tensor)]
        found.size_bytes = max(found.size_bytes, tensor.untyped_storage().nbytes())
        return found

    def add(
        self, op: Op, operands: list[torch.Tensor], changed: list[torch.Tensor], results: list[torch.Tensor]
    ) -> None:
        """Appends an op, unless it only makes views."""
        operands, changed, results = map(self._counted, (operands, changed, results))
        known = {storage_key(tensor) for tensor in operands}
        made = [
            each
            for each in results
            if storage_key(each) not in known and storage_key(each) not in self._newest
        ]
        if not made and not changed:
            return
        if op.phase == "update":
            touched = [self._newest.get(storage_key(tensor)) for tensor in operands]
            names = [each.name for each in touched if each is not None and each.kind in (*STATE, "gradient")]
            op.layer = names[0].rpartition(".")[0] if names else self._ops[-1].layer
        op.name = f"{op.layer}.{op.name}" if op.layer else op.name
        op.touched_bytes = sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in operands + changed + made)
        op.reads = list(dict.fromkeys(self._find(tensor, op) for tensor in operands))
        kind = "gradient" if op.phase == "backward" else "activation"
        for tensor in {storage_key(each): each for each in changed}.values():
            self._change(op, tensor, kind)
        for tensor in {storage_key(each): each for each in made}.values():
            op.writes.append(
                self._create(tensor, f"{op.name}:{len(op.writes)}" if op.writes else op.name, kind)
            )
        if op.is_pointwise and len(made) == 1 and not changed:
            self._offer_places(op, made[0], operands)
        for used in op.reads + op.writes + op.updates:
            used.last_used_by = len(self._ops)
        self._ops.append(op)

    def _change(self, op: Op, tensor: torch.Tensor, kind: str) -> None:
        """To change all of an activation makes a new one in its place, which leaves both open to replay."""
        old = self._find(tensor, op)
        if old.is_given or not _is_whole(tensor):
            op.reads = [each for each in op.reads if each is not old]
            op.updates.append(old)
            op.replayable = op.replayable and not old.is_given
            old.is_constant = False
        else:
            is_gradient = op.phase == "update" and old.kind == "gradient"
            op.writes.append(
                self._create(tensor, *((old.name, old.kind) if is_gradient else (op.name, kind)))
            )
            op.inplace += [(op.writes[-1], old)] if old in op.reads else []

    def _offer_places(self, op: Op, result: torch.Tensor, operands: list[torch.Tensor]) -> None:
        """An op on single elements may put its result over an operand that is laid out the same."""
        keys = [storage_key(tensor) for tensor in operands]
        for tensor, key in zip(operands, keys):
            same = (tensor.shape, tensor.stride(), tensor.dtype) == (
                result.shape,
                result.stride(),
                result.dtype,
            )
            if same and _is_whole(tensor) and keys.count(key) == 1 and not self._newest[key].is_given:
                op.inplace.append((op.writes[0], self._newest[key]))

    def end(self) -> None:
        for watch in self._watches:
            watch.detach()

    def _ops_with_releases(self) -> list[Op]:
        """In a trace a tensor dies with its last use, but PyTorch holds some for longer: gradients until
        `zero_grad`, and whatever Python still refers to. Each that it holds at its peak gets an op there that
        releases it and takes no time. The trace then has PyTorch's peak, and a plan may release earlier."""
        made = [tensor for tensor in self._tensors if not tensor.is_given]
        changes = [0] * (len(self._ops) + 1)
        for tensor in made:
            tensor.freed_before = len(self._ops) if tensor.freed_before is None else tensor.freed_before
            changes[tensor.made_by] += tensor.size_bytes
            changes[tensor.freed_before] -= tensor.size_bytes
        live = [size + op.workspace_bytes for size, op in zip(itertools.accumulate(changes), self._ops)]
        peak = live.index(max(live))
        held = [each for each in made if each.kind != "output" and peak < (each.freed_before or 0)]
        # The caller holds the inputs. To release one may cost a plan a copy, so small ones are let go.
        held += [each for each in self._tensors if each.kind == "input" and each.size_bytes > live[peak] / 50]
        phase = self._ops[peak].phase
        releases = [
            Op(f"{each.name}.release", self._ops[each.last_used_by].layer, phase, seconds=0, reads=[each])
            for each in held
            if each.last_used_by < peak
        ]
        return self._ops[: peak + 1] + releases + self._ops[peak + 1 :]

    def as_trace(self, name: str, speeds: Speeds) -> Trace:
        with TraceBuilder(name, link_bytes_per_s=speeds.link_bytes_per_s, latency_seconds=1e-5) as builder:
            ids = {
                each: builder.tensor(each.name, each.size_bytes, each.kind, constant=each.is_constant)
                for each in self._tensors
            }
            for op in self._ops_with_releases():
                work = max(op.flops / speeds.flops_per_s, op.touched_bytes / speeds.memory_bytes_per_s)
                builder.op(
                    op.name,
                    speeds.launch_seconds + work if op.seconds is None else op.seconds,
                    reads=[ids[each] for each in op.reads],
                    writes=[ids[each] for each in op.writes],
                    updates=[ids[each] for each in op.updates],
                    inplace=[(ids[written], ids[read]) for written, read in op.inplace],
                    replayable=op.replayable,
                    workspace_bytes=op.workspace_bytes,
                    flops=op.flops,
                    layer=op.layer or None,
                    op_class=op.op_class,
                    phase=op.phase,
                )
            return builder.finish()
