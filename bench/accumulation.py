#!/usr/bin/env python3
"""Compares an accumulated and clipped update with one large batch without clipping, on the CPU.

The budget is less than the state, and the link is slowed to a GPU's ratio of link to compute. Both jobs take
turns, step by step. It exits with 1 if accumulating is over 5% slower, or if a prediction is over 10% off.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys

from turns import TIMED_STEPS, WARM_UP_STEPS, Run, take_turns

# An RTX 4090 moves about 25 GB/s, and computes about 100 TFLOP/s.
FLOPS_PER_LINK_BYTE = 4000
MICRO_BATCHES = 8
MOST_SLOWDOWN = 1.05
MOST_ERROR = 0.1
MIB = 1 << 20


def model_flags(given: argparse.Namespace) -> list[str]:
    model = f"--model llama-7b --set layers={given.layers} --set width={given.width} --set vocab=256"
    return f"{model} --set heads={given.width // 64} --seq {given.seq} --device cpu --json".split()


def count_row_flops(given: argparse.Namespace) -> float:
    command = [given.trainrt, "plan", *model_flags(given), "--batch", "1"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(json.loads(output.splitlines()[-1])["flops"])


def start(title: str, flags: str, given: argparse.Namespace) -> Run:
    run = f"{flags} --out none --lr 1e-4 --steps {WARM_UP_STEPS + TIMED_STEPS}"
    return Run(title, [given.trainrt, "train", *model_flags(given), *run.split()])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trainrt", default="build/trainrt")
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--width", type=int, default=896, help="a multiple of 64")
    parser.add_argument("--seq", type=int, default=2048)
    parser.add_argument("--budget", default="450MiB")
    given = parser.parse_args()

    free = start("without a budget", "--batch 1", given).finish()
    flops_per_s = count_row_flops(given) / free.step_seconds
    link_bytes_per_s = round(flops_per_s / FLOPS_PER_LINK_BYTE)
    print(f"{free.summary['parameters'] / 1e6:.0f} M parameters, rows of {given.seq} tokens, {given.budget}")
    print(f"{flops_per_s / 1e9:.0f} GFLOP/s, so a link of {link_bytes_per_s / 1e6:.0f} MB/s")
    print(f"{MICRO_BATCHES} rows take {MICRO_BATCHES * free.step_seconds:.2f} s without a budget\n")

    tight = f"--budget {given.budget} --link-speed {link_bytes_per_s}"
    jobs = [f"--batch {MICRO_BATCHES}", f"--batch 1 --accumulate {MICRO_BATCHES} --clip 1"]
    whole, accumulated = runs = [start(job, f"{job} {tight}", given).pause() for job in jobs]
    take_turns(runs)

    print("| Job | Group | Update | Seconds | Predicted | MiB beside the arena |\n|---|--:|---|--:|--:|--:|")
    errors = []
    for run in runs:
        summary = run.summary
        errors.append(abs(run.step_seconds / summary["predicted_step_seconds"] - 1))
        print(
            f"| `{run.title}` | {summary['group_size']} | {'late' if summary['updates_late'] else 'prompt'} "
            f"| {run.step_seconds:.2f} | {summary['predicted_step_seconds']:.2f} "
            f"| {(run.resident_bytes - summary['arena_bytes']) / MIB:.0f} |"
        )
    slowdown = accumulated.step_seconds / whole.step_seconds
    print(f"\nAccumulating takes {slowdown:.3f} times as long; predictions are within {max(errors):.1%}.")
    return int(slowdown > MOST_SLOWDOWN or max(errors) > MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
