#!/usr/bin/env python3
"""Estimates how fast large language models would train on two gaming PCs. It only plans, and runs nothing.

Every job computes in bf16, clips its gradients, and has rows of 2,048 tokens unless it says otherwise.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

GIB = 1 << 30
SHAPE_KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size")
MODELS = {
    "Llama 8B": ("llama", 4096, 14336, 32, 32, 128256),
    "Qwen 32B": ("qwen2", 5120, 27648, 64, 40, 152064),
    "Llama 70B": ("llama", 8192, 28672, 80, 64, 128256),
}
# What is free on the card, the host and the disk; then GB/s of the host's memory, of reads and of writes.
PCS = {
    "rtx4090": ("23GiB", "56GiB", "1500GB", 60, 6.5, 5),
    "rtx3060": ("11GiB", "12GiB", "400GB", 35, 3, 2.5),
}
JOBS = [
    ("Llama 8B", "rtx4090", "--lora 16 --batch 2 --accumulate 8"),
    ("Llama 8B", "rtx3060", "--lora 16 --quantize nf4 --batch 1 --accumulate 8"),
    ("Llama 8B", "rtx4090", "--state-dtype bf16 --batch 2 --accumulate 8"),
    ("Llama 8B", "rtx4090", "--batch 2 --accumulate 32"),
    ("Qwen 32B", "rtx4090", "--state-dtype bf16 --batch 2 --accumulate 16"),
    ("Llama 70B", "rtx4090", "--lora 16 --quantize nf4 --batch 2 --accumulate 4"),
    ("Llama 70B", "rtx4090", "--lora 16 --batch 1 --accumulate 8"),
    ("Llama 8B", "rtx4090", "--lora 16 --quantize nf4 --batch 1 --seq 131072"),
]


def config_of(model: str) -> dict[str, Any]:
    model_type, *shape = MODELS[model]
    return {
        "model_type": model_type,
        **dict(zip(SHAPE_KEYS, shape, strict=True)),
        "num_key_value_heads": 8,
        "max_position_embeddings": 131072,
        "tie_word_embeddings": False,
        "dtype": "bfloat16",
    }


def machine_of(card: str) -> dict[str, Any]:
    memory, host, disk, host_speed, read_speed, write_speed = PCS[card]
    return {
        "format": "trainrt-machine",
        "version": 1,
        "like": card,
        "memory_bytes": memory,
        "host_bytes": host,
        "disk_bytes": disk,
        "host_memory_bytes_per_s": host_speed * 1e9,
        "disk_read_bytes_per_s": read_speed * 1e9,
        "disk_write_bytes_per_s": write_speed * 1e9,
    }


def estimate(trainrt: str, model: str, card: str, flags: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        config, machine = Path(folder, "config.json"), Path(folder, "pc.json")
        config.write_text(json.dumps(config_of(model)))
        machine.write_text(json.dumps(machine_of(card)))
        command = [trainrt, "plan", "--json", "--model", str(config), "--machine", str(machine)]
        command += [
            "--dtype",
            "bf16",
            "--clip",
            "1",
            *flags,
            *([] if "--seq" in flags else ["--seq", "2048"]),
        ]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr)
    summary: dict[str, Any] = json.loads(run.stdout.splitlines()[-1])
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainrt", help="the command")
    trainrt = parser.parse_args().trainrt
    print("| Model | PC | Flags | Tokens/s | Over its compute | Limit | GiB written a step | Planning, s |")
    print("|---|---|---|--:|--:|---|--:|--:|")
    for model, card, flags in JOBS:
        start = time.monotonic()
        summary = estimate(trainrt, model, card, flags.split())
        print(
            f"| {model} | `{card}` | `{flags}` | {summary['estimated_tokens_per_s']:,.0f} "
            f"| {summary['slowdown']:.2f} | {summary['limit']} | {summary['write_bytes'] / GIB:.0f} "
            f"| {time.monotonic() - start:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
