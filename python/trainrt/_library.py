"""Finds and loads libtrainrt, and gives each of its functions the type that its header declares."""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import sys
from pathlib import Path


def installed_path(name: str) -> str:
    """Where the build or the installation put the "library" or the "command"."""
    for folder in map(Path, sys.modules["trainrt"].__path__):
        if (folder / "paths.json").is_file():
            return str((folder / json.loads((folder / "paths.json").read_text())[name]).resolve())
    raise ImportError(
        "this is trainrt's source, which has no library; install it with `pip install .`, "
        "or build it and set PYTHONPATH=build/python"
    )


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
    # The source has no bindings, and installed_path has the better message for that.
    for name, (result, *parameters) in importlib.import_module("._bindings", __package__).FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


# ctypes lets go of the interpreter's lock during each call, so trainers in two threads work at once.
lib = _load()
