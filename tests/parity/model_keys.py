"""Changes each setting that transformers and PEFT declare. trainrt must follow it, or refuse it by name."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import peft
import torch
import transformers
from model_checks import Errors, Subject, auto_class, load_pretrained, loss_of
from model_runs import TOLERANCE, Mismatch, Program

# Other values for the keys where no rule gives one, and keys that transformers reads without declaring them.
MODEL_VALUES: dict[str, Any] = {
    "activation_function": "silu",
    "hidden_act": "relu",
    "is_causal": False,
    "layer_type": "basic",
    "original_max_position_embeddings": 24,
    "partial_rotary_factor": 0.5,
    "rope_scaling": {"rope_type": "linear", "factor": 3.0},
    "rope_theta": 50.0,
    "sliding_window": 3,
}
ADAPTER_VALUES: dict[str, Any] = {
    "alpha_pattern": {"q_proj": 1},
    "exclude_modules": ["q_proj"],
    "layers_to_transform": [1],
    "target_modules": ["v_proj"],
}


def other_value(key: str, value: object) -> object:
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return 0.3
    if isinstance(value, int) and not key.endswith(
        ("_size", "_layers", "_layer", "_positions", "_embeddings")
    ):
        return max(value // 2, 1)
    return None


def changes_of(settings: Any, given: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield from given.items()
    for field in dataclasses.fields(settings):
        value = other_value(field.name, getattr(settings, field.name, None))
        if value is not None:
            yield field.name, value


def try_changes(
    program: Program,
    subject: Subject,
    path: Path,
    changes: Iterator[tuple[str, object]],
    load: Callable[[], torch.nn.Module],
) -> Errors:
    original = path.read_text()
    errors = []
    for key, value in changes:
        path.write_text(json.dumps({**json.loads(original), key: value}))
        try:
            with torch.no_grad():
                theirs = loss_of(load().eval(), *subject.data.batch_at(0)).item()
        except Exception:  # noqa: BLE001, S112 (what they cannot load has no right answer)
            continue
        try:
            ours = program.run("eval", ["--model", str(path.parent), *subject.data.flags])[-1]["loss"]
        except Mismatch as refusal:
            if f'"{key}"' not in str(refusal) and "the weights of" not in str(refusal):
                raise
            continue
        errors.append(abs(ours - theirs) / max(1.0, theirs))
        if not errors[-1] <= TOLERANCE:
            raise Mismatch(f"with {key}={value}, the loss is {ours}, and PyTorch's is {theirs}")
    path.write_text(original)
    if len(errors) < 5:
        raise Mismatch(f"only {len(errors)} settings could be compared")
    return max(errors), 0.0


def check_model_keys(program: Program, subject: Subject, scratch: Path) -> Errors:
    config = transformers.AutoConfig.from_pretrained(subject.folder)

    def load() -> torch.nn.Module:
        return auto_class(config).from_pretrained(subject.folder)

    return try_changes(
        program, subject, subject.folder / "config.json", changes_of(config, MODEL_VALUES), load
    )


def check_adapter_keys(program: Program, subject: Subject, scratch: Path) -> Errors:
    config = peft.LoraConfig(r=2, lora_alpha=6, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapter = scratch / "adapter"
    peft.get_peft_model(load_pretrained(subject.folder), config).save_pretrained(adapter)

    def load() -> torch.nn.Module:
        return peft.PeftModel.from_pretrained(load_pretrained(subject.folder), adapter)

    return try_changes(
        program, subject, adapter / "adapter_config.json", changes_of(config, ADAPTER_VALUES), load
    )
