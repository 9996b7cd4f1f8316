"""Memory layouts that select numpy's fastest loops."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from mlincomplete.numerics.arrays import Array

CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike, fill_value: float | None = None) -> Array:
    """Return an array aligned to a cache line, for fast SIMD loads. It is uninitialised if `fill_value` is None."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    array = buffer[start : start + byte_count].view(dtype).reshape(shape)
    if fill_value is not None:
        array.fill(fill_value)
    return array


@lru_cache(maxsize=16)
def get_constant_row(length: int, dtype: DTypeLike, fill_value: float) -> Array:
    """Return a cached, read-only (1, length) array. `np.maximum` is twice as fast with it as with a scalar."""
    row = allocate_aligned((1, length), dtype, fill_value)
    row.flags.writeable = False
    return row


def take_rows(matrix: Array, row_indices: Array) -> Array:
    """Return `matrix[..., row_indices, :]` in C order."""
    # `take` is faster than indexing, but first copies the whole of a matrix that is not C-contiguous.
    return (
        matrix.take(row_indices, axis=-2)
        if matrix.flags.c_contiguous
        else np.ascontiguousarray(matrix[..., row_indices, :])
    )
