#!/usr/bin/env python3
"""Times training steps that are written in Python, beside PyTorch; and a new size, beside torch.compile and JAX.

It needs topcell, torch and jax. The workloads are those of bench/workloads.cc. A step computes the loss and its
gradient, and applies Adam with a learning rate of 0, so that every step does the same work. All run on one thread.
"""

import argparse
import itertools
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np
import numpy.typing as npt
import topcell
import torch

Array = npt.NDArray[np.float32]
Tensors = Sequence[Any]
Loss = Callable[[SimpleNamespace, Tensors, Tensors], Any]

TOPCELL_OPS = SimpleNamespace(tanh=topcell.tanh, linear=topcell.linear, mse_loss=topcell.mse_loss)
TORCH_OPS = SimpleNamespace(tanh=torch.tanh, linear=torch.nn.functional.linear, mse_loss=torch.nn.functional.mse_loss)
JAX_OPS = SimpleNamespace(
    tanh=jax.numpy.tanh, linear=lambda x, w, b: x @ w.T + b, mse_loss=lambda x, y: ((x - y) ** 2).mean()
)
RANDOM = np.random.default_rng(0)


class Workload(NamedTuple):
    loss: Loss
    weights: list[Array]
    batches: list[list[Array]]


class Trainer(NamedTuple):
    convert: Callable[[Array], Any]
    step: Callable[[Tensors], Any]  # gives the loss


def drawn(*shape: int, fan_in: int = 1) -> Array:
    return (RANDOM.uniform(-1, 1, shape) / math.sqrt(fan_in)).astype(np.float32)


def chain() -> Workload:
    def loss(ops: SimpleNamespace, weights: Tensors, batch: Tensors) -> object:
        (inner, outer), (state,) = weights, batch
        for _ in range(75):
            state = state + ops.tanh(state * inner) * outer
        return (state * state).mean()

    return Workload(loss, [drawn(16, fan_in=16), drawn(16, fan_in=16)], [[drawn(16)] for _ in range(16)])


def mlp_small() -> Workload:
    def loss(ops: SimpleNamespace, weights: Tensors, batch: Tensors) -> object:
        (w1, b1, w2, b2, w3, b3), (x, y) = weights, batch
        hidden = ops.tanh(ops.linear(ops.tanh(ops.linear(x, w1, b1)), w2, b2))
        return ops.mse_loss(ops.linear(hidden, w3, b3), y)

    weights = []
    for inputs, outputs in itertools.pairwise([16, 64, 64, 1]):
        weights += [drawn(outputs, inputs, fan_in=inputs), drawn(outputs, fan_in=inputs)]
    # No two batches have the same number of rows.
    return Workload(
        loss, weights, [[drawn(rows, 16), drawn(rows, 1)] for rows in RANDOM.permutation(range(8, 49))[:16]]
    )


def on_topcell(workload: Workload) -> Trainer:
    weights = [topcell.parameter(topcell.tensor(weight)) for weight in workload.weights]
    adam = topcell.optim.Adam(weights, lr=0)
    cell = topcell.Cell()

    def step(batch: Tensors) -> object:
        with topcell.Tape(cell, batch) as tape:
            loss = workload.loss(TOPCELL_OPS, weights, batch)
            adam.step(tape.gradient(loss, weights))
        return loss

    return Trainer(topcell.tensor, step)


def on_torch(workload: Workload, *, fused: bool | None = None, compiled: bool = False) -> Trainer:
    weights = [torch.tensor(weight, requires_grad=True) for weight in workload.weights]
    adam = torch.optim.Adam(weights, lr=0, fused=fused)
    loss_of = torch.compile(workload.loss) if compiled else workload.loss

    def step(batch: Tensors) -> object:
        adam.zero_grad()
        loss = loss_of(TORCH_OPS, weights, batch)
        loss.backward()
        adam.step()
        return loss

    return Trainer(torch.tensor, step)


def on_jax(workload: Workload) -> Trainer:
    def updated(weight: Array, mean: Array, square: Array, gradient: Array, lr: float) -> tuple[Any, Any, Any]:
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        return weight - lr * mean / (jax.numpy.sqrt(square) + 1e-8), mean, square

    def whole_step(state: list[tuple[Any, Any, Any]], batch: Tensors, lr: float) -> object:
        weights = [entry[0] for entry in state]
        loss, gradients = jax.value_and_grad(workload.loss, 1)(JAX_OPS, weights, batch)
        return loss, [updated(*entry, gradient, lr) for entry, gradient in zip(state, gradients, strict=True)]

    compiled = jax.jit(whole_step)
    state = jax.device_put([(weight, 0 * weight, 0 * weight) for weight in workload.weights])

    def step(batch: Tensors) -> object:
        loss, state[:] = compiled(state, batch, 0.0)
        return loss.block_until_ready()

    return Trainer(jax.device_put, step)


def one_pass(
    trainer: Trainer, workload: Workload, expected: list[float] | None = None
) -> tuple[list[float], list[float]]:
    """The seconds and the loss of each batch's step. It fails if the losses are not those expected."""
    seconds, losses = [], []
    for batch in [[trainer.convert(array) for array in arrays] for arrays in workload.batches]:
        start = time.perf_counter()
        loss = trainer.step(batch)
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    np.testing.assert_allclose(losses, expected or losses, rtol=1e-4)
    return seconds, losses


def print_steps(rounds: int) -> None:
    print("| Step, in µs | Topcell | PyTorch | Ratio | With a fused Adam | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for make in (chain, mlp_small):
        workload = make()
        trainers = [on_topcell(workload), on_torch(workload), on_torch(workload, fused=True)]
        losses = one_pass(trainers[0], workload)[1]
        # They take turns, since a machine's speed drifts.
        means = [[statistics.mean(one_pass(each, workload, losses)[0]) for each in trainers] for _ in range(rounds)]
        ours, plain, fused = 1e6 * np.median(means, axis=0)
        theirs = [f"{micros:,.0f} | {micros / ours:.1f}" for micros in (plain, fused)]
        print(f"| `{make.__name__}` | {ours:.1f} |", " | ".join(theirs), "|", flush=True)


def print_new_sizes() -> None:
    print("| `mlp_small`, in ms | First size | Second size | Each later size | A size seen before |")
    print("|---|--:|--:|--:|--:|")
    workload = mlp_small()
    trainers = {
        "Topcell": on_topcell(workload),
        "`torch.compile`": on_torch(workload, compiled=True),
        "`jax.jit`": on_jax(workload),
    }
    losses = None
    for name, trainer in trainers.items():
        (first, second, *later), losses = one_pass(trainer, workload, losses)
        figures = first, second, statistics.median(later), statistics.median(one_pass(trainer, workload)[0])
        print(f"| {name} |", " | ".join(f"{1e3 * seconds:,.3f}" for seconds in figures), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100, help="the passes over each workload's 16 batches")
    parser.add_argument("--no-new-sizes", action="store_true", help="leave out the second table, which compiles")
    arguments = parser.parse_args()
    # JAX has no setting for its threads, and goes by the cores that it may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    topcell.set_thread_count(1)
    torch.set_num_threads(1)
    print(f"Topcell {topcell.__version__}, PyTorch {torch.__version__}, JAX {jax.__version__}\n")
    print_steps(arguments.rounds)
    if not arguments.no_new_sizes:
        print()
        # An earlier run's kernels must not stand in for this one's.
        with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
            print_new_sizes()


if __name__ == "__main__":
    main()
