"""What goes into the kernel scanner, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Reason = Literal["float", "slot", "overwrite"]


@dataclass(frozen=True)
class Atomic:
    """An order-dependent atomic. Lines and columns count from 1, in characters; `end_column` is one past the end."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    # As written at this place: `atomicAdd`, or the macro that expands to it.
    name: str
    # float: rounds in arrival order. slot: the returned value depends on arrival order. overwrite: one writer wins.
    reason: Reason
    # The enclosing kernel or device function.
    function: str | None
