"""Find the row of the operator table that a traced operator falls under."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from detlint.catalogue.operators import Operator, operators
from detlint.runtime.confirm.child.settings import Settings
from detlint.runtime.confirm.child.tensors import Arguments, tensors_in


@dataclass(frozen=True)
class Use:
    """An operator with its concrete arguments, by name."""

    name: str
    overload: str
    values: dict[str, Any]
    # The torch function that the user's code called, and what it was given.
    function: str
    given: Arguments
    settings: Settings

    def __getitem__(self, name: str) -> Any:
        return self.values[name]


def table_name(op: Any) -> str:
    """`aten::scatter_add_` is listed as `scatter_add`."""
    name: str = op._schema.name
    return name.removeprefix("aten::").removesuffix("_")


def aten_values(op: Any, arguments: Arguments) -> dict[str, Any]:
    parameters = op._schema.arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    return {**defaults, **dict(zip(defaults, arguments.args, strict=False)), **arguments.kwargs}


def function_values(function: Callable[..., Any], arguments: Arguments) -> dict[str, Any]:
    if not inspect.isfunction(function):
        # Built-in functions have no signature to read; only attention's arguments are asked for.
        return {**dict(zip(("query", "key"), arguments.args, strict=False)), **arguments.kwargs}
    bound = inspect.signature(function).bind(*arguments.args, **arguments.kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


@cache
def rows_for_aten(name: str) -> tuple[Operator, ...]:
    return tuple(row for row in operators() if name in row.aten)


@cache
def rows_for_function(name: str) -> tuple[Operator, ...]:
    return tuple(row for row in operators() if name in row.calls)


def first_match(rows: tuple[Operator, ...], use: Use) -> Operator | None:
    def value(name: str) -> object:
        return PROPERTIES[name](use) if name in PROPERTIES else use.values.get(name)

    return next((row for row in rows if all(value(name) in wanted for name, wanted in row.traced_when.items())), None)


def _floating(use: Use) -> bool:
    dtype = use.values.get("dtype") or use["self"].dtype
    return bool(dtype.is_floating_point or dtype.is_complex)


def _cudnn_takes_ctc(use: Use) -> bool:
    scores: Tensor = use["log_probs"]
    if scores.is_cuda or len(use.given.args) < 4:
        return use.name == "_cudnn_ctc_loss"
    # The native operator gets converted targets, so look at the ones that the user passed.
    targets, frames, lengths = use.given.args[1:4]
    frames, lengths = (torch.as_tensor(sizes, device="cpu") for sizes in (frames, lengths))
    return bool(
        use.settings.cudnn_enabled
        and use["blank"] == 0
        and (scores.dtype, use.given.args[0].dim()) == (torch.float32, 3)
        and (targets.dtype, targets.dim()) == (torch.int32, 1)
        and targets.is_contiguous()
        and (frames == len(scores)).all()
        and ((lengths < 256) & (lengths <= frames)).all()
    )


def _cudnn_takes_grid(use: Use) -> bool:
    if use.name == "cudnn_grid_sampler" or use["input"].is_cuda:
        return use.name == "cudnn_grid_sampler"
    bilinear_with_zeros = (use["interpolation_mode"], use["padding_mode"]) == (0, 0)
    return bool(
        use.settings.cudnn_enabled and bilinear_with_zeros and use["align_corners"] and use["input"].shape[1] <= 1024
    )


# What `traced_when` can ask for besides the operator's own arguments.
PROPERTIES: dict[str, Callable[[Use], object]] = {
    "function": lambda use: use.function,
    "overload": lambda use: use.overload,
    "floating": _floating,
    "weighted": lambda use: use["weights"] is not None,
    "sparse": lambda use: any(tensor.layout != torch.strided for tensor in tensors_in(use.values)),
    "cudnn_ctc": _cudnn_takes_ctc,
    "cudnn_grid": _cudnn_takes_grid,
}
