"""Optimizers. Their options go by name, and have PyTorch's defaults."""

import json
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from topcell import _core
from topcell._tapes import Gradients, as_tuple
from topcell._tensors import Tensor

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "SparseAdam", "clip_grad_norm", "clip_grad_value"]


class _Rule:
    _name: ClassVar[str]

    def __init__(self, parameters: Iterable[Tensor], **options: float) -> None:
        self._parameters = as_tuple(parameters)
        self._handle = _core.optimizer_create(self._name, self._parameters, options)

    def state(self) -> dict[str, Tensor]:
        """Its live tensors. Reading them saves it, and writing them restores it."""
        return _core.optimizer_state(self._handle)


class Optimizer(_Rule):
    """Updates groups of parameters from their gradients. Those that it is made with are group 0."""

    _group_count = 1

    def step(self, gradients: Gradients) -> None:
        """Skips the parameters that are frozen or were not reached."""
        _core.optimizer_apply(self._handle, _handle_of(gradients))

    def add_group(self, parameters: Iterable[Tensor], **options: float) -> None:
        """Adds parameters with options of their own. What is left out is what group 0 has now."""
        _core.optimizer_add_group(self._handle, parameters, options)
        self._group_count += 1

    def lr(self, group: int = 0) -> float:
        return _core.optimizer_lr(self._handle, group)

    def set_lr(self, lr: float, group: int | None = None) -> None:
        """Sets the learning rate of one group, or else of all."""
        for position in range(self._group_count) if group is None else [group]:
            _core.optimizer_set_lr(self._handle, position, lr)


class SGD(Optimizer):
    """Its options are `lr`, `momentum`, `dampening`, `weight_decay` and `nesterov`."""

    _name = "sgd"


class Adam(Optimizer):
    """Its options are `lr`, `beta1`, `beta2`, `eps` and `weight_decay`."""

    _name = "adam"


class AdamW(Optimizer):
    """Adam, whose `weight_decay` shrinks the parameters instead of adding to their gradients."""

    _name = "adamw"


class RMSprop(Optimizer):
    """Its options are `lr`, `alpha`, `eps`, `weight_decay`, `momentum` and `centered`."""

    _name = "rmsprop"


class SparseAdam(Optimizer):
    """Adam on only those rows of an embedding that a step used. Its options are `lr`, `beta1`, `beta2` and `eps`."""

    _name = "sparse_adam"


class LBFGS(_Rule):
    """Its options are `lr`, `max_iter`, `max_eval`, `tolerance_grad`, `tolerance_change` and `history_size`."""

    _name = "lbfgs"

    def step(self, objective: Callable[[], tuple[Tensor, Gradients]]) -> dict[str, Any]:
        """Minimises the loss that `objective` gives with its gradients. Gives `loss`, `iterations`, `stop` and more."""

        def evaluate(_: object) -> list[Tensor | None]:
            loss, gradients = objective()
            return [loss, *(gradients[value] if value.is_trainable() else None for value in self._parameters)]

        return dict(json.loads(_core.optimizer_minimize(self._handle, _core.function_create(evaluate))))


def _handle_of(gradients: Gradients) -> _core.Gradients:
    if not isinstance(gradients, Gradients):
        raise TypeError(f"expected what Tape.gradient gives, or Gradients(sources, values), not {type(gradients)}")
    return gradients._handle


def clip_grad_norm(gradients: Gradients, max_norm: float, norm_type: float = 2) -> float:
    """Scales the gradients so that their norm, as one vector, is at most `max_norm`. Gives the norm that they had."""
    norm = _core.clip_grad_norm(_handle_of(gradients), max_norm, norm_type)
    gradients._forget_values()
    return norm


def clip_grad_value(gradients: Gradients, clip_value: float) -> None:
    """Clamps each element to the range from `-clip_value` to `clip_value`."""
    _core.clip_grad_value(_handle_of(gradients), clip_value)
    gradients._forget_values()
