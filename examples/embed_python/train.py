"""Tells two rings apart. Data and weights stay in NumPy's arrays, and the short last batch causes one rebuild.

/usr/bin/python3 examples/embed_python/train.py
"""

import eager
import numpy as np
from numpy.typing import NDArray


def rings(random: np.random.Generator, count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    labels = random.integers(0, 2, count)
    radius = 1 + labels + 0.15 * random.standard_normal(count)
    angle = random.uniform(0, 2 * np.pi, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), labels


def main() -> None:
    random = np.random.default_rng(0)
    points, labels = rings(random, 1000)
    arrays = [random.standard_normal((2, 16)), np.zeros(16), random.standard_normal((16, 2)) / 4]
    parameters = [eager.from_dlpack(array, requires_grad=True) for array in arrays]
    weight, bias, head = parameters
    adam = eager.Optimizer("adam", parameters, lr=0.03)

    def net(x: NDArray[np.float64]) -> eager.Tensor:
        hidden: eager.Tensor = (eager.from_dlpack(x) @ weight + bias).relu()
        return hidden @ head

    for _ in range(10):
        for first in range(0, len(points), 64):
            batch = slice(first, first + 64)
            adam.zero_grad()
            eager.cross_entropy(net(points[batch]), eager.from_dlpack(labels[batch])).backward()
            adam.step()

    unseen, truth = rings(random, 1000)
    with eager.no_grad():
        guesses = net(unseen).argmax(dim=1).numpy()
    by_numpy = (np.maximum(unseen @ arrays[0] + arrays[1], 0) @ arrays[2]).argmax(axis=1)
    print(eager.explain(), end="")
    print(f"test accuracy: {np.mean(guesses == truth):.3f}; from NumPy's own arrays: {np.mean(by_numpy == truth):.3f}")


if __name__ == "__main__":
    main()
