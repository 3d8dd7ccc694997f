#!/usr/bin/env python3
"""Compares what `trainrt plan --machine this` says of a job with a real run of its plan.

Bytes must be equal. The estimated step must be within 25% of the measured one, which needs a quiet machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TOLERANCE = 0.25
EXACT_FIELDS = ("unconstrained_bytes", "device_peak_bytes", "out_bytes", "in_bytes", "replays")

# None of these has the shapes of a model that `trainrt check` measures.
JOBS = {
    "mlp": "--model mlp --set layers=6 --batch 512",
    "resnet": "--model resnet34 --set image=160 --batch 8",
    "bottleneck": "--model resnet50 --batch 4",
    "vgg": "--model vgg16 --set image=96 --batch 8",
    "gpt2": "--model gpt2 --set layers=4 --set width=512 --set heads=8 --set vocab=8192 --seq 256 --batch 4",
    "llama": "--model llama-7b --set layers=3 --set width=640 --set heads=10 "
    "--set vocab=8000 --seq 384 --batch 2",
    "vit": "--model vit-base --set layers=4 --set width=384 --set heads=6 --batch 8",
    "gru": "--model gru --set width=768 --set vocab=2000 --seq 30 --batch 48",
}


def summary(program: Path, arguments: list[str]) -> dict[str, Any]:
    run = subprocess.run([str(program), *arguments, "--json"], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(f"trainrt {' '.join(arguments)} failed:\n{run.stderr}")
    fields: dict[str, Any] = json.loads(run.stdout.splitlines()[-1])
    return fields


def compare(program: Path, name: str, flags: list[str], budget: str, steps: int) -> bool:
    job = [*JOBS[name].split(), *flags]
    with tempfile.TemporaryDirectory() as folder:
        plan = f"{folder}/plan.json"
        planned = summary(
            program, ["plan", *job, "--machine", "this", "--budget", budget, "--save-plan", plan]
        )
        run = summary(program, ["train", *job, "--plan", plan, "--steps", str(steps)])
    differing = [field for field in EXACT_FIELDS if planned[field] != run[field]]
    estimate, measured = planned["predicted_step_seconds"], run["step_seconds"]
    error = estimate / measured - 1
    verdict = "differ: " + ", ".join(differing) if differing else "equal"
    print(
        f"| {name} | {budget} | {estimate:.3f} s | {measured:.3f} s | {error:+.0%} | {verdict} |", flush=True
    )
    return not differing and abs(error) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="such as build/trainrt")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--budgets", nargs="+", default=["none", "60%"])
    parser.add_argument("--steps", type=int, default=7)
    parser.add_argument("--threads")
    arguments = parser.parse_args()
    flags = ["--threads", arguments.threads] if arguments.threads else []

    summary(arguments.program, ["check", *flags])
    print("| Job | Budget | Estimated | Measured | Error | Bytes |\n|---|---|--:|--:|--:|---|")
    results = [
        compare(arguments.program, name, flags, budget, arguments.steps)
        for name in arguments.jobs
        for budget in arguments.budgets
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
