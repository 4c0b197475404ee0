"""The part of topcell/c.h that the front end uses, and DLPack's capsules."""

# ruff: noqa: ANN401 (ctypes makes its types as it runs)

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

DEFAULT_LIBRARY = Path(__file__).resolve().parents[2] / "build" / "libtopcell.so"
library = ctypes.CDLL(os.environ.get("TOPCELL_LIBRARY", str(DEFAULT_LIBRARY)))

WRONG_COUNT = 3
GRADIENT_KEEP = 1
DTYPES = (
    "bool",
    "uint8",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "int8",
    "int16",
    "complex64",
    "complex128",
)


class Error(RuntimeError):
    """What the library refused, and why."""


class Kind(IntEnum):
    NONE = 0
    TENSOR = 1
    TENSORS = 2
    BOOL = 3
    INTEGER = 4
    REAL = 5
    INTEGERS = 6
    TEXT = 7


class Value(ctypes.Union):
    _fields_ = (
        ("integer", c_int64),
        ("real", c_double),
        ("tensor", c_void_p),
        ("tensors", POINTER(c_void_p)),
        ("integers", POINTER(c_int64)),
        ("text", c_char_p),
    )


class Argument(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("kind", c_int32), ("count", c_size_t), ("value", Value))


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("id", c_uint64),
        ("data", c_void_p),
        ("numel", c_int64),
        ("rank", c_size_t),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
        ("name", c_char_p),
        ("dtype", c_int32),
        ("is_contiguous", c_bool),
        ("is_read_only", c_bool),
        ("is_parameter", c_bool),
        ("is_trainable", c_bool),
    )


def check(status: int) -> int:
    """Raises the thread's message, unless all that is needed is more room for the results."""
    if status not in (0, WRONG_COUNT):
        raise Error(library.topcell_last_error().decode(errors="replace"))
    return status


def declare(name: str, *parameters: Any, result: Any = check) -> Any:
    function = getattr(library, f"topcell_{name}")
    function.argtypes, function.restype = parameters, result
    return function


P = c_void_p
declare("last_error", result=c_char_p)
text_release = declare("text_release", P, result=None)
tensor_release = declare("tensor_release", P, result=None)
tensor_from_dlpack = declare("tensor_from_dlpack", P, P)
tensor_to_dlpack = declare("tensor_to_dlpack", P, P)
tensor_describe = declare("tensor_describe", P, P)
tensor_item = declare("tensor_item", P, P)
tensor_text = declare("tensor_text", P, P)
tensor_copy_from = declare("tensor_copy_from", P, P)
tensor_mark_written = declare("tensor_mark_written", P)
parameter = declare("parameter", P, c_char_p, P)
op_find = declare("op_find", c_char_p, P)
op_call = declare("op_call", P, P, c_size_t, P, c_size_t, P)
cell_create = declare("cell_create", c_char_p, P, c_size_t, P)
cell_explain = declare("cell_explain", P, P)
cell_stats_text = declare("cell_stats_text", P, P)
tape_open = declare("tape_open", P, P, c_size_t, P)
tape_release = declare("tape_release", P, result=None)
tape_tracks = declare("tape_tracks", P, P, P)
tape_gradient = declare("tape_gradient", P, P, P, c_size_t, P, c_size_t, c_uint32, P)
pause = declare("pause")
resume = declare("resume")
optimizer_create = declare("optimizer_create", c_char_p, P, c_size_t, P, c_size_t, P)
optimizer_release = declare("optimizer_release", P, result=None)
optimizer_step = declare("optimizer_step", P, P, P, c_size_t)


def result_of(function: Any, *arguments: object, kind: Any = c_void_p) -> Any:
    """Calls a function whose last parameter is its result."""
    result = kind()
    function(*arguments, ctypes.byref(result))
    return getattr(result, "value", result)


def text_of(function: Any, handle: int) -> str:
    address = result_of(function, handle)
    text = ctypes.string_at(address).decode(errors="replace")
    text_release(address)
    return text


def array_of(kind: Any, items: Sequence[object]) -> Any:
    return (kind * len(items))(*items)


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


# A capsule keeps a pointer to its name, and its receiver renames it to take it over.
FRESH, USED = b"dltensor", b"used_dltensor"
Destructor = ctypes.CFUNCTYPE(None, P)
new_capsule = python_function("PyCapsule_New", ctypes.py_object, P, c_char_p, Destructor)
capsule_has_name = python_function("PyCapsule_IsValid", ctypes.c_int, P, c_char_p)
capsule_pointer = python_function("PyCapsule_GetPointer", P, P, c_char_p)
rename_capsule = python_function("PyCapsule_SetName", ctypes.c_int, P, c_char_p)


def take_from_capsule(address: int) -> int:
    """The tensor in the capsule at this address."""
    managed = capsule_pointer(address, FRESH)
    rename_capsule(address, USED)
    return int(result_of(tensor_from_dlpack, managed))


def free_if_unused(address: int) -> None:
    if capsule_has_name(address, FRESH):
        tensor_release(take_from_capsule(address))


capsule_destructor = Destructor(free_if_unused)


def capsule_of(tensor: int) -> object:
    return new_capsule(result_of(tensor_to_dlpack, tensor), FRESH, capsule_destructor)
