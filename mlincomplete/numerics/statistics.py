"""Per-column statistics of the finite cells of a dense or sparse matrix."""

from dataclasses import dataclass

import numpy as np

from mlincomplete.numerics.arrays import Array, Matrix, SparseMatrix, is_sparse, iter_row_blocks


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """All float64 (columns,), and 0 for a column with no finite cell."""

    minimum: Array
    maximum: Array
    mean: Array
    standard_deviation: Array


def compute_column_statistics(matrix: Matrix) -> ColumnStatistics:
    """matrix: (rows, columns). The squares of its values must fit in float64."""
    return _compute_sparse_statistics(matrix) if is_sparse(matrix) else _compute_dense_statistics(matrix)


def compute_column_ranges(matrix: Matrix) -> tuple[Array, Array]:
    """Return the minimum and maximum finite value of each column, float64 (columns,)."""
    row_count, column_count = matrix.shape
    minimum = np.full(column_count, np.inf)
    maximum = np.full(column_count, -np.inf)
    if is_sparse(matrix):
        has_implicit_zero = np.bincount(matrix.indices, minlength=column_count) < row_count
        minimum[has_implicit_zero] = maximum[has_implicit_zero] = 0
        is_finite = np.isfinite(matrix.data)
        column_indices = matrix.indices[is_finite]
        values = matrix.data[is_finite].astype(np.float64, copy=False)
        np.minimum.at(minimum, column_indices, values)
        np.maximum.at(maximum, column_indices, values)
    else:
        for block in iter_row_blocks(row_count, column_count):
            cells = matrix[block]
            if np.isinf(cells).any():
                cells = np.where(np.isinf(cells), np.nan, cells)
            minimum = np.fmin(minimum, np.fmin.reduce(cells))
            maximum = np.fmax(maximum, np.fmax.reduce(cells))
    has_finite_cell = minimum <= maximum
    return np.where(has_finite_cell, minimum, 0), np.where(has_finite_cell, maximum, 0)


def _compute_dense_statistics(matrix: Array) -> ColumnStatistics:
    minimum, maximum = compute_column_ranges(matrix)
    counts, sums, squared_sums = np.zeros((3, matrix.shape[1]))
    for block in iter_row_blocks(len(matrix), matrix.shape[1], 1 << 17):
        shifted = matrix[block] - minimum
        is_missing = ~np.isfinite(shifted)
        shifted[is_missing] = 0
        counts += len(shifted) - (is_missing.sum(axis=0) if is_missing.any() else 0)
        sums += shifted.sum(axis=0)
        squared_sums += np.einsum("ij,ij->j", shifted, shifted)
    shifted_mean, standard_deviation = _compute_moments(counts, sums, squared_sums)
    return ColumnStatistics(minimum, maximum, minimum + shifted_mean, standard_deviation)


def _compute_sparse_statistics(matrix: SparseMatrix) -> ColumnStatistics:
    row_count, column_count = matrix.shape
    is_finite = np.isfinite(matrix.data)
    values = np.where(is_finite, matrix.data, 0).astype(np.float64)
    counts = row_count - np.bincount(matrix.indices[~is_finite], minlength=column_count)
    sums, squared_sums = (np.bincount(matrix.indices, terms, column_count) for terms in (values, values**2))
    return ColumnStatistics(*compute_column_ranges(matrix), *_compute_moments(counts, sums, squared_sums))


def _compute_moments(counts: Array, sums: Array, squared_sums: Array) -> tuple[Array, Array]:
    mean = sums / np.maximum(counts, 1)
    return mean, np.sqrt(np.maximum(squared_sums / np.maximum(counts, 1) - mean**2, 0))
