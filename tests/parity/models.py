"""Compares trainrt's models with transformers, PEFT, torchvision and torch.nn.

Each case takes three f32 steps through `trainrt train` under a tight budget, and the same steps in PyTorch.
The losses and all weights must agree, and the export must load there with no missing or unexpected keys.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Callable

import huggingface_hub
import torch
import torchvision
import transformers
from model_checks import (
    SPECIAL_TOKENS,
    Errors,
    Subject,
    auto_class,
    check_lora,
    check_peft_adapter,
    check_plain,
    check_whole,
    perturb,
    random_data,
)
from model_keys import check_adapter_keys, check_model_keys
from model_nf4 import check_nf4
from model_references import UNet, WordModel
from model_runs import TOLERANCE, Mismatch, Optimizer, Program
from safetensors.torch import load_file, save_file

ADAMW = Optimizer("adamw", 1e-4)
# Deep networks with batch norm turn the rounding of one step into large changes of the next.
GENTLE = Optimizer(rate=1e-4)
# On random images, a real ResNet-50's gradients in PyTorch differ by 2% between f32 and f64.
GENTLEST = Optimizer(rate=3e-7)
NO_DROPOUT = ("--set", "dropout=0")


@dataclass(frozen=True)
class Case:
    """`create` fills a model's folder, and may ask the program for help."""

    create: Callable[[Program, Path], None]
    check: Callable[[Program, Subject, Path], Errors] = check_whole
    optimizer: Optimizer = Optimizer()
    side: int = 0
    batch: int = 4
    name: str | None = None  # for --model, in place of the folder
    tolerance: float = TOLERANCE

    def run(self, program: Program, scratch: Path) -> Errors:
        torch.manual_seed(0)
        folder = scratch / "model"
        self.create(program, folder)
        data = random_data(folder, scratch, self.side, self.batch)
        has_dropout = json.loads((folder / "config.json").read_text()).get("model") != "unet"
        flags = NO_DROPOUT * has_dropout
        subject = Subject(self.name or str(folder), folder, data, self.optimizer, flags, self.tolerance)
        return self.check(program, subject, scratch)


def tiny(model_type: str, dtype: torch.dtype = torch.float32, shard: str = "5GB", **settings) -> Callable:
    """A random model, as transformers saves it."""

    def create(program: Program, folder: Path) -> None:
        config = transformers.AutoConfig.for_model(model_type, **settings)
        model = perturb(auto_class(config).from_config(config))
        model.to(dtype).save_pretrained(folder, max_shard_size=shard)

    return create


def claims_tying(model_type: str, **settings: Any) -> Callable:
    """A model with a head of its own, whose configuration says that it has none."""

    def create(program: Program, folder: Path) -> None:
        tiny(model_type, **settings, tie_word_embeddings=False)(program, folder)
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({**config, "tie_word_embeddings": True}))
        weights = load_file(folder / "model.safetensors")
        weights.pop("cls.predictions.decoder.bias", None)  # BERT's bias stays tied
        save_file(weights, folder / "model.safetensors", {"format": "pt"})

    return create


def built_in(name: str, settings: str) -> Callable:
    """A built-in model, as trainrt exports it."""

    def create(program: Program, folder: Path) -> None:
        flags = [flag for setting in settings.split() for flag in ("--set", setting)]
        program.export_start(["--model", name, "--batch", "2", *flags], folder)

    return create


def plain(name: str, reference: Callable, settings: dict, **options) -> Case:
    def create(program: Program, folder: Path) -> None:
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps({"model_type": "trainrt", "model": name, **settings}))

    return Case(create, partial(check_plain, create=reference), **options)


def real(name: str) -> Case:
    """A model with real weights. One that reads images is given a preprocessor that does not resize."""
    source = Path(name)
    if not source.is_dir():
        source = Path(huggingface_hub.hf_hub_download(name, "config.json", local_files_only=True)).parent
    config = json.loads((source / "config.json").read_text())

    def create(program: Program, folder: Path) -> None:
        folder.mkdir()
        for file in source.iterdir():
            if file.name != "preprocessor_config.json":
                (folder / file.name).symlink_to(file.resolve())

    if config["model_type"] == "resnet":  # PyTorch's own f32 and f64 end 4e-4 apart
        return Case(create, optimizer=GENTLEST, side=224, batch=2, tolerance=1e-3)
    return Case(create, optimizer=GENTLE, side=224, batch=2, name=name if "vocab_size" in config else None)


BLOCKS = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
BLOCKS["initializer_range"] = 0.1
TOKENS = {"vocab_size": 131, "max_position_embeddings": 64, "bos_token_id": 1, "eos_token_id": 2}
LLAMA = {**BLOCKS, **TOKENS, "num_key_value_heads": 2, "pad_token_id": 3}
LLAMA_3_ROTARY = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
LINEAR_ROTARY = {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}
NESTED = {"bnb_4bit_use_double_quant": True, "llm_int8_skip_modules": ["lm_head", "k_proj"]}
GPT2 = {"n_layer": 2, "n_embd": 32, "n_head": 4, "initializer_range": 0.1, **TOKENS}
VIT = {**BLOCKS, "image_size": 16, "patch_size": 4, "num_labels": 5}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32, 48], "depths": [2, 1, 1], "num_labels": 5}
RESNET_OPTIONS = {"optimizer": Optimizer(rate=0.01), "side": 48}
CLASSIFIER = {"num_labels": 5, "image_size": 224}
TINY_BLOCKS = "layers=2 width=32 heads=4"
TINY_LANGUAGE = f"{TINY_BLOCKS} vocab=131 context=64"

CASES = {
    "gpt2": Case(tiny("gpt2", **GPT2)),
    "gpt2 adamw": Case(tiny("gpt2", **GPT2), optimizer=ADAMW),
    "gpt2 untied f16": Case(
        tiny("gpt2", torch.float16, **GPT2, n_inner=40, activation_function="relu", tie_word_embeddings=False)
    ),
    "gpt2 frozen": Case(
        tiny("gpt2", **GPT2), partial(check_whole, frozen=("transformer.wte", "transformer.h.0"))
    ),
    "gpt2 lora": Case(tiny("gpt2", **GPT2), check_lora),
    "gpt2 nf4 folder": Case(
        tiny("gpt2", torch.float16, **GPT2), partial(check_nf4, saved={"bnb_4bit_quant_storage": "float32"})
    ),
    "gpt2 keys": Case(tiny("gpt2", **GPT2), check_model_keys),
    "gpt2 built in": Case(built_in("gpt2", TINY_LANGUAGE)),
    "llama 2 sharded": Case(tiny("llama", shard="20KB", **BLOCKS, **TOKENS)),
    "llama 2 biased": Case(
        tiny("llama", **LLAMA, attention_bias=True, mlp_bias=True, rope_parameters=LINEAR_ROTARY)
    ),
    "llama 3 bf16": Case(tiny("llama", torch.bfloat16, **LLAMA, head_dim=16, rope_parameters=LLAMA_3_ROTARY)),
    "llama adamw": Case(tiny("llama", **LLAMA), optimizer=ADAMW),
    "llama lora": Case(tiny("llama", **LLAMA), check_lora),
    "llama nf4": Case(tiny("llama", torch.bfloat16, **LLAMA), check_nf4),
    "llama nf4 nested": Case(
        tiny("llama", torch.bfloat16, **{**LLAMA, "intermediate_size": 601}), partial(check_nf4, saved=NESTED)
    ),
    "llama peft adapter": Case(tiny("llama", **LLAMA), check_peft_adapter),
    "llama saved modules": Case(
        tiny("llama", **LLAMA, tie_word_embeddings=True),
        partial(check_peft_adapter, modules_to_save=["embed_tokens", "norm"]),
    ),
    "llama token rows": Case(
        tiny("llama", **LLAMA, tie_word_embeddings=True),
        partial(check_peft_adapter, trainable_token_indices=[*SPECIAL_TOKENS, 3]),
    ),
    "llama keys": Case(tiny("llama", **LLAMA, rope_parameters=LLAMA_3_ROTARY), check_model_keys),
    "llama adapter keys": Case(tiny("llama", **LLAMA), check_adapter_keys),
    "llama built in": Case(built_in("llama-1b", TINY_LANGUAGE)),
    "smollm tied": Case(tiny("llama", **LLAMA, tie_word_embeddings=True)),
    "mistral window": Case(tiny("mistral", **LLAMA, sliding_window=5)),
    "qwen2": Case(tiny("qwen2", **LLAMA, sliding_window=5)),
    "qwen2 window": Case(
        tiny("qwen2", **LLAMA, use_sliding_window=True, sliding_window=5, max_window_layers=1)
    ),
    "qwen3": Case(tiny("qwen3", **LLAMA, head_dim=12, tie_word_embeddings=True)),
    "bert": Case(tiny("bert", **BLOCKS, **TOKENS)),
    "bert head differs": Case(claims_tying("bert", **BLOCKS, **TOKENS)),
    "bert lora": Case(tiny("bert", **BLOCKS, **TOKENS), check_lora),
    "bert nf4": Case(tiny("bert", torch.bfloat16, **BLOCKS, **TOKENS), check_nf4),
    "bert built in": Case(built_in("bert-base", TINY_LANGUAGE)),
    "vit": Case(tiny("vit", **VIT)),
    "vit unbiased": Case(tiny("vit", **VIT, qkv_bias=False)),
    "vit lora": Case(tiny("vit", **VIT), check_lora),
    "vit built in": Case(built_in("vit-base", f"{TINY_BLOCKS} image=16 patch=8 classes=5")),
    "resnet basic": Case(tiny("resnet", **RESNET, layer_type="basic"), **RESNET_OPTIONS),
    "resnet bottleneck": Case(tiny("resnet", **RESNET), **RESNET_OPTIONS),
    "resnet early strides": Case(
        tiny("resnet", **RESNET, downsample_in_first_stage=True, downsample_in_bottleneck=True),
        **RESNET_OPTIONS,
    ),
    "resnet frozen": Case(
        tiny("resnet", **RESNET), partial(check_whole, frozen=("resnet",)), **RESNET_OPTIONS
    ),
    "resnet built in": Case(built_in("resnet18", "width=4 blocks=1 image=64 classes=5"), **RESNET_OPTIONS),
    "alexnet": plain(
        "alexnet", partial(torchvision.models.alexnet, num_classes=5, dropout=0), CLASSIFIER, batch=2
    ),
    "densenet121": plain(
        "densenet121",
        partial(torchvision.models.densenet121, num_classes=5),
        CLASSIFIER,
        optimizer=GENTLE,
        side=64,
    ),
    "inception-v3": plain(
        "inception-v3",
        partial(torchvision.models.inception_v3, num_classes=5, dropout=0, init_weights=False),
        {"num_labels": 5, "image_size": 299},
        optimizer=GENTLE,
    ),
    "rnn": plain("rnn", partial(WordModel, 131, 24, 2, torch.nn.RNN), {"vocab_size": 131, "width": 24}),
    "lstm": plain("lstm", partial(WordModel, 131, 24, 2, torch.nn.LSTM), {"vocab_size": 131, "width": 24}),
    "gru": plain("gru", partial(WordModel, 131, 24, 2, torch.nn.GRU), {"vocab_size": 131, "width": 24}),
    "unet": plain(
        "unet", partial(UNet, 3, 4, 2), {"num_labels": 3, "image_size": 16, "width": 4, "layers": 2}
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="run the cases whose names match")
    parser.add_argument(
        "--real", nargs="+", metavar="MODEL", help="folders or cached hub names, in place of the tiny models"
    )
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    program = Program(options.build.resolve() / "trainrt", options.device)
    cases = {name: real(name) for name in options.real} if options.real else CASES
    names = fnmatch.filter(cases, options.only)
    failures = 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                loss_error, weight_error = cases[name].run(program, Path(scratch))
                print(
                    f"{name:<24} losses within {loss_error:.1e}, weights within {weight_error:.1e}",
                    flush=True,
                )
            except Mismatch as mismatch:
                failures += 1
                print(f"{name:<24} FAILED: {mismatch}", flush=True)
    print(f"{len(names) - failures} of {len(names)} cases agree")
    return 0 if names and failures == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
