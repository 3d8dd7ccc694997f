"""Every published function is given NULL for each of its pointers in turn."""

import ctypes
import math
import re

import pytest
from test_bindings import RECORD
from test_package import network, train

import trainrt
from trainrt import _bindings, _library

FUNCTIONS = re.findall(r"function (\w+)@\S+ (.*) \((?!void\))(.*)\)", RECORD)
LIBRARY = ctypes.CDLL(_library.installed_path("library"))
# Without these the call goes on with defaults.
OPTIONAL = ("_options *", "trainrt_step_report *", "trainrt_error *")
# The headers allow NULL for these too, by function and index of the parameter.
ALLOWED = {
    "trainrt_device_check": [2],
    "trainrt_job_create": [1, 2],
    "trainrt_fields_at": [0],
    "trainrt_trainer_add_to_base": [1],
}
# For the functions that refuse any other text before they look at the next argument.
TEXTS = {"trainrt_job_create": b"plan", "trainrt_job_set": b"model", "trainrt_job_read_batch": b"train"}


def made_by(function, *arguments):
    made = ctypes.c_void_p()
    assert function(*arguments, ctypes.byref(made), None) == 0
    return made


@pytest.fixture(scope="module")
def handles():
    graph, builder = network(), trainrt.TraceBuilder()
    trainer, _ = train(graph, 1)
    runner = trainrt.Runner(trainer.plan)
    owners = {"graph": graph, "trainer": trainer, "runner": runner, "trace_builder": builder}
    found = {}
    for name, owner in {**owners, "trace": trainer.trace, "plan": trainer.plan}.items():
        with owner._use() as pointer:
            found[name] = ctypes.c_void_p(pointer)
    found["machine"] = made_by(LIBRARY.trainrt_machine_load, b"a100")
    found["study"] = made_by(LIBRARY.trainrt_study_create, found["trace"], found["plan"])
    found["job"] = made_by(LIBRARY.trainrt_job_create, b"train", None, None)
    run = trainrt.Job(model="mlp").start()
    with run._use() as pointer:
        found["fields"] = made_by(LIBRARY.trainrt_job_describe, ctypes.c_void_p(pointer))
    yield found
    LIBRARY.trainrt_job_destroy(found["job"])
    LIBRARY.trainrt_study_destroy(found["study"])
    LIBRARY.trainrt_machine_destroy(found["machine"])


def argument(name, kind, handles):
    """A valid one, as far as its type tells."""
    if kind[-1] not in "*]":
        return ctypes.c_double(1) if kind == "double" else ctypes.c_int64(0)
    if kind == "const char *":
        return TEXTS.get(name, b"x")
    handle = re.fullmatch(r"(?:const )?trainrt_(\w+) \*", kind)
    if handle and handle[1] in handles:
        return handles[handle[1]]
    return (ctypes.c_size_t * 512)(8)  # a struct of only its size


@pytest.mark.parametrize(("name", "result", "parameters"), FUNCTIONS, ids=[each[0] for each in FUNCTIONS])
def test_null_is_refused_by_name(name, result, parameters, handles):
    function, kinds = getattr(LIBRARY, name), parameters.split(", ")
    if result == "trainrt_shape":
        function.restype = _bindings.Shape
        assert function(None, 0).rank == 0
    elif result == "double":
        function.restype = ctypes.c_double
        assert math.isnan(function(*(None for _ in kinds)))
    elif result != "trainrt_status":
        function.restype = ctypes.c_int32
        answer = function(*(None for _ in kinds))
        assert result in ("void", "const char *") or answer <= 0
    for index, kind in enumerate(kinds if result == "trainrt_status" else []):
        if kind[-1] in "*]" and not kind.endswith(OPTIONAL) and index not in ALLOWED.get(name, []):
            arguments = [
                None if i == index else argument(name, each, handles) for i, each in enumerate(kinds[:-1])
            ]
            error = _bindings.Error()
            assert function(*arguments, ctypes.byref(error)) == trainrt.errors.INVALID, kind
            assert re.search(b"NULL|needs a handler|--model needs a value", error.message)
            assert function(*arguments, None) == trainrt.errors.INVALID
