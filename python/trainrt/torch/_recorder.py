"""Sees each of PyTorch's ops below autograd, and tells the step what it reads, makes and changes."""

from __future__ import annotations

import time
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ._flops import OTHER_PRODUCTS, count_flops
from ._scopes import Scopes
from ._scratch import signature
from ._step import Op, Step
from ._values import changed_names, named_arguments, tensors_in

BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"}
STATISTICS = ("running_mean", "running_var")
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "_scaled_mm", "_grouped_mm", *OTHER_PRODUCTS}
FOR_EACH = ("_foreach_", "_fused_adam", "_fused_adagrad", "_fused_sgd")


def _class_of(name: str) -> str:
    if "convolution" in name or "attention" in name:
        return "conv" if "convolution" in name else "attention"
    return "matmul" if name in PRODUCTS or "rnn" in name else "light"


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, step: Step, scopes: Scopes, scratch_bytes: dict[str, int] | None) -> None:
        """`scratch_bytes` is None on fake tensors, where nothing can be measured."""
        super().__init__()
        self.phase = "forward"
        self._step = step
        self._scopes = scopes
        self._scratch_bytes = scratch_bytes or {}
        self._measures = scratch_bytes is not None

    def _now(self) -> float:
        if self._measures and self._step.device.type == "cuda":
            torch.cuda.synchronize(self._step.device)
        return time.perf_counter()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim":
            return op(*args, **kwargs)
        start = self._now()
        results = op(*args, **kwargs)
        seconds = self._now() - start
        name = op.overloadpacket.__name__
        arguments = named_arguments(op, args, kwargs)
        # A replay would draw other numbers, unless the generator were wound back.
        is_random = torch.Tag.nondeterministic_seeded in op.tags and (
            "attention" not in name or arguments.get("dropout_p", 0) > 0
        )
        record = Op(
            name=name,
            layer=self._scopes.current(),
            phase=self.phase,
            op_class=_class_of(name),
            flops=count_flops(op, args, kwargs, arguments, results),
            seconds=seconds if self._measures else None,
            replayable=not is_random,
            is_pointwise=torch.Tag.pointwise in op.tags,
        )
        if self._measures:
            record.workspace_bytes = self._scratch_bytes.get(signature(op, args, kwargs), 0)
        if name.startswith(FOR_EACH):
            self._add_each(record, arguments, changed_names(op), results)
        elif name in BATCH_NORMS and arguments.get("training", True):
            self._add_batch_norm(record, arguments, results)
        else:
            # These take only a shape from their operand, or make a tensor of Python's numbers.
            reads_nothing = name == "lift_fresh" or name.startswith("new_") or name.endswith("_like")
            changed = tensors_in([arguments.get(each) for each in changed_names(op)])
            self._step.add(
                record, [] if reads_nothing else tensors_in(arguments), changed, tensors_in(results)
            )
        return results

    def _add_each(self, record: Op, arguments: dict[str, Any], changed: list[str], results: Any) -> None:
        """An op over lists is an op for each place in them, so that all need not be in memory at once."""
        leading = tensors_in(next(iter(arguments.values())))
        total = sum(tensor.nbytes for tensor in leading) or 1
        for index, tensor in enumerate(leading):

            def at(value: Any, index: int = index) -> list[torch.Tensor]:
                return tensors_in(value[index : index + 1] if isinstance(value, (list, tuple)) else value)

            self._step.add(
                record.fraction(tensor.nbytes / total),
                [each for value in arguments.values() for each in at(value)],
                [each for name in changed for each in at(arguments.get(name))],
                at(results),
            )

    def _add_batch_norm(self, record: Op, arguments: dict[str, Any], results: Any) -> None:
        """The running statistics change in an op of their own, so that the rest can be replayed."""
        statistics = tensors_in([arguments.get(name) for name in STATISTICS])
        operands = tensors_in([value for name, value in arguments.items() if name not in STATISTICS])
        self._step.add(record, operands, [], tensors_in(results))
        update = record.fraction(0)
        update.name = "running_statistics"
        self._step.add(update, tensors_in(results[1:3]), statistics, [])
