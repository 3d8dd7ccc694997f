"""Trains one model with trainrt and with PyTorch, and compares the losses and the weights."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import torch

STEPS = 3
TOLERANCE = 1e-4
# A tensor's error must also be small beside its change, or a wrong gradient could hide in a small update.
SHARE_OF_CHANGE = 0.02
# Changes below this, for each element, are rounding. A key's bias, for one, has a true gradient of zero.
NEGLIGIBLE_CHANGE = 1e-5
TIGHT_SHARE = 0.3

Weights = dict[str, torch.Tensor]


class Mismatch(Exception):
    """trainrt failed, or disagrees with PyTorch."""


@dataclass(frozen=True)
class Optimizer:
    """SGD shows the size of every gradient, where AdamW shows little more than its sign."""

    name: str = "sgd"
    rate: float = 0.05
    weight_decay: float = 0.01

    def flags(self) -> list[str]:
        return ["--optimizer", self.name, "--lr", str(self.rate), "--weight-decay", str(self.weight_decay)]

    def create(self, model: torch.nn.Module) -> torch.optim.Optimizer:
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if self.name == "adamw":
            return torch.optim.AdamW(trained, lr=self.rate, weight_decay=self.weight_decay)
        return torch.optim.SGD(trained, lr=self.rate, momentum=0.9, weight_decay=self.weight_decay)


@dataclass(frozen=True)
class Data:
    """A data set of exactly one batch, so that its order does not matter."""

    flags: list[str]
    batch_at: Callable[[int], tuple[torch.Tensor, torch.Tensor]]  # from a step to its inputs and targets


@dataclass(frozen=True)
class Program:
    path: Path
    device: str

    def run(self, command: str, flags: list[str]) -> list[dict]:
        line = [str(self.path), command, "--json", "--device", self.device, *flags]
        result = subprocess.run(line, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise Mismatch(f"{' '.join(line)} ended with {result.returncode}:\n{result.stderr}")
        return [json.loads(event) for event in result.stdout.splitlines()]

    def export_start(self, flags: list[str], out: Path) -> None:
        """Saves the first values of the parameters, by a step that does not move them."""
        self.run("train", [*flags, "--steps", "1", "--optimizer", "sgd", "--lr", "0", "--out", str(out)])

    def train(self, flags: list[str], out: Path, *out_flags: str) -> list[float]:
        """Trains under a budget that forces swapping or replay, and gives the losses."""
        needs = self.run("plan", [*flags, "--budget", "none"])[-1]
        budget = max(int(TIGHT_SHARE * needs["unconstrained_bytes"]), needs["largest_op_bytes"])
        events = self.run(
            "train", [*flags, "--steps", str(STEPS), "--budget", str(budget), "--out", str(out), *out_flags]
        )
        summary = events[-1]
        if not summary["device_peak_bytes"] <= budget < summary["unconstrained_bytes"]:
            raise Mismatch(f"the budget of {budget} bytes was exceeded, or was not tight: {summary}")
        return [event["loss"] for event in events if event["event"] == "step"]


def train_in_torch(
    model: torch.nn.Module, loss_of: Callable, data: Data, optimizer: Optimizer
) -> list[float]:
    model.train()
    updater = optimizer.create(model)
    losses = []
    for step in range(STEPS):
        updater.zero_grad()
        loss = loss_of(model, *data.batch_at(step))
        loss.backward()
        updater.step()
        losses.append(loss.item())
    return losses


def copy_of(weights: Weights) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in weights.items()}


def compare_losses(ours: list[float], theirs: list[float], tolerance: float = TOLERANCE) -> float:
    """Gives the largest error, which is relative for a loss above 1."""
    errors = [abs(a - b) / max(1.0, abs(b)) for a, b in zip(ours, theirs)]
    if len(errors) != STEPS or not all(error <= tolerance for error in errors):
        raise Mismatch(f"the losses are {ours}, and PyTorch's are {theirs}")
    return max(errors)


def compare_weights(ours: Weights, theirs: Weights, start: Weights, tolerance: float = TOLERANCE) -> float:
    """Gives the largest error, which is relative for an element above 1."""
    if ours.keys() != theirs.keys():
        raise Mismatch(f"only one side has {sorted(ours.keys() ^ theirs.keys())}")
    if all(torch.equal(theirs[name], start[name]) for name in theirs):
        raise Mismatch("PyTorch trained nothing")
    largest = 0.0
    for name, tensor in theirs.items():
        expected = tensor.detach().float()
        difference = ours[name].float() - expected
        error = (difference.abs() / expected.abs().clamp(min=1)).max().item()
        change = (expected - start[name].float()).norm().item()
        allowed = (
            SHARE_OF_CHANGE * change + NEGLIGIBLE_CHANGE * expected.numel() ** 0.5 if change > 0 else 0.0
        )
        if not (error <= tolerance and difference.norm().item() <= allowed):
            raise Mismatch(
                f"{name} is off by up to {error:.1e}; in norm by {difference.norm():.1e}, "
                f"after a change of {change:.1e}"
            )
        largest = max(largest, error)
    return largest
