"""Streams of random numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from topcell import _core

if TYPE_CHECKING:
    from topcell._tensors import Tensor

__all__ = ["Generator", "manual_seed"]


def _as_seed(seed: int) -> int:
    return seed % 2**64


def manual_seed(seed: int) -> None:
    """Seeds the streams that ops draw from unless they are given a `generator`."""
    _core.manual_seed(_as_seed(seed))


class Generator:
    """A stream of its own, for the argument `generator` of an op that draws."""

    def __init__(self, seed: int = 0) -> None:
        self._handle = _core.generator_create(_as_seed(seed))

    def seed(self, seed: int) -> None:
        """Starts again from `seed`."""
        _core.generator_seed(self._handle, _as_seed(seed))

    def state(self) -> Tensor:
        """Its live state. Reading that saves it, and writing that restores it."""
        return _core.generator_state(self._handle)
