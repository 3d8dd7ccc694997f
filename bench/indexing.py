"""Measures how long chats take to index, and the memory that takes, as JSON Lines and in other forms.

usage: python bench/indexing.py BUILD MODEL [--chats N] [--turns N]

The chats ask for the docstrings of Python's library, so their lengths are as uneven as people's.
"""

from __future__ import annotations

import argparse
import csv
import importlib
import inspect
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

MODULES = (
    "argparse",
    "collections",
    "difflib",
    "inspect",
    "logging",
    "pathlib",
    "shutil",
    "statistics",
    "typing",
)
PARQUET_GROUP_ROWS = 1000

Chat = list[dict[str, str]]


def chats(count: int, turns: int) -> Iterator[Chat]:
    texts = (
        (f"Explain {module}.{name}.", inspect.getdoc(thing) or "")
        for module in MODULES
        for name, thing in inspect.getmembers(importlib.import_module(module), callable)
    )
    pairs = itertools.cycle([pair for pair in texts if 40 <= len(pair[1]) <= 2400])
    for number in range(count):
        chat: Chat = []
        for question, answer in itertools.islice(pairs, turns):
            chat += [
                {"role": "user", "content": f"{number}. {question}"},
                {"role": "assistant", "content": answer},
            ]
        yield chat


def write(path: Path, rows: Iterator[Chat]) -> None:
    if path.suffix == ".parquet":
        import pyarrow
        import pyarrow.parquet

        table = pyarrow.table({"messages": list(rows)})
        pyarrow.parquet.write_table(table, path, row_group_size=PARQUET_GROUP_ROWS)
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows(itertools.chain([["messages"]], ([json.dumps(chat)] for chat in rows)))
        else:
            file.writelines(json.dumps({"messages": chat}) + "\n" for chat in rows)


def peak_mib(process: int) -> float:
    """Of a process and those that it started, summed. They are asked while they run."""
    try:
        status = Path(f"/proc/{process}/status").read_text()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024 + sum(
            peak_mib(int(each)) for each in children
        )
    except (OSError, IndexError):
        return 0


def measure(command: list[str]) -> tuple[float, float, int]:
    start = time.monotonic()
    environment = {**os.environ, "TRAINRT_PYTHON": sys.executable}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as run:
        peak = 0.0
        while run.poll() is None:
            peak = max(peak, peak_mib(run.pid))
            time.sleep(0.02)
        lines = run.communicate()[0].splitlines()
    if run.returncode != 0:
        sys.exit(f"this failed: {' '.join(command)}")
    return time.monotonic() - start, peak, json.loads(lines[-1])["tokens"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("model")
    parser.add_argument("--chats", type=int, default=100_000)
    parser.add_argument("--turns", type=int, default=1)
    parser.add_argument("--forms", nargs="+", default=["jsonl", "csv", "parquet"])
    given = parser.parse_args()
    print("| Form | Chats | Tokens | Seconds | MiB |\n|---|--:|--:|--:|--:|")
    for form, count in itertools.product(given.forms, (given.chats // 10, given.chats)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"chats.{form}"
            write(path, chats(count, given.turns))
            program = str(given.build / "trainrt")
            seconds, peak, tokens = measure(
                [program, "data", "--model", given.model, "--data", str(path), "--samples", "1", "--json"]
            )
        print(f"| {form} | {count:,} | {tokens:,} | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
