#!/usr/bin/env python3
"""Exports three models with random weights, and times their forward pass in Topcell and in ONNX Runtime.

It needs torch, torchvision, transformers, onnxscript and onnxruntime, and a Release build with TOPCELL_ONNX.
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torchvision
import transformers

Export = tuple[Any, dict[str, Any]]


def image_model(name: str, batch: int) -> Export:
    model = torchvision.models.get_model(name)
    # With fresh statistics the exporter would drop each convolution's bias, and the activations would vanish.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model(torch.randn(2, 3, 224, 224))
    return model, {"x": torch.randn(batch, 3, 224, 224)}


def bert(batch: int) -> Export:
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=6))
    ids = torch.randint(model.config.vocab_size, (batch, 128))
    return model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


MODELS: dict[str, Callable[[int], Export]] = {
    "ResNet-18": lambda batch: image_model("resnet18", batch),
    "MobileNetV3": lambda batch: image_model("mobilenet_v3_large", batch),
    "BERT, 6 layers": bert,
}


def export(name: str, batch: int, folder: Path) -> None:
    """Writes model.onnx and inputs.npz, unless an earlier run has."""
    if (folder / "inputs.npz").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, inputs = MODELS[name](batch)
    torch.onnx.export(model.eval(), (), folder / "model.onnx", kwargs=inputs, verbose=False)
    np.savez(folder / "inputs.npz", **{key: value.numpy() for key, value in inputs.items()})


def time_onnx_runtime(folder: Path, threads: int) -> tuple[float, Any]:
    """The median in milliseconds, taken as bench/onnx_forward.cc takes it, and the first output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    inputs = dict(np.load(folder / "inputs.npz"))
    session.run(None, inputs)
    output = session.run(None, inputs)[0]
    times = []
    end = time.perf_counter() + 1.5
    while (start := time.perf_counter()) < end:
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), output


def time_topcell(program: Path, folder: Path, threads: int) -> tuple[dict[str, float], Any]:
    command = [program, folder / "model.onnx", folder / "inputs.npz", folder / "output.npy"]
    printed = subprocess.check_output(command, env=os.environ | {"TOPCELL_THREADS": str(threads)})
    return json.loads(printed), np.load(folder / "output.npy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/topcell_onnx_forward"))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--keep", type=Path, help="a folder in which the exported models stay for the next run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: (options.keep or Path(scratch)) / f"{i}-{options.batch}" for i, name in enumerate(MODELS)}
        for name, folder in folders.items():
            export(name, options.batch, folder)
        print("| Model | Threads | Topcell, ms | With `jit`, ms | ONNX Runtime, ms | Relative difference of outputs |")
        print("|---|---|---|---|---|---|")
        for name, folder in folders.items():
            for threads in options.threads:
                ours, our_output = time_topcell(options.program, folder, threads)
                theirs, their_output = time_onnx_runtime(folder, threads)
                difference = np.abs(our_output - their_output).max() / np.abs(their_output).max()
                times = f"{ours['eager']:.1f} | {ours['jit']:.1f} | {theirs:.1f}"
                print(f"| {name} | {threads} | {times} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
