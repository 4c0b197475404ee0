"""Modules and batches."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from topcell import _core, _ops
from topcell._jit import Jit
from topcell._random import Generator
from topcell._tensors import Parameter, Tensor, Variable, parameter

__all__ = ["Linear", "Loader", "Module", "Sequential"]


class _Mode:
    """A flag for each value of which a jitted function that reads it has a graph."""

    def __init__(self, value: bool) -> None:
        self.handle = _core.mode_create(value)

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return _Mode, (_core.mode_get(self.handle),)


def _held_in(name: str, value: object) -> Iterator[tuple[str, "Tensor | Module"]]:
    if isinstance(value, Variable | Module):
        yield name, value
    elif isinstance(value, Jit):
        yield from _held_in(name, inspect.unwrap(value))
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held_in(f"{name}.{key}", item)


def _variables_in(name: str, member: "Tensor | Module") -> dict[str, Tensor]:
    if isinstance(member, Module):
        return {f"{name}.{key}": value for key, value in member.state().items()}
    return {name: member}


class Module:
    """A model with a `forward`. Its attributes hold its parameters, buffers and children, also in lists and dicts."""

    _training: _Mode
    forward: Any

    def __new__(cls, *arguments: object, **keywords: object) -> Self:
        made = super().__new__(cls)
        made._training = _Mode(True)
        return made

    def __call__(self, *arguments: object, **keywords: object) -> Any:  # noqa: ANN401
        return self.forward(*arguments, **keywords)

    def __setattr__(self, attribute: str, value: object) -> None:
        """Names each variable by its path from the outermost module, since an optimizer saves its state by name."""
        for name, member in self._members_in(attribute, value):
            for path, variable in _variables_in(name, member).items():
                known = _core.inspect(variable)["name"]
                # Any other name is the user's, or the first path of a variable that is shared.
                if not known or path.endswith(f".{known}"):
                    _core.set_name(variable, path)
        super().__setattr__(attribute, value)

    def _members_in(self, attribute: str, value: object) -> Iterator[tuple[str, "Tensor | Module"]]:
        # A module may hold a jitted form of itself.
        return ((name, member) for name, member in _held_in(attribute, value) if member is not self)

    def _members(self) -> Iterator[tuple[str, "Tensor | Module"]]:
        for attribute, value in vars(self).items():
            yield from self._members_in(attribute, value)

    def state(self) -> dict[str, Tensor]:
        """The parameters and buffers under dotted names, as in PyTorch's `state_dict`."""
        tensors = {}
        for name, member in self._members():
            tensors.update(_variables_in(name, member))
        return tensors

    def named_parameters(self) -> dict[str, Tensor]:
        """Its own and its children's, frozen ones too. One that is shared is listed once."""
        distinct: dict[int, tuple[str, Tensor]] = {}
        for name, value in self.state().items():
            if isinstance(value, Parameter):
                distinct.setdefault(_core.identity(value), (name, value))
        return dict(distinct.values())

    def parameters(self) -> list[Tensor]:
        """The same, without their names."""
        return list(self.named_parameters().values())

    def set_trainable(self, trainable: bool) -> None:
        """Freezes or thaws every parameter."""
        for value in self.parameters():
            value.set_trainable(trainable)

    def train(self, training: bool = True) -> None:
        """Sets the mode of the whole tree. A module starts in training mode."""
        _core.mode_set(self._training.handle, training)
        for _, member in self._members():
            if isinstance(member, Module):
                member.train(training)

    def eval(self) -> None:
        self.train(False)

    def is_training(self) -> bool:
        return _core.mode_get(self._training.handle)


class Linear(Module):
    """`input @ weight.T + bias`, which starts from PyTorch's distribution."""

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True, dtype: str = "float32") -> None:
        bound = 1 / math.sqrt(in_features) if in_features > 0 else 0

        def drawn(*shape: int) -> Tensor:
            return parameter((2 * _ops.rand(shape, dtype=dtype) - 1) * bound)

        self.weight = drawn(out_features, in_features)
        self.bias = drawn(out_features) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        return _ops.linear(input, self.weight, self.bias)


class Sequential(Module):
    """Calls modules and functions one after another: `Sequential(Linear(4, 32), topcell.tanh, Linear(32, 1))`."""

    def __init__(self, *layers: Callable[[Tensor], Tensor]) -> None:
        self.layers = list(layers)

    def _members_in(self, attribute: str, value: object) -> Iterator[tuple[str, Tensor | Module]]:
        """As in PyTorch, a layer's name is just its position."""
        return ((name.removeprefix("layers."), member) for name, member in super()._members_in(attribute, value))

    def forward(self, input: Tensor) -> Tensor:
        for layer in self.layers:
            input = layer(input)
        return input


class Loader:
    """A loop over it gives the rows of tensors in batches: `for x, y in Loader([images, labels], batch_size=32)`."""

    def __init__(
        self,
        tensors: Iterable[Tensor],
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
    ) -> None:
        self._tensors = tuple(tensors)
        lengths = [len(tensor) for tensor in self._tensors]
        if len(set(lengths)) != 1:
            raise ValueError(f"a loader needs tensors with the same number of rows, but they have {lengths}")
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, but is {batch_size}")
        self._rows = lengths[0]
        self._starts = range(0, self._rows - batch_size + 1 if drop_last else self._rows, batch_size)
        self._shuffle = shuffle
        self._generator = generator

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        order = _ops.randperm(self._rows, generator=self._generator) if self._shuffle else _ops.arange(self._rows)
        for start in self._starts:
            rows = order[start : start + self._starts.step]
            yield tuple(_ops.index_select(tensor, 0, rows) for tensor in self._tensors)
