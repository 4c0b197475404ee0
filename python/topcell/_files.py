"""Files of tensors, and checkpoints."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from topcell import _core
from topcell._tensors import Tensor

__all__ = ["Checkpoint", "load_state", "read_metadata", "read_tensors", "write_tensors"]

Path = str | os.PathLike[str]


class SkippedNames(NamedTuple):
    missing: list[str]  # from the file
    extra: list[str]  # in the file


class HasState(Protocol):
    def state(self) -> Tensor | Mapping[str, Tensor]: ...


def existing(path: Path) -> Path:
    """Raises `FileNotFoundError` and its like, which the library's errors do not tell apart."""
    os.stat(path)
    return path


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors, `torch.save`, `.npz`, `.npy` or IDX file, or of a Hugging Face folder."""
    return _core.read_tensors(existing(path))


def read_metadata(path: Path) -> dict[str, str]:
    """The text that a safetensors file holds beside its tensors."""
    return dict(json.loads(_core.read_metadata(existing(path))))


def write_tensors(
    path: Path,
    tensors: Mapping[str, Tensor],
    *,
    metadata: Mapping[str, str] | None = None,
    compress: bool = False,
    shard_bytes: int | None = None,
) -> None:
    """Writes the format that the path ends in: `.safetensors`, `.pt`, `.npz`, `.npy`, or `/` for a folder."""
    texts = [text for pair in metadata.items() for text in pair] if metadata else None
    _core.write_tensors(path, dict(tensors), {"metadata": texts, "compress": compress, "shard_bytes": shard_bytes})


def load_state(targets: Mapping[str, Tensor], path: Path, *, strict: bool = True, prefix: str = "") -> SkippedNames:
    """Writes each tensor of a file into the target of its name: `load_state(net.state(), "net.pt")`."""
    skipped = json.loads(_core.load_state(existing(path), dict(targets), {"strict": strict, "prefix": prefix}))
    return SkippedNames(skipped["missing"], skipped["extra"])


class Checkpoint:
    """All that a run needs to go on with the same bits: `Checkpoint(model=net, optimizer=adam)`.

    A part is a tensor, or has a `state()`. The streams that `manual_seed` sets are saved too.
    """

    def __init__(self, **parts: Tensor | HasState) -> None:
        self._parts = parts

    def state(self) -> dict[str, Tensor]:
        """The live tensors, under the names that they have in the file."""
        tensors = {}
        for name, part in self._parts.items():
            state = part if isinstance(part, Tensor) else part.state()
            if isinstance(state, Tensor):
                tensors[name] = state
            else:
                tensors.update({f"{name}.{key}": value for key, value in state.items()})
        return tensors

    def save(self, path: Path) -> None:
        """Writes one safetensors file, whatever the path ends in."""
        _core.save_checkpoint(path, self.state())

    def load(self, path: Path) -> None:
        """Restores every part, or none if the file does not fit them."""
        _core.load_checkpoint(existing(path), self.state())
