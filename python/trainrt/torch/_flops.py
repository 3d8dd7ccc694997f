"""Counts an op's arithmetic: by PyTorch's own formulas, and by ours for the products that those lack."""

from __future__ import annotations

import math
from typing import Any

from torch.utils import flop_counter

from ._values import tensors_in

# Kernels that do whole layers of nn.LSTM, nn.GRU and nn.RNN.
RECURRENT = ("mkldnn_rnn_layer", "_cudnn_rnn", "miopen_rnn")
# Each multiplies every element of its first argument once for each column of its second, if that has any.
OTHER_PRODUCTS = {
    "dot": ("self", "tensor"),
    "vdot": ("self", "other"),
    "mv": ("self", "vec"),
    "addmv": ("mat", "vec"),
    "addmv_": ("mat", "vec"),
    "addmm_": ("mat1", "mat2"),
    "_addmm_activation": ("mat1", "mat2"),
    "addbmm": ("batch1", "batch2"),
    "addbmm_": ("batch1", "batch2"),
    "baddbmm_": ("batch1", "batch2"),
}


def _recurrent_flops(name: str, arguments: dict[str, Any]) -> float:
    """Each token meets each weight matrix once. The backward pass makes two such products for each."""
    if name.startswith("mkldnn"):
        # The first two are the matrices. The other two are biases, or repeat these in a layer without.
        weights = [value for key, value in arguments.items() if key.startswith("weight")][:2]
    else:
        weights = [weight for weight in tensors_in(arguments["weight"]) if weight.dim() == 2]
    tokens = math.prod(arguments["input"].shape[:-1])
    products = 2 if name.endswith("_backward") else 1
    return float(2 * products * tokens * sum(weight.numel() for weight in weights))


def count_flops(op: Any, args: Any, kwargs: dict[str, Any], arguments: dict[str, Any], results: Any) -> float:
    """`arguments` has both `args` and `kwargs`, by name."""
    name = op.overloadpacket.__name__
    formula = flop_counter.flop_registry.get(op.overloadpacket)
    if formula is not None:
        return float(formula(*args, **kwargs, out_val=results))
    if name.removesuffix("_backward") in RECURRENT:
        return _recurrent_flops(name, arguments)
    if name in OTHER_PRODUCTS:
        left, right = (arguments[key] for key in OTHER_PRODUCTS[name])
        return float(2 * left.numel() * (right.shape[-1] if right.dim() > 1 else 1))
    if "attention" in name and "query" in arguments and "key" in arguments:
        products = 5 if "backward" in name else 2
        return float(2 * products * arguments["query"].numel() * arguments["key"].shape[-2])
    return 0
