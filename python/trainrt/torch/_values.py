"""Real values beside small fake tensors, so that a model can look at its masks, lengths and counters."""

from __future__ import annotations

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

LARGEST_KNOWN_BYTES = 1 << 22
NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def storage_key(tensor: torch.Tensor) -> StorageWeakRef:
    """The same for all views of a storage. It keeps no data alive, and no later storage can have it."""
    return StorageWeakRef(tensor.untyped_storage())


def view_like(data: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """Bytes, seen as `tensor` sees its own storage."""
    elements = data[: len(data) - len(data) % tensor.element_size()].view(tensor.dtype)
    return elements.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in _pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def named_arguments(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**dict(zip((argument.name for argument in op._schema.arguments), args)), **kwargs}


def changed_names(op: Any) -> list[str]:
    """The arguments whose data the op changes."""
    if torch.Tag.inplace_view in op.tags:
        return []
    return [each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]


class KnownValues(TorchDispatchMode):  # type: ignore[misc]
    """An op on fake tensors whose values are all known also runs on those, if its results are small."""

    def __init__(self, values: dict[StorageWeakRef, torch.Tensor]) -> None:
        super().__init__()
        self._values = values

    def _is_known(self, tensor: torch.Tensor) -> bool:
        is_real = type(tensor) is torch.Tensor and tensor.device.type == "cpu"
        return bool(tensor.layout == torch.strided and (is_real or storage_key(tensor) in self._values))

    def _run_on_values(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def real(leaf: Any) -> Any:
            if isinstance(leaf, torch.Tensor):
                data = self._values.get(storage_key(leaf))
                return leaf.clone() if data is None else view_like(data, leaf)
            return torch.device("cpu") if isinstance(leaf, torch.device) else leaf

        with _disable_current_modes():
            args, kwargs = _pytree.tree_map(real, (args, kwargs))
            return op(*args, **kwargs)

    def _remember(self, fakes: list[torch.Tensor], reals: list[torch.Tensor]) -> None:
        with _disable_current_modes():
            for fake, real in zip(fakes, reals):
                if storage_key(fake) not in self._values and fake.shape == real.shape:
                    data = torch.zeros(fake.untyped_storage().nbytes(), dtype=torch.uint8)
                    view_like(data, fake).copy_(real)
                    self._values[storage_key(fake)] = data

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim" or (op.is_view and op is not torch.ops.aten.lift_fresh.default):
            return op(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        is_pure = op.namespace == "aten" and torch.Tag.nondeterministic_seeded not in op.tags
        known = is_pure and all(map(self._is_known, operands))
        if known and NEEDS_VALUES.intersection(op.tags):
            reals = self._run_on_values(op, args, kwargs)
            device = operands[0].device
            fakes = _pytree.tree_map_only(
                torch.Tensor, lambda real: torch.empty(real.shape, dtype=real.dtype, device=device), reals
            )
            self._remember(tensors_in(fakes), tensors_in(reals))
            return fakes
        results = op(*args, **kwargs)
        made = tensors_in(results)
        small = all(
            t.layout == torch.strided and t.untyped_storage().nbytes() <= LARGEST_KNOWN_BYTES for t in made
        )
        if known and small and torch.Tag.inplace_view not in op.tags and "empty" not in op.__name__:
            self._remember(made, tensors_in(self._run_on_values(op, args, kwargs)))
        else:
            arguments = named_arguments(op, args, kwargs)
            for tensor in tensors_in([arguments.get(name) for name in changed_names(op)]):
                self._values.pop(storage_key(tensor), None)
        return results
