"""Copies of a model's tensors, fake or real, that take their places while a step is recorded."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.optim.optimizer import _foreach_supported_types
from torch.utils import _foreach_utils, _pytree
from torch.utils._python_dispatch import _disable_current_modes

from ..errors import InvalidError
from ._values import LARGEST_KNOWN_BYTES, storage_key, view_like


@contextlib.contextmanager
def fakes_taken_for_plain() -> Iterator[None]:
    """On a GPU, optimizers and clipping use `foreach` kernels, but only for the types in these lists."""
    tables = (_foreach_supported_types, _foreach_utils._foreach_supported_types)
    for table in tables:
        table.append(FakeTensor)
    try:
        yield
    finally:
        for table in tables:
            table.remove(FakeTensor)


class StandIns:
    """Tensors that share a storage, such as tied weights, get stand-ins that share one too."""

    def __init__(self, device: torch.device, fake: bool) -> None:
        self.device = device
        self.fake_mode = FakeTensorMode(allow_non_fake_inputs=True) if fake else None
        self.values: dict[Any, torch.Tensor] = {}  # the bytes of small fake storages that are not weights
        self._storages: dict[Any, torch.Tensor] = {}
        self._tensors: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._parameters: list[torch.Tensor] = []

    def _copy_storage(self, original: torch.Tensor) -> torch.Tensor:
        size_bytes = original.untyped_storage().nbytes()
        copy = torch.empty(size_bytes, dtype=torch.uint8, device=self.device)
        is_known = not original.is_meta and not original.requires_grad and size_bytes <= LARGEST_KNOWN_BYTES
        with _disable_current_modes():
            if self.fake_mode is None or is_known:
                data = torch.empty(0, dtype=torch.uint8, device=original.device).set_(
                    original.untyped_storage()
                )
                if self.fake_mode is None:
                    copy.copy_(data)
                else:
                    self.values[storage_key(copy)] = data.to("cpu", copy=True)
        return copy

    def of(self, original: torch.Tensor) -> torch.Tensor:
        if original.layout != torch.strided or torch.nn.parameter.is_lazy(original):
            raise InvalidError("sparse tensors cannot be traced, nor lazy modules before their first call")
        if id(original) not in self._tensors:
            key = storage_key(original)
            if key not in self._storages:
                self._storages[key] = self._copy_storage(original)
            # Through `.data`, so that tensors of one storage do not share autograd's count of changes.
            copy = view_like(self._storages[key], original).data.requires_grad_(original.requires_grad)
            if isinstance(original, torch.nn.Parameter):
                copy = torch.nn.Parameter(copy, original.requires_grad)
                self._parameters.append(copy)
            self._tensors[id(original)] = original, copy
        return self._tensors[id(original)][1]

    def of_tree(self, tree: Any) -> Any:
        """For a batch. That is often a window on a whole data set, which the step does not need."""

        def of_leaf(leaf: torch.Tensor) -> torch.Tensor:
            if leaf.layout == torch.strided and leaf.untyped_storage().nbytes() > leaf.nbytes:
                with _disable_current_modes():
                    leaf = leaf.detach().clone().requires_grad_(leaf.requires_grad)
            return self.of(leaf)

        return _pytree.tree_map_only(torch.Tensor, of_leaf, dict(tree) if isinstance(tree, Mapping) else tree)

    @contextlib.contextmanager
    def placed_in(self, roots: Iterable[torch.nn.Module]) -> Iterator[None]:
        """Afterwards each module has the attributes that it had, whatever its forward pass stored in it."""
        modules = [module for root in roots for module in root.modules()]
        if any(isinstance(module, torch.jit.ScriptModule) for module in modules):
            raise InvalidError("a TorchScript module cannot be traced; pass the module that it was made from")
        tables = [table for each in modules for table in (each._parameters, each._buffers, vars(each))]
        before = [dict(table) for table in tables]
        try:
            for table in tables:
                table.update(
                    {key: self.of(each) for key, each in table.items() if isinstance(each, torch.Tensor)}
                )
            yield
        finally:
            for table, saved in zip(tables, before):
                table.clear()
                table.update(saved)

    def optimizer(self, given: Any) -> torch.optim.Optimizer | None:
        """One with the same settings over the stand-ins, and without state."""
        if given is None:
            return None
        if not isinstance(given, torch.optim.Optimizer):
            return given([parameter for parameter in self._parameters if parameter.requires_grad])
        if any(id(each) not in self._tensors for group in given.param_groups for each in group["params"]):
            raise InvalidError("the optimizer has a parameter that is neither the model's nor the loss's")
        copy = object.__new__(type(given))
        # A schedule replaces `step` with one that is bound to the original.
        vars(copy).update({key: value for key, value in vars(given).items() if key != "step"})
        copy.state = collections.defaultdict(dict)
        copy.param_groups = [
            {**group, "params": [self.of(each) for each in group["params"]]} for group in given.param_groups
        ]
        return copy
