"""Prints, as JSON, the best rates that PyTorch reaches here: of large products, and of a copy in memory."""

from __future__ import annotations

import argparse
import json
import time
from typing import Callable

import torch
from torch.nn import functional

SECONDS_EACH = 1.5


def best_seconds(work: Callable[[], object], device: torch.device) -> float:
    """The fastest of the runs that fit in a moment, since noise only adds time."""
    best = float("inf")
    end = time.perf_counter() + SECONDS_EACH
    while time.perf_counter() < end:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        best = min(best, time.perf_counter() - start)
    return best


def flops_per_s(dtype: torch.dtype, device: torch.device) -> float:
    """On a CPU a 1 x 1 convolution is the same product by oneDNN, which can be twice as fast as BLAS."""
    rows, width = (16384, 8192) if device.type == "cuda" else (12544, 768)
    x = torch.randn(rows, width, dtype=dtype, device=device)
    weight = torch.randn(width, width, dtype=dtype, device=device)
    images = x.view(16, -1, 4, width).permute(0, 3, 1, 2)
    seconds = best_seconds(lambda: functional.linear(x, weight), device)
    if device.type == "cpu":
        windows = weight.view(width, width, 1, 1)
        seconds = min(seconds, best_seconds(lambda: functional.conv2d(images, windows), device))
    return 2 * rows * width * width / seconds


def memory_bytes_per_s(device: torch.device) -> float:
    """Bytes read and bytes written both count."""
    source = torch.ones(1 << 27, device=device)
    target = torch.ones_like(source)
    copied_bytes: int = source.nbytes
    return 2 * copied_bytes / best_seconds(lambda: target.copy_(source), device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device = parser.parse_args().device
    ceilings = {
        "f32": flops_per_s(torch.float32, device),
        "bf16": flops_per_s(torch.bfloat16, device),
        "memory": memory_bytes_per_s(device),
        "version": torch.__version__,
    }
    print(json.dumps(ceilings))


if __name__ == "__main__":
    main()
