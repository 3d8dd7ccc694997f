#!/usr/bin/env python3
"""Prints a table of simulated slowdowns, policy by budget, for each model or trace. 1.000 is no loss.

    bench/policies.py --models resnet50 gpt2 -- --device cpu --link-speed 150MB
    bench/policies.py --traces FOLDER --budgets 50% 30%

Flags after -- go to `trainrt plan`.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DOES_NOT_FIT = 3
MIB = 1 << 20
POLICIES = (
    "auto swap recompute vdnn-all vdnn-conv vdnn-dyn vdnn++ modnn superneurons capuchin swapadvisor "
    "chen echo dtr on-demand"
)


@dataclass(frozen=True)
class Result:
    slowdown: float
    bound: float
    moved_bytes: int
    replays: int


def plan(command: list[str]) -> Result | None:
    """Returns None if the job does not fit."""
    try:
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}; build it, or name it with --trainrt")
    if run.returncode == DOES_NOT_FIT:
        return None
    if run.returncode != 0:
        sys.exit(run.stderr.strip() or f"{command[0]} ended with status {run.returncode}")
    summary = json.loads(run.stdout.splitlines()[-1])
    if summary["compute_seconds"] <= 0:
        sys.exit("the ops take no time, so there is no slowdown to show")
    return Result(
        slowdown=summary["predicted_step_seconds"] / summary["compute_seconds"],
        bound=summary["bound_step_seconds"] / summary["compute_seconds"],
        moved_bytes=summary["out_bytes"] + summary["in_bytes"],
        replays=summary["replays"],
    )


def cell_of(result: Result | None, details: bool) -> str:
    if result is None:
        return "no fit"
    detail = f" ({result.moved_bytes / MIB:.0f} MiB, {result.replays})" if details else ""
    return f"{result.slowdown:.3f}{detail}"


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_table(title: str, command: list[str], given: argparse.Namespace) -> None:
    print_row([title, *given.budgets])
    print("|---|" + "--:|" * len(given.budgets))
    first_row: list[Result | None] = []
    for policy in given.policies:
        row = [plan([*command, "--policy", policy, "--budget", budget]) for budget in given.budgets]
        first_row = first_row or row
        print_row([policy, *(cell_of(result, given.details) for result in row)])
    bounds = [f"{result.bound:.3f}" if result else "" for result in first_row]
    print_row([f"bound, in the order of {given.policies[0]}", *bounds])
    print()


def traces_in(path: Path) -> list[Path]:
    found = sorted([*path.glob("*.json"), *path.glob("*.json.gz")]) if path.is_dir() else [path]
    if not found:
        sys.exit(f"{path} holds no .json or .json.gz file")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trainrt", default="build/trainrt")
    parser.add_argument("--models", nargs="+", default=[], help="without --traces: vgg16 resnet50 gpt2")
    parser.add_argument("--traces", nargs="+", default=[], type=Path, help="files, or folders of them")
    parser.add_argument("--budgets", nargs="+", default=["75%", "50%", "25%"])
    parser.add_argument("--policies", nargs="+", default=POLICIES.split())
    parser.add_argument("--details", action="store_true", help="add the bytes copied and the replays")
    parser.add_argument("flags", nargs="*", help="after --, for trainrt plan")
    given = parser.parse_args()

    command = [given.trainrt, "plan", "--json", *given.flags]
    for model in given.models or ([] if given.traces else ["vgg16", "resnet50", "gpt2"]):
        print_table(model, [*command, "--model", model], given)
    for path in given.traces:
        for trace in traces_in(path):
            print_table(trace.name, [*command, "--trace", str(trace)], given)


if __name__ == "__main__":
    main()
