#!/usr/bin/env python3
"""Writes tables of ten columns of numbers, and times their way into one float32 array in Topcell and in pandas.

It needs pandas and a Release build. Each time is the least of three.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FORMATS = {"Two decimals": "%.2f", "Six decimals": "%.6f", "All 17 digits": "%.17g"}


def time_pandas(path: Path) -> tuple[float, float]:
    """The seconds, and the sum of the numbers."""
    start = time.perf_counter()
    numbers = pd.read_csv(path).to_numpy(np.float32)
    return time.perf_counter() - start, float(numbers.sum(dtype=np.float64))


def time_topcell(program: Path, path: Path) -> tuple[float, float]:
    seconds, total = subprocess.check_output([program, "table", path]).split()
    return float(seconds), float(total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/topcell_data_speed"))
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    numbers = np.random.default_rng(0).normal(50, 100, (options.rows, 10))
    print("| Numbers | File, MB | Topcell, s | pandas, s | Ratio |")
    print("| --- | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "table.csv"
        for name, form in FORMATS.items():
            np.savetxt(path, numbers, form, ",", header=",".join("abcdefghij"), comments="")
            ours, our_sum = min(time_topcell(options.program, path) for _ in range(3))
            theirs, their_sum = min(time_pandas(path) for _ in range(3))
            np.testing.assert_allclose(our_sum, their_sum, rtol=1e-9)
            times = f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.2f}"
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {times} |", flush=True)


if __name__ == "__main__":
    main()
