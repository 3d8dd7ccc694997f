"""Training within a hard memory budget.

There are two ways in, as in the C library. Build a `Graph` and make a `Trainer` of it. Or describe a step of
your own with a `TraceBuilder`, ask for a `Plan`, and carry that out with a `Runner`. `trainrt.torch` records
PyTorch's steps as traces. docs/library.md teaches all of it.
"""

import importlib
from types import ModuleType

from ._library import lib as _lib
from .errors import DoesNotFitError, Error, InvalidError
from .graph import Graph, Value
from .ops import DeviceArray, Op, OpCall, TensorType
from .planner import Decision, Plan, Trace, TraceBuilder, TraceOp, TraceTensor, policies
from .runner import Home, Place, Runner, Task
from .trainer import Progress, StepReport, TensorReport, Trainer, checkpoint_note

__version__: str = _lib.trainrt_version().decode()
__all__ = [
    "Decision",
    "DeviceArray",
    "DoesNotFitError",
    "Error",
    "Graph",
    "Home",
    "InvalidError",
    "Op",
    "OpCall",
    "Place",
    "Plan",
    "Progress",
    "Runner",
    "StepReport",
    "Task",
    "TensorReport",
    "TensorType",
    "Trace",
    "TraceBuilder",
    "TraceOp",
    "TraceTensor",
    "Trainer",
    "Value",
    "checkpoint_note",
    "policies",
]


def __getattr__(name: str) -> ModuleType:
    """PyTorch takes seconds to import, so `trainrt.torch` waits for its first use."""
    if name != "torch":
        raise AttributeError(f"module 'trainrt' has no attribute {name!r}")
    return importlib.import_module(".torch", __name__)
