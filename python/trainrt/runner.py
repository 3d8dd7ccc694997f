"""A plan as a list of tasks, for memory and kernels of your own."""

from __future__ import annotations

import ctypes
import dataclasses
from typing import Any, Callable, NamedTuple

from . import _bindings, _handles, _signals
from ._library import lib
from ._struct import Growable
from .errors import InvalidError, guard, raised
from .planner import Plan


class Place(NamedTuple):
    tensor: int
    at: int


class Home(NamedTuple):
    """Where a tensor lies between steps, or None. State can have several, and needs all filled."""

    arena_at: int | None
    host_at: int | None


@dataclasses.dataclass(frozen=True)
class Task:
    """As trainrt_task. Its kind is "run", "out", "in", "write" or "read".

    `waits` has the numbers of tasks to await.
    """

    number: int
    kind: str
    index: int
    name: str
    arena_at: int
    host_at: int
    bytes: int
    reads: list[Place]
    writes: list[Place]
    updates: list[Place]
    is_replay: bool
    waits: list[int]
    queue: int
    disk_at: int


def _convert(task: Growable) -> Task:
    def places(listed: Any, count: int) -> list[Place]:
        return [Place(listed[i].tensor, listed[i].at) for i in range(count)]

    return task.convert(
        Task,
        kind=task.python_value("kind").removeprefix("copy_"),
        reads=places(task.reads, task.read_count),
        writes=places(task.writes, task.write_count),
        updates=places(task.updates, task.update_count),
        waits=[number for number in task.waits[: task.queue_count] if number >= 0],
    )


class Runner(_handles.Handle):
    """Provide an arena of `arena_bytes`, a host of `host_bytes` and a disk of `disk_bytes`, which may be 0.

    Put state and inputs where `home` and `disk_home` say. A step is then `tasks` done in order, or one call
    of `execute`.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        with plan.trace._use() as trace, plan._use() as pointer:
            self._create(lib.trainrt_runner_create, lib.trainrt_runner_destroy, trace, pointer)
        report = self._ask(lib.trainrt_runner_describe, _bindings.RunnerReport())
        self.arena_bytes: int = report.arena_bytes
        self.host_bytes: int = report.host_bytes
        self.disk_bytes: int = report.disk_bytes
        self.tasks = [
            _convert(self._ask(lib.trainrt_runner_task, _bindings.Task(), i))
            for i in range(report.task_count)
        ]
        # Kept here so that a handler can ask from any thread.
        homes = [
            self._ask(lib.trainrt_runner_home, _bindings.Home(), i)
            for i in range(plan.trace._report().tensor_count)
        ]
        self._offsets = [
            [at if at >= 0 else None for at in (each.arena_at, each.host_at, each.disk_at)] for each in homes
        ]

    def _offsets_of(self, tensor: int) -> list[int | None]:
        if not 0 <= tensor < len(self._offsets):
            raise InvalidError(f"the trace has no tensor {tensor}")
        return self._offsets[tensor]

    def home(self, tensor: int) -> Home:
        """Of state, an input or an output. An output lasts there until the next step."""
        arena_at, host_at, _ = self._offsets_of(tensor)
        return Home(arena_at, host_at)

    def disk_home(self, tensor: int) -> int | None:
        """Where state lies on the disk between steps, or None."""
        _, _, disk_at = self._offsets_of(tensor)
        return disk_at

    def execute(self, handler: Callable[[Task], object], *, overlap: bool = False) -> None:
        """Passes each task of a step to `handler`.

        With `overlap`, copies come on other threads while ops run. Ctrl-C is raised after the step.
        """
        tasks = list(self.tasks)
        causes: list[BaseException] = []

        def hand_over(context: None, task: Any) -> None:
            try:
                handler(tasks[task.contents.number])
            except BaseException as exception:
                causes.append(exception)
                raise

        def execute(*arguments: Any) -> int:
            status: int = lib.trainrt_runner_execute(*arguments)
            raised.exception = causes[0] if causes else None  # it may have been raised in another thread
            return status

        options = _bindings.ExecuteOptions(
            handler=_bindings.TaskHandler(guard(hand_over)), overlaps=bool(overlap)
        )
        with _signals.deferred():
            self._call(execute, ctypes.byref(options))
