"""Tensors to and from NumPy's arrays. The core sees only addresses, so each is taken here from a live array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from topcell import _core
from topcell._dtypes import DType, number_of

if TYPE_CHECKING:
    from topcell._tensors import Tensor

Array = npt.NDArray[Any]


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def copy_of_array(array: Array) -> Tensor:
    dense = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return _core.from_memory(address_of(dense), number_of(dense.dtype.name), dense.shape)


def copy_of_tensor(tensor: Tensor) -> Array:
    """NumPy has no bfloat16, and float32 holds each of those numbers."""
    dtype = DType.float32 if tensor.dtype == DType.bfloat16 else tensor.dtype
    array = np.empty(tensor.shape, dtype.value)
    _core.read(tensor, number_of(dtype), array.size, address_of(array))
    return array


def view_of_array(array: Array) -> Tensor:
    own = np.asarray(array).view()  # whose shape and dtype no one else can change
    dtype = number_of(own.dtype.name)
    if not own.dtype.isnative or any(stride % own.itemsize for stride in own.strides):
        raise ValueError("this array's byte order or strides do not let it be shared; copy it with topcell.tensor")
    strides = [stride // own.itemsize for stride in own.strides]
    return _core.wrap(address_of(own), dtype, own.shape, strides, not own.flags.writeable, own)


class SharedElements:
    """The base of an array on a tensor's memory. NumPy 1's own `from_dlpack` would make the array read-only."""

    def __init__(self, tensor: Tensor) -> None:
        if tensor.dtype == DType.bfloat16:
            raise TypeError("NumPy has no bfloat16; call float() on the tensor first")
        # The capsule keeps the elements alive, and tells the tapes that they may change.
        self._capsule = _core.to_versioned_capsule(tensor)
        dtype, described = np.dtype(tensor.dtype.value), _core.describe(tensor)
        self.__array_interface__ = {
            "version": 3,
            "typestr": dtype.str,
            "shape": tensor.shape,
            "strides": tuple(stride * dtype.itemsize for stride in described["strides"]),
            "data": (described["address"], described["is_read_only"]),
        }

    def __reduce__(self) -> str:
        raise TypeError("copy the array or the tensor instead of the array's base")


def view_of_tensor(tensor: Tensor) -> Array:
    return np.asarray(SharedElements(tensor))
