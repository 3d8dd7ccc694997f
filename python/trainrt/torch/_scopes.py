"""Which module an op belongs to, in the forward pass and in the backward pass."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.modules import module as hooks


class Scopes:
    """Autograd numbers its nodes as it makes them, so a node's number tells which module was running."""

    def __init__(self, roots: Mapping[str, torch.nn.Module]) -> None:
        self._names = {
            id(module): name
            for prefix, root in roots.items()
            for name, module in root.named_modules(prefix=prefix)
        }
        self._running: list[str] = []
        self._first_numbers = [-1]
        self._makers = [""]

    def __enter__(self) -> Scopes:
        self._hooks = [
            hooks.register_module_forward_pre_hook(self._enter),
            hooks.register_module_forward_hook(self._leave, always_call=True),
        ]
        return self

    def __exit__(self, *exception: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def _enter(self, module: torch.nn.Module, inputs: Any) -> None:
        if id(module) in self._names:
            self._running.append(self._names[id(module)])
            self._mark()

    def _leave(self, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        if id(module) in self._names:
            self._running.pop()
            self._mark()

    def _mark(self) -> None:
        number = torch._C._autograd._get_sequence_nr()
        if number >= self._first_numbers[-1]:  # a GPU's backward thread counts for itself
            self._first_numbers.append(number)
            self._makers.append(self._running[-1] if self._running else "")

    def current(self) -> str:
        node = torch._C._current_autograd_node()
        if self._running or node is None:
            return self._running[-1] if self._running else ""
        return self._makers[bisect.bisect_right(self._first_numbers, node._sequence_nr()) - 1]
