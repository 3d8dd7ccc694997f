#!/usr/bin/env python3
"""Runs trainrt and PyTorch in turn on the same jobs, and prints step times, peak memory and their ratios.

    bench/compare.py --python PYTHON_WITH_TORCH [--device cuda] [JOB...]

PyTorch first runs plain, checkpointed and compiled. On a CPU its plain run is tried with glibc's malloc and
with a jemalloc that keeps its pages, and the other modes get the faster. Its fastest mode then takes turns
with trainrt, step by step. Neither side has dropout or clipping, except in the row that says so.
"""

from __future__ import annotations

import argparse
import ctypes.util
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turns import TIMED_STEPS, WARM_UP_STEPS, Run, take_turns

HERE = Path(__file__).parent
MIB = 1 << 20
STEPS = str(WARM_UP_STEPS + TIMED_STEPS)
JEMALLOC = ctypes.util.find_library("jemalloc")
KEEP_PAGES = (
    "oversize_threshold:1,background_thread:true,metadata_thp:auto,dirty_decay_ms:-1,muzzy_decay_ms:-1"
)


def gpt_flops(layers: int, width: int, batch: int, length: int) -> float:
    """A multiply-add counts 2, once forward and twice backward. Causal attention is halved."""
    return 6 * batch * length * (layers * (12 * width + length) * width + 50257 * width)


@dataclass(frozen=True)
class Job:
    dtype: str
    budget: str
    flops: float  # of a step, by the textbook algorithms
    flags: str
    pytorch_flags: str | None  # None if PyTorch cannot hold the job


GPT = "--batch 4 --seq 512 --set dropout=0"
GPT2 = (gpt_flops(12, 768, 4, 512), f"--model gpt2 {GPT}", "--model gpt2 --batch 4 --sequence 512")
RESNET = (6 * 32 * 4.05e9, "--model resnet50 --batch 32 --optimizer sgd", "--model resnet50 --batch 32")
JOBS = {
    "gpt2-f32": Job("f32", "512MiB", *GPT2),
    "gpt2-bf16": Job("bf16", "512MiB", *GPT2),
    "resnet50-f32": Job("f32", "768MiB", *RESNET),
    "resnet50-bf16": Job("bf16", "512MiB", *RESNET),
    "gpt2-xl": Job("f32", "2GiB", gpt_flops(48, 1600, 4, 512), f"--model gpt2-xl {GPT}", None),
}


@dataclass(frozen=True)
class Mode:
    name: str
    jemalloc: bool


def start_trainrt(given: argparse.Namespace, job: Job, budget: str, clip: bool = False) -> Run:
    command = [given.trainrt, "train", "--json", "--device", given.device, "--dtype", job.dtype]
    command += ["--lr", "1e-4", "--steps", STEPS, "--budget", budget, "--clip", str(int(clip))]
    return Run(f"trainrt, budget {budget}{', clipping' if clip else ''}", command + job.flags.split())


def start_pytorch(given: argparse.Namespace, job: Job, mode: Mode) -> Run:
    command = [
        given.python,
        str(HERE / "pytorch.py"),
        "--json",
        "--device",
        given.device,
        "--dtype",
        job.dtype,
    ]
    command += ["--modes", mode.name, "--steps", STEPS, *(job.pytorch_flags or "").split()]
    allocator = {"LD_PRELOAD": JEMALLOC, "MALLOC_CONF": KEEP_PAGES} if mode.jemalloc and JEMALLOC else None
    return Run(f"PyTorch {mode.name}{', jemalloc' if allocator else ''}", command, allocator)


def try_pytorch_modes(given: argparse.Namespace, job: Job) -> dict[Mode, Run]:
    allocators = (False, True) if given.device == "cpu" and JEMALLOC else (False,)
    runs = {
        mode: start_pytorch(given, job, mode).finish()
        for mode in (Mode("plain", each) for each in allocators)
    }
    jemalloc = min(runs, key=lambda mode: runs[mode].step_seconds).jemalloc
    for mode in (Mode("checkpointed", jemalloc), Mode("compiled", jemalloc)):
        runs[mode] = start_pytorch(given, job, mode).finish()
    return runs


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def measure_ceilings(given: argparse.Namespace) -> dict[str, Any]:
    """Of products, the better of PyTorch's libraries and of our kernels."""
    ceilings: dict[str, Any] = json.loads(
        output_of([given.python, str(HERE / "ceilings.py"), "--device", given.device])
    )
    with tempfile.NamedTemporaryFile("r") as file:
        command = [given.trainrt, "check", "--json", "--device", given.device, "--save-machine", file.name]
        findings = {each.get("name"): each for each in map(json.loads, output_of(command).splitlines())}
        machine = json.loads(Path(file.name).read_text())
    for dtype in ("f32", "bf16"):
        ceilings[dtype] = max(ceilings[dtype], machine[f"{dtype}_flops_per_s"])
    return ceilings | {"link": findings["link_both"]["value"], "device": findings["device"]["text"]}


def executor_seconds(given: argparse.Namespace) -> float:
    """For each step of a plan whose ops are next to nothing, those ops included."""
    flags = "--model mlp --set layers=500 --set width=16 --set image=4 --batch 1 --budget none --device"
    with tempfile.NamedTemporaryFile("r") as plan:
        output_of([given.trainrt, "plan", *flags.split(), given.device, "--save-plan", plan.name])
        plan_steps = len(json.loads(Path(plan.name).read_text())["steps"])
    run = Run("trainrt", [given.trainrt, "train", "--json", "--steps", "50", *flags.split(), given.device])
    return run.finish().step_seconds / plan_steps


def peak_bytes(run: Run, device: str) -> int:
    return run.resident_bytes if device == "cpu" else int(run.summary["device_peak_bytes"])


def print_row(
    name: str, run: Run, rival: Run | None, given: argparse.Namespace, ceilings: dict[str, Any]
) -> None:
    job = JOBS[name]
    peak = peak_bytes(run, given.device)
    cells = [name, run.title, f"{run.step_seconds:.3g}", f"{peak / MIB:.0f}"]
    cells.append(f"{rival.step_seconds / run.step_seconds:.2f}" if rival else "")
    cells.append(f"{peak / peak_bytes(rival, given.device):.2f}" if rival else "")
    cells.append(f"{job.flops / run.step_seconds / ceilings[job.dtype]:.0%}")
    if "out_bytes" in run.summary:
        copied_bytes = run.summary["out_bytes"] + run.summary["in_bytes"]
        cells += [f"{copied_bytes / run.step_seconds / ceilings['link']:.0%}", f"{run.start_seconds:.1f}"]
    else:
        cells += ["", ""]
    print("| " + " | ".join(cells) + " |", flush=True)


def compare(given: argparse.Namespace, name: str, ceilings: dict[str, Any]) -> None:
    job = JOBS[name]
    if job.pytorch_flags is None:
        print_row(name, start_trainrt(given, job, job.budget).finish(), None, given, ceilings)
        return
    trials = try_pytorch_modes(given, job)
    fastest = min(trials, key=lambda mode: trials[mode].step_seconds)
    for trial in trials.values():
        trial.title += ", alone"
        print_row(name, trial, None, given, ceilings)

    # A GPU's speed is steady, and its memory may not hold all the runs.
    hold = Run.pause if given.device == "cpu" else Run.finish
    rival = hold(start_pytorch(given, job, fastest))
    ours = [hold(start_trainrt(given, job, budget)) for budget in (job.budget, "none", "25%")]
    runs = [rival, *ours, hold(start_trainrt(given, job, job.budget, clip=True))]
    if given.device == "cpu":
        take_turns(runs)
    for run in runs:
        print_row(name, run, rival, given, ceilings)
    if len({run.summary["state_hash"] for run in ours}) > 1:
        sys.exit(f"{name} ended in different states under different budgets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trainrt", default="build/trainrt")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    given = parser.parse_args()
    for name in given.jobs:
        if name not in JOBS:
            parser.error(f"there is no job {name}")

    ceilings = measure_ceilings(given)
    print(f"{ceilings['device']}; PyTorch {ceilings['version']}")
    print(
        f"Ceilings: f32 {ceilings['f32'] / 1e9:.0f} GFLOP/s, bf16 {ceilings['bf16'] / 1e9:.0f} GFLOP/s, "
        f"memory {ceilings['memory'] / 1e9:.1f} GB/s, link {ceilings['link'] / 1e9:.1f} GB/s"
    )
    print(f"The executor takes at most {1e6 * executor_seconds(given):.2f} microseconds a plan step\n")
    print("| Job | Run | Step, s | Peak, MiB | Speed ratio | Memory ratio | Of matmul | Of link | Start, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|", flush=True)
    for name in given.jobs or JOBS:
        compare(given, name, ceilings)


if __name__ == "__main__":
    main()
