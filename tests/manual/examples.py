"""Runs the commands that the README and the manual show, and the C of the library's pages.

usage: examples.py BUILD_FOLDER [--slow]

Each page runs in a folder of its own, where a tiny Llama and a few records stand in for the reader's files.
A block that is fenced as `sh slow` takes too long for that, so without --slow only its flags are checked.
After a `$ trainrt` line, the quoted output must be what the command prints.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stand_ins import make_stand_ins

ROOT = Path(__file__).parents[2]
RUNS_SLOW = "--slow" in sys.argv
FENCED = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(build/)?trainrt [a-z]")
ASSIGNMENT = re.compile(r'[a-z]+="[^"]*"$')


def examples_of(page):
    """Yields each line for the shell, whether it is slow, and the lines that it is said to print or None."""
    for kind, body in FENCED.findall(page.read_text()):
        lines = body.replace("\\\n", " ").splitlines()
        if lines[0].startswith("$ trainrt"):
            yield lines[0][2:], False, [line for line in lines[1:] if line.strip() != "..."]
        elif kind.startswith("sh"):
            is_slow = kind == "sh slow" and not RUNS_SLOW
            for line in lines:
                if COMMAND.match(line) or ASSIGNMENT.match(line):
                    yield line.removeprefix("build/").split("  #")[0], is_slow, None


def shell(line, folder):
    captured = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["bash", "-c", line], cwd=folder, timeout=600, **captured)


def run_page(page, folder):
    """Returns the count of commands, and the faults."""
    assignments, count, faults = "", 0, []
    for line, is_slow, quoted in examples_of(page):
        if ASSIGNMENT.match(line):
            assignments += line + "; "
            continue
        started = time.monotonic()
        ran = shell(assignments + line + (" --help" if is_slow else ""), folder)
        print(f"{'  flags' if is_slow else f'{time.monotonic() - started:5.1f} s'}  {line}", flush=True)
        count += 1
        is_refusal = bool(quoted) and quoted[0].startswith("trainrt:")
        missing = [text for text in quoted or [] if text not in ran.stdout.splitlines()]
        if (ran.returncode != 0) != is_refusal or missing:
            outcome = f"exits with {ran.returncode}, lacks {missing} and prints:\n{ran.stdout}"
            faults.append(f"{page.name}: {line}\n{outcome}")
    return count, faults


def run_c_of_page(build, page, folder):
    """Each block is the body of a `main`. Returns their count."""
    bodies = [body for kind, body in FENCED.findall(page.read_text()) if kind == "c"]
    source, program = folder / "page.c", folder / "page"
    flags = ["-Wall", "-Werror", f"-I{ROOT}/include", f"-L{build}", f"-Wl,-rpath,{build}"]
    for body in bodies:
        source.write_text(f"#include <stdio.h>\n#include <trainrt_job.h>\nint main(void) {{\n{body}}}\n")
        subprocess.run(["cc", *flags, source, "-ltrainrt", "-o", program], check=True)
        subprocess.run([program], cwd=folder, check=True)
    return len(bodies)


def main():
    build = Path(sys.argv[1]).resolve()
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    with tempfile.TemporaryDirectory(prefix="trainrt-manual-") as name, ThreadPoolExecutor(2) as pool:
        work = Path(name)
        search_path = f"{build}:{os.environ['PATH']}"
        os.environ.update(PATH=search_path, XDG_CACHE_HOME=name, OMP_WAIT_POLICY="passive")
        make_stand_ins(build / "trainrt", work / "files")
        for page in ROOT / "docs/library.md", ROOT / "docs/graphs.md":
            assert run_c_of_page(build, page, shutil.copytree(work / "files", work / f"c-{page.stem}")) > 0
        folders = [shutil.copytree(work / "files", work / page.stem) for page in pages]
        results = list(pool.map(run_page, pages, folders))
    faults = [fault for _, found in results for fault in found]
    count = sum(count for count, _ in results)
    print(*faults, f"{count} commands, {len(faults)} failed", sep="\n")
    return 1 if faults or count == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
