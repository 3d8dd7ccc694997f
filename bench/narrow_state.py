"""Fine-tunes a model in full with each kind of narrow state, and compares the validation losses with f32's.

usage: python bench/narrow_state.py BUILD [MODEL] [--data PATH] [--steps N] [--threads N]

The text is Python's language reference, which comes with the interpreter. At the default rate most updates
are far below half the gap between two bf16 weights, so rounding to the nearest would lose them.
It fails if a run ends more than 1% above or below f32.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

NARROW_STATES = (
    "--state-dtype bf16 --optimizer adamw-8bit",
    "--state-dtype bf16",
    "--optimizer adamw-8bit",
)
TOLERANCE = 0.01
VALIDATION_EVERY = 40  # paragraphs


def write_reference(folder: Path) -> tuple[Path, Path]:
    """The topics overlap, so each paragraph is taken once, and none is in both files."""
    paragraphs = list(dict.fromkeys(each.strip() for text in topics.values() for each in text.split("\n\n")))
    training, validation = folder / "training.txt", folder / "validation.txt"
    training.write_text(
        "\n\n".join(each for i, each in enumerate(paragraphs) if i % VALIDATION_EVERY), encoding="utf-8"
    )
    validation.write_text("\n\n".join(paragraphs[::VALIDATION_EVERY]), encoding="utf-8")
    return training, validation


def validation_losses(command: list[str]) -> tuple[float, float]:
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(f"this failed: {' '.join(command)}\n{run.stderr}")
    summary = json.loads(run.stdout.splitlines()[-1])
    return summary["initial_test_loss"], summary["test_loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("model", nargs="?", default="distilbert/distilgpt2")
    parser.add_argument("--data", help="in place of the reference; 5%% of it is held out")
    parser.add_argument("--steps", default="200")
    parser.add_argument("--batch", default="1")
    parser.add_argument("--seq", default="64")
    parser.add_argument("--lr", default="2e-5")
    parser.add_argument("--threads")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        training, validation = (given.data, "5%") if given.data else write_reference(Path(folder))
        command = [str(given.build / "trainrt"), "train", "--model", given.model, "--out", "none", "--json"]
        command += ["--data", str(training), "--validation", str(validation)]
        for name in ("steps", "batch", "seq", "lr", "threads"):
            command += [f"--{name}", getattr(given, name)] if getattr(given, name) else []
        print("| State | Loss before | Loss after | Against f32 |\n|---|--:|--:|--:|")
        before, wide = validation_losses(command)
        print(f"| f32 | {before:.4f} | {wide:.4f} | |", flush=True)
        worst = 0.0
        for flags in NARROW_STATES:
            before, after = validation_losses(command + flags.split())
            print(f"| `{flags}` | {before:.4f} | {after:.4f} | {after / wide - 1:+.2%} |", flush=True)
            worst = max(worst, abs(after / wide - 1))
    if worst > TOLERANCE:
        sys.exit(f"a run ended {worst:.2%} away from f32")


if __name__ == "__main__":
    main()
