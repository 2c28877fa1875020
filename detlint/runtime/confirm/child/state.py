"""Put a model back as it was, so that every run starts from the same state."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def remember_attributes(model: nn.Module) -> Callable[[], None]:
    """Which object each attribute, parameter and buffer is, and what the lists and dicts among them hold."""
    containers = [
        container
        for module in model.modules()
        for container in (vars(module), *vars(module).values())
        if isinstance(container, (dict, list))
    ]
    copies = [list(each.items()) if isinstance(each, dict) else list(each) for each in containers]

    def restore() -> None:
        for container, contents in zip(containers, copies, strict=True):
            if isinstance(container, dict):
                container.clear()
                container.update(contents)
            else:
                container[:] = contents

    return restore


def remember_state(model: nn.Module) -> Callable[[], None]:
    """The attributes, and also the values of tensors and the states of generators that the model holds."""
    held = [*model.parameters(), *model.buffers(), *(v for module in model.modules() for v in vars(module).values())]
    steps = [remember_attributes(model), *filter(None, map(remember_value, held))]

    def restore() -> None:
        for step in steps:
            step()

    return restore


def remember_value(value: Any) -> Callable[[], object] | None:
    if isinstance(value, Tensor):
        # A layer that never ran is still lazy, and an expanded tensor cannot be written to.
        if nn.parameter.is_lazy(value) or value.layout != torch.strided or 0 in value.stride():
            return None
        return partial(value.data.copy_, value.detach().clone())
    if isinstance(value, torch.Generator):
        return partial(value.set_state, value.get_state())
    if type(value) is random.Random:
        return partial(value.setstate, value.getstate())
    if type(value).__module__.startswith("numpy.random"):
        if hasattr(value, "bit_generator"):
            return partial(setattr, value.bit_generator, "state", copy.deepcopy(value.bit_generator.state))
        if hasattr(value, "get_state"):
            return partial(value.set_state, value.get_state())
    return None
