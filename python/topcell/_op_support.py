"""What the generated module `_ops` is made with."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from topcell import _core

if TYPE_CHECKING:
    from topcell._tensors import Tensor


class ValuesAndIndices(NamedTuple):
    """What `sort`, `topk`, `max` along a dimension and the like give."""

    values: Tensor
    indices: Tensor


def one_or_all(results: tuple[Tensor, ...]) -> Tensor | tuple[Tensor, ...]:
    return results[0] if len(results) == 1 else results


def with_indices(results: tuple[Tensor, ...]) -> Tensor | ValuesAndIndices:
    return results[0] if len(results) == 1 else ValuesAndIndices(*results)


def op(spread_from: int, pack: Callable[..., Any] | None) -> Callable[[Callable[..., Any]], Any]:
    """Puts the library's op in the place of a declaration, whose name, signature and documentation it takes."""

    def replace(declaration: Callable[..., Any]) -> object:
        made: Any = _core.op(declaration.__name__, spread_from, pack)
        return functools.update_wrapper(made, declaration)

    return replace
