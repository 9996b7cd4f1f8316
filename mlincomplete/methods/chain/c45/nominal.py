"""Class weights per value, for binary and nominal columns."""

import numpy as np
lazy from scipy import sparse

from mlincomplete.methods.chain.c45.splitters import (
    MIN_LEAF_WEIGHT,
    WEIGHT_TOLERANCE,
    SplitCandidates,
    compute_x_log_x,
    locate_csr_entries,
)
from mlincomplete.numerics.arrays import Array, Matrix, is_sparse

_POSITIVE_AND_TOTAL = np.array([[0.0, 1.0], [1.0, 1.0]])  # from the negative and positive weight


class NominalCounts:
    """An indicator matrix: the ones of `binary_columns`, then the one-hot columns, then missing binary values."""

    def __init__(self, values: Matrix, binary_columns: Array, groups: Array) -> None:
        one_hot = np.flatnonzero(groups >= 0)
        self._binary_columns = binary_columns
        self._one_hot = slice(len(binary_columns), len(binary_columns) + len(one_hot))
        self._group_starts = np.flatnonzero(np.diff(groups[one_hot], prepend=-1))
        self.columns = one_hot[self._group_starts]
        self.widths = np.diff(self._group_starts, append=len(one_hot))
        columns = np.concatenate([binary_columns, one_hot])
        self._indicators: Matrix
        if is_sparse(values):
            sparse_ones = values[:, columns] == 1
            sparse_missing = values[:, binary_columns]
            sparse_missing.data = np.isnan(sparse_missing.data)
            sparse_missing.eliminate_zeros()
            self._indicators = (
                sparse.hstack([sparse_ones, sparse_missing], format="csr") if sparse_missing.nnz else sparse_ones
            )
        else:
            ones = values[:, columns] == 1
            missing = np.isnan(values[:, binary_columns])
            self._indicators = np.ascontiguousarray(np.hstack([ones, missing]) if missing.any() else ones)

    def count_values(self, rows: Array, class_weights: Array) -> Array:
        """Return the negative and positive weight of each indicator, (2, indicators)."""
        if not is_sparse(self._indicators):
            return class_weights @ self._indicators.take(rows, axis=0)
        indicator_count = self._indicators.shape[1]
        entries, entry_counts = locate_csr_entries(self._indicators.indptr, rows)
        bins = self._indicators.indices[entries] + ((class_weights[1] > 0) * indicator_count).repeat(entry_counts)
        return (
            np.bincount(bins, (class_weights[0] + class_weights[1]).repeat(entry_counts), 2 * indicator_count)
            .astype(float)
            .reshape(2, indicator_count)
        )

    def find_binary_splits(self, counts: Array, negative_weight: float, positive_weight: float) -> SplitCandidates:
        """Return the binary columns with at least `MIN_LEAF_WEIGHT` on both sides."""
        side_weights = _POSITIVE_AND_TOTAL @ counts[:, : len(self._binary_columns)]
        known_weights = np.empty_like(side_weights)
        known_weights[0] = positive_weight
        known_weights[1] = negative_weight + positive_weight
        if (missing := counts[:, self._one_hot.stop :]).size:
            known_weights -= _POSITIVE_AND_TOTAL @ missing
        eligible = (
            np.minimum(side_weights[1], known_weights[1] - side_weights[1]) >= MIN_LEAF_WEIGHT - WEIGHT_TOLERANCE
        ).nonzero()[0]
        candidate_counts = np.ones(len(eligible), np.uint32)
        lower_values = np.zeros(len(eligible), np.float32)
        return SplitCandidates(
            self._binary_columns[eligible],
            side_weights.take(eligible, axis=1),
            known_weights.take(eligible, axis=1),
            candidate_counts,
            lower_values,
        )

    def evaluate_multiway_splits(self, counts: Array, weight: float) -> tuple[Array, Array, Array]:
        """Return the eligible nominal columns, with their gain and split information multiplied by `weight`.

        A column is eligible if two of its branches reach `MIN_LEAF_WEIGHT`.
        """
        branch_weights = np.maximum(counts[:, self._one_hot], 0)
        branch_weights = np.vstack([branch_weights, branch_weights.sum(axis=0)])
        eligible = (
            np.add.reduceat(branch_weights[2] >= MIN_LEAF_WEIGHT - WEIGHT_TOLERANCE, self._group_starts, dtype=np.intp)
            >= 2
        )
        known_weights = np.add.reduceat(branch_weights, self._group_starts, axis=1)
        missing = compute_x_log_x(np.maximum(weight - known_weights[2], 0))
        parent_terms = compute_x_log_x(known_weights)
        branch_terms = np.add.reduceat(compute_x_log_x(branch_weights), self._group_starts, axis=1)
        gain = parent_terms[2] - parent_terms[0] - parent_terms[1] - branch_terms[2] + branch_terms[0] + branch_terms[1]
        split_info = weight * np.log(weight) - branch_terms[2] - missing
        return self.columns[eligible], gain[eligible], split_info[eligible]
