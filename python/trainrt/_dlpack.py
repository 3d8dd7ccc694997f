"""Arrays of any framework, as the DLTensor that the library takes."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

CPU, CUDA = 1, 2

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule: object) -> int:
    """The address of the DLTensor, which is the first member of what the capsule holds."""
    return int(_capsule_pointer(capsule, b"dltensor"))


@contextlib.contextmanager
def borrow(array: Any) -> Iterator[int]:
    """The capsule is not consumed, so it releases the array itself afterwards."""
    capsule = array.__dlpack__()
    yield tensor_in(capsule)


def move_to_gpu(capsule: object, gpu: int) -> None:
    """Relabels a capsule. A DLTensor begins with an address, a kind of device and that one's number."""
    device = (ctypes.c_int32 * 2).from_address(tensor_in(capsule) + ctypes.sizeof(ctypes.c_void_p))
    device[0], device[1] = CUDA, gpu
