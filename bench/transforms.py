#!/usr/bin/env python3
"""Times a Jacobian, per-sample gradients and a Hessian in Topcell and in torch.func, on one thread.

It needs torch, and a Release build. transforms.cc has the same functions.
"""

import argparse
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, func
from torch.nn.functional import linear, mse_loss

Case = Callable[[], list[Tensor]]


def waves(shape: list[int], rate: float) -> Tensor:
    return torch.sin(torch.arange(math.prod(shape), dtype=torch.float64) * rate).reshape(shape).float()


def fit_jacobian() -> Case:
    t, p = torch.linspace(0, 10, 2000), torch.tensor([3.0, 0.4, 2.0, 4.0, 0.6, 1.5, 7.0, 0.9])

    def curve(q: Tensor) -> Tensor:
        def peak(first: int) -> Tensor:
            return q[first] * torch.exp(-torch.square((t - q[first + 1]) / q[first + 2]))

        return q[0] * torch.exp(-q[1] * t) + peak(2) + peak(5)

    return lambda: [func.jacfwd(curve)(p)]


def per_sample_gradients() -> Case:
    weights = [waves([64, 16], 1.1) / 4, waves([64], 1.2) / 4, waves([64, 64], 1.3) / 8]
    weights += [waves([64], 1.4) / 8, waves([1, 64], 1.5) / 8, waves([1], 1.6)]
    x, y = waves([32, 16], 1.7), waves([32, 1], 1.8)

    def loss(w: list[Tensor], sample: Tensor, target: Tensor) -> Tensor:
        hidden = torch.tanh(linear(torch.tanh(linear(sample, w[0], w[1])), w[2], w[3]))
        return mse_loss(linear(hidden, w[4], w[5]), target)

    return lambda: list(func.vmap(func.grad(loss), in_dims=(None, 0, 0))(weights, x, y))


def rosenbrock(x: Tensor) -> Tensor:
    head = x[:-1]
    return torch.sum(100 * torch.square(x[1:] - torch.square(head)) + torch.square(1 - head))


def rosenbrock_hessians() -> list[Case]:
    x = waves([100], 1.1)
    return [lambda: [func.hessian(rosenbrock)(x)], lambda: [func.jacrev(func.grad(rosenbrock))(x)]]


def microseconds(case: Case) -> float:
    times = []
    for _ in range(50):
        start = time.perf_counter()
        case()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def compare(program: Path, name: str, ways: list[Case], rounds: int) -> None:
    """PyTorch gets the fastest of its ways. The two libraries take turns, and must agree on the result."""
    squares = sum(float(result.double().square().sum()) for result in ways[0]())
    ours, theirs = [], []
    for _ in range(rounds):
        printed = subprocess.check_output([program, name], env=os.environ | {"TOPCELL_THREADS": "1"}, text=True)
        took, our_squares = map(float, printed.split())
        if not math.isclose(our_squares, squares, rel_tol=1e-4):
            raise SystemExit(f"{name}: the sums of squares differ: {our_squares} and {squares}")
        ours.append(took)
        theirs.append(min(map(microseconds, ways)))
    ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
    print(f"| {name} | {statistics.median(ours):.0f} µs | {statistics.median(theirs):.0f} µs | {ratio:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/topcell_transforms"))
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cases = {
        "jacfwd": [fit_jacobian()],
        "jacobian": [fit_jacobian()],
        "per_sample": [per_sample_gradients()],
        "hessian": rosenbrock_hessians(),
    }
    print("| Case | Topcell | torch.func | Times as fast |\n|---|---|---|---|")
    for name, ways in cases.items():
        compare(options.program, name, ways, options.rounds)


if __name__ == "__main__":
    main()
