"""The generated bindings against tests/abi/interface.txt, whose figures come from the C compiler."""

import ctypes
import re
from pathlib import Path

import pytest

from trainrt import _bindings
from trainrt._library import lib

RECORD = (Path(__file__).parent.parent / "abi/interface.txt").read_text()
SCALARS = {
    "void": None,
    "double": ctypes.c_double,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "trainrt_value": ctypes.c_uint64,
    "const char *": ctypes.c_char_p,
}


def recorded(pattern):
    found = re.findall(pattern, RECORD)
    assert found
    return found


def bound(name):
    return getattr(_bindings, name.removeprefix("trainrt_").title().replace("_", ""))


def is_type(ctype, kind):
    if kind in SCALARS:
        return ctype is SCALARS[kind]
    if kind[-1] in "*]":
        return issubclass(ctype, (ctypes.c_void_p, ctypes._Pointer, ctypes._CFuncPtr))
    return ctype is (ctypes.c_int if issubclass(bound(kind), int) else bound(kind))


def test_structs_are_laid_out_as_in_c():
    for name, field, offset, size in recorded(r"field (\w+)\.(\w+) at (\d+), (\d+) bytes"):
        place = getattr(bound(name), field)
        assert (place.offset, place.size) == (int(offset), int(size)), (name, field)
        if field == "size":
            assert bound(name)().size == ctypes.sizeof(bound(name))
    for name, size in recorded(r"struct (\w+) of (\d+) bytes"):
        assert ctypes.sizeof(bound(name)) == int(size), name


def test_constants_have_their_values():
    for name, value in recorded(r"constant TRAINRT_(\w+) (\S+)"):
        assert getattr(_bindings, name) == int(value), name


def test_functions_and_callbacks_are_declared_as_in_c():
    for line, name, result, parameters in recorded(r"(function|callback) (\w+)\S* (.*) \((.*)\)"):
        if line == "function":
            ctypes_of = [getattr(lib, name).restype, *getattr(lib, name).argtypes]
        else:
            ctypes_of = [bound(name)._restype_, *bound(name)._argtypes_]
        kinds = [result, *(each for each in parameters.split(", ") if each != "void")]
        assert len(ctypes_of) == len(kinds) and all(map(is_type, ctypes_of, kinds)), name


def test_a_field_that_the_header_lacks_cannot_be_set():
    with pytest.raises(AttributeError):
        _bindings.PlanOptions(budget=1)
