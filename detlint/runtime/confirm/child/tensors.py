"""Find, copy, describe and compare the tensors inside arguments and results."""
# mypy: allow-untyped-calls

from __future__ import annotations

import ctypes
import hashlib
import random
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

SEED = 0


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def map(self, change: Callable[[Tensor], Any]) -> Arguments:
        """A tensor passed twice is changed once, because attention asks whether `query is key`."""
        changed: dict[int, Any] = {}

        def once(tensor: Tensor) -> Any:
            if id(tensor) not in changed:
                changed[id(tensor)] = change(tensor)
            return changed[id(tensor)]

        return Arguments(*tree_map_only(Tensor, once, (self.args, self.kwargs)))

    def copy(self) -> Arguments:
        """The same values, cut off from the graph and from later in-place changes."""
        return self.map(lambda tensor: tensor.detach().clone().requires_grad_(tensor.requires_grad))

    def tensors(self) -> list[Tensor]:
        return tensors_in((self.args, self.kwargs))

    def pass_to(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)


def tensors_in(value: object) -> list[Tensor]:
    """Looks through sequences, mappings and the attributes of objects such as dataclasses and distributions."""
    found: list[Tensor] = []
    seen: dict[int, object] = {}
    pending = [value]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, Mapping):
            pending.extend(reversed(list(item.values())))
        elif isinstance(item, (list, tuple)):
            pending.extend(reversed(item))
        elif not isinstance(item, (type, ModuleType, torch.nn.Module)):
            names = [*getattr(item, "__dict__", ()), *getattr(item, "__dataclass_fields__", ())]
            pending.extend(getattr(item, name, None) for name in reversed(names))
    return found


def seed_everything() -> None:
    torch.manual_seed(SEED)
    random.seed(SEED)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(SEED)


def run_backward(outputs: Iterable[Tensor]) -> None:
    """Random gradients, the same each time: ones would add up exactly in any order and hide every race."""
    roots = [tensor if tensor.layout == torch.strided else tensor.to_dense() for tensor in outputs if tensor.grad_fn]
    generator = torch.Generator().manual_seed(SEED)
    gradients = [
        torch.empty_like(root) if root.is_meta else torch.randn(root.shape, generator=generator).to(root)
        for root in roots
    ]
    if roots:
        torch.autograd.backward(roots, gradients)


def digest(tensors: Iterable[Tensor | None]) -> bytes:
    """Of the bytes, so that NaN equals NaN and the last bit counts."""
    summary = hashlib.sha256()
    for tensor in tensors:
        if tensor is None:
            continue
        dense = tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()
        dense = dense.cpu().resolve_conj().resolve_neg().contiguous()
        summary.update(repr(dense.shape).encode())
        if dense.numel():
            summary.update((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))
    return summary.digest()


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        shape = "nested" if value.is_nested else "x".join(map(str, value.shape))
        return f"{str(value.dtype).removeprefix('torch.')}[{shape}]"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, torch.device):
        return "device"
    # Any other repr may hold an address, which would differ from run to run.
    plain = value is None or isinstance(value, (int, float, complex, str, torch.dtype, torch.layout))
    return repr(value) if plain else type(value).__name__
