"""Finds and loads libtrainrt, and declares the functions that the package calls."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path

from ._structs import Shape


def installed_path(name: str) -> str:
    """Where the installation put the "library" or the "command"."""
    for folder in map(Path, sys.modules["trainrt"].__path__):
        if (folder / "paths.json").is_file():
            return str((folder / json.loads((folder / "paths.json").read_text())[name]).resolve())
    raise ImportError("this is trainrt's source, which has no library; install it with `pip install .`")


# A function's result and then its arguments, a letter each. A status is an `i`, and any pointer a `p`.
TYPES = {"-": None, "i": c_int32, "l": c_int64, "v": c_uint64, "d": c_double, "p": c_void_p, "t": c_char_p}
SIGNATURES = {
    "version": "t",
    "graph_create": "i pp",
    "graph_destroy": "- p",
    "graph_status": "i pp",
    "graph_input": "v ptip",
    "graph_parameter": "v ptpp",
    "graph_buffer": "v ptpp",
    "graph_apply": "v pttpipi",
    "graph_result": "v pvi",
    "graph_reshape": "v pvp",
    "graph_shape": "s pv",
    "graph_output": "- ptv",
    "graph_loss": "- pv",
    "graph_define": "- pp",
    "trace_builder_create": "i ppp",
    "trace_builder_tensor": "i pp",
    "trace_builder_op": "i pp",
    "trace_builder_finish": "i ppp",
    "trace_builder_destroy": "- p",
    "trace_load": "i tpp",
    "trace_save": "i ptp",
    "trace_describe": "i ppp",
    "trace_tensor": "i plpp",
    "trace_op": "i plpp",
    "trace_set_link_speed": "i pdp",
    "trace_destroy": "- p",
    "policy_name": "t i",
    "policy_summary": "t i",
    "plan_create": "i pppp",
    "plan_load": "i ptpp",
    "plan_save": "i ptp",
    "plan_describe": "i ppp",
    "plan_decision": "i pplpp",
    "plan_destroy": "- p",
    "runner_create": "i pppp",
    "runner_destroy": "- p",
    "runner_describe": "i ppp",
    "runner_home": "i pipp",
    "runner_task": "i plpp",
    "runner_execute": "i ppp",
    "machine_load": "i tpp",
    "machine_destroy": "- p",
    "trainer_create": "i pppp",
    "trainer_destroy": "- p",
    "trainer_describe": "i ppp",
    "trainer_trace": "p p",
    "trainer_plan": "p p",
    "trainer_tensor_count": "i p",
    "trainer_tensor": "i pipp",
    "trainer_find": "i ptpp",
    "trainer_write_dlpack": "i ptpp",
    "trainer_read_dlpack": "i ptpp",
    "trainer_accumulate": "i pdp",
    "trainer_step": "i ppp",
    "trainer_evaluate": "i pp",
    "trainer_state_hash": "i ppp",
    "trainer_save": "i ptpp",
    "trainer_load": "i ptp",
    "checkpoint_note": "i tplp",
}


def _load() -> ctypes.CDLL:
    processors = os.sched_getaffinity(0)
    try:
        library = ctypes.CDLL(installed_path("library"))
    except OSError as error:
        raise ImportError(f"cannot load libtrainrt ({error}); it needs the libraries of its build") from None
    # With OMP_PROC_BIND or the like, OpenMP pins the thread that loads it to one core. Every thread and
    # program that Python starts would inherit that.
    if os.sched_getaffinity(0) != processors:
        os.sched_setaffinity(0, processors)
    for name, signature in SIGNATURES.items():
        function = getattr(library, f"trainrt_{name}")
        function.restype = Shape if signature[0] == "s" else TYPES[signature[0]]
        function.argtypes = [TYPES[letter] for letter in signature[2:]]
    return library


# ctypes lets go of the interpreter's lock during each call, so trainers in two threads work at once.
lib = _load()
