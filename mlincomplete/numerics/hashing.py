"""Row hashes that are equal for dense and sparse storage. They are stored in files, so they must never change."""

import numpy as np

from mlincomplete.numerics.arrays import Array, Matrix, is_sparse, iter_row_blocks


def hash_matrix_rows(matrix: Matrix, column_keys: Array | None = None) -> Array:
    """Return uint64 (rows,).

    column_keys: uint64 (columns,), odd, or 0 to exclude a column. By default they derive from the column index.
    """
    if column_keys is None:
        column_keys = mix_bits(np.arange(1, matrix.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes = np.zeros(matrix.shape[0], np.uint64)
    if is_sparse(matrix):
        for block in iter_row_blocks(len(hashes), matrix.nnz // max(len(hashes), 1)):
            indptr = matrix.indptr[block.start : block.stop + 1]
            cells = slice(indptr[0], indptr[-1])
            cumulative_sums = np.zeros(indptr[-1] - indptr[0] + 1, np.uint64)
            np.cumsum(_hash_cells(matrix.data[cells], column_keys[matrix.indices[cells]]), out=cumulative_sums[1:])
            hashes[block] = np.diff(cumulative_sums[indptr - indptr[0]])
        return hashes
    for block in iter_row_blocks(len(matrix), matrix.shape[1], 1 << 15):
        hashes[block] = _hash_cells(matrix[block], column_keys).sum(axis=1)
    return hashes


def mix_bits(bits: Array) -> Array:
    """Apply a xorshift-multiply mixer to uint64 values in place. Zero maps to zero."""
    bits ^= bits >> 29
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> 32
    return bits


def count_earlier_duplicates(hashes: Array) -> Array:
    """Return int (rows,): for each hash, the number of equal hashes at lower indices."""
    order = np.argsort(hashes, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - hashes[order].searchsorted(hashes[order])
    return counts


def _hash_cells(values: Array, column_keys: Array) -> Array:
    """A zero value or key hashes to zero, so the implicit zeros of a sparse row contribute nothing."""
    canonical = np.add(values, 0.0, dtype=np.float64)  # -0.0 becomes 0.0
    canonical[np.isnan(canonical)] = np.nan
    bits = canonical.view(np.uint64)
    bits ^= bits >> 32
    bits *= column_keys
    return mix_bits(bits)
