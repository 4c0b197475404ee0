"""Runs examples/llama, whose path is the argument, on small folders of each kind that it takes."""

import json
import math
import random
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

Settings = dict[str, Any]

PROMPT = "5,9,2,40,17,33,8"
BASE: Settings = {
    "model_type": "llama",
    "vocab_size": 48,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 32,
    "rope_theta": 100.0,
}
SHORTER: Settings = {"factor": 4.0, "original_max_position_embeddings": 8}

# What each model changes of the base, and the ids that transformers 5.17 gives for it in float32.
MODELS: dict[str, tuple[Settings, str]] = {
    "plain": ({}, "23,30,43,1,46,43,46,12,12,18,46,43"),
    "tied": ({"tie_word_embeddings": True, "num_key_value_heads": 1}, "42,42,42,42,42,42,42,42,42,42,42,19"),
    "biases": ({"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}, "2,17,43,1,5,39,2,45,4,43,1,11"),
    "linear": ({"rope_scaling": {"type": "linear", "factor": 3.0}}, "30,13,38,1,30,30,30,30,30,22,22,22"),
    "dynamic": (
        {"rope_scaling": {"rope_type": "dynamic", "factor": 8.0}, "max_position_embeddings": 6},
        "23,30,13,26,13,18,23,13,37,13,30,34",
    ),
    "llama3": (
        {"rope_parameters": {"rope_type": "llama3", "low_freq_factor": 0.25, "high_freq_factor": 2.0, **SHORTER}},
        "30,13,33,23,13,17,13,0,2,17,34,17",
    ),
    "yarn": (
        {"model_type": "qwen2", "rope_parameters": {"rope_type": "yarn", "rope_theta": 20.0, **SHORTER}},
        "43,23,15,17,19,5,45,34,36,35,36,34",
    ),
    "qwen2": (
        {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1},
        "9,36,35,36,35,12,27,26,13,8,23,46",
    ),
    "mistral": ({"model_type": "mistral", "sliding_window": 9}, "23,30,43,27,1,43,12,15,1,14,18,43"),
}


def shapes_of(config: Settings) -> dict[str, list[int]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    queries, keys = (config[f"num_{kind}_heads"] * config["head_dim"] for kind in ("attention", "key_value"))
    attention = {"q": [queries, width], "k": [keys, width], "v": [keys, width], "o": [width, queries]}
    mlp = {"gate": [inner, width], "up": [inner, width], "down": [width, inner]}
    biased = ["q", "k", "v"] if config["model_type"] == "qwen2" else []
    biased += [*attention] if config.get("attention_bias") else []
    biased += [*mlp] if config.get("mlp_bias") else []
    shapes = {"model.embed_tokens.weight": [config["vocab_size"], width], "model.norm.weight": [width]}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = [config["vocab_size"], width]
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        shapes[f"{layer}.input_layernorm.weight"] = shapes[f"{layer}.post_attention_layernorm.weight"] = [width]
        for name, shape in (attention | mlp).items():
            projection = f"{layer}.{'mlp' if name in mlp else 'self_attn'}.{name}_proj"
            shapes[f"{projection}.weight"] = shape
            if name in biased:
                shapes[f"{projection}.bias"] = shape[:1]
    return shapes


def write_model(folder: Path, changes: Settings) -> None:
    """Its weights are seeded sixteenths, which every floating dtype holds."""
    config, draws = BASE | changes, random.Random(1)
    header: Settings = {}
    data = b""
    for name, shape in shapes_of(config).items():
        values = [
            (name.endswith("norm.weight") * 16 + int(draws.random() * 17) - 8) / 16 for _ in range(math.prod(shape))
        ]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(config))


class Llama(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_model(self.folder, {})

    def printed(self, *flags: str | Path, status: int = 0) -> str:
        done = subprocess.run([sys.argv[1], self.folder, *flags], capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else done.stdout

    def ids(self, *flags: str | Path) -> str:
        return self.printed("--ids", PROMPT, *flags).splitlines()[-1]

    def test_each_kind_of_model_gives_the_ids_of_transformers(self) -> None:
        for name, (changes, expected) in MODELS.items():
            with self.subTest(name):
                write_model(self.folder, changes)
                self.assertEqual(self.ids("--new", "12"), expected)

    def test_half_precision_gives_the_same_ids_where_they_are_clear(self) -> None:
        for changes in ({"dtype": "bfloat16"}, {"torch_dtype": "float16"}):
            write_model(self.folder, changes)
            self.assertEqual(self.ids("--new", "12"), MODELS["plain"][1])

    def test_without_a_count_it_goes_to_the_end_of_the_text_or_the_context(self) -> None:
        self.assertEqual(len(f"{PROMPT},{self.ids()}".split(",")), BASE["max_position_embeddings"])
        ids = MODELS["plain"][1].split(",")
        (self.folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [99, int(ids[3])]}))
        self.assertEqual(self.ids().split(","), ids[: ids.index(ids[3]) + 1])
        self.assertEqual(self.ids("--new", "12").split(","), ids)

    def test_adapters_learn_sequences_of_changing_length_and_are_saved(self) -> None:
        wanted, lines, adapters = "1,2,3,4", self.folder / "ids.txt", self.folder / "adapters.pt"
        lines.write_text(f"{PROMPT},{wanted}\n\n7 7 6 6 5\n10, 11, 12\n")
        for dtype in ("float32", "bfloat16"):
            flags = ["--dtype", dtype, "--epochs", "150", "--lr", "0.004"]
            printed = self.printed("--finetune", lines, "--save", adapters, *flags)
            losses = [float(loss) for loss in re.findall(r"loss ([0-9.]+)", printed)]
            self.assertLess(losses[-1], losses[0] / 4)
            self.assertIn("450 steps, 1 recorded, 1 rebuilt, 448 reused", printed)
            self.assertEqual(self.ids("--new", "4", "--adapters", adapters), wanted)

    def test_ids_are_read_as_people_save_them(self) -> None:
        lines, losses = self.folder / "ids.txt", set()
        for text in ("5 9 2\n7 6\n", "5,9,2\r7,6", "\ufeff5\t9\t2\r\n\r\n7\t6\r\n", "[5, 9, 2]\r\n[7, 6]\r\n"):
            lines.write_bytes(text.encode())
            losses.add(tuple(re.findall(r"loss ([0-9.]+)", self.printed("--finetune", lines))))
        self.assertEqual([len(epochs) for epochs in losses], [3])
        lines.write_bytes(b"5 9\r\n\r\n7;6\r\n")
        self.assertRegex(self.printed("--finetune", lines, status=1), "ids.txt:3: .* but one is '7;6'")

    def test_a_bad_place_for_the_adapters_is_refused_before_training(self) -> None:
        places = {"": "must end in", "a": "must end in", "no/a.pt": "no folder", "model.safetensors": "own weights"}
        for name, cause in places.items():
            self.assertIn(cause, self.printed("--finetune", "absent", "--save", f"{self.folder}/{name}", status=1))

    def test_bad_input_is_named(self) -> None:
        for ids in ("48", "-1", "1,x", "1.5", "9" * 30):
            self.assertIn("--ids: each id must be", self.printed(f"--ids={ids}", status=1))
        faults: list[tuple[Settings, str]] = [
            ({"model_type": "gpt2"}, "config.json: the model type is 'gpt2'"),
            ({"rope_scaling": {"rope_type": "longrope"}}, "'longrope' is not supported"),
            ({"num_attention_heads": 0}, "num_attention_heads must be"),
            ({"num_hidden_layers": 3}, "lacks the weight model.layers.2."),
            ({"num_hidden_layers": 1}, "has the unknown weight model.layers.1."),
        ]
        for changes, cause in faults:
            (self.folder / "config.json").write_text(json.dumps(BASE | changes))
            self.assertIn(cause, self.printed("--ids", "1", status=1))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
