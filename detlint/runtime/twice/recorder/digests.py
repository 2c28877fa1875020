"""Digests of a tensor's bytes, sensitive to their order.

SHA-1 alone would take longer than the training step. So a large tensor is first laid out as tables of 64-bit words and
reduced to their exact row and column sums, and those are hashed. Any change to three words or fewer alters a sum, as
does any swap. More changes go unseen only if they cancel in every row and every column at once; the tables have prime
sides so that they do not line up with the tensor's own rows.
"""

from __future__ import annotations

import ctypes
import hashlib
from typing import Any

import torch

from .log import ANYTHING

_COLUMNS = 1021
# With this many rows a table is just under the size at which torch starts its thread pool. Starting it would make a
# later fork of the program hang.
_ROWS = 31
_ROW_BYTES = 8 * _COLUMNS
_HASH_DIRECTLY_BELOW = 6 * _ROW_BYTES
_TABLES_AT_ONCE = 24


def digest_bytes(data: Any) -> int:
    return _as_number(hashlib.sha1(data, usedforsecurity=False))


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """The memory behind an ordinary tensor; None for sparse, meta, fake and wrapper tensors, and for empty ones."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta or _is_wrapper(tensor):
        return None
    try:
        storage = tensor.untyped_storage()
        return storage if storage.data_ptr() else None
    except RuntimeError:
        return None


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the elements fill one stretch of memory, in any order of dimensions."""
    if tensor.is_contiguous():
        return True
    expected = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):  # noqa: B905 (Python 3.9)
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True


def digest_tensor(tensor: torch.Tensor, storage: torch.UntypedStorage | None) -> int:
    if storage is None:
        parts = _parts(tensor)
        return hash(tuple(digest_tensor(part, storage_of(part)) for part in parts)) if parts else ANYTHING
    width = tensor.element_size()
    start = int(tensor.storage_offset()) * width
    if not tensor.numel():
        return ANYTHING
    if is_dense(tensor):
        return digest_storage(storage, start, tensor.numel() * width)
    if tensor.is_quantized:
        return digest_tensor(plain := tensor.int_repr(), storage_of(plain))
    # An expanded dimension repeats the same memory.
    shape = [size if stride else 1 for size, stride in zip(tensor.shape, tensor.stride())]  # noqa: B905
    packed = tensor.detach().as_strided(shape, tensor.stride()).contiguous()
    return digest_storage(packed.untyped_storage(), int(packed.storage_offset()) * width, packed.numel() * width)


def digest_storage(storage: torch.UntypedStorage, start: int, size: int) -> int:
    if start + size > storage.nbytes():
        # Sharding libraries shrink a storage under its tensor.
        return ANYTHING
    on_cpu = storage.device.type == "cpu"
    if on_cpu and size < _HASH_DIRECTLY_BELOW:
        return digest_bytes(_memory(storage.data_ptr() + start, size))
    data = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, start, (size,), (1,))
    hasher = hashlib.sha1(usedforsecurity=False)
    summed = size - size % _ROW_BYTES if size >= _HASH_DIRECTLY_BELOW else 0
    stretch = _TABLES_AT_ONCE * _ROWS * _ROW_BYTES
    for begin in range(0, summed, stretch):
        piece = data[begin : min(begin + stretch, summed)]
        rows = (piece.clone() if start % 8 else piece).view(torch.int64).view(-1, _COLUMNS)
        tables = rows.split_with_sizes(_table_heights(len(rows))) if on_cpu else (rows,)
        _feed(hasher, torch.cat([sums for table in tables for sums in (table.sum(0), table.sum(1))]))
    _feed(hasher, data[summed:])
    return _as_number(hasher)


def _table_heights(rows: int) -> list[int]:
    return [min(_ROWS, rows - first) for first in range(0, rows, _ROWS)]


def _feed(hasher: Any, flat: torch.Tensor) -> None:
    if flat.numel():
        flat = flat.cpu()
        hasher.update(_memory(flat.data_ptr(), flat.numel() * flat.element_size()))


# ctypes keeps a class for each array length, so there is just one, sliced as needed.
_Span = ctypes.c_char * (1 << 30)


def _memory(address: int, size: int) -> memoryview:
    return memoryview(_Span.from_address(address))[:size]


def _as_number(hasher: Any) -> int:
    return int.from_bytes(hasher.digest()[:8], "little", signed=True) or 1


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def _parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The ordinary tensors that hold the values of one with a special layout."""
    if tensor.is_meta or _is_wrapper(tensor):
        return []
    if tensor.is_nested:
        return list(tensor.detach().unbind())
    if tensor.is_mkldnn:
        return [tensor.detach().to_dense()]
    if tensor.layout is torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.detach().values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.detach().values()]
    return []
