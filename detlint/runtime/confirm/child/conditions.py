"""Whether an operator's CUDA kernel can vary for these shapes and indices.

Atomic adds start from zero, and (0 + a) + b equals (0 + b) + a exactly, so order shows only from three addends on.
A condition that reads values raises on the meta device, and the trace is then made again with real tensors.
"""
# mypy: allow-untyped-calls

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from detlint.catalogue.operators import Operator
from detlint.catalogue.releases import release_name
from detlint.catalogue.windows import windows_per_cell
from detlint.runtime.confirm.child.machine import RELEASE
from detlint.runtime.confirm.child.matching import Use

# The smallest sizes that vary are not established. These are meant to lie below them.
ATTENTION_BLOCK = 64
SCAN_BLOCK = 1024
# Stands in for the GPU's own number when there is none: an H100's.
MULTIPROCESSORS = 132


class Assessment(NamedTuple):
    varies: bool
    reason: str


def assess(row: Operator, use: Use) -> Assessment:
    """In the default mode."""
    if row.hazard == "never":
        on_cpu = "; it can vary on a CPU with several threads" if row.cpu_varies else ""
        return Assessment(False, row.effect + on_cpu)
    if not row.varies_in(RELEASE):
        return Assessment(False, f"does not vary in torch {release_name(RELEASE)}")
    if row.condition is None:
        return Assessment(True, row.effect)
    varies, detail = CONDITIONS[row.condition](use)
    if not varies:
        return Assessment(False, detail)
    return Assessment(True, f"{row.effect} ({detail})" if detail else row.effect)


def _addends(count: int) -> Assessment:
    if count >= 3:
        return Assessment(True, f"up to {count} values meet in one cell")
    return Assessment(False, f"at most {'two values meet' if count == 2 else 'one value lands'} in any cell")


def _per_axis(sizes: int | Sequence[int], axes: int) -> list[int]:
    listed = [sizes] if isinstance(sizes, int) else list(sizes)
    return listed * axes if len(listed) == 1 else listed


def _sliding_windows(use: Use) -> Assessment:
    settings = (use["kernel_size"], use["stride"] or use["kernel_size"], use["padding"], use.values.get("dilation", 1))
    shared = 1
    for size, kernel, stride, padding, dilation in zip(
        use["self"].shape[-3:], *(_per_axis(setting, 3) for setting in settings), strict=True
    ):
        room = size + 2 * padding - dilation * (kernel - 1) - 1
        windows = (room + (stride - 1) * use["ceil_mode"]) // stride + 1
        shared *= min(windows, windows_per_cell(kernel, stride, dilation))
    return _addends(shared)


def _average_windows(use: Use) -> Assessment:
    if set(_per_axis(use["stride"] or use["kernel_size"], 3)) == {1} and not any(_per_axis(use["padding"], 3)):
        return Assessment(False, "stride 1 without padding has a kernel of its own, without atomics")
    return _sliding_windows(use)


def _adaptive(use: Use) -> Assessment:
    data: Tensor = use["self"]
    channels_last = data.dim() == 4 and data.is_contiguous(memory_format=torch.channels_last)
    if use.name == "_adaptive_avg_pool2d" and channels_last and not data.is_contiguous():
        return Assessment(False, "the channels-last kernel has no atomics")
    axes = 3 if use.name.endswith("3d") else 2
    shared = 1
    for size, output in zip(data.shape[-axes:], _per_axis(use["output_size"], axes), strict=True):
        windows = (range(i * size // output, -(-(i + 1) * size // output)) for i in range(output))
        shared *= max(Counter(cell for window in windows for cell in window).values(), default=0)
    return _addends(shared)


def _fractional(use: Use) -> Assessment:
    axes = len(use["output_size"])
    shared = 1
    for size, kernel, output in zip(use["self"].shape[-axes:], use["kernel_size"], use["output_size"], strict=True):
        shortest_step = (size - kernel) // max(output - 1, 1)
        shared *= min(output, windows_per_cell(kernel, max(shortest_step, 1)))
    return _addends(shared)


def _unpool(use: Use) -> Assessment:
    axes = len(use["output_size"])
    values, indices = (use[name].flatten(-axes) for name in ("self", "indices"))
    written = values.new_zeros(*values.shape[:-1], prod(use["output_size"])).scatter(-1, indices, values)
    if written.gather(-1, indices).equal(values):
        return Assessment(False, "no index is given two different values with these inputs")
    return Assessment(True, "")


def _padded_axes(use: Use) -> list[tuple[int, int, int]]:
    """The size of each padded axis, and the padding before and after it."""
    padding = [max(width, 0) for width in use["padding"]]
    return list(zip(reversed(use["self"].shape), padding[::2], padding[1::2], strict=False))


def _reflect(use: Use) -> Assessment:
    def copies(size: int, before: int, after: int) -> int:
        strips_overlap = before > 0 and after > 0 and before + after >= size - 1
        return 1 + (before + after > 0) + strips_overlap

    return _addends(prod(copies(*axis) for axis in _padded_axes(use)))


def _replicate(use: Use) -> Assessment:
    axes = _padded_axes(use)
    return _addends(prod(1 + (before + after if size == 1 else max(before, after)) for size, before, after in axes))


def _most_repeats(indices: Tensor) -> int:
    return int(indices.unique(return_counts=True)[1].max()) if indices.numel() else 0


def _most_hits(use: Use) -> int:
    """How often the busiest element of `self` is addressed."""
    data: Tensor = use["self"]
    if not data.numel():
        return 0
    if "indices" in use.values:
        positions = torch.arange(data.numel(), device=data.device).view(data.shape)
        return _most_repeats(torch.ops.aten.index(positions, use["indices"]))
    index: Tensor = use["index"]
    if use.name.startswith(("scatter", "gather")) and index.numel():
        hits = torch.zeros(data.shape, dtype=torch.int32, device=data.device)
        return int(hits.scatter_add_(use["dim"], index.long(), hits.new_ones(()).expand(index.shape)).max())
    return _most_repeats(index % data.numel())


def _written(use: Use) -> Tensor:
    return next(use[name] for name in ("src", "source", "values") if name in use.values)  # type: ignore[no-any-return]


def _is_constant(values: Tensor) -> bool:
    return values.numel() <= 1 or bool((values == values.flatten()[0]).all())


def _with_these_indices(count: int) -> Assessment:
    varies, detail = _addends(count)
    return Assessment(varies, f"{detail} with these indices")


def _accumulate(use: Use) -> Assessment:
    data: Tensor = use["self"]
    if not (data.is_floating_point() or data.is_complex()):
        return Assessment(False, "integers combine exactly in any order")
    if _is_constant(_written(use)):
        return Assessment(False, "all the values are equal with these inputs, so their order cannot show")
    return _with_these_indices(_most_hits(use) + bool(data.any()))


def _overwrite(use: Use) -> Assessment:
    if _is_constant(_written(use)):
        return Assessment(False, "every writer has the same value with these inputs")
    writers = _most_hits(use)
    if writers > 1:
        return Assessment(True, f"up to {writers} writers to one cell with these indices")
    return Assessment(False, "no index repeats with these inputs")


def _pick(use: Use) -> Assessment:
    index: Tensor = use["index"]
    picks = index.shape[use["dim"]] if use.name == "gather" and index.dim() else index.numel()
    return _addends(picks) if picks < 3 else _with_these_indices(_most_hits(use))


def _bag_max(use: Use) -> Assessment:
    bags = use["offsets"].numel() - use["include_last_offset"]
    return _addends(bags) if bags < 3 else _with_these_indices(min(bags, _most_repeats(use["indices"])))


def _small_table(use: Use) -> Assessment:
    weight: Tensor = use["weight"]
    rows, lookups = len(weight), use["indices"].numel()
    processors = MULTIPROCESSORS
    if weight.is_cuda:
        processors = torch.cuda.get_device_properties(weight.device).multi_processor_count
    is_sorted = not use["sparse"] and (lookups > 3072 or use["scale_grad_by_freq"])
    if is_sorted and rows < 4 * processors and lookups > 30 * rows:
        return Assessment(True, f"{lookups} lookups in {rows} rows")
    return Assessment(False, f"{lookups} lookups in {rows} rows take a kernel without atomics")


def _ctc(use: Use) -> Assessment:
    frames, batch, classes = use["log_probs"].shape
    size = f"{frames} frames, batch {batch} and {classes} classes"
    if 2 * frames + 2.4 * batch + 0.2 * classes > 450:
        return Assessment(True, size)
    return Assessment(False, f"{size} take the kernel without atomics")


def _grid(use: Use) -> Assessment:
    if use["input" if "input" in use.values else "self"].requires_grad:
        return Assessment(True, "")
    return Assessment(False, "only the grid needs a gradient, and that one is stable")


def _flat_scan(use: Use) -> Assessment:
    data: Tensor = use["self"]
    dtype = use.values.get("dtype") or data.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        return Assessment(False, "integers combine exactly in any order")
    if data.numel() <= SCAN_BLOCK:
        return Assessment(False, f"{data.numel()} elements fit one block")
    if data.shape[use["dim"]] != data.numel():
        return Assessment(False, "batched scans have a fixed order")
    return Assessment(True, f"{data.numel()} elements")


def _tied(is_tied: Tensor) -> Assessment:
    return Assessment(True, "") if is_tied.any() else Assessment(False, "no values tie with these inputs")


def _ties(use: Use) -> Assessment:
    data, dim = use["self"], use["dim"]
    rank = [use["k"]] if use.name == "kthvalue" else []
    chosen = getattr(torch, use.name)(data, *rank, dim, keepdim=True).values
    return _tied((data == chosen).sum(dim) > 1)


def _topk(use: Use) -> Assessment:
    data, k = use["self"], use["k"]
    if k not in (64, 128, 256, 512, 1024) or use["dim"] not in (-1, data.dim() - 1):
        return Assessment(
            False, "the kernel that reorders ties is only for the last dimension and k of 64, 128 ... 1024"
        )
    leading = data.sort(descending=use["largest"]).values[..., : k + 1]
    return _tied(leading[..., 1:] == leading[..., :-1])


def _attention(use: Use) -> Assessment:
    key: Tensor = use["key"]
    if not use.settings.fuses_attention or key.dtype == torch.float64:
        return Assessment(False, "runs on the math backend")
    if key.is_nested:
        return Assessment(True, "")
    keys = key.shape[0 if use.name == "multi_head_attention_forward" else -2]
    if keys <= ATTENTION_BLOCK:
        return Assessment(False, f"{keys} keys fit one block")
    return Assessment(True, f"{keys} keys")


def _cudnn(use: Use) -> Assessment:
    return Assessment(True, "") if use.settings.cudnn_enabled else Assessment(False, "cuDNN is disabled")


def _convolution(use: Use) -> Assessment:
    if use.settings.cudnn_enabled and use.settings.cudnn_deterministic:
        return Assessment(False, "cudnn.deterministic is set")
    return _cudnn(use)


CONDITIONS: dict[str, Callable[[Use], Assessment]] = {
    "max-windows": _sliding_windows,
    "avg-windows": _average_windows,
    "adaptive": _adaptive,
    "fractional": _fractional,
    "unpool": _unpool,
    "reflect": _reflect,
    "replicate": _replicate,
    "accumulate": _accumulate,
    "overwrite": _overwrite,
    "pick": _pick,
    "bins": lambda use: _with_these_indices(_most_repeats(use["self"])),
    "bag-max": _bag_max,
    "small-table": _small_table,
    "ctc": _ctc,
    "grid": _grid,
    "flat-scan": _flat_scan,
    "ties": _ties,
    "topk": _topk,
    "attention": _attention,
    "cudnn": _cudnn,
    "convolution": _convolution,
}
