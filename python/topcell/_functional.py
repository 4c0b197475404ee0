"""Functions of functions: `vmap`, derivatives, `checkpoint`, and gradients of your own."""

import functools
from collections.abc import Callable, Iterable, Sequence

from topcell import _core
from topcell._tapes import Tensors, as_tuple
from topcell._tensors import Tensor
from topcell._trees import FlatCall, Layout, Tree, flatten, flatten_tensors

__all__ = ["vmap", "grad", "jacfwd", "jacrev", "jacobian", "hessian", "vjp", "jvp", "hvp"]
__all__ += ["checkpoint", "custom_gradient", "hook"]

Function = Callable[..., Tree]
Transform = Callable[[_core.Function], _core.Function]
Dims = int | None | Sequence[int | None]

_UNMAPPED = -(2**63)


def _dim_numbers(dims: Dims) -> list[int]:
    return [_UNMAPPED if dim is None else dim for dim in (dims if isinstance(dims, Sequence) else [dims])]


def vmap(function: Function, in_dims: Dims = 0, out_dims: Dims = 0, *, randomness: str = "different") -> Function:
    """A function that applies `function` to each entry along a dimension of its arguments.

    `in_dims` is one dimension, or one for each argument, where `None` leaves that argument whole. `out_dims` is one, or
    one for each tensor of the results. With `randomness="same"`, all entries draw the same numbers.
    """

    @functools.wraps(function, updated=())
    def mapped(*arguments: Tree, **keywords: Tree) -> Tree:
        dims = _dim_numbers(in_dims if isinstance(in_dims, Sequence) else [in_dims] * len(arguments))
        if len(dims) != len(arguments):
            raise ValueError(f"in_dims has {len(dims)} entries, but there are {len(arguments)} arguments")
        # An array or a list of numbers would reach the function whole, and broadcast.
        flatten_tensors(
            [argument for dim, argument in zip(dims, arguments, strict=True) if dim != _UNMAPPED],
            "the arguments that vmap maps",
        )
        of_tensors = [dim for dim, argument in zip(dims, arguments, strict=True) for _ in flatten(argument)[1]]
        options = {"in_dims": of_tensors, "out_dims": _dim_numbers(out_dims), "randomness": randomness}
        call = FlatCall(functools.partial(function, **keywords), arguments)
        results = call.through(lambda flat: _core.vmap(flat, options))
        return call.results.filled(results)

    return mapped


def _differentiated(function: Function, inputs: Tree) -> tuple[FlatCall, Layout]:
    """A call of a function of one tree, and that tree's layout."""
    layout, leaves = flatten_tensors(inputs, "the inputs of a derivative")
    if not leaves:
        raise ValueError("a derivative needs a tensor to be taken by")
    return FlatCall(function, (inputs,)), layout


def _blocks(rows: Layout, columns: Layout, entries: tuple[Tensor, ...], width: int) -> Tree:
    return rows.filled(columns.filled(entries[start : start + width]) for start in range(0, len(entries), width))


def _gradient(function: Function, inputs: Tree) -> Tree:
    call, layout = _differentiated(function, inputs)
    return layout.filled(call.through(_core.grad))


def _jacobian(transform: Transform, function: Function, inputs: Tree) -> Tree:
    call, layout = _differentiated(function, inputs)
    entries = call.through(transform)
    return _blocks(call.results, layout, entries, len(call.inputs))


def _by_arguments(derivative: Function, function: Function, argnums: int | Sequence[int]) -> Function:
    """A function that gives `derivative` by the arguments at `argnums`, and holds the others fixed."""
    is_one = isinstance(argnums, int)
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def differentiated(*arguments: Tree, **keywords: Tree) -> Tree:
        def of_chosen(chosen: Tree) -> Tree:
            given = list(arguments)
            for position, value in zip(positions, [chosen] if is_one else chosen, strict=True):
                given[position] = value
            return function(*given, **keywords)

        values = tuple(arguments[position] for position in positions)
        if len({position % len(arguments) for position in positions}) != len(positions):
            raise ValueError(f"argnums names an argument twice: {argnums}")
        return derivative(of_chosen, values[0] if is_one else values)

    return differentiated


def grad(function: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that gives the gradient of `function`, a scalar, by the arguments at `argnums`."""
    return _by_arguments(_gradient, function, argnums)


def jacfwd(function: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that gives the Jacobian by the arguments at `argnums`, by forward mode."""
    return _by_arguments(functools.partial(_jacobian, _core.jacfwd), function, argnums)


def jacrev(function: Function, argnums: int | Sequence[int] = 0) -> Function:
    """The same, by reverse mode."""
    return _by_arguments(functools.partial(_jacobian, _core.jacrev), function, argnums)


def jacobian(function: Function, inputs: Tree) -> Tree:
    """The Jacobian of `function(inputs)`. Each block has the shape of its output followed by that of its input."""
    return _jacobian(_core.jacobian, function, inputs)


def hessian(function: Function, inputs: Tree) -> Tree:
    """The same for the gradient of `function(inputs)`, a scalar."""
    call, layout = _differentiated(function, inputs)
    return _blocks(layout, layout, call.through(_core.hessian), len(call.inputs))


def _vectors_like(layout: Layout, vectors: Tree) -> tuple[Tensor, ...]:
    given, leaves = flatten(vectors)
    if given != layout:
        raise ValueError("the tangents must be arranged as the inputs are")
    return leaves


def vjp(function: Function, inputs: Tree, seeds: Tensors = ()) -> tuple[Tree, Tree]:
    """`function(inputs)`, and the gradient by the inputs of its results weighted by `seeds`, one for each in order."""
    call, layout = _differentiated(function, inputs)
    values, products = _core.vjp(call.function(), call.inputs, as_tuple(seeds))
    return call.results.filled(values), layout.filled(products)


def jvp(function: Function, inputs: Tree, tangents: Tree) -> tuple[Tree, Tree]:
    """`function(inputs)`, and its change along `tangents`."""
    call, layout = _differentiated(function, inputs)
    values, products = _core.jvp(call.function(), call.inputs, _vectors_like(layout, tangents))
    return call.results.filled(values), call.results.filled(products)


def hvp(function: Function, inputs: Tree, tangents: Tree) -> tuple[Tree, Tree]:
    """`function(inputs)`, a scalar, and the change of its gradient along `tangents`."""
    call, layout = _differentiated(function, inputs)
    values, products = _core.hvp(call.function(), call.inputs, _vectors_like(layout, tangents))
    return call.results.filled(values), layout.filled(products)


def checkpoint(function: Function, *arguments: Tree) -> Tree:
    """`function(*arguments)` with less memory: the backward pass runs its ops again."""
    call = FlatCall(function, arguments)
    results = call.through(_core.checkpoint)
    return call.results.filled(results)


def hook(input: Tensor, change: Callable[[Tensor], Tensor | None]) -> Tensor:
    """The same values as `input`. In the backward pass `change` gets its gradient, and gives another or `None`."""
    return _core.hook(input, change)


def custom_gradient(
    inputs: Tensors, forward: Function, backward: Callable[..., Tensor | Iterable[Tensor | None]]
) -> Tree:
    """Calls `forward(*inputs)` unrecorded. Its gradient is `backward(inputs, outputs, seeds)`, which gets three tuples.

    `backward` gives the gradient of each input, where `None` means zeros.
    """
    call = FlatCall(forward, as_tuple(inputs))
    input_count = len(call.inputs)

    def flat_backward(given: tuple[Tensor, ...]) -> Tensor | Iterable[Tensor | None]:
        first_seed = (len(given) + input_count) // 2
        return backward(given[:input_count], given[input_count:first_seed], given[first_seed:])

    results = call.through(lambda flat: _core.with_gradient(flat, _core.function_create(flat_backward)))
    return call.results.filled(results)
