"""Compares 4-bit bases with bitsandbytes: the weights bit for bit, and an adapter's training with PEFT's."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import bitsandbytes
import peft
import torch
import transformers
from model_checks import LORA_RANK, Errors, Subject, auto_class, load_pretrained, loss_of, train_both
from model_runs import Mismatch, Program, Weights, compare_weights, copy_of
from safetensors.torch import load_file


def nf4_config(**settings: Any) -> transformers.BitsAndBytesConfig:
    return transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", **settings)


def dequantized(model: torch.nn.Module) -> Weights:
    """The weights of its 4-bit layers in f32, laid out as the layers that they replaced have them."""
    weights = {}
    for name, module in model.named_modules():
        if isinstance(module, bitsandbytes.nn.Linear4bit):
            state = module.weight.quant_state
            state.dtype = torch.float32  # or the backward pass rounds them to the dtype that they came from
            values = bitsandbytes.functional.dequantize_4bit(module.weight.data, state)
            weights[f"{name}.weight"] = values.T if model.config.model_type == "gpt2" else values
    return weights


def adapter_of(model: peft.PeftModel) -> Weights:
    weights: Weights = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    return weights


def compare_bits(program: Program, subject: Subject, expected: Weights, out: Path) -> None:
    """A new adapter adds zero, so its merged export is the base. Its other weights must be the source's."""
    program.export_start([*subject.flags(), "--merge-lora"], out)
    for name, tensor in load_pretrained(out, is_export=True).state_dict().items():
        if not torch.equal(tensor, expected[name]):
            raise Mismatch(f"{(tensor != expected[name]).sum()} elements of {name} are not bitsandbytes'")


def check_nf4(
    program: Program, subject: Subject, scratch: Path, saved: dict[str, Any] | None = None
) -> Errors:
    """trainrt quantises the model itself, unless `saved` has the settings to save it in 4 bits with."""
    source = load_pretrained(subject.folder)
    subject = subject.with_flags("--lora", str(LORA_RANK))
    if saved is None:
        base = load_pretrained(subject.folder, quantization_config=nf4_config())
        subject = subject.with_flags("--quantize", "nf4")
    else:
        folder = scratch / "nf4"
        loader = auto_class(source.config)
        loader.from_pretrained(subject.folder, quantization_config=nf4_config(**saved)).save_pretrained(
            folder
        )
        base = load_pretrained(folder)
        subject = replace(subject, name=str(folder))
    start = {**source.state_dict(), **dequantized(base)}
    compare_bits(program, subject, start, scratch / "start")

    program.export_start(subject.flags(), scratch / "first")
    model = peft.PeftModel.from_pretrained(base, scratch / "first", is_trainable=True)
    first = copy_of(adapter_of(model))
    loss_error = train_both(program, subject, model, scratch / "adapter")
    trained = load_file(scratch / "adapter" / "adapter_model.safetensors")
    weight_error = compare_weights(trained, adapter_of(model), first)

    # The adapter alone must bring its base's quantisation to a merge.
    flags = ["--model", str(scratch / "adapter"), *subject.data.flags, "--merge-lora"]
    program.export_start(flags, scratch / "merged")
    batch = subject.data.batch_at(0)
    ours, theirs = (
        loss_of(load_pretrained(scratch / "merged", is_export=True), *batch),
        loss_of(model, *batch),
    )
    if not abs(ours - theirs) <= subject.tolerance:
        raise Mismatch(f"the merged model's loss is {ours}, and that of the trained one {theirs}")
    return loss_error, weight_error
