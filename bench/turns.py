"""Runs programs that print a line of JSON for each step, alone or taking turns step by step.

A shared machine's speed drifts by a quarter within a minute, so only runs that take turns can be compared.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

WARM_UP_STEPS = 2
# A paused trainrt sees slow steps, and after a fourth it would profile again.
TIMED_STEPS = 3


def end_with_parent() -> None:
    """Or a failure here would leave paused programs behind."""
    set_death_signal = 1
    ctypes.CDLL(None).prctl(set_death_signal, signal.SIGKILL)


class Run:
    """A program that has taken its warm-up steps."""

    def __init__(self, title: str, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.title = title
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.seconds: list[float] = []
        self.summary: dict[str, Any] = {}
        self.resident_bytes = 0
        start = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=os.environ | (environment or {}),
            text=True,
            preexec_fn=end_with_parent,
        )
        first_step = self.next_event()
        self.start_seconds: float = time.perf_counter() - start - first_step["seconds"]
        for _ in range(WARM_UP_STEPS - 1):
            self.next_event()

    def pause(self) -> Run:
        os.kill(self.process.pid, signal.SIGSTOP)
        return self

    def next_event(self) -> dict[str, Any]:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            self.errors.seek(0)
            sys.exit(f"{self.title} failed:\n{self.errors.read()}")
        event: dict[str, Any] = json.loads(line)
        return event

    def take_turn(self) -> None:
        start = time.perf_counter()
        os.kill(self.process.pid, signal.SIGCONT)
        self.next_event()
        self.seconds.append(time.perf_counter() - start)
        self.pause()

    def finish(self) -> Run:
        """A run that took no turns has timed itself."""
        os.kill(self.process.pid, signal.SIGCONT)
        while self.summary.get("event") != "summary":
            self.summary = self.next_event()
        self.seconds = self.seconds or [self.summary["step_seconds"]]
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        self.resident_bytes = 1024 * usage.ru_maxrss
        self.errors.close()
        return self

    @property
    def step_seconds(self) -> float:
        return statistics.median(self.seconds)


def take_turns(runs: list[Run]) -> None:
    """The runs are paused."""
    for _ in range(TIMED_STEPS):
        for run in runs:
            run.take_turn()
    for run in runs:
        run.finish()
