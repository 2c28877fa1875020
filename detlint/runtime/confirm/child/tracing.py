"""Trace a model by the cheapest means that is faithful to it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from detlint.errors import DetlintError
from detlint.runtime.confirm.child.places import Places
from detlint.runtime.confirm.child.recorder import Call, Recorder
from detlint.runtime.confirm.child.state import remember_attributes
from detlint.runtime.confirm.child.symbolic import SymbolicGraph, Untraceable
from detlint.runtime.confirm.child.tensors import Arguments, describe, seed_everything, tensors_in


@dataclass(frozen=True)
class Trace:
    calls: list[Call]
    # Why the symbolic graph was not used, if it was not.
    fallback: str | None = None


def trace(model: nn.Module, arguments: Arguments, places: Places, keep_arguments: bool) -> Trace:
    def record(forward: Callable[[Arguments], object], inputs: Arguments) -> list[Call]:
        def run() -> object:
            outputs = forward(fresh)
            if not tensors_in(outputs):
                raise DetlintError("the model returns no tensor, so there is nothing to compare or differentiate")
            return outputs

        seed_everything()
        # Not leaves, which a model may not change in place.
        fresh = inputs.map(torch.clone)
        with places.following(model):
            return Recorder(places, keep_arguments).record(run)

    try:
        with places.following(model):
            graph = SymbolicGraph(model, arguments, places)
        if not keep_arguments:
            # The meta device costs no memory or time, but has no values for the conditions that read indices.
            restore = remember_attributes(model)
            try:
                with suppress(Exception):
                    _move_to_meta(model)
                    return Trace(record(graph.run, arguments.map(_on_meta)))
            finally:
                restore()
        return Trace(record(graph.run, arguments))
    except Untraceable as doubt:
        fallback = str(doubt)
    except (Exception, SystemExit) as error:
        # Only the type: the message may hold the address of a proxy.
        fallback = f"it raised {type(error).__name__}"

    shapes = ", ".join(map(describe, arguments.tensors())) or "its inputs"
    with places.reporting(f"running the model on {shapes}"):
        return Trace(record(lambda inputs: inputs.pass_to(model), arguments), fallback)


def _move_to_meta(model: nn.Module) -> None:
    """Replaces the tensors instead of changing them, so that `remember_attributes` can bring them back."""
    for module in model.modules():
        for name, parameter in module._parameters.items():
            if parameter is not None:
                module._parameters[name] = nn.Parameter(_on_meta(parameter), parameter.requires_grad)
        for name, buffer in module._buffers.items():
            if buffer is not None:
                module._buffers[name] = _on_meta(buffer)


def _on_meta(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, device="meta", requires_grad=tensor.requires_grad)
