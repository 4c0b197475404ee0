"""Tensors, parameters and buffers, and what converts other values to them."""

from __future__ import annotations

import builtins
import math
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, overload

import numpy as np
import numpy.typing as npt

from topcell import _arrays, _core, _ops
from topcell._dtypes import BY_NUMBER, DType, number_of
from topcell._random import Generator

__all__ = ["Tensor", "buffer", "from_dlpack", "index_update", "parameter", "tensor"]

_DLPACK_CPU = (1, 0)
_DLPACK_VERSION = (1, 0)


class Tensor(_ops.Methods):
    """A handle to strided elements. `topcell.tensor`, `topcell.from_dlpack` and the ops make one."""

    __slots__ = ("__weakref__",)
    # With it, `array * tensor` is our op, which a tape records.
    __array_priority__ = 1000
    __hash__ = object.__hash__

    @property
    def dtype(self) -> DType:
        return BY_NUMBER[_core.dtype_and_rank(self)[0]]

    @property
    def shape(self) -> tuple[builtins.int, ...]:
        """Under `jit`, reading it ties the graph to every size."""
        return tuple(_core.sizes(self))

    @overload
    def size(self) -> tuple[builtins.int, ...]: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> object:
        return self.shape if dim is None else _core.size(self, dim)

    def dim(self) -> builtins.int:
        return _core.dtype_and_rank(self)[1]

    @property
    def ndim(self) -> builtins.int:
        return self.dim()

    def numel(self) -> builtins.int:
        return math.prod(self.shape)

    def stride(self) -> tuple[builtins.int, ...]:
        return tuple(_core.describe(self)["strides"])

    def is_contiguous(self) -> builtins.bool:
        return bool(_core.inspect(self)["is_contiguous"])

    def is_parameter(self) -> builtins.bool:
        """Whether it is a parameter, frozen or not."""
        return isinstance(self, Parameter)

    def is_trainable(self) -> builtins.bool:
        """Whether it is a parameter that is not frozen."""
        return self.is_parameter() and _core.inspect(self)["is_trainable"]

    def set_trainable(self, trainable: builtins.bool) -> None:
        """Freezes or thaws a parameter."""
        _core.set_trainable(self, trainable)

    # PyTorch's other names for ops. `_ops.Methods` has the ops themselves, and the operators.

    view = _ops.Methods.reshape
    repeat = _ops.Methods.tile
    mm = _ops.Methods.matmul
    bmm = _ops.Methods.matmul

    @property
    def T(self) -> Tensor:
        return self.permute(list(reversed(range(self.dim()))))

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    @property
    def real(self) -> Tensor:
        return _ops.real(self)

    @property
    def imag(self) -> Tensor:
        return _ops.imag(self)

    def where(self, condition: Tensor, other: Tensor | builtins.float) -> Tensor:
        return _ops.where(condition, self, other)

    def bool(self) -> Tensor:
        return self.to(DType.boolean)

    def int(self) -> Tensor:
        return self.to(DType.int32)

    def long(self) -> Tensor:
        return self.to(DType.int64)

    def half(self) -> Tensor:
        return self.to(DType.float16)

    def float(self) -> Tensor:
        return self.to(DType.float32)

    def double(self) -> Tensor:
        return self.to(DType.float64)

    # Writes, which no tape records.

    def copy_from(self, source: object) -> None:
        """Overwrites the elements with `source`, broadcast and converted."""
        _core.copy_from(self, _values_for(self, source))

    def __setitem__(self, key: object, values: object) -> None:
        _core.index_put(self, key, _values_for(self, values), False)

    def mark_written(self) -> None:
        """Tells the tapes that the elements were changed through memory that is shared."""
        _core.mark_written(self)

    # Python's own values.

    def item(self) -> Any:  # noqa: ANN401
        """The only element, as a Python number."""
        if self.numel() != 1:
            raise ValueError(f"a tensor of shape {self.shape} is not one number")
        return _core.item(self) if self.dtype.is_floating_point else _arrays.copy_of_tensor(self).item()

    def tolist(self) -> Any:  # noqa: ANN401
        return _arrays.copy_of_tensor(self).tolist()

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> builtins.int:
        return operator.index(self.item())

    def __len__(self) -> builtins.int:
        if self.dim() == 0:
            raise TypeError("a tensor of no dimensions has no length")
        return self.size(0)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(len(self)))

    def __pos__(self) -> Tensor:
        return self

    def __contains__(self, value: Tensor | builtins.float) -> builtins.bool:
        return bool(self.eq(value).any())

    def __repr__(self) -> str:
        return _core.text(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    # Other libraries, `copy` and `pickle`.

    def numpy(self) -> _arrays.Array:
        """An array on the same memory."""
        return _arrays.view_of_tensor(self)

    def __array__(self, dtype: npt.DTypeLike = None, copy: builtins.bool | None = None) -> _arrays.Array:
        shared = self.numpy()
        converted = shared.astype(shared.dtype if dtype is None else dtype, copy=bool(copy))
        if copy is False and converted is not shared:
            raise ValueError(f"{self.dtype} cannot become {converted.dtype} without a copy")
        return converted

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return _DLPACK_CPU

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> object:
        if stream is not None or dl_device not in (None, _DLPACK_CPU):
            raise BufferError("a tensor is on the CPU, which has no streams")
        shared = self.clone() if copy else self
        if max_version is not None and max_version >= _DLPACK_VERSION:
            return _core.to_versioned_capsule(shared)
        if _core.inspect(shared)["is_read_only"]:
            raise BufferError("read-only elements can be shared only through DLPack 1; clone them first")
        return _core.to_capsule(shared)

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.clone()

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[object, ...]]:
        return tensor, (_arrays.copy_of_tensor(self), self.dtype.value)


class Variable(Tensor):
    """A parameter or a buffer: a tensor that others know by its identity, and that changes by writes."""

    __slots__ = ()

    def _refuse_rebinding(self, other: object) -> NoReturn:
        raise TypeError("`p += x` would name a new tensor and leave p as it is; write `p.copy_from(p + x)`")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _refuse_rebinding
    __imatmul__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _refuse_rebinding

    def _settings(self) -> tuple[str, bool, bool]:
        return _core.inspect(self)["name"], self.is_parameter(), self.is_trainable()

    def __deepcopy__(self, memo: object) -> Tensor:
        return _restored(self.detach().clone(), *self._settings())

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[object, ...]]:
        return _restored, (self.detach(), *self._settings())


class Parameter(Variable):
    """What `parameter` gives."""

    __slots__ = ()


def as_variable(value: Tensor) -> Tensor:
    """Gives its class to a parameter or a buffer that comes from the core."""
    value.__class__ = Parameter if _core.inspect(value)["is_parameter"] else Variable
    return value


def _restored(value: Tensor, name: str, is_parameter: bool, is_trainable: bool) -> Tensor:
    if not is_parameter:
        return buffer(value, name)
    made = parameter(value, name)
    made.set_trainable(is_trainable)
    return made


def parameter(value: object, name: str = "") -> Tensor:
    """A trainable tensor with an identity of its own, on the memory of a tensor or an array."""
    return as_variable(_core.parameter(_as_tensor(value), name))


def buffer(value: object, name: str = "") -> Tensor:
    """The same for state that is written and never trained, such as running statistics."""
    return as_variable(_core.buffer(_as_tensor(value), name))


def tensor(data: object, dtype: str | None = None) -> Tensor:
    """A copy of an array, a number or nested lists. Python's floats become float32, as in PyTorch."""
    if isinstance(data, Tensor):
        return data.detach().to(dtype or data.dtype).clone()
    if dtype is None:
        array = np.asarray(data)
        if not hasattr(data, "dtype") and array.dtype.kind in "fc":
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.complex64)
        return _arrays.copy_of_array(array)
    if dtype == DType.bfloat16:
        return tensor(data, DType.float64).to(dtype)
    return _arrays.copy_of_array(np.asarray(data, dtype))


def from_dlpack(source: object) -> Tensor:
    """A tensor on the memory of an array of NumPy, PyTorch or any other library with DLPack, or of a capsule."""
    if isinstance(source, np.ndarray):
        return _arrays.view_of_array(source)
    if isinstance(source, Tensor):
        return source.detach()
    # The other library's deleter may run Python, and so must not run inside an op. It runs when `owner` is released.
    owner = _core.from_capsule(_capsule_of(source))
    layout = _core.describe(owner)
    dtype = number_of(owner.dtype)
    return _core.wrap(layout["address"], dtype, owner.shape, layout["strides"], layout["is_read_only"], owner)


def _capsule_of(source: object) -> object:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=_DLPACK_VERSION)
    except TypeError:  # as the protocol says, a producer from before DLPack 1 refuses that argument
        return source.__dlpack__()


def index_update(input: Tensor, key: object, values: object, *, accumulate: bool = False) -> Tensor:
    """A copy of `input` in which `input[key]` is `values`, or has them added. Gradients flow through it."""
    return _core.index_update(input, key, _values_for(input, values), accumulate)


def _as_tensor(value: object) -> Tensor:
    if isinstance(value, Tensor):
        return value
    return from_dlpack(value) if hasattr(value, "__dlpack__") else tensor(value)


def _values_for(target: Tensor, values: object) -> Tensor:
    if isinstance(values, int | float):
        return _ops.scalar(values, target.dtype)
    return _as_tensor(values) if hasattr(values, "__dlpack__") else tensor(values, target.dtype)


def _to_argument(value: object) -> object:
    """The core asks for this when an op's argument is none of Python's plain values, nor a tensor."""
    if isinstance(value, Generator):
        return value._handle
    if isinstance(value, np.generic):
        return tensor(value) if isinstance(value, np.complexfloating) else value.item()
    if isinstance(value, complex):
        return tensor(value, DType.complex128)
    if isinstance(value, np.dtype | type) and np.dtype(value).kind in "biufc":
        return np.dtype(value).name
    if isinstance(value, list | tuple | range):
        return [item if isinstance(item, int | Tensor) else _to_argument(item) for item in value]
    return from_dlpack(value) if hasattr(value, "__dlpack__") else NotImplemented


def _to_index(entry: Any) -> Tensor | int:  # noqa: ANN401
    """The same for an entry of a subscript."""
    if isinstance(entry, list | tuple | range):
        return tensor(entry, None if entry else DType.int64)
    if isinstance(entry, bool | np.bool_) or hasattr(entry, "__dlpack__"):
        return tensor(entry)
    if not hasattr(entry, "__index__"):
        raise IndexError(f"a subscript takes integers, slices, None, ..., lists and tensors, but got {entry!r}")
    return operator.index(entry)


_core.connect(Tensor, _to_argument, _to_index, os.path.dirname(__file__) + os.sep)
