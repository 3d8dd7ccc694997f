"""Times PyTorch on one job, and prints a line for each mode: mode|step seconds|peak bytes|note.

PyTorch gets its usual best: fused optimizers, fused attention, channels last and cuDNN's timed choice of
algorithms. Like trainrt, it copies each batch from pinned host memory and reads the loss in every step.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import json
import statistics
import time
from dataclasses import dataclass
from functools import partial
from typing import Callable

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

WARM_UP_STEPS = 2
LEARNING_RATE = 1e-4
CLASSES = 1000
WIDTH = 768
HEADS = 12

Layer = Callable[[torch.Tensor], torch.Tensor]
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass
class Job:
    """A model as a stem, the blocks that may be checkpointed and a head, with one batch on the host."""

    stem: Layer
    blocks: list[Layer]
    head: Layer
    optimizer: torch.optim.Optimizer
    inputs: torch.Tensor
    targets: torch.Tensor


def convolution(inputs: int, outputs: int, window: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), nn.BatchNorm2d(outputs)]


def bottleneck(inputs: int, width: int, stride: int) -> nn.ModuleDict:
    branch = nn.Sequential(
        *convolution(inputs, width, 1),
        nn.ReLU(inplace=True),
        *convolution(width, width, 3, stride),
        nn.ReLU(inplace=True),
        *convolution(width, 4 * width, 1),
    )
    shortcut = [] if inputs == 4 * width else convolution(inputs, 4 * width, 1, stride)
    return nn.ModuleDict({"branch": branch, "shortcut": nn.Sequential(*shortcut)})


def run_bottleneck(block: nn.ModuleDict, x: torch.Tensor) -> torch.Tensor:
    return block["branch"](x).add_(block["shortcut"](x)).relu_()


def resnet50(options: argparse.Namespace) -> Job:
    stem = nn.Sequential(*convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    blocks = []
    channels = 64
    for stage, count in enumerate((3, 4, 6, 3)):
        for index in range(count):
            blocks.append(bottleneck(channels, 64 << stage, 2 if stage > 0 and index == 0 else 1))
            channels = 256 << stage
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))
    model = nn.ModuleList([stem, *blocks, head]).to(options.device, memory_format=torch.channels_last)
    return Job(
        stem,
        [partial(run_bottleneck, block) for block in blocks],
        head,
        torch.optim.SGD(model.parameters(), lr=LEARNING_RATE, momentum=0.9, fused=True),
        torch.randn(options.batch, options.side, options.side, 3).permute(0, 3, 1, 2),
        torch.randint(CLASSES, (options.batch,)),
    )


def transformer_block() -> nn.ModuleDict:
    feed_forward = nn.Sequential(
        nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
    )
    qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
    return nn.ModuleDict({"qkv": qkv, "projection": nn.Linear(WIDTH, WIDTH), "feed_forward": feed_forward})


def run_transformer_block(block: nn.ModuleDict, x: torch.Tensor) -> torch.Tensor:
    parts = [part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in block["qkv"](x).split(WIDTH, -1)]
    attended = functional.scaled_dot_product_attention(*parts, is_causal=True)
    x = x + block["projection"](attended.transpose(1, 2).flatten(2))
    return x + block["feed_forward"](x)


def gpt2(options: argparse.Namespace) -> Job:
    tokens = nn.Embedding(options.vocabulary, WIDTH)
    positions = nn.Embedding(options.sequence, WIDTH)
    for table in (tokens, positions):
        nn.init.normal_(table.weight, std=0.02)
    blocks = [transformer_block() for _ in range(options.layers)]
    norm = nn.LayerNorm(WIDTH)
    model = nn.ModuleList([tokens, positions, *blocks, norm]).to(options.device)
    return Job(
        lambda ids: tokens(ids) + positions.weight,
        [partial(run_transformer_block, block) for block in blocks],
        lambda x: functional.linear(norm(x), tokens.weight).flatten(0, 1),
        torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True),
        torch.randint(options.vocabulary, (options.batch, options.sequence)),
        torch.randint(options.vocabulary, (options.batch * options.sequence,)),
    )


MODELS = {"resnet50": resnet50, "gpt2": gpt2}


def loss_function(job: Job, mode: str) -> Loss:
    def loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        x = job.stem(inputs)
        for block in job.blocks:
            x = checkpoint(block, x, use_reentrant=False) if mode == "checkpointed" else block(x)
        return functional.cross_entropy(job.head(x), targets)

    chosen: Loss = torch.compile(loss) if mode == "compiled" else loss
    return chosen


def take_step(job: Job, loss_of: Loss, mode: str, options: argparse.Namespace) -> float:
    start = time.perf_counter()
    with contextlib.ExitStack() as settings:
        settings.enter_context(torch.autocast(options.device.type, torch.bfloat16, options.dtype == "bf16"))
        if mode == "save_on_cpu":
            settings.enter_context(torch.autograd.graph.save_on_cpu(pin_memory=options.device.type == "cuda"))
        loss = loss_of(*(each.to(options.device, non_blocking=True) for each in (job.inputs, job.targets)))
    loss.backward()
    job.optimizer.step()
    job.optimizer.zero_grad()
    loss.item()  # waits for the whole step
    return time.perf_counter() - start


def take_steps(mode: str, options: argparse.Namespace) -> tuple[float, int | None]:
    """Returns the median step, and on a GPU the peak of PyTorch's tensors."""
    on_gpu = options.device.type == "cuda"
    job = MODELS[options.model](options)
    loss_of = loss_function(job, mode)
    if on_gpu:
        job.inputs, job.targets = job.inputs.pin_memory(), job.targets.pin_memory()
    seconds = []
    for step in range(options.steps):
        if on_gpu and step == WARM_UP_STEPS:
            torch.cuda.reset_peak_memory_stats()
        seconds.append(take_step(job, loss_of, mode, options))
        if options.json:
            print(json.dumps({"event": "step", "seconds": seconds[-1]}), flush=True)
    return statistics.median(seconds[WARM_UP_STEPS:]), torch.cuda.max_memory_allocated() if on_gpu else None


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--dtype", choices=("f32", "bf16"), default="bf16")
    parser.add_argument("--modes", default="plain", help="of plain, checkpointed, compiled and save_on_cpu")
    parser.add_argument("--steps", type=int, default=6, help="of which the first two are not timed")
    parser.add_argument("--json", action="store_true", help="print events as trainrt does, for one mode")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--sequence", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--vocabulary", type=int, default=50257)
    return parser.parse_args()


def main() -> None:
    options = read_options()
    torch.backends.cudnn.benchmark = True
    if options.device.type == "cuda":
        torch.cuda.set_device(options.device.index or 0)
    if options.json:
        seconds, peak_bytes = take_steps(options.modes, options)
        print(json.dumps({"event": "summary", "step_seconds": seconds, "device_peak_bytes": peak_bytes}))
        return
    for mode in options.modes.split(","):
        try:
            seconds, peak_bytes = take_steps(mode, options)
            result = f"{seconds}|{peak_bytes or ''}|"
        except RuntimeError as error:
            result = "||" + str(error).splitlines()[0].split(". ")[0]
        print(f"{mode}|{result}", flush=True)
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
