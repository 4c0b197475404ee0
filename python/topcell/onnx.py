"""Models in the ONNX format."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from topcell import _core
from topcell._cells import Spec, numbered
from topcell._files import Path, existing
from topcell._op_support import one_or_all
from topcell._tensors import Tensor, as_variable
from topcell.nn import Module

__all__ = ["Model", "load", "save"]


class Model(Module):
    """What `load` gives. Its `state()` has the file's names. `inputs` and `outputs` describe its call."""

    def __init__(self, handle: _core.Function) -> None:
        self._handle = handle
        self._initializers = {name: as_variable(value) for name, value in _core.onnx_initializers(handle).items()}
        described = json.loads(_core.onnx_describe(handle))
        self.inputs = {entry["name"]: Spec(entry["dtype"], entry["shape"]) for entry in described["inputs"]}
        self.outputs: list[str] = described["outputs"]

    def _members_in(self, attribute: str, value: object) -> Iterator[tuple[str, Tensor | Module]]:
        return ((name.removeprefix("_initializers."), member) for name, member in super()._members_in(attribute, value))

    def train(self, training: bool = True) -> None:
        super().train(training)
        _core.onnx_train(self._handle, training)

    def forward(self, *inputs: Tensor) -> Any:  # noqa: ANN401
        """Gives its only output, or a tuple of them."""
        return one_or_all(_core.function_call(self._handle, inputs))


def load(path: Path, *, outputs: Sequence[str] = (), without_head: bool = False, trained: Sequence[str] = ()) -> Model:
    """A model that gives `outputs` in place of its own, and trains the initializers `trained` in any case."""
    options = {"outputs": outputs or None, "without_head": without_head, "trained": trained or None}
    return Model(_core.onnx_load(existing(path), options))


def save(
    path: Path,
    model: Callable[..., Tensor | Sequence[Tensor]],
    inputs: Mapping[str, Spec] | None = None,
    *,
    outputs: Sequence[str] = (),
    external_data: bool = False,
) -> None:
    """Writes a loaded model with its present weights. Given `inputs` by name, it traces and writes any function."""
    options = {"outputs": outputs or None, "external_data": external_data}
    if inputs is not None:
        function = _core.function_create(lambda given: model(*given))
        named = dict(inputs)
        _core.onnx_export(path, function, named, numbered(named.values()), options)
    elif isinstance(model, Model):
        if outputs:
            raise TypeError("a loaded model keeps its outputs: choose them in `load`, or give `inputs` as well")
        _core.onnx_save(path, model._handle, {"external_data": external_data})
    else:
        raise TypeError('saving a function needs its inputs, such as {"x": Spec("float32", ["batch", 784])}')
