"""Array types, and operations that accept dense and sparse matrices. Dense data never imports scipy."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeIs

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array, vstack

type Array = NDArray[Any]
type SparseMatrix = csr_array[Any, tuple[int, int]]
type Matrix = Array | SparseMatrix

# The states of an int8 label cell.
POSITIVE = 1
NEGATIVE = 0
UNKNOWN = -1


def is_sparse(matrix: Matrix) -> TypeIs[SparseMatrix]:
    return not isinstance(matrix, np.ndarray)


def to_dense(matrix: Matrix) -> Array:
    return matrix.toarray() if is_sparse(matrix) else matrix


def to_sparse(matrix: Matrix) -> SparseMatrix:
    return csr_array(matrix)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Concatenate `parts` along the row axis. The result is sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if not any(map(is_sparse, parts)):
        return np.concatenate([to_dense(part) for part in parts])
    return vstack([to_sparse(part) for part in parts], format="csr")


def iter_row_blocks(row_count: int, cells_per_row: int, max_cells: int = 1 << 20) -> Iterator[slice]:
    """Yield slices that cover `row_count` rows, each of about `max_cells` cells, to bound temporary arrays."""
    step = max(1, max_cells // max(1, cells_per_row))
    return (slice(start, min(start + step, row_count)) for start in range(0, row_count, step))


def multiply_sparse(left: SparseMatrix, right: SparseMatrix, max_terms: int = 1 << 20) -> Array:
    """Return `left @ right` as a dense array. Listing the terms and letting `toarray` sum them is faster than `@`."""
    term_counts = np.diff(right.indptr).take(left.indices)
    row_count = left.shape[0]
    if term_counts.sum() > max_terms and row_count > 1:
        halves = left[: row_count // 2], left[row_count // 2 :]
        return np.vstack([multiply_sparse(half, right, max_terms) for half in halves])
    terms = right[left.indices]
    if (left.data != 1).any():
        terms.data *= left.data.repeat(term_counts)
    return csr_array((terms.data, terms.indices, terms.indptr[left.indptr]), (row_count, right.shape[1])).toarray()


def replace_sparse_values(matrix: SparseMatrix, values: Array) -> SparseMatrix:
    """Return a matrix with the sparsity structure of `matrix` and these stored values, (nnz,)."""
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def scale_columns(values: Array, factors: Array) -> Array:
    """Return float32 `values` times `factors`, after padding its last axis with zeros to the length of `factors`."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, max(np.size(factors) - values.shape[-1], 0))]
    return (np.pad(values, padding) * factors).astype(np.float32)


def compute_squared_norms(rows: Matrix) -> Array:
    """Return the squared Euclidean norm of each row, (rows,). It avoids BLAS, so results do not depend on batching."""
    if is_sparse(rows):
        return replace_sparse_values(rows, rows.data**2) @ np.ones(rows.shape[1], np.float32)
    return np.einsum("ij,ij->i", rows, rows)
