"""A small define-by-run framework with trainrt's planner underneath.

The tensors, the autograd tape and the NumPy kernels are the framework's own. Running a model's Python code
once records its step. trainrt then says where every tensor lies in an arena of a quarter of what the step
needs, and what to swap to a file or compute again.

usage: python framework.py [FOLDER with Fashion-MNIST's or MNIST's files]
"""

from __future__ import annotations

import gzip
import math
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import trainrt

Array = NDArray[np.float32]
Kernel = Callable[..., object]  # takes its inputs and then its result, which it fills


# ---- Recording ----


@dataclass(eq=False)
class Tensor:
    tape: Tape
    id: int
    shape: tuple[int, ...]
    is_learned: bool  # it depends on a parameter

    def __matmul__(self, weight: Tensor) -> Tensor:
        y = self.tape.op("matmul", np.matmul, (self.shape[0], weight.shape[1]), self, weight)
        self.tape.rule(y, self, "matmul_dx", lambda dy, w, dx: np.matmul(dy, w.T, dx), weight)
        self.tape.rule(y, weight, "matmul_dw", lambda dy, x, dw: np.matmul(x.T, dy, dw), self)
        return y

    def __add__(self, other: Tensor) -> Tensor:
        y = self.tape.op("add", np.add, self.shape, self, other)
        self.tape.rules += [(y, x, lambda dy: dy) for x in (self, other)]
        return y

    def relu(self) -> Tensor:
        y = self.tape.op("relu", lambda x, y: np.maximum(x, 0, out=y), self.shape, self)
        self.tape.rule(y, self, "relu_dx", lambda dy, y, dx: np.multiply(dy, np.sign(y, dx), dx), y)
        return y


def softmax_error(logits: Array, one_hot: Array, error: Array) -> None:
    """The gradient of the mean cross-entropy."""
    np.exp(np.subtract(logits, logits.max(1, keepdims=True), error), error)
    error /= error.sum(1, keepdims=True)
    error -= one_hot
    error /= len(error)


class Tape:
    """Notes each op as the model's code runs, for us and in a trace for trainrt."""

    def __init__(self) -> None:
        self.builder = trainrt.TraceBuilder("framework", link_bytes_per_s=2e9)
        self.tensors: list[Tensor] = []
        self.kernels: list[Kernel] = []
        self.rules: list[tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]] = []
        self.scales: dict[Tensor, float] = {}  # of the parameters' initializers

    def tensor(self, name: str, shape: tuple[int, ...], kind: str, is_learned: bool = False) -> Tensor:
        self.tensors.append(
            Tensor(self, self.builder.tensor(name, 4 * math.prod(shape), kind), shape, is_learned)
        )
        return self.tensors[-1]

    def parameter(self, rows: int, columns: int, gain: float) -> Tensor:
        weight = self.tensor(f"weight{len(self.scales)}", (rows, columns), "parameter", True)
        self.scales[weight] = gain / math.sqrt(rows)
        return weight

    def op(
        self, name: str, kernel: Kernel, shape: tuple[int, ...], *inputs: Tensor, kind: str = "activation"
    ) -> Tensor:
        result = self.tensor(name, shape, kind, any(x.is_learned for x in inputs))
        sizes = [math.prod(x.shape) for x in (*inputs, result)]
        seconds = math.sqrt(math.prod(sizes)) / 2e10 if name.startswith("matmul") else sum(sizes) / 2e9
        self.builder.op(name, seconds, reads=[x.id for x in inputs], writes=[result.id])
        self.kernels.append(kernel)
        return result

    def rule(self, y: Tensor, x: Tensor, name: str, kernel: Kernel, saved: Tensor) -> None:
        """Says how x's gradient follows from y's and from one tensor of the forward pass."""
        self.rules.append((y, x, lambda dy: self.op(name, kernel, x.shape, dy, saved, kind="gradient")))

    def minimize(self, logits: Tensor, one_hot: Tensor, rate: float) -> None:
        """Appends the backward pass and SGD with momentum."""
        gradients = {logits: self.op("error", softmax_error, logits.shape, logits, one_hot, kind="gradient")}
        for y, x, rule in reversed(self.rules):
            if x.is_learned and y in gradients:
                dx = rule(gradients[y])
                if x in gradients:
                    dx = self.op("add", np.add, x.shape, dx, gradients[x], kind="gradient")
                gradients[x] = dx

        def accelerate(gradient: Array, velocity: Array) -> None:
            velocity *= 0.9
            velocity += gradient

        def descend(velocity: Array, weight: Array, scratch: Array) -> None:
            weight -= np.multiply(velocity, rate, scratch.reshape(weight.shape))

        for weight in self.scales:
            velocity = self.tensor("velocity", weight.shape, "optimizer")
            size_bytes = 4 * math.prod(weight.shape)
            self.builder.op("accelerate", 1e-5, reads=[gradients[weight].id], updates=[velocity.id])
            self.builder.op(
                "descend", 1e-5, reads=[velocity.id], updates=[weight.id], workspace_bytes=size_bytes
            )
            self.kernels += [accelerate, descend]


# ---- Running ----


class Program:
    """A recorded step in two blocks of memory: the arena, and a file for what does not fit there."""

    def __init__(self, tape: Tape, plan: trainrt.Plan) -> None:
        self.tape = tape
        self.runner = trainrt.Runner(plan)
        self.arena = np.zeros(self.runner.arena_bytes, np.uint8)
        with tempfile.TemporaryFile() as file:
            self.host = np.memmap(file, np.uint8, "w+", shape=self.runner.host_bytes)
        generator = np.random.default_rng(0)
        for weight, scale in tape.scales.items():
            self[weight][...] = generator.normal(0, scale, weight.shape)

    def view(self, memory: NDArray[Any], tensor: int, at: int) -> Array:
        return np.ndarray(self.tape.tensors[tensor].shape, np.float32, memory, at)

    def __getitem__(self, tensor: Tensor) -> Array:
        """State, an input or an output, where it lies between steps."""
        arena_at, host_at = self.runner.home(tensor.id)
        if arena_at is not None:
            return self.view(self.arena, tensor.id, arena_at)
        assert host_at is not None
        return self.view(self.host, tensor.id, host_at)

    def do(self, task: trainrt.Task) -> None:
        in_arena = self.arena[task.arena_at : task.arena_at + task.bytes]
        if task.kind == "out":
            self.host[task.host_at : task.host_at + task.bytes] = in_arena
        elif task.kind == "in":
            in_arena[...] = self.host[task.host_at : task.host_at + task.bytes]
        else:
            operands = [self.view(self.arena, *place) for place in task.reads + task.writes + task.updates]
            workspace = [in_arena.view(np.float32)] if task.bytes > 0 else []
            self.tape.kernels[task.index](*operands, *workspace)

    def step(self, feed: dict[Tensor, NDArray[Any]]) -> None:
        for tensor, data in feed.items():
            self[tensor][...] = data
        self.runner.execute(self.do)


# ---- A user of the framework ----

BATCH, WIDTH, BLOCKS, STEPS = 256, 128, 12, 230


def network(tape: Tape, images: Tensor) -> Tensor:
    x = images @ tape.parameter(784, WIDTH, 1)
    for _ in range(BLOCKS):
        x = x + (x @ tape.parameter(WIDTH, WIDTH, 1)).relu() @ tape.parameter(WIDTH, WIDTH, 0.2)
    return x @ tape.parameter(WIDTH, 10, 0.5)


def read_idx(path: Path, header_bytes: int) -> NDArray[np.uint8]:
    if not path.is_file():
        sys.exit(f"there is no {path}; install Debian's dataset-fashion-mnist, or name a folder that has it")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def main(folder: str = "/usr/share/datasets/fashion-mnist") -> int:
    pixels = read_idx(Path(folder, "train-images-idx3-ubyte.gz"), 16).reshape(-1, 784)
    labels = read_idx(Path(folder, "train-labels-idx1-ubyte.gz"), 8)

    tape = Tape()
    images, one_hot = (
        tape.tensor("images", (BATCH, 784), "input"),
        tape.tensor("labels", (BATCH, 10), "input"),
    )
    logits = network(tape, images)
    guesses = tape.op("copy", lambda x, y: np.copyto(y, x), logits.shape, logits, kind="output")
    tape.minimize(logits, one_hot, rate=0.02)
    trace = tape.builder.finish()

    results = []
    for budget in ("none", "25%"):
        plan = trace.plan(budget)
        program = Program(tape, plan)
        accuracies = []  # each on a batch that has not been seen, since this is less than one pass
        for step in range(STEPS):
            rows = slice(step * BATCH, (step + 1) * BATCH)
            program.step(
                {images: pixels[rows] / np.float32(255) - 0.3, one_hot: np.eye(10, dtype="f")[labels[rows]]}
            )
            accuracies.append(np.mean(program[guesses].argmax(1) == labels[rows]))
        accuracy = float(np.mean(accuracies[-20:]))
        results.append(b"".join(program[weight].tobytes() for weight in tape.scales))
        print(
            f"{program.arena.nbytes:8} of {trace.unconstrained_bytes} bytes, {plan.out_bytes:8} swapped out, "
            f"{plan.replays:2} replays: accuracy {accuracy:.1%}"
        )
    print("the weights are the same, bit for bit" if results[0] == results[1] else "the weights differ")
    return 0 if results[0] == results[1] and accuracy > 0.8 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
