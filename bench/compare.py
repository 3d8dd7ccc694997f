#!/usr/bin/env python3
"""Runs trainrt and PyTorch in turn on the same jobs, and prints step times, peak memory and their ratios.

    bench/compare.py --python PYTHON_WITH_TORCH [--device cuda] [JOB...]

PyTorch runs plain, checkpointed and compiled. On a CPU its plain run is tried with glibc's malloc and with a
jemalloc that keeps its pages, and the other modes get the faster. Neither side has dropout or clipping, except
in the row that says so. Leave the machine alone while it runs.
"""

from __future__ import annotations

import argparse
import ctypes.util
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
MIB = 1 << 20
PROFILED_STEPS = 2
KEEP_PAGES = "oversize_threshold:1,background_thread:true,metadata_thp:auto,dirty_decay_ms:-1,muzzy_decay_ms:-1"


def gpt_flops(layers: int, width: int, batch: int, length: int) -> float:
    """A product costs 2 for each multiply-add, once forward and twice backward. Causal attention is halved."""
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
class Result:
    runner: str
    seconds: float
    peak_bytes: int
    copied_bytes: int = 0
    state_hash: str = ""


def run(command: list[str], environment: dict[str, str] | None = None) -> tuple[str, int]:
    """Returns a command's output and its peak of resident bytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | (environment or {}))
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return output.read(), 1024 * usage.ru_maxrss


def jemalloc() -> dict[str, str]:
    library = ctypes.util.find_library("jemalloc")
    return {"LD_PRELOAD": library, "MALLOC_CONF": KEEP_PAGES} if library else {}


def time_trainrt(given: argparse.Namespace, job: Job, budget: str, clip: bool = False) -> Result:
    command = [given.trainrt, "train", "--json", "--device", given.device, "--dtype", job.dtype, "--lr", "1e-4"]
    command += ["--steps", str(PROFILED_STEPS + given.steps), "--budget", budget, "--clip", str(int(clip))]
    output, resident_bytes = run(command + job.flags.split())
    summary = json.loads(output.splitlines()[-1])
    return Result(
        f"trainrt, budget {budget}{', clipping' if clip else ''}",
        summary["step_seconds"],
        resident_bytes if given.device == "cpu" else summary["device_peak_bytes"],
        summary["out_bytes"] + summary["in_bytes"],
        summary["state_hash"],
    )


def time_pytorch(given: argparse.Namespace, job: Job, mode: str, allocator: dict[str, str]) -> list[Result]:
    """Returns nothing if PyTorch cannot run the job in this mode."""
    command = [given.python, str(HERE / "pytorch.py"), "--device", given.device, "--dtype", job.dtype]
    command += ["--modes", mode, "--steps", str(given.steps), *(job.pytorch_flags or "").split()]
    _, seconds, peak_bytes, note = run(command, allocator)[0].splitlines()[-1].split("|", 3)
    if not seconds:
        print(f"PyTorch {mode} failed: {note}", file=sys.stderr)
        return []
    return [Result(f"PyTorch {mode}{', jemalloc' if allocator else ''}", float(seconds), int(peak_bytes))]


def time_pytorch_modes(given: argparse.Namespace, job: Job) -> list[Result]:
    results = time_pytorch(given, job, "plain", {})
    allocator = jemalloc() if given.device == "cpu" else {}
    if allocator:
        results += time_pytorch(given, job, "plain", allocator)
        if len(results) == 2 and results[0].seconds < results[1].seconds:
            allocator = {}
    for mode in ("checkpointed", "compiled"):
        results += time_pytorch(given, job, mode, allocator)
    return results


def measure_ceilings(given: argparse.Namespace) -> dict[str, Any]:
    command = [given.python, str(HERE / "ceilings.py"), "--device", given.device]
    ceilings: dict[str, Any] = json.loads(run(command, jemalloc())[0])
    for line in run([given.trainrt, "check", "--json", "--device", given.device])[0].splitlines():
        finding = json.loads(line)
        if finding.get("name") == "link_both":
            ceilings["link"] = finding["value"]
        elif finding.get("name") == "device":
            ceilings["device"] = finding["text"]
    return ceilings


def print_rows(name: str, results: list[Result], ceilings: dict[str, Any]) -> None:
    """The ratios are to PyTorch's fastest mode."""
    job = JOBS[name]
    rival = min((each for each in results if not each.state_hash), key=lambda each: each.seconds, default=None)
    for result in results:
        cells = [name, result.runner, f"{result.seconds:.3g}", f"{result.peak_bytes / MIB:.0f}"]
        cells.append(f"{rival.seconds / result.seconds:.2f}" if rival else "")
        cells.append(f"{result.peak_bytes / rival.peak_bytes:.2f}" if rival else "")
        cells.append(f"{job.flops / result.seconds / ceilings[job.dtype]:.0%}")
        cells.append(f"{result.copied_bytes / result.seconds / ceilings['link']:.0%}" if result.state_hash else "")
        print("| " + " | ".join(cells) + " |", flush=True)


def compare(given: argparse.Namespace, name: str, ceilings: dict[str, Any]) -> None:
    job = JOBS[name]
    if job.pytorch_flags is None:
        print_rows(name, [time_trainrt(given, job, job.budget)], ceilings)
        return
    rivals = time_pytorch_modes(given, job) if not given.alone else []
    ours = [time_trainrt(given, job, budget) for budget in (job.budget, "none", "25%")]
    print_rows(name, [*rivals, *ours, time_trainrt(given, job, job.budget, clip=True)], ceilings)
    if len({result.state_hash for result in ours}) > 1:
        sys.exit(f"{name} ended in different states under different budgets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trainrt", default="build/trainrt")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--steps", type=int, default=3, help="that are timed, after two that are not")
    parser.add_argument("--alone", action="store_true", help="leave out PyTorch's runs")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    given = parser.parse_args()
    for name in given.jobs:
        if name not in JOBS:
            parser.error(f"there is no job {name}")

    ceilings = measure_ceilings(given)
    print(f"{ceilings['device']}; PyTorch {ceilings['version']}")
    print(
        f"Ceilings: f32 {ceilings['f32'] / 1e9:.0f} GFLOP/s, bf16 {ceilings['bf16'] / 1e9:.0f} GFLOP/s, "
        f"memory {ceilings['memory'] / 1e9:.1f} GB/s, link {ceilings['link'] / 1e9:.1f} GB/s\n"
    )
    print("| Job | Run | Step, s | Peak, MiB | Speed ratio | Memory ratio | Of matmul | Of link |")
    print("|---|---|--:|--:|--:|--:|--:|--:|", flush=True)
    for name in given.jobs or JOBS:
        compare(given, name, ceilings)


if __name__ == "__main__":
    main()
