"""How many pooling windows meet in one cell."""

from __future__ import annotations

from math import gcd


def windows_per_cell(kernel: int, stride: int, dilation: int = 1) -> int:
    """The most windows that share a cell along one axis of a long input. Multiply over the axes."""
    # Torch rejects these, but source code can hold them.
    if min(kernel, stride, dilation) < 1:
        return 1
    period = stride // gcd(stride, dilation)
    return -(-kernel // period)
