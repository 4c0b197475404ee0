"""A front end in PyTorch's manner, for one thread. Every op of the library is a function here, and a method.

A leaf that requires a gradient is a parameter. The first op on one opens a tape, and `backward` ends it. The tapes are
steps of one cell, which saves and reuses their gradient graphs.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import numbers
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import binding as c
import numpy as np
from binding import Error, Kind
from numpy.typing import NDArray


class Step:
    """The tape of the ops since the last `backward`, and the leaves that they used."""

    cell = c.result_of(c.cell_create, b"train", None, 0)
    current: Step | None = None
    pauses = 0

    def __init__(self) -> None:
        self.tape = c.result_of(c.tape_open, Step.cell, None, 0)
        self.leaves: dict[int, Tensor] = {}

    def end(self) -> None:
        c.tape_release(self.tape)
        self.leaves.clear()
        Step.current = None


Operator = Callable[["Tensor", object], "Tensor"]


def operators(name: str) -> tuple[Operator, Operator]:
    """An op as a method, and its reflected form."""

    def forward(self: object, other: object) -> Tensor:
        result: Tensor = op(name)(self, other)
        return result

    return forward, lambda self, other: forward(other, self)


class Tensor:
    __array_ufunc__ = None  # so that `array * tensor` is left to us

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self.grad: Tensor | None = None
        self.is_leaf = False
        self.step: Step | None = None  # that its gradient needs
        weakref.finalize(self, c.tensor_release, handle).atexit = False

    @property
    def requires_grad(self) -> bool:
        return self.is_leaf or self.step is not None

    @property
    def shape(self) -> tuple[int, ...]:
        info = c.result_of(c.tensor_describe, self.handle, kind=c.TensorInfo)
        return tuple(info.shape[: info.rank])

    @property
    def dtype(self) -> str:
        return c.DTYPES[int(c.result_of(c.tensor_describe, self.handle, kind=c.TensorInfo).dtype)]

    def item(self) -> float:
        return float(c.result_of(c.tensor_item, self.handle, kind=ctypes.c_double))

    def numpy(self) -> NDArray[Any]:
        """An array on the same memory."""
        return np.from_dlpack(self)

    def __dlpack__(self, *, stream: None = None) -> object:
        # Were NumPy to refuse the capsule, its destructor would run amid an exception, which ctypes cannot do.
        if self.dtype in ("bool", "bfloat16"):
            raise BufferError(f"NumPy takes no {self.dtype} through DLPack; convert it with to()")
        return c.capsule_of(self.handle)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def copy_(self, source: Tensor) -> None:
        c.tensor_copy_from(self.handle, source.handle)

    def mark_written(self) -> None:
        """Call it when NumPy has changed the elements, so that a gradient which needs the old ones fails."""
        c.tensor_mark_written(self.handle)

    def backward(self, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
        """Adds to the `grad` of each leaf that this tensor depends on."""
        if Step.pauses or not self.requires_grad:
            raise Error("backward needs a tensor that requires a gradient, outside no_grad")
        output = self.clone() if self.is_leaf else self
        step = output.step
        if step is None or step is not Step.current:
            raise Error("an earlier backward has freed a part of this graph; give that one retain_graph=True")
        leaves = list(step.leaves.values())
        found = c.array_of(ctypes.c_void_p, [None] * len(leaves))
        flags = c.GRADIENT_KEEP if retain_graph else 0
        try:
            c.tape_gradient(
                step.tape, handles([output]), handles([gradient]), 1, handles(leaves), len(leaves), flags, found
            )
        finally:
            if not retain_graph:
                step.end()
        with no_grad():
            for leaf, handle in zip(leaves, found, strict=True):
                if handle:
                    leaf.grad = Tensor(handle) if leaf.grad is None else leaf.grad + Tensor(handle)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(op(name), self)

    def __repr__(self) -> str:
        return c.text_of(c.tensor_text, self.handle)

    def __bool__(self) -> bool:
        return self.item() != 0

    def __neg__(self) -> Tensor:
        return self * -1

    __add__, __radd__ = operators("add")
    __sub__, __rsub__ = operators("sub")
    __mul__, __rmul__ = operators("mul")
    __truediv__, __rtruediv__ = operators("div")
    __pow__, __rpow__ = operators("pow")
    __matmul__, __rmatmul__ = operators("matmul")


def from_dlpack(array: NDArray[Any], requires_grad: bool = False) -> Tensor:
    """A tensor on the memory of `array`, which it keeps alive."""
    capsule = array.__dlpack__()
    tensor = Tensor(c.take_from_capsule(id(capsule)))
    if requires_grad:
        tensor = Tensor(c.result_of(c.parameter, tensor.handle, None))
        tensor.is_leaf = True
    return tensor


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    c.pause()
    Step.pauses += 1
    try:
        yield
    finally:
        Step.pauses -= 1
        c.resume()


def handles(tensors: Sequence[Tensor | None]) -> object:
    return c.array_of(ctypes.c_void_p, [None if tensor is None else tensor.handle for tensor in tensors])


def to_argument(name: str | None, value: object) -> c.Argument:
    def made(kind: Kind, count: int = 0, **member: object) -> c.Argument:
        return c.Argument(name.encode() if name else None, kind, count, c.Value(**member))

    match value:
        case None:
            return made(Kind.NONE)
        case Tensor():
            return made(Kind.TENSOR, tensor=value.handle)
        case bool() | np.bool_():
            return made(Kind.BOOL, integer=int(value))
        case numbers.Integral() if -(2**63) <= int(value) < 2**63:
            return made(Kind.INTEGER, integer=int(value))
        case numbers.Real():
            return made(Kind.REAL, real=float(value))
        case str():
            return made(Kind.TEXT, text=value.encode())
        case list() | tuple() if value and all(isinstance(item, Tensor) for item in value):
            return made(Kind.TENSORS, len(value), tensors=handles(value))
        case list() | tuple():
            return made(Kind.INTEGERS, len(value), integers=c.array_of(ctypes.c_int64, value))
    raise TypeError(f"an op takes no {type(value).__name__}; make a tensor of an array with from_dlpack")


def step_for(values: Sequence[object]) -> Step | None:
    """The step that an op on these values belongs to: one that has ended, if any of them does."""
    items = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    sources = [item for item in items if isinstance(item, Tensor) and item.requires_grad]
    if Step.pauses or not sources:
        return None
    for source in sources:
        if source.step not in (None, Step.current):
            return source.step
    Step.current = Step.current or Step()
    Step.current.leaves.update({source.handle: source for source in sources if source.is_leaf})
    return Step.current


@functools.cache
def op(name: str) -> Callable[..., Any]:
    """The op of this name, which is looked up once. It gives a tensor, or a tuple of them."""
    try:
        found = c.result_of(c.op_find, name.encode())
    except Error as error:
        raise AttributeError(str(error)) from None

    def call(*positional: object, **named: object) -> Tensor | tuple[Tensor, ...]:
        given = [to_argument(None, value) for value in positional] + [to_argument(*item) for item in named.items()]
        arguments = c.array_of(c.Argument, given)
        step = None if name == "detach" else step_for([*positional, *named.values()])
        count, status = ctypes.c_size_t(8), c.WRONG_COUNT
        while status == c.WRONG_COUNT:
            room = c.array_of(ctypes.c_void_p, [None] * count.value)
            status = c.op_call(found, arguments, len(given), room, len(room), ctypes.byref(count))
        results = tuple(Tensor(handle) for handle in room[: count.value])
        for result in results:
            if step and (
                step is not Step.current or c.result_of(c.tape_tracks, step.tape, result.handle, kind=ctypes.c_bool)
            ):
                result.step = step
        return results if len(results) != 1 or name in ("split", "chunk", "unbind") else results[0]

    return call


def __getattr__(name: str) -> Callable[..., Any]:
    return op(name)


class Optimizer:
    """`Optimizer("adam", parameters, lr=0.01)`"""

    def __init__(self, rule: str, parameters: Sequence[Tensor], **options: object) -> None:
        self.parameters = list(parameters)
        given = c.array_of(c.Argument, [to_argument(*item) for item in options.items()])
        self.handle = c.result_of(
            c.optimizer_create, rule.encode(), handles(parameters), len(parameters), given, len(given)
        )
        weakref.finalize(self, c.optimizer_release, self.handle)

    def step(self) -> None:
        gradients = [parameter.grad for parameter in self.parameters]
        c.optimizer_step(self.handle, handles(self.parameters), handles(gradients), len(gradients))

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None


def explain() -> str:
    """Each miss of the cell so far, and its counts."""
    return c.text_of(c.cell_explain, Step.cell) + c.text_of(c.cell_stats_text, Step.cell)
