"""The best threshold of each numeric column. Columns are ranked once, so a node sorts only integer ranks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlincomplete.numerics.arrays import Array, SparseMatrix, iter_row_blocks

MIN_LEAF_WEIGHT = 2.0
WEIGHT_TOLERANCE = 1e-5  # for rounding error in weight comparisons
BLOCK_CELL_COUNT = 1 << 16  # cells per block, so that temporary arrays fit in the CPU cache
_SIGNS = np.array([-1, -1, 1, 1, -1, -1], np.float32)


class SplitCandidates(NamedTuple):
    """One binary split for each of `columns`.

    side_weights, known_weights: (2, columns), the positive and total weight on one side, and on both sides.
    candidate_counts: the number of allowed thresholds; 0 if the column has no split.
    lower_values: the largest value on the lower side.
    """

    columns: Array
    side_weights: Array
    known_weights: Array
    candidate_counts: Array
    lower_values: Array


def compute_x_log_x(weights: Array) -> Array:
    """Compute x·ln(x) in place."""
    weights += 1e-30
    weights *= np.log(weights)
    return weights


def _compute_min_side_weight(known_weight: Array) -> Array:
    """Return the weight that each side of a threshold needs: 5% of `known_weight`, clipped to [2, 25]."""
    return np.minimum(np.maximum(known_weight * 0.05, MIN_LEAF_WEIGHT), 25) - WEIGHT_TOLERANCE


def _compute_conditional_entropy(lower_weights: Array, known_weights: Array) -> Array:
    """Return each threshold's conditional entropy multiplied by the weight, float32 (thresholds,).

    lower_weights, known_weights: (2, thresholds), the positive and total weight, below the threshold and overall.
    """
    sides = np.empty((3, 2, lower_weights.shape[1]), np.float32)
    sides[:2, 0] = lower_weights
    np.subtract(known_weights, sides[:2, 0], out=sides[:2, 1])
    np.subtract(sides[1], sides[0], out=sides[2])
    return _SIGNS @ compute_x_log_x(np.abs(sides, out=sides)).reshape(6, -1)


def _find_boundary_points(is_allowed: Array, is_positive: Array) -> Array:
    """Return the indices of the allowed thresholds that can minimise the entropy. Threshold i follows sorted row i.

    Entropy is concave along a run of one class (Fayyad and Irani), so a threshold between two rows of the same class
    cannot beat both adjacent thresholds. It is skipped if both are allowed.
    """
    is_interior = np.zeros(len(is_allowed), bool)
    np.logical_and(is_allowed[:-2], is_allowed[2:], out=is_interior[1:-1])
    is_interior[:-1] &= is_positive[:-1] == is_positive[1:]
    return (is_allowed > is_interior).nonzero()[0]


class DenseSplitter:
    """Each cell is a key with its rank in the high bits and its row in the low bits, so sorting keys sorts rows."""

    def __init__(self, values: Array, columns: Array) -> None:
        self._columns = columns
        self._values = np.ascontiguousarray(values[:, columns].T)
        row_count = len(values)
        row_bit_count = row_count.bit_length()
        order = self._values.argsort(axis=1)
        sorted_values = np.take_along_axis(self._values, order, axis=1)
        ranks = np.zeros(order.shape, np.int64)
        np.cumsum(sorted_values[:, 1:] != sorted_values[:, :-1], axis=1, out=ranks[:, 1:])
        ranks[np.isnan(sorted_values)] = row_count
        keys = np.empty(order.shape, np.uint32 if row_bit_count <= 16 else np.int64)
        np.put_along_axis(keys, order, ranks << row_bit_count | order, axis=1)
        self._keys = np.ascontiguousarray(keys.T)
        self._row_mask = (1 << row_bit_count) - 1
        self._missing_key = row_count << row_bit_count if np.isnan(sorted_values[:, -1]).any() else None

    def find_splits(self, rows: Array, class_weights: Array, weight: float) -> Iterator[SplitCandidates]:
        # The positive and total weights are summed at once, as the fixed-point low and high halves of an int64.
        unit = 2.0 ** (int(weight).bit_length() - 30)
        negative_units, positive_units = (class_weights * (1 / unit) + 0.5).astype(np.int64)
        packed_weights = np.empty(len(self._keys), np.int64)
        packed_weights[rows] = (negative_units + positive_units) << 32 | positive_units
        node_keys = self._keys.take(rows, axis=0).T
        for block in iter_row_blocks(len(self._columns), len(rows), BLOCK_CELL_COUNT):
            yield self._search_block(block, node_keys[block].copy(), packed_weights, unit)

    def _search_block(self, block: slice, keys: Array, packed_weights: Array, unit: float) -> SplitCandidates:
        """keys: (columns, rows), overwritten. packed_weights: int64 (table rows,), in multiples of `unit`."""
        column_count, row_count = keys.shape
        keys.sort()
        row_indices = keys & self._row_mask
        sums = packed_weights.take(row_indices)
        if self._missing_key is not None:
            sums *= keys < self._missing_key
        is_positive = sums.astype(np.uint32).ravel() > 0
        sums.cumsum(axis=1, out=sums)
        known_weights = _unpack_weights(sums[:, -1].copy()) * unit
        # With no missing value all columns have the same totals, and broadcasting one column is faster.
        totals = known_weights[:, :1] if self._missing_key is None else known_weights
        min_side_weight = _compute_min_side_weight(totals[1])
        lower_bound, upper_bound = np.array([min_side_weight, totals[1] - min_side_weight])[:, :, None] * (2**32 / unit)
        is_allowed = sums >= lower_bound.astype(np.int64)
        is_allowed &= sums <= upper_bound.astype(np.int64) | 0xFFFFFFFF
        keys ^= row_indices
        is_allowed.ravel()[:-1] &= keys.ravel()[1:] != keys.ravel()[:-1]

        points = _find_boundary_points(is_allowed.ravel(), is_positive)
        point_totals = (totals / unit).astype(np.float32)
        if self._missing_key is not None:
            point_totals = point_totals.take(points // row_count, axis=1)
        entropy = np.full(keys.shape, np.inf, np.float32)
        entropy.ravel()[points] = _compute_conditional_entropy(_unpack_weights(sums.take(points)), point_totals)
        column_indices = np.arange(column_count)
        best_points = entropy.argmin(axis=1) + column_indices * row_count
        return SplitCandidates(
            self._columns[block],
            _unpack_weights(sums.take(best_points)) * unit,
            known_weights,
            np.add.reduce(is_allowed.view(np.uint8), axis=1, dtype=np.uint32),
            self._values[block][column_indices, row_indices.take(best_points)],
        )


def _unpack_weights(packed_weights: Array) -> Array:
    """Return a view of the low and high halves of int64 (count,), as int32 (2, count)."""
    return packed_weights.view(np.int32).reshape(-1, 2).T


def locate_csr_entries(indptr: Array, rows: Array) -> tuple[Array, Array]:
    """Return the indices of the entries of `rows` in a CSR matrix with `indptr`, and each row's entry count."""
    row_starts = indptr[rows]
    entry_counts = indptr[rows + 1] - row_starts
    ends = entry_counts.cumsum()
    return np.arange(ends[-1]) + (row_starts + entry_counts - ends).repeat(entry_counts), entry_counts


class SparseSplitter:
    """Stored entries are ranked by column, then value. One extra entry per column represents all its zeros."""

    def __init__(self, values: SparseMatrix, columns: Array) -> None:
        matrix = values[:, columns]
        matrix.eliminate_zeros()
        entry_columns = np.concatenate([matrix.indices, np.arange(len(columns))])
        entry_values = np.concatenate([matrix.data, np.zeros(len(columns), np.float32)])
        order = np.lexsort((entry_values, entry_columns))
        self._ranks, self._zero_ranks = np.split(order.argsort(), [matrix.nnz])
        self._columns = columns
        self._indptr = matrix.indptr
        self._indices = matrix.indices.astype(np.intp)
        self._entry_columns = entry_columns[order]
        self._entry_values = entry_values[order]

    def find_splits(self, rows: Array, class_weights: Array, weight: float) -> Iterator[SplitCandidates]:
        entries, entry_counts = locate_csr_entries(self._indptr, rows)
        entry_columns = self._indices.take(entries)
        row_weights = np.array([class_weights[1], class_weights[0] + class_weights[1]])
        # One side of any threshold has only stored entries, which excludes most columns before anything is sorted.
        stored_weight = np.bincount(entry_columns, row_weights[1].repeat(entry_counts), len(self._columns))
        is_eligible = stored_weight >= _compute_min_side_weight(weight - stored_weight)
        eligible_entries = is_eligible.take(entry_columns).nonzero()[0]
        ranks = self._ranks[entries[eligible_entries]]
        valid_entries = np.flatnonzero(~np.isnan(self._entry_values[ranks]))
        if not len(valid_entries):
            return
        entry_weights = row_weights.take(entry_counts.cumsum().searchsorted(eligible_entries, "right"), axis=1)
        zero_columns = np.flatnonzero(is_eligible & (weight - stored_weight > WEIGHT_TOLERANCE))
        stored_positive_weight = np.bincount(entry_columns[eligible_entries], entry_weights[0], len(self._columns))
        zero_weights = np.array(
            [row_weights[0].sum() - stored_positive_weight[zero_columns], weight - stored_weight[zero_columns]]
        )
        ranks = np.concatenate([ranks[valid_entries], self._zero_ranks[zero_columns]])
        order = ranks.argsort()
        ranks = ranks[order]
        entry_weights = np.hstack([entry_weights.take(valid_entries, axis=1), zero_weights]).take(order, axis=1)

        entry_columns = self._entry_columns[ranks]
        entry_values = self._entry_values[ranks]
        column_starts = np.flatnonzero(np.diff(entry_columns, prepend=-1))
        lengths = np.diff(column_starts, append=len(entry_columns))
        left_weights = entry_weights.cumsum(axis=1)
        left_weights -= np.where(column_starts, left_weights[:, column_starts - 1], 0).repeat(lengths, axis=1)
        known_weights = left_weights[:, column_starts + lengths - 1]
        totals = known_weights.repeat(lengths, axis=1)
        is_allowed = np.minimum(left_weights[1], totals[1] - left_weights[1]) >= _compute_min_side_weight(totals[1])
        is_allowed[:-1] &= entry_values[1:] != entry_values[:-1]
        conditional_entropy = np.where(is_allowed, _compute_conditional_entropy(left_weights, totals), np.inf)
        minima = np.flatnonzero(
            conditional_entropy == np.minimum.reduceat(conditional_entropy, column_starts).repeat(lengths)
        )
        best_indices = minima[minima.searchsorted(column_starts)]
        candidate_counts = np.add.reduceat(is_allowed, column_starts, dtype=np.uint32)
        yield SplitCandidates(
            self._columns[entry_columns[column_starts]],
            left_weights[:, best_indices],
            known_weights,
            candidate_counts,
            entry_values[best_indices],
        )
