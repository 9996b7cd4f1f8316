"""Mini-batches of the rows of a dense or sparse matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlincomplete.nn.aligned_arrays import take_rows
from mlincomplete.numerics.arrays import Array, Matrix, SparseMatrix, is_sparse

MAX_COMPACT_FRACTION = 0.3  # batches expected to use a smaller fraction of the columns drop the unused ones
GATHER_ROW_COUNT = 4096  # sparse rows indexed per scipy call, to amortise its overhead


@dataclass(frozen=True, eq=False, slots=True)
class SparseBatch:
    """Sparse rows, and the transpose of the `columns` that hold their non-zeros (every column if None)."""

    matrix: SparseMatrix
    transposed: Any  # a csc_array whose buffers are replaced for each batch
    columns: Array | None


type Batch = Array | SparseBatch


class BatchLoader:
    """Splits `inputs`, (rows, inputs), into batches of `size` rows. Each batch invalidates the previous one."""

    def __init__(self, inputs: Matrix, size: int) -> None:
        self.inputs = inputs
        self.size = min(size, max(inputs.shape[0], 1))
        self.compacts_columns = (
            is_sparse(inputs) and _estimate_column_fraction(inputs, self.size) < MAX_COMPACT_FRACTION
        )
        self._batch_cache: dict[int, SparseBatch] = {}

    def iter_batches(self, order: Array) -> Iterator[tuple[Array, Batch]]:
        """Yield each batch's row indices and inputs, for the rows in `order`."""
        if not is_sparse(self.inputs):
            for row_indices in _iter_chunks(order, self.size):
                yield row_indices, take_rows(self.inputs, row_indices)
            return
        for chunk in _iter_chunks(order, self.size * max(1, GATHER_ROW_COUNT // self.size)):
            gathered = self.inputs[chunk]
            for start in range(0, len(chunk), self.size):
                yield chunk[start : start + self.size], self._build_sparse_batch(gathered, start)

    def _build_sparse_batch(self, gathered: SparseMatrix, start: int) -> SparseBatch:
        indptr = gathered.indptr[start : start + self.size + 1]
        values = gathered.data[indptr[0] : indptr[-1]]
        indices = gathered.indices[indptr[0] : indptr[-1]]
        indptr = indptr - indptr[0]
        row_count = len(indptr) - 1
        # scipy takes longer to validate a small matrix than to multiply it, so one matrix per shape is reused.
        if row_count not in self._batch_cache:
            self._batch_cache[row_count] = SparseBatch(gathered[:row_count], gathered[:row_count].T, None)
        batch = self._batch_cache[row_count]
        for matrix in (batch.matrix, batch.transposed):
            matrix.data = values
            matrix.indices = indices
            matrix.indptr = indptr
        if not self.compacts_columns:
            return batch
        columns, compact_indices = np.unique(indices, return_inverse=True)
        transposed = type(batch.transposed)(
            (values, compact_indices.astype(indptr.dtype), indptr), shape=(len(columns), row_count)
        )
        return SparseBatch(batch.matrix, transposed, columns)


def _estimate_column_fraction(inputs: SparseMatrix, batch_size: int) -> float:
    """Return the expected fraction of the columns that have a non-zero in a random batch."""
    row_count, column_count = inputs.shape
    zero_fractions = 1 - np.bincount(inputs.indices, minlength=column_count) / max(row_count, 1)
    return float(1 - np.sum(zero_fractions**batch_size) / max(column_count, 1))


def compute_gram_matrix(batch: Batch) -> Array:
    """Return the inner products of all pairs of rows of `batch`, (rows, rows)."""
    if isinstance(batch, np.ndarray):
        return batch @ batch.T.copy()  # the copy avoids numpy's slower symmetric (syrk) routine
    return (batch.matrix if batch.columns is None else batch.transposed.T) @ batch.transposed.toarray()


def _iter_chunks(order: Array, size: int) -> Iterator[Array]:
    return (order[start : start + size] for start in range(0, len(order), size))
