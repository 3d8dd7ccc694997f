#!/usr/bin/env python3
"""Trains for real under several policies and budgets, and prints each step time beside its prediction.

    bench/agreement.py --link-speed 100MB -- --model resnet50 --batch 16

Each policy first runs alone, which tests its prediction. Those that fit then take turns step by step, which
ranks them. To give a processor a V100's ratio of compute to link, set the link to a thousandth of its FLOP/s.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

from turns import TIMED_STEPS, WARM_UP_STEPS, Run, take_turns

DOES_NOT_FIT = 3
MIB = 1 << 20


def train(command: list[str]) -> dict[str, Any] | None:
    """Returns the run's summary, or None if it does not fit."""
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode == DOES_NOT_FIT:
        return None
    if run.returncode != 0:
        sys.exit(run.stderr)
    summary: dict[str, Any] = json.loads(run.stdout.splitlines()[-1])
    return summary


def cells_of(summary: dict[str, Any], turn_seconds: float) -> list[str]:
    measured, predicted = summary["step_seconds"], summary["predicted_step_seconds"]
    return [
        f"{measured:.2f}",
        f"{predicted:.2f}",
        f"{measured / predicted - 1:+.1%}",
        f"{turn_seconds:.2f}",
        f"{summary['out_bytes'] / MIB:.0f}",
        str(summary["replays"]),
    ]


def compare(command: list[str], budget: str, policies: list[str]) -> set[str]:
    """Prints a row for each policy, and returns the hashes of the states that the runs ended in."""
    commands = {policy: [*command, "--budget", budget, "--policy", policy] for policy in policies}
    alone = {policy: summary for policy in policies if (summary := train(commands[policy]))}
    in_turns = {policy: Run(policy, commands[policy]).pause() for policy in alone}
    take_turns(list(in_turns.values()))
    for policy in policies:
        cells = ["does not fit", "", "", "", "", ""]
        if policy in alone:
            cells = cells_of(alone[policy], in_turns[policy].step_seconds)
        print("| " + " | ".join([budget, policy, *cells]) + " |", flush=True)
    return {summary["state_hash"] for summary in alone.values()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trainrt", default="build/trainrt")
    parser.add_argument("--link-speed", required=True, help="bytes a second")
    parser.add_argument("--budgets", nargs="+", default=["50%", "25%"])
    parser.add_argument("--policies", nargs="+", default=["auto", "vdnn-all", "capuchin", "chen"])
    parser.add_argument("flags", nargs="+", help="after --, for trainrt train")
    given = parser.parse_args()

    command = [given.trainrt, "train", "--device", "cpu", "--json", "--out", "none", *given.flags]
    command += ["--steps", str(WARM_UP_STEPS + TIMED_STEPS), "--link-speed", given.link_speed]
    print("| Budget | Policy | Measured, s | Predicted, s | Difference | In turns, s | Out, MiB | Replays |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    hashes = set()
    for budget in given.budgets:
        hashes |= compare(command, budget, given.policies)
    if len(hashes) > 1:
        sys.exit("the runs ended in different states")


if __name__ == "__main__":
    main()
