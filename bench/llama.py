#!/usr/bin/env python3
"""Gives the tokens a second and the peak memory of examples/llama beside those of transformers on PyTorch.

    PYTHON bench/llama.py [--program build/examples/llama] [--threads N]

PYTHON has torch and transformers. The model has SmolLM's 135 million parameters, drawn at random. Each run is a process
of its own, which loads the folder, reads a prompt and continues it greedily. A speed is the best of the rounds, and
covers the tokens after the first.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

DTYPES = ["float32", "bfloat16"]
PROMPT = [(37 * i + 5) % 49152 for i in range(32)]
NEW_TOKENS = 64
ROUNDS = 2


class Run(NamedTuple):
    tokens_a_second: float
    peak_megabytes: float
    ids: list[str]


def write_models(folder: Path) -> None:
    import torch
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config)
    for dtype in DTYPES:
        model.to(getattr(torch, dtype)).save_pretrained(folder / dtype)


def continue_in_pytorch(folder: Path) -> None:
    """Prints as examples/llama does. A plain loop spares PyTorch the bookkeeping of `generate`."""
    import torch
    import transformers

    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype="auto")
    for _ in range(ROUNDS):
        ids, cache, times = list(PROMPT), None, list[float]()
        with torch.inference_mode():
            for _ in range(NEW_TOKENS):
                unread = ids if cache is None else ids[-1:]
                output = model(torch.tensor([unread]), past_key_values=cache, logits_to_keep=1)
                cache = output.past_key_values
                ids.append(int(output.logits[0, -1].argmax()))
                times.append(time.perf_counter())
        print(f"continuation: {(NEW_TOKENS - 1) / (times[-1] - times[0]):.1f} tokens a second")
    print(*ids[len(PROMPT) :], sep=",")


def measure(command: list[str]) -> Run:
    """A child's peak starts from its parent's, which is why this process imports no torch."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"status {os.waitstatus_to_exitcode(status)} from {' '.join(command)}")
    speeds = [float(speed) for speed in re.findall(r"continuation: ([0-9.]+)", printed)]
    return Run(max(speeds), usage.ru_maxrss * 1024 / 1e6, printed.splitlines()[-1].split(","))


def compare(program: Path, threads: int) -> None:
    os.environ.update(TOPCELL_THREADS=str(threads), OMP_NUM_THREADS=str(threads))
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    print(f"Threads: {threads}. A prompt of {len(PROMPT)} tokens, and {NEW_TOKENS} new ones.\n")
    print("| Dtype | Weights, MB | Tokens a second | PyTorch's | Peak memory, MB | PyTorch's | First ids that agree |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, __file__, "--write", scratch], check=True)
        for dtype in DTYPES:
            folder = Path(scratch, dtype)
            command = [str(program), str(folder), "--ids", ",".join(map(str, PROMPT)), "--new", str(NEW_TOKENS)]
            ours = max(measure(command) for _ in range(ROUNDS))
            theirs = measure([sys.executable, __file__, "--pytorch", str(folder)])
            agreeing = next((i for i in range(NEW_TOKENS) if ours.ids[i] != theirs.ids[i]), NEW_TOKENS)
            print(
                f"| `{dtype}` | {(folder / 'model.safetensors').stat().st_size / 1e6:.0f} "
                f"| {ours.tokens_a_second:.1f} | {theirs.tokens_a_second:.1f} "
                f"| {ours.peak_megabytes:.0f} | {theirs.peak_megabytes:.0f} | {agreeing} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", type=Path, default=Path(__file__).resolve().parent.parent / "build/examples/llama")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--pytorch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write_models(options.write)
    elif options.pytorch:
        continue_in_pytorch(options.pytorch)
    else:
        compare(options.program, options.threads)


if __name__ == "__main__":
    main()
