"""The kinds of comparison. Each trains a stored model on both sides, and loads the export."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Callable

import model_data
import peft
import torch
import transformers
from model_runs import (
    TOLERANCE,
    Data,
    Mismatch,
    Optimizer,
    Program,
    compare_losses,
    compare_weights,
    copy_of,
    train_in_torch,
)
from safetensors.torch import load_file, save_file

AUXILIARY_WEIGHT = 0.4
CALMING_BIAS = 2.0
LORA_RANK = 4
SPECIAL_TOKENS = [7, 100]  # the random data always has these
DROPOUTS = [
    "attention_dropout",
    "attention_probs_dropout_prob",
    "attn_pdrop",
    "embd_pdrop",
    "hidden_dropout_prob",
    "resid_pdrop",
]
AUTO_CLASSES = {
    "bert": transformers.AutoModelForMaskedLM,
    "resnet": transformers.AutoModelForImageClassification,
    "vit": transformers.AutoModelForImageClassification,
}

Errors = tuple[float, float]  # the largest of the losses and of the weights


@dataclass(frozen=True)
class Subject:
    """A stored model and its data."""

    name: str  # for --model
    folder: Path
    data: Data
    optimizer: Optimizer
    extra_flags: tuple[str, ...] = ()
    tolerance: float = TOLERANCE

    def flags(self) -> list[str]:
        return ["--model", self.name, *self.data.flags, *self.extra_flags]

    def with_flags(self, *flags: str) -> Subject:
        return replace(self, extra_flags=(*self.extra_flags, *flags))


def auto_class(config: transformers.PretrainedConfig) -> type:
    return AUTO_CLASSES.get(config.model_type, transformers.AutoModelForCausalLM)


def load_pretrained(folder: Path, is_export: bool = False, **options: Any) -> torch.nn.Module:
    """In f32 and without dropout. An export must have exactly the model's keys."""
    config = transformers.AutoConfig.from_pretrained(folder)
    config.update({key: 0.0 for key in DROPOUTS if hasattr(config, key)})
    model, report = auto_class(config).from_pretrained(
        folder, config=config, dtype=torch.float32, output_loading_info=True, **options
    )
    if is_export and any(report.values()):
        raise Mismatch(f"transformers reports of {folder}: {report}")
    return model


def loss_of(model: torch.nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    def entropy(logits: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(logits.flatten(0, -2), targets.flatten())

    outputs = model(inputs)
    loss = entropy(getattr(outputs, "logits", outputs))
    return loss + AUXILIARY_WEIGHT * entropy(outputs.aux_logits) if hasattr(outputs, "aux_logits") else loss


def perturb(model: torch.nn.Module) -> torch.nn.Module:
    """Biases and norms start as zeros and ones, which would hide one that was dropped or swapped."""
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.dim() == 1:
                tensor += 0.2 * torch.rand_like(tensor) - 0.1
    return model


def train_both(program: Program, subject: Subject, model: torch.nn.Module, out: Path) -> float:
    ours = program.train([*subject.flags(), *subject.optimizer.flags()], out)
    theirs = train_in_torch(model, loss_of, subject.data, subject.optimizer)
    return compare_losses(ours, theirs, subject.tolerance)


def check_whole(program: Program, subject: Subject, scratch: Path, frozen: tuple[str, ...] = ()) -> Errors:
    """`frozen` are modules, by their names in transformers."""
    model = load_pretrained(subject.folder)
    for name in frozen:
        model.get_submodule(name).requires_grad_(False)
        subject = subject.with_flags("--freeze", name)
    start = copy_of(model.state_dict())
    loss_error = train_both(program, subject, model, scratch / "out")
    exported = load_pretrained(scratch / "out", is_export=True)
    return loss_error, compare_weights(exported.state_dict(), model.state_dict(), start, subject.tolerance)


def check_adapter(program: Program, subject: Subject, scratch: Path, first: Path) -> Errors:
    """Trains the adapter in `first`, and compares both forms of the result."""
    model = peft.PeftModel.from_pretrained(load_pretrained(subject.folder), first, is_trainable=True)
    start = copy_of(peft.get_peft_model_state_dict(model))
    loss_error = train_both(program, subject, model, scratch / "adapter")
    stored = load_file(scratch / "adapter" / "adapter_model.safetensors")
    trained = peft.get_peft_model_state_dict(model)
    reloaded = peft.PeftModel.from_pretrained(load_pretrained(subject.folder), scratch / "adapter")
    compare_weights(peft.get_peft_model_state_dict(reloaded), trained, start)
    adapter_error = compare_weights(stored, trained, start)

    program.train([*subject.flags(), *subject.optimizer.flags()], scratch / "merged", "--merge-lora")
    merged = load_pretrained(scratch / "merged", is_export=True).state_dict()
    base = load_pretrained(subject.folder).state_dict()
    return loss_error, max(
        adapter_error, compare_weights(merged, model.merge_and_unload().state_dict(), base)
    )


def check_lora(program: Program, subject: Subject, scratch: Path) -> Errors:
    subject = subject.with_flags("--lora", str(LORA_RANK))
    program.export_start(subject.flags(), scratch / "first")
    return check_adapter(program, subject, scratch, scratch / "first")


def check_peft_adapter(program: Program, subject: Subject, scratch: Path, **settings: Any) -> Errors:
    """Goes on with an adapter that PEFT made: scaled, and on some layers only."""
    settings = {"target_modules": ["q_proj", "v_proj"], **settings}
    config = peft.LoraConfig(r=2, lora_alpha=6, init_lora_weights=False, **settings)
    model = peft.get_peft_model(load_pretrained(subject.folder), config)
    for parameter in model.parameters():
        if parameter.requires_grad:  # so that a copy differs from what it was copied from
            parameter.data += 0.02 * torch.randn_like(parameter)
    model.save_pretrained(scratch / "first")
    return check_adapter(program, replace(subject, name=str(scratch / "first")), scratch, scratch / "first")


def check_plain(program: Program, subject: Subject, scratch: Path, create: Callable) -> Errors:
    """For a model that transformers lacks. The folder has only its configuration so far."""
    model = perturb(create())
    # A deep random network whose ReLUs are half off magnifies rounding so much that PyTorch does not agree
    # with itself in f32 and f64. With most of them on, it does.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.bias.data += CALMING_BIAS
    start = copy_of(model.state_dict())
    save_file(start, subject.folder / "model.safetensors")
    loss_error = train_both(program, subject, model, scratch / "out")
    return loss_error, compare_weights(
        load_file(scratch / "out" / "model.safetensors"), model.state_dict(), start
    )


def random_data(folder: Path, scratch: Path, side: int = 0, batch: int = 4) -> Data:
    """Suits the configuration in the folder. `side` is for a model whose configuration has no image size."""
    config = json.loads((folder / "config.json").read_text())
    if "vocab_size" not in config:
        side = side or config["image_size"]
        classes = config.get("num_labels") or len(config["id2label"])
        shape = (batch, side, side) if config.get("model") == "unet" else (batch,)
        labels = torch.randint(classes, shape)
        labels[0] = classes - 1  # the data's classes are counted from its largest label
        return model_data.images(scratch, folder, labels, side)
    rows = torch.randint(config["vocab_size"], (batch, 25)).tolist()
    rows[0][1:4] = [config.get("pad_token_id") or 0, *SPECIAL_TOKENS]
    if config["model_type"] == "bert":
        return model_data.masked_tokens(scratch, rows, config["vocab_size"], config.get("mask_token_id", 103))
    return model_data.next_tokens(scratch, [row[: len(row) - 3 * index] for index, row in enumerate(rows)])
