"""Whole jobs: all that the `trainrt` command does, from Python."""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import operator
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _bindings, _handles, _options
from ._command import Command, EventHandler
from ._handles import PathLike
from ._library import lib
from ._options import OptionValue
from .errors import InvalidError
from .events import Event, Fields, Result
from .planner import policies
from .study import machines
from .trainer import StepReport, TrainerView

Opened = TypeVar("Opened", bound=Command)


class Batch(NamedTuple):
    """Tokens are int32 by sample and position, and pixels float32 by sample, row, column and channel.

    A language model's targets are already shifted. A negative target is not learnt.
    """

    inputs: NDArray[Any]
    targets: NDArray[np.int32]


def _copy(address: Any, dtype: str, shape: _bindings.Shape) -> NDArray[Any]:
    array = np.empty(_handles.dims_of(shape), dtype)
    ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array


class Batches(Sequence[Batch]):
    """A job's batches, from `Job.batches`. They are read when they are asked for, in any order."""

    def __init__(self, options: Mapping[str, OptionValue], split: str, on_event: EventHandler | None) -> None:
        counts = {"train": "steps", "validation": "validation_batches"}
        _handles.choice("split", split, list(counts))
        self._options, self._split, self._process = options, split, os.getpid()
        self._command = Command("plan", options, on_event)
        self._command._work(lib.trainrt_job_open)
        self._count: int = getattr(self._command._fields(lib.trainrt_job_describe), counts[split])

    def __reduce__(self) -> Any:
        return Batches, (self._options, self._split, None)

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Batch: ...
    @overload
    def __getitem__(self, index: slice) -> list[Batch]: ...
    def __getitem__(self, index: int | slice) -> Batch | list[Batch]:
        if isinstance(index, slice):
            return [self[each] for each in range(self._count)[index]]
        if not -self._count <= operator.index(index) < self._count:
            raise IndexError(f"there are {self._count} batches, and none of index {index}")
        if self._process != os.getpid():  # as in a worker of PyTorch's DataLoader
            self._command, self._process = Command("plan", self._options, None), os.getpid()
        batch, split = _bindings.Batch(), self._split.encode()
        with self._command._use():
            self._command._work(
                lib.trainrt_job_read_batch, split, int(index) % self._count, ctypes.byref(batch)
            )
            inputs = _copy(batch.inputs, _handles.dtype_name(batch.input_dtype), batch.input_shape)
            return Batch(inputs, _copy(batch.targets, "int32", batch.target_shape))


class Run(Command):
    """A training run whose loop is yours, from `Job.start`.

    Ctrl-C during a call is raised when the call has ended, and the run can go on. If it ends a `with` block,
    the run is saved. Otherwise, closing it saves nothing.
    """

    def __exit__(self, *exception: object) -> None:
        try:
            if exception[0] is KeyboardInterrupt:
                self.stop()
                with contextlib.suppress(InvalidError):  # it has finished, failed or been closed already
                    self._finish()
        finally:
            self.close()

    def describe(self) -> Fields:
        """`steps`, `steps_taken`, and the other fields of trainrt_job_describe."""
        return self._fields(lib.trainrt_job_describe)

    @property
    def trainer(self) -> TrainerView:
        """The run's tensors, trace and plan."""
        view = TrainerView()
        view._lender = self, lib.trainrt_job_trainer
        return view

    def step(self) -> StepReport:
        """The next update, with the validation and the checkpoint that are due after it."""
        report = _bindings.StepReport()
        self._work(lib.trainrt_job_step, ctypes.byref(report))
        step: StepReport = report.convert(StepReport)
        return step

    def validate(self) -> Fields:
        """Measures the present weights: `loss`, `accuracy`, and for a language model `perplexity`."""
        return self._fields(lib.trainrt_job_validate)

    def save(self) -> None:
        """Saves a checkpoint in the run's folder."""
        self._work(lib.trainrt_job_save)

    def export(self, folder: PathLike) -> None:
        """Writes the present weights as a Hugging Face model or a PEFT adapter, into a new folder."""
        self._work(lib.trainrt_job_export, _handles.text(folder))

    def finish(self) -> Result:
        """Does the rest of what `Job.train` does."""
        return self._finish()


class Job:
    """A model, its data and the options of a run. Each method does what one `trainrt` command does.

        result = trainrt.Job(model="./model", data="chats.jsonl", lora=16, budget="1GiB", out="tuned").train()

    The keywords are the command's flags, with underscores for dashes. A value is text as it would follow the
    flag, a number or a Path. A switch is True or False, a repeated flag takes a list, `set` also takes a
    dict, and None is the default. A method's keywords add to the job's, or replace them, for that call.

    `on_event` is called with each `Event`. Notes and warnings go to the logger "trainrt". Ctrl-C, or an
    exception in `on_event`, finishes the step and saves the run, and is raised then; `resume=True` goes on.
    """

    def __init__(self, *, on_event: EventHandler | None = None, **options: OptionValue) -> None:
        for keyword, value in options.items():
            _options.texts(keyword, value, in_sweep=True)
        self._options = options
        self._on_event = on_event
        self._has_trained = False
        self._commands: weakref.WeakSet[Command] = weakref.WeakSet()

    def __repr__(self) -> str:
        return f"Job({', '.join(f'{keyword}={value!r}' for keyword, value in self._options.items())})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as for another process, has the options and nothing that is running."""
        return {name: value for name, value in vars(self).items() if name != "_commands"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _commands=weakref.WeakSet())

    def _options_for(self, command: str, more: Mapping[str, OptionValue]) -> dict[str, OptionValue]:
        """So that one job can train and evaluate, a command passes over the training options it lacks."""
        kept = {
            keyword: value
            for keyword, value in self._options.items()
            if _options.takes(command, keyword) or not _options.takes("train", keyword)
        }
        return {**kept, **more}

    def _track(self, command: Opened) -> Opened:
        self._commands.add(command)
        return command

    def _run(
        self, name: str, more: Mapping[str, OptionValue], on_event: EventHandler | None = None
    ) -> Result:
        with self._track(Command(name, self._options_for(name, more), on_event or self._on_event)) as command:
            return command._finish()

    def train(self, **more: OptionValue) -> Result:
        """Trains, validates, saves checkpoints, exports the model, and writes the report if one is named."""
        self._has_trained = True
        return self._run("train", more)

    def start(self, **more: OptionValue) -> Run:
        """Does what `train` does before its first step, and leaves the steps to you."""
        self._has_trained = True
        run = self._track(Run("train", self._options_for("train", more), self._on_event))
        try:
            run._work(lib.trainrt_job_begin)
        except BaseException:
            run.close()  # it has claimed its folder
            raise
        return run

    def evaluate(self, **more: OptionValue) -> Result:
        """Measures `model` on `data`. After training, say which: `model=result.out` is the trained one."""
        if self._has_trained and more.get("model") is None:
            raise InvalidError(
                "training left the job's model as it was, so say which to evaluate: "
                "evaluate(model=result.out) measures the trained one"
            )
        return self._run("eval", more)

    def plan(self, **more: OptionValue) -> Result:
        """Plans the step and runs nothing. With `machine`, it plans for one that is not here."""
        return self._run("plan", more)

    def profile(self, **more: OptionValue) -> Result:
        """Trains a few steps. The events "op" and "op_group" say where the time goes."""
        return self._run("profile", more)

    def verify(self, **more: OptionValue) -> Result:
        """Trains a few steps with and without the budget, and compares every bit."""
        return self._run("verify", more)

    def check(self, **more: OptionValue) -> Result:
        """Tests this machine's device, and measures it for `machine="this"`."""
        return self._run("check", more)

    def sweep(self, **more: OptionValue) -> list[Fields]:
        """Plans or runs every combination of the options that are lists, and returns the points."""
        points: list[Fields] = []

        def collect(event: Event) -> None:
            if event.name == "point":
                points.append(event.fields)
            if self._on_event is not None:
                self._on_event(event)

        self._run("sweep", more, collect)
        return points

    def batches(self, split: str = "train", **more: OptionValue) -> Batches:
        """The batches of "train", one for each step, or of "validation". It makes no trainer."""
        return Batches(self._options_for("plan", more), split, self._on_event)

    def stop(self) -> None:
        """Ends what the job is doing as Ctrl-C does, but raises nothing: the result is `interrupted`.

        A callback or another thread may call it.
        """
        for command in list(self._commands):
            command.stop()


Job.__doc__ = "\n".join(
    [
        inspect.getdoc(Job) or "",
        *_options.help_lines(),
        f"\nPolicies: {', '.join(policies())}",
        f"Machines: {', '.join(machines())}",
    ]
)
