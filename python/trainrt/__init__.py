"""Training within a hard memory budget.

There are three ways in, as in the C library. A `Job` does all that the command does, such as fine-tuning a
Hugging Face model. Or build a `Graph` and make a `Trainer` of it. Or describe a step of your own with a
`TraceBuilder`, ask for a `Plan`, and carry that out with a `Runner`. `trainrt.torch` records PyTorch's
steps as traces. Begin with docs/library.md.
"""

import importlib
from types import ModuleType

from ._library import lib as _lib
from .errors import DoesNotFitError, Error, InvalidError
from .events import Event, Fields, Result
from .graph import Graph, Value
from .job import Batch, Batches, Job, Run
from .op_reference import BuiltinOp, BuiltinOpSetting, builtin_ops
from .ops import DeviceArray, Op, OpCall, TensorType
from .planner import Decision, Plan, Trace, TraceBuilder, TraceOp, TraceTensor, policies
from .runner import Home, Place, Runner, Task
from .study import Study, describe_machine, machines
from .trainer import Progress, StepReport, TensorReport, Trainer, TrainerView, checkpoint_note

__version__: str = _lib.trainrt_version().decode()
__all__ = [
    "Batch",
    "Batches",
    "BuiltinOp",
    "BuiltinOpSetting",
    "Decision",
    "DeviceArray",
    "DoesNotFitError",
    "Error",
    "Event",
    "Fields",
    "Graph",
    "Home",
    "InvalidError",
    "Job",
    "Op",
    "OpCall",
    "Place",
    "Plan",
    "Progress",
    "Result",
    "Run",
    "Runner",
    "StepReport",
    "Study",
    "Task",
    "TensorReport",
    "TensorType",
    "Trace",
    "TraceBuilder",
    "TraceOp",
    "TraceTensor",
    "Trainer",
    "TrainerView",
    "Value",
    "builtin_ops",
    "checkpoint_note",
    "describe_machine",
    "machines",
    "policies",
]


def __getattr__(name: str) -> ModuleType:
    """PyTorch takes seconds to import, so `trainrt.torch` waits for its first use."""
    if name != "torch":
        raise AttributeError(f"module 'trainrt' has no attribute {name!r}")
    return importlib.import_module(".torch", __name__)
