#!/usr/bin/env python3
"""Runs jobs at one size and at ten times that, and prints how their time and peak memory grow.

    bench/scaling.py [--trainrt PROGRAM] [JOB...]

The peak is the resident memory beside the arena, as GNU time (Debian's package `time`) reports it.
"""

from __future__ import annotations

import argparse
import gzip
import json
import random
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

MIB = 1 << 20
TINY_GPT = "--model gpt2 --set width=32 --set heads=2 --set vocab=256 --seq 32"
LANGUAGE_JOB = f"{TINY_GPT} --set layers=2"
IMAGE_JOB = "--model mlp --set width=16 --batch 4"


def sentences(count: int) -> Iterator[str]:
    generator = random.Random(1)
    words = [f"{generator.getrandbits(20):x}" for _ in range(5000)]
    for _ in range(count):
        yield " ".join(generator.choices(words, k=16))


def plain_text(folder: Path, lines: int) -> str:
    with (folder / "text").open("w") as file:
        file.writelines(f"{sentence}\n" for sentence in sentences(lines))
    return f"{LANGUAGE_JOB} --steps 3 --data text"


def gzipped_records(folder: Path, records: int) -> str:
    with gzip.open(folder / "records", "wt", compresslevel=1) as file:
        for sentence in sentences(records):
            file.write(json.dumps({"prompt": sentence[:8], "completion": sentence[8:]}) + "\n")
    return f"{LANGUAGE_JOB} --steps 3 --data records"


def grey_png(side: int) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress((b"\0" + bytes(range(side))) * side))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


def image_files(folder: Path, images: int) -> str:
    picture = grey_png(32)
    for number in range(images):
        path = folder / "images" / f"class{number % 10}" / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture)
    return f"{IMAGE_JOB} --steps 3 --data images"


def layers(_: Path, count: int) -> str:
    return f"{TINY_GPT} --set layers={count} --steps 3 --budget 30% --out out"


def steps(_: Path, count: int) -> str:
    return f"{LANGUAGE_JOB} --steps {count} --budget 60% --out out --save-every 500"


# Each makes its files for a count and returns the flags. The number is the smaller count.
JOBS: dict[str, tuple[Callable[[Path, int], str], int]] = {
    "lines": (plain_text, 500_000),
    "records": (gzipped_records, 200_000),
    "images": (image_files, 20_000),
    "layers": (layers, 48),
    "steps": (steps, 1000),
}


def measure(program: Path, name: str, count: int) -> tuple[float, float]:
    """Returns the seconds of the whole command, and its MiB beside the arena."""
    with tempfile.TemporaryDirectory() as folder:
        flags = JOBS[name][0](Path(folder), count).split()
        command = ["time", "--format=%e %M", str(program), "train", "--json", "--device", "cpu"]
        command += flags if "--out" in flags else [*flags, "--out", "none"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{run.stderr}")
    seconds, kibibytes = map(float, run.stderr.splitlines()[-1].split())
    arena_bytes = json.loads(run.stdout.splitlines()[-1])["device_peak_bytes"]
    return seconds, (1024 * kibibytes - arena_bytes) / MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trainrt", type=Path, default="build/trainrt")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    given = parser.parse_args()
    for name in given.jobs:
        if name not in JOBS:
            parser.error(f"there is no job {name}")

    print("| Job | Seconds | at ten times | MiB | at ten times |\n|---|--:|--:|--:|--:|", flush=True)
    for name in given.jobs or JOBS:
        count = JOBS[name][1]
        small, large = (measure(given.trainrt.resolve(), name, size) for size in (count, 10 * count))
        cells = f"{small[0]:.1f} | {large[0]:.1f} | {small[1]:.0f} | {large[1]:.0f}"
        print(f"| {count:,} {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
