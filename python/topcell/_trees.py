"""The library's functions take and give flat lists of tensors. Python's may nest them in tuples, lists and dicts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from topcell import _core
from topcell._tensors import Tensor

Tree = Any


class Layout(NamedTuple):
    """A tree without its tensors."""

    kind: type  # `Tensor`, that of a container, or `object` for any other value
    children: tuple[Any, ...] = ()  # each a `Layout`
    content: Any = None  # a dict's keys, or that other value

    def constants(self) -> Iterator[object]:
        if self.kind is object:
            yield self.content
        for child in self.children:
            yield from child.constants()

    def filled(self, leaves: Iterable[Tree]) -> Tree:
        leaves = iter(leaves)
        if self.kind is Tensor:
            return next(leaves)
        if self.kind is object:
            return self.content
        items = [child.filled(leaves) for child in self.children]
        if self.kind is dict:
            return dict(zip(self.content, items, strict=True))
        return self.kind(*items) if hasattr(self.kind, "_fields") else self.kind(items)


_LEAF = Layout(Tensor)


def flatten(tree: Tree) -> tuple[Layout, tuple[Tensor, ...]]:
    leaves: list[Tensor] = []
    return _layout_of(tree, leaves), tuple(leaves)


def _layout_of(tree: Tree, leaves: list[Tensor]) -> Layout:
    if isinstance(tree, Tensor):
        leaves.append(tree)
        return _LEAF
    if isinstance(tree, tuple | list):
        return Layout(type(tree), tuple([_layout_of(item, leaves) for item in tree]))
    if isinstance(tree, dict):
        return Layout(dict, tuple([_layout_of(item, leaves) for item in tree.values()]), tuple(tree))
    return Layout(object, content=tree)


def flatten_tensors(tree: Tree, role: str) -> tuple[Layout, tuple[Tensor, ...]]:
    """The same for a tree that may hold only tensors and `None`."""
    layout, leaves = flatten(tree)
    for value in layout.constants():
        if value is not None:
            raise TypeError(f"{role} must be tensors, or tuples, lists or dicts of them, not {type(value).__name__}")
    return layout, leaves


class FlatCall:
    """One call of a Python function by the library. `results` is the layout of what the function gave."""

    def __init__(self, function: Callable[..., Tree], arguments: tuple[Tree, ...]) -> None:
        self._function = function
        self._arguments, self.inputs = flatten(arguments)
        self.results = _LEAF

    def _run(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        given = self._function(*self._arguments.filled(inputs))
        self.results, leaves = flatten_tensors(given, "the function's results")
        return leaves

    def function(self) -> _core.Function:
        return _core.function_create(self._run)

    def through(self, transform: Callable[[_core.Function], _core.Function]) -> tuple[Tensor, ...]:
        """What the transformed function gives for the inputs."""
        return _core.function_call(transform(self.function()), self.inputs)
