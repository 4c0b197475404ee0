"""Recording ops, and taking their gradient."""

import functools
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

from topcell import _core
from topcell._cells import Cell
from topcell._tensors import Tensor

__all__ = ["Gradients", "Pause", "Tape"]

Tensors = Tensor | Iterable[Tensor]
_Entry = TypeVar("_Entry", Tensor, Tensor | None)

# The C API's flags and outcomes.
_KEEP, _DIFFERENTIABLE, _ALLOW_UNREACHED = 1, 2, 8
_OUTCOMES = ("none", "reused", "interpreted", "recorded", "rebuilt")


def as_tuple(tensors: Tensor | Iterable[_Entry]) -> tuple[_Entry, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


class Gradients:
    """The gradients of some tensors, by position or by tensor. One that was not reached reads as zeros."""

    def __init__(self, sources: Iterable[Tensor], values: Iterable[Tensor | None]) -> None:
        self.sources = tuple(sources)
        self._handle = _core.gradients_create(self.sources, tuple(values))

    @classmethod
    def _adopt(cls, sources: tuple[Tensor, ...], handle: _core.Gradients) -> Self:
        made = cls.__new__(cls)
        made.sources, made._handle = sources, handle
        return made

    @functools.cached_property
    def _values(self) -> tuple[Tensor, ...]:
        return _core.gradients_values(self._handle, True)

    @functools.cached_property
    def _positions(self) -> dict[int, int]:
        return {_core.identity(source): position for position, source in enumerate(self.sources)}

    def _forget_values(self) -> None:
        vars(self).pop("_values", None)

    def _position_of(self, key: int | Tensor) -> int:
        if not isinstance(key, Tensor):
            return key
        if _core.identity(key) not in self._positions:
            raise KeyError("the gradient by this tensor was not asked for")
        return self._positions[_core.identity(key)]

    def __getitem__(self, key: int | Tensor) -> Tensor:
        return self._values[self._position_of(key)]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self.sources)

    def reached(self, key: int | Tensor) -> bool:
        """Whether the outputs depend on that source."""
        return _core.gradients_values(self._handle, False)[self._position_of(key)] is not None


class Tape:
    """Records this thread's ops inside a `with` block. Gradients flow from trainable parameters and watched tensors.

    With a cell it is one step of that cell, whose `arguments` are the tensors that may change their sizes.
    """

    def __init__(self, cell: Cell | None = None, arguments: Tensors = ()) -> None:
        if cell is not None and not isinstance(cell, Cell):
            raise TypeError(f"a tape takes a Cell, but got {type(cell).__name__}")
        self._cell = cell
        self._arguments = arguments
        self._opened: _core.Tape | None = None

    def __enter__(self) -> Self:
        if self._opened is not None:
            raise RuntimeError("a tape records once; make a new one for each step")
        self._opened = _core.tape_open(self._cell._handle, self._arguments) if self._cell else _core.tape_open()
        return self

    def __exit__(self, *error: object) -> None:
        _core.tape_finish(self._handle)

    @property
    def _handle(self) -> _core.Tape:
        if self._opened is None:
            raise RuntimeError("a tape records only inside a block: `with topcell.Tape(cell) as tape:`")
        return self._opened

    def watch(self, tensors: Tensors) -> None:
        """Tracks floating tensors, which no op may have used on this tape yet. Parameters need no watching."""
        _core.tape_watch(self._handle, tensors)

    def tracks(self, tensor: Tensor) -> bool:
        """Whether a gradient can flow from `tensor`."""
        return _core.tape_tracks(self._handle, tensor)

    def gradient(
        self,
        outputs: Tensors,
        wrt: Tensors,
        *,
        seeds: Tensor | Iterable[Tensor | None] = (),
        keep: bool = False,
        differentiable: bool = False,
        allow_unreached: bool = False,
    ) -> Gradients:
        """The gradient of the sum of `outputs`, each weighted by its seed, by each of `wrt`. Ends the recording.

        `keep` goes on recording, and allows another gradient. `differentiable` also records this one.
        `allow_unreached` gives zeros, instead of an error, if the outputs depend on none of the parameters.
        """
        flags = _KEEP * bool(keep) | _DIFFERENTIABLE * bool(differentiable) | _ALLOW_UNREACHED * bool(allow_unreached)
        sources = as_tuple(wrt)
        handle = _core.tape_gradients(self._handle, as_tuple(outputs), as_tuple(seeds), sources, flags)
        return Gradients._adopt(sources, handle)

    def outcome(self) -> str:
        """How the latest gradient was computed: "reused", "interpreted", "recorded" or "rebuilt"."""
        return _OUTCOMES[_core.tape_outcome(self._handle)]

    def node_count(self) -> int:
        """The primitive ops recorded so far."""
        return _core.tape_node_count(self._handle)


class Pause:
    """Inside a `with` block, the tapes that were open before it record nothing."""

    def __enter__(self) -> None:
        _core.pause()

    def __exit__(self, *error: object) -> None:
        _core.resume()
