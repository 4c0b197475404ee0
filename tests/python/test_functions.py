"""`jit`, `vmap`, derivatives, and Python's functions in the backward pass."""

import copy
import gc
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import topcell as tc

MATRIX = np.arange(6.0).reshape(2, 3)


class Dropping(tc.nn.Module):
    def __init__(self) -> None:
        self.gain = tc.parameter(2.0)

    @tc.jit
    def forward(self, x: tc.Tensor) -> tc.Tensor:
        return self.gain * tc.dropout(x, 1.0, self.is_training())


def test_jit_traces_again_only_for_a_second_size() -> None:
    calls = []

    @tc.jit
    def both(pair: list[tc.Tensor], *, scale: tc.Tensor) -> dict[str, tc.Tensor]:
        calls.append(1)
        return {"sum": (pair[0] + pair[1]).sum(), "scaled": pair[0] * scale}

    for size in (2, 2, 3, 4):
        results = both([tc.ones(size), tc.ones(size)], scale=tc.scalar(size))
        assert (results["sum"].item(), results["scaled"].tolist()) == (2 * size, [size] * size)
    assert len(calls) == both.traces() == 2
    assert both.stats().steps == 4
    assert "was float32[2], is float32[3]" in both.explain()
    both.set_inputs([tc.Spec("float32", ["n"]), tc.Spec("float32", ["n"]), tc.Spec("int64", [])])
    for size in (2, 3):
        both([tc.ones(size), tc.ones(size)], scale=tc.scalar(size))
    assert both.traces() == 1


def test_jit_refuses_what_a_graph_would_keep() -> None:
    with pytest.raises(TypeError, match="not float"):
        tc.jit(tc.mul)(tc.ones(1), 2.0)
    with pytest.raises(ValueError, match="trac"):
        tc.jit(tc.Tensor.item)(tc.ones(1))


def test_a_jitted_child_keeps_its_parameters_and_its_mode() -> None:
    child = tc.nn.Linear(2, 2)
    net = tc.nn.Sequential(tc.jit(child), tc.nn.Linear(2, 1))
    vars(net)["fast"] = tc.jit(net)
    assert list(net.state()) == ["0.weight", "0.bias", "1.weight", "1.bias"]
    net.eval()
    assert not child.is_training()


def test_a_shallow_copy_runs_its_own_jitted_method() -> None:
    class Scale(tc.nn.Module):
        weight: tc.Tensor

        @tc.jit
        def forward(self, x: tc.Tensor) -> tc.Tensor:
            return x * self.weight

    original = Scale()
    original.weight = tc.parameter(tc.ones(1))
    original(tc.ones(1))
    copied = copy.copy(original)
    copied.weight = tc.parameter(tc.zeros(1))
    assert (original(tc.ones(1)).item(), copied(tc.ones(1)).item()) == (1, 0)


def test_a_jitted_method_follows_its_own_instance() -> None:
    net, x = Dropping(), tc.tensor(3.0)
    assert net(x).item() == 0
    net.eval()
    with tc.Tape(tc.Cell()) as tape:
        assert tape.gradient(net(x), net.gain)[0].item() == 3
    other = copy.deepcopy(net)
    other.gain.copy_from(5)
    assert (net(x).item(), other(x).item()) == (6, 15)

    alive = weakref.ref(net)
    del net
    gc.collect()
    assert alive() is None


def test_vmap_follows_its_dims() -> None:
    x, y = tc.tensor(MATRIX), tc.tensor(MATRIX[:, 0])
    assert tc.vmap(tc.dot)(x, x).tolist() == (MATRIX**2).sum(1).tolist()
    mapped = tc.vmap(lambda pair, y, scale: {"z": (pair[0] + pair[1]) * y * scale}, (1, None, None), 1)
    assert mapped((x, x), y, 3)["z"].tolist() == (6 * MATRIX * MATRIX[:, :1]).tolist()


def test_vmap_of_grad_gives_each_rows_gradient() -> None:
    def loss(weights: dict[str, tc.Tensor], row: tc.Tensor) -> tc.Tensor:
        return (weights["w"] * row).square().sum()

    per_row = tc.vmap(tc.grad(loss), (None, 0))
    arguments = {"w": tc.ones(3).double()}, tc.tensor(MATRIX)
    assert per_row(*arguments)["w"].tolist() == tc.jit(per_row)(*arguments)["w"].tolist() == (2 * MATRIX**2).tolist()


@pytest.mark.parametrize("transform", [tc.jacfwd, tc.jacrev])
def test_a_jacobian_has_a_block_for_each_result_and_argument(transform: Callable[..., Callable[..., object]]) -> None:
    x, y = tc.tensor([1.0, 2.0]), tc.tensor(3.0)
    blocks = transform(lambda x, y: (x * y, x.sum()), (0, 1))(x, y)
    assert isinstance(blocks, tuple)
    assert [[block.tolist() for block in row] for row in blocks] == [[[[3, 0], [0, 3]], [1, 2]], [[1, 1], 0]]


def test_the_other_derivatives() -> None:
    x, v = tc.tensor([1.0, 2.0]), tc.tensor([1.0, 10.0])
    assert tc.jacobian(tc.square, x).tolist() == [[2, 0], [0, 4]]
    assert tc.hessian(lambda x: (x**3).sum(), x).tolist() == [[6, 0], [0, 12]]
    assert [part.tolist() for part in tc.vjp(tc.square, x, v)] == [[1, 4], [2, 40]]
    assert [part.tolist() for part in tc.jvp(tc.square, x, v)] == [[1, 4], [2, 40]]
    assert [part.tolist() for part in tc.hvp(lambda x: (x**3).sum(), x, v)] == [9, [6, 120]]


def test_a_cell_calls_each_steps_own_closures() -> None:
    cell, weight = tc.Cell(), tc.parameter([2.0])

    def gradient(scale: float) -> float:
        with tc.Tape(cell) as tape:
            hooked = tc.hook(weight, lambda gradient: gradient * scale)
            rounded = tc.custom_gradient(hooked, tc.round, lambda inputs, outputs, seeds: tc.add(seeds[0], scale))
            return float(tape.gradient(tc.checkpoint(tc.mul, rounded, 3), weight)[0])

    assert [gradient(scale) for scale in (1.0, 2.0, 4.0)] == [4, 10, 28]
    assert cell.stats().reused == 2


def in_backward(wrap: Callable[[tc.Tensor], Any], x: tc.Tensor) -> None:
    with tc.Tape(tc.Cell()) as tape:
        tape.watch(x)
        tape.gradient(wrap(x).sum(), x)


CALLERS = [
    lambda function, x: tc.jit(function)(x),
    lambda function, x: tc.vmap(function)(x),
    lambda function, x: tc.grad(function)(x),
    lambda function, x: tc.checkpoint(function, x),
    lambda function, x: tc.optim.LBFGS([tc.parameter(x)]).step(function),
    lambda function, x: in_backward(lambda x: tc.hook(x, function), x),
    lambda function, x: in_backward(lambda x: tc.custom_gradient(x, tc.neg, function), x),
]


@pytest.mark.parametrize("caller", CALLERS)
def test_an_exception_comes_out_as_it_is_and_keeps_nothing(caller: Callable[..., object]) -> None:
    def interrupted(*arguments: object) -> None:
        raise KeyboardInterrupt("mine")

    array = np.ones(2)
    alive: list[Callable[[], object]] = [weakref.ref(array), weakref.ref(interrupted)]
    with pytest.raises(KeyboardInterrupt, match="mine"):
        caller(interrupted, tc.from_dlpack(array))
    del array, interrupted
    gc.collect()
    assert [each() for each in alive] == [None, None]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_result_that_is_no_tensor_is_an_error(caller: Callable[..., object]) -> None:
    with pytest.raises(TypeError):
        caller(lambda *arguments: 1.5, tc.ones(2))


def test_jit_follows_a_captured_length_and_stays_interruptible() -> None:
    length = tc.tensor(2)
    interrupts: list[type[BaseException]] = []

    @tc.jit
    def counted(x: tc.Tensor) -> tc.Tensor:
        if interrupts:
            raise interrupts.pop()
        return x * tc.arange(length).size(0)

    for count in (2, 3, 4):
        length.copy_from(count)
        assert counted(tc.ones(1)).item() == count
    length.copy_from(5)
    interrupts.append(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        counted(tc.ones(1))


def test_asking_about_a_tensor_reads_no_element() -> None:
    w, traces = tc.parameter(tc.ones(2)), []

    @tc.jit
    def scaled(x: tc.Tensor) -> tc.Tensor:
        traces.append((x.is_contiguous(), w.is_trainable()))
        return x * w

    for value in (2, 3):
        w.copy_from(value)
        assert scaled(tc.ones(2)).tolist() == [value, value]
    assert traces == [(False, True)]


def test_jitted_methods_of_one_name_stay_apart() -> None:
    def times(factor: int) -> Callable[[object, tc.Tensor], tc.Tensor]:
        def scaled(_: object, x: tc.Tensor) -> tc.Tensor:
            return x * factor

        return tc.jit(scaled)

    class Scales:
        twice = times(2)
        thrice = times(3)

    scales = Scales()
    assert [scales.twice(tc.ones(1)).item(), scales.thrice(tc.ones(1)).item()] == [2, 3]


def test_vmap_leaves_no_array_whole_unasked() -> None:
    def dot(a: tc.Tensor, b: tc.Tensor) -> tc.Tensor:
        return (a * b).sum()

    with pytest.raises(TypeError, match="vmap maps must be tensors"):
        tc.vmap(dot)(tc.ones(3, 2), np.ones((3, 2), np.float32))
    assert tc.vmap(dot, (0, None))(tc.ones(3, 2), np.ones(2, np.float32)).tolist() == [2, 2, 2]
