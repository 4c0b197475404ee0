"""Functions that run as one optimised graph."""

import functools
import json
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from topcell import _core
from topcell._cells import CellStats, Miss, Spec, explanation, numbered
from topcell._gate import call_jitted
from topcell._tensors import Tensor
from topcell._trees import Layout, flatten_tensors

__all__ = ["Jit", "jit"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _Graphs:
    """The library's jitted function for one layout of the arguments."""

    def __init__(self, function: Callable[..., object], name: str, arguments: Layout) -> None:
        self._function = function
        self._arguments = arguments
        # A saved graph gives only tensors, so their number must say how the function arranged them.
        self.results: dict[int, Layout] = {}
        # The collector cannot see into the library, so a strong reference from there would keep a model alive.
        this = weakref.proxy(self)
        self.handle = _core.jit(_core.function_create(lambda inputs: this.trace(inputs)), name, {})

    def trace(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        arguments, keywords = self._arguments.filled(inputs)
        layout, leaves = flatten_tensors(self._function(*arguments, **keywords), "a jitted function's results")
        if self.results.setdefault(len(leaves), layout) != layout:
            raise TypeError("a jitted function must arrange its results in the same way at each call")
        return leaves


class Jit(Generic[_Parameters, _Result]):
    """What `jit` gives."""

    def __init__(self, function: Callable[_Parameters, _Result], name: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = name
        self._key = f"_jit_{id(self)}"  # under which an instance keeps this as its method
        self._inputs: list[Spec] = []
        self._graphs: dict[Layout, _Graphs] = {}

    def __call__(self, *arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        layout, inputs = flatten_tensors((arguments, keywords), "a jitted function's arguments")
        graphs = self._graphs.get(layout) or self._graphs.setdefault(layout, self._new_graphs(layout))
        results = call_jitted(graphs.handle, inputs)
        return cast(_Result, graphs.results[len(results)].filled(results))

    def _new_graphs(self, arguments: Layout) -> _Graphs:
        graphs = _Graphs(self._function, self._name, arguments)
        if self._inputs:
            _core.jit_set_inputs(graphs.handle, numbered(self._inputs))
        return graphs

    def __set_name__(self, owner: type, attribute: str) -> None:
        """Unlike an `id`, this key finds the method of an instance that another process has pickled."""
        self._key = f"_jit_{owner.__module__}.{owner.__qualname__}.{attribute}"

    def __get__(self, instance: object, owner: type | None = None) -> "Jit[..., _Result]":
        """As a method, it has graphs of its own for each instance."""
        if instance is None:
            return self
        key = self._key
        # A shallow copy of the instance comes with the entry of its original.
        if key not in vars(instance) or vars(instance)[key].__wrapped__.__self__ is not instance:
            vars(instance)[key] = Jit(self._function.__get__(instance), self._name)
        return cast("Jit[..., _Result]", vars(instance)[key])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has traced nothing."""
        return Jit, (self._function, self._name), {"_inputs": self._inputs}

    def set_inputs(self, inputs: Iterable[Spec]) -> None:
        """Declares each tensor among the arguments, so that one graph serves every size within the declaration."""
        self._inputs = list(inputs)
        self.clear()

    def clear(self) -> None:
        """Forgets what was traced, and so reads Python's numbers and variables again."""
        self._graphs = {}

    def _handles(self) -> list[_core.Function]:
        if _core.is_inside_jit():
            raise RuntimeError("a jitted function's counts can be read only outside any jitted function")
        return [graphs.handle for graphs in list(self._graphs.values())]

    def traces(self) -> int:
        """How many graph phases have been traced so far."""
        return sum(map(_core.jit_traces, self._handles()))

    def stats(self) -> CellStats:
        """Its counts so far, as for a cell: a step is a call."""
        return CellStats(*map(sum, zip(*map(_core.jit_stats, self._handles()), strict=True)))

    def misses(self) -> list[Miss]:
        """The calls that reused no graph, as `Cell.misses` has them."""
        return [miss for handle in self._handles() for miss in json.loads(_core.jit_misses(handle))]

    def explain(self) -> str:
        """One line for each miss."""
        return explanation(self.misses())


def jit(function: Callable[_Parameters, _Result]) -> Jit[_Parameters, _Result]:
    """Traces `function` once for each graph phase, and from then on runs its optimised graph without calling it.

    Python's numbers, branches on them, and which tensor a variable names are fixed when it is traced.
    Pass whatever changes as a tensor.
    """
    return Jit(function, getattr(function, "__name__", type(function).__name__))
