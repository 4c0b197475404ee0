"""Runs examples/finetune_c, and then once more on the model that it saved.

usage: finetune_c_test.py PROGRAM MODEL
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def losses_of(program: str, model: Path, data: Path, saved: Path) -> list[float]:
    """A sanitizer that finds a leak makes the program fail."""
    output = subprocess.check_output([program, str(model), str(data), str(saved)], text=True)
    print(output)
    assert "160 steps, 1 recorded, 0 rebuilt, 159 reused, 0 interpreted" in output
    return [float(loss) for loss in re.findall(r"loss \w+: (\S+)", output)]


def main() -> None:
    program, model = sys.argv[1:]
    x = np.random.default_rng(0).uniform(size=(250, 2)).astype(np.float32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = folder / "data.npz"
        np.savez(data, x=x, y=6 * x[:, :1] + x[:, 1:])
        before, after = losses_of(program, Path(model), data, folder / "tuned.onnx")
        assert after < before / 20
        assert losses_of(program, folder / "tuned.onnx", data, folder / "again.onnx")[0] == after


if __name__ == "__main__":
    main()
