"""Measures the memory that kernels take and give back while they run, which only PyTorch's profiler sees."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.autograd import profiler
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode


def signature(op: Any, args: Any, kwargs: Any) -> str:
    """Calls with the same signature take the same scratch. Real numbers, such as a rate, do not count."""

    def describe(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.dtype, leaf.shape, leaf.stride() if leaf.layout == torch.strided else None
        return leaf if isinstance(leaf, int) else None

    return f"trainrt {op} {[describe(leaf) for leaf in _pytree.tree_leaves((args, kwargs))]}"


class _Marker(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "profiler":
            return op(*args, **kwargs)
        with profiler.record_function(signature(op, args, kwargs)):
            return op(*args, **kwargs)


@contextlib.contextmanager
def measuring_scratch(device: torch.device, scratch_bytes: dict[str, int]) -> Iterator[None]:
    """Fills `scratch_bytes`, by signature, for the ops that run within."""
    with profiler.profile(profile_memory=True) as profile, _Marker():
        yield
    events = profile.kineto_results.events()
    changes = [
        (event.start_ns(), event.nbytes())
        for event in events
        if event.name() == "[memory]" and event.device_type().name.lower() == device.type
    ]
    changes.sort(key=lambda change: change[0])
    times = [time for time, _ in changes]
    for event in events:
        if event.name().startswith("trainrt "):
            during = changes[
                bisect.bisect_left(times, event.start_ns()) : bisect.bisect(times, event.end_ns())
            ]
            taken = [0, *itertools.accumulate(size_bytes for _, size_bytes in during)]
            scratch_bytes[event.name()] = max(taken) - max(taken[-1], 0)
