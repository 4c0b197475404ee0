"""Cells, which save the graphs of a training step, and what they report."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from topcell import _core
from topcell._dtypes import number_of

__all__ = ["Cell", "CellStats", "Spec"]

Miss = dict[str, Any]


class Spec(NamedTuple):
    """A declared argument. A size that may change is -1, or a name, and the sizes of one name are equal."""

    dtype: str
    shape: Sequence[int | str]


class CellStats(NamedTuple):
    """What a cell or a jitted function has done, and what it holds."""

    steps: int = 0
    recorded: int = 0
    rebuilt: int = 0
    reused: int = 0
    interpreted: int = 0
    top_cells: int = 0
    evictions: int = 0
    bytes: int = 0
    build_seconds: float = 0

    def __str__(self) -> str:
        return ", ".join(f"{count} {name}" for count, name in zip(self[:5], self._fields, strict=False))


def numbered(specs: Iterable[Spec]) -> list[tuple[int, tuple[int | str, ...]]]:
    return [(number_of(dtype), tuple(shape)) for dtype, shape in specs]


def explanation(misses: Iterable[Miss]) -> str:
    return "\n".join(miss["text"] for miss in misses)


class Cell:
    """The identity of a training step, under which its gradient graphs are saved. `budget` is in bytes."""

    def __init__(
        self, name: str = "cell", *, cache: bool = True, unknown_shapes: bool = True, budget: int | None = None
    ) -> None:
        self._handle = _core.cell_create(name, {"cache": cache, "unknown_shapes": unknown_shapes, "budget": budget})

    def set_inputs(self, inputs: Iterable[Spec]) -> None:
        """Declares the arguments, so that no size within the declaration causes a rebuild. Forgets what was saved."""
        _core.cell_set_inputs(self._handle, numbered(inputs))

    def seal(self, *, fail_on_miss: bool = False) -> None:
        """Ends warm-up: from now on a miss builds nothing, and runs uncached or fails."""
        _core.cell_seal(self._handle, fail_on_miss)

    def clear(self) -> None:
        """Forgets every graph, count and miss, and unseals."""
        _core.cell_clear(self._handle)

    def stats(self) -> CellStats:
        return CellStats(*_core.cell_stats(self._handle))

    def misses(self) -> list[Miss]:
        """The steps that reused no graph, as dicts with `step`, `outcome`, `cause`, `file`, `line` and more."""
        return list(json.loads(_core.cell_misses(self._handle)))

    def explain(self) -> str:
        """One line for each miss."""
        return explanation(self.misses())
