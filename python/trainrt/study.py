"""Looking into a plan, and machines that are not here. trainrt_study.h describes the fields."""

from __future__ import annotations

from typing import Any

from . import _bindings, _handles
from ._handles import PathLike
from ._library import lib
from ._struct import Struct
from .events import Fields
from .planner import Plan
from .trainer import TrainerView


def _fields(struct: Struct) -> Fields:
    return Fields(**{name: struct.python_value(name) for name, *_ in struct._fields_ if name != "size"})


def machines() -> list[str]:
    """The names of the built-in machines."""
    return _handles.names(lib.trainrt_machine_name)


def describe_machine(name: PathLike) -> Fields:
    """The memory and peak speeds of a built-in machine, or of the one in a machine file."""
    with _handles.Handle() as machine:
        machine._create(lib.trainrt_machine_load, lib.trainrt_machine_destroy, _handles.text(name))
        return _fields(machine._ask(lib.trainrt_machine_describe, _bindings.MachineReport()))


class Study:
    """A plan laid out in time. A trainer's also has the measured times of its latest step that was timed.

    `totals` is for the whole step. `spans` are the tasks on their queues, and `blocks` the stays in the
    arena. `tensors` says what becomes of each tensor, and `ops` what each op costs.
    """

    def __init__(self, subject: Plan | TrainerView) -> None:
        plan = subject if isinstance(subject, Plan) else subject.plan
        # The library's study borrows the trace and the plan, so all is copied while they cannot change.
        with plan.trace._use() as trace, subject._use() as pointer, _handles.Handle() as study:
            if subject is plan:
                study._create(lib.trainrt_study_create, lib.trainrt_study_destroy, trace, pointer)
            else:
                study._create(lib.trainrt_trainer_study, lib.trainrt_study_destroy, pointer)

            def rows(function: Any, struct: Any, count: int) -> list[Fields]:
                return [_fields(study._ask(function, struct(), index)) for index in range(count)]

            counts = plan.trace._report()
            self.totals = _fields(study._ask(lib.trainrt_study_describe, _bindings.StudyReport()))
            self.spans = rows(lib.trainrt_study_span, _bindings.Span, self.totals.span_count)
            self.blocks = rows(lib.trainrt_study_block, _bindings.Block, self.totals.block_count)
            self.tensors = rows(lib.trainrt_study_tensor, _bindings.TensorStory, counts.tensor_count)
            self.ops = rows(lib.trainrt_study_op, _bindings.OpCost, counts.op_count)
