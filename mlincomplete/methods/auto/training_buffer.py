"""The training rows of the full ensemble. They are the kernel landmarks, and are replayed in an update."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mlincomplete.dataset.duplicates import group_duplicate_inputs
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, Matrix, is_sparse, stack_rows
from mlincomplete.numerics.hashing import count_earlier_duplicates, hash_matrix_rows, mix_bits
from mlincomplete.numerics.logistic import count_labels, estimate_label_priors, logit

ASSUMED_NEGATIVE = 2  # the stored state of an unknown cell in positive-unlabelled data, which trains as a negative
MAX_BUFFER_ROWS = 6_000
MAX_KERNEL_COST = 1e10  # rows x rows x labels
MAX_BUFFER_VALUES = 20_000_000  # rows x inputs, or the non-zero values of sparse rows
WEIGHT_RANGE = 1e-4, 20.0  # relative to the mean; a larger weight would need more precision than float32 has
MIN_COMMON_ROWS = 5
MIN_RESUBMITTED_AGREEMENT = 0.98  # of the cells known both times, for interchangeable rows to count as the same rows


class DistinctRows(NamedTuple):
    """Rows after duplicates are merged.

    rows: each has the majority label of its duplicates and their total weight.
    sampled_labels: the label of one duplicate, which unlike the majority is an unbiased sample for calibration.
    group_indices: (original rows,), the index in `rows` of each original row.
    """

    rows: TrainingBuffer
    sampled_labels: Array
    group_indices: Array


@dataclass(frozen=True, eq=False)
class TrainingBuffer:
    """inputs: (rows, inputs). states: int8 (rows, labels), a label state or ASSUMED_NEGATIVE. weights: (rows,).

    keys: uint64 (rows,), a hash of a row's inputs and of the number of earlier duplicates in its file. They serve
    as pseudo-random numbers that are stable across files.
    """

    inputs: Matrix = field(metadata={"storage_key": "inputs"})
    states: Array = field(metadata={"storage_key": "states"})
    weights: Array = field(metadata={"storage_key": "weights"})
    keys: Array = field(metadata={"storage_key": "keys"})

    @classmethod
    def from_rows(cls, inputs: Matrix, states: Array, weights: Array | None) -> TrainingBuffer:
        hashes = hash_matrix_rows(inputs)
        occurrences = (count_earlier_duplicates(hashes) + 1).astype(np.uint64)
        keys = mix_bits(mix_bits(hashes + mix_bits(occurrences)))
        return cls(inputs, states, np.ones(len(states), np.float32) if weights is None else weights, keys)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def labels(self) -> Array:
        """The states, with ASSUMED_NEGATIVE replaced by NEGATIVE."""
        is_assumed = self.states == ASSUMED_NEGATIVE
        return np.where(is_assumed, np.int8(NEGATIVE), self.states) if is_assumed.any() else self.states

    @property
    def observed_labels(self) -> Array:
        """The states, with ASSUMED_NEGATIVE replaced by UNKNOWN."""
        return np.where(self.states == ASSUMED_NEGATIVE, np.int8(UNKNOWN), self.states)

    @property
    def is_labelled(self) -> Array:
        return self.states.max(axis=1) != UNKNOWN

    @property
    def is_positive_unlabelled(self) -> bool:
        """Whether at least half of the labelled rows come from positive-unlabelled data."""
        assumed_row_count = np.count_nonzero(self.states.max(axis=1) == ASSUMED_NEGATIVE)
        return bool(2 * assumed_row_count >= np.count_nonzero(self.is_labelled))

    @property
    def relative_weights(self) -> Array:
        weights = self.weights.astype(np.float64)
        return np.clip(weights / weights[self.is_labelled].mean(), *WEIGHT_RANGE).astype(np.float32)

    def take_rows(self, indices: Array) -> TrainingBuffer:
        return TrainingBuffer(self.inputs[indices], self.states[indices], self.weights[indices], self.keys[indices])

    def select_buffer_indices(self) -> Array:
        """Return the rows to store: labelled rows first, then by key, which samples all files uniformly."""
        values_per_row = self.inputs.nnz / len(self) if is_sparse(self.inputs) else self.inputs.shape[1]
        capacity = min(
            MAX_BUFFER_ROWS, (MAX_KERNEL_COST / self.states.shape[1]) ** 0.5, MAX_BUFFER_VALUES / max(values_per_row, 1)
        )
        return np.sort(np.lexsort((self.keys, ~self.is_labelled))[: max(int(capacity), 1)])

    def estimate_prior_logits(self) -> Array:
        weights = self.relative_weights
        return logit(estimate_label_priors(count_labels(self.labels, weights), self.labels[:0], weights[:0])[0])

    def append_rows(self, other: TrainingBuffer) -> TrainingBuffer:
        return TrainingBuffer(
            stack_rows([self.inputs, other.inputs]),
            np.concatenate([self.states, other.states]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.keys, other.keys]),
        )

    def merge_duplicates(self) -> DistinctRows:
        group_indices = self._group_duplicates()
        first_indices = np.unique(group_indices, return_index=True)[1]
        if len(first_indices) == len(self):
            return DistinctRows(self, self.labels, group_indices)
        order = np.lexsort((self.keys, group_indices))
        starts = group_indices[order].searchsorted(np.arange(len(first_indices)))
        states, sampled_states = np.empty((2, len(first_indices), self.states.shape[1]), np.int8)
        for label, column in enumerate(self.states.T):
            ordered = column[order]
            signs = (ordered == POSITIVE).astype(np.float32) - (ordered == NEGATIVE)
            votes = np.add.reduceat(signs * self.weights[order], starts)
            # The first observed cell of each group, or its first cell if none is observed.
            positions = np.minimum.reduceat(np.arange(len(self)) + len(self) * (signs == 0), starts) % len(self)
            sampled_states[:, label] = ordered[positions]
            states[:, label] = np.where(votes == 0, ordered[positions], votes > 0)
        weights = np.bincount(group_indices, self.weights).astype(np.float32)
        rows = TrainingBuffer(self.inputs[first_indices], states, weights, self.keys[first_indices])
        return DistinctRows(rows, np.where(sampled_states == ASSUMED_NEGATIVE, NEGATIVE, sampled_states), group_indices)

    def _group_duplicates(self) -> Array:
        """Return each row's group index. Many equal rows with different blanks are separate records, not copies."""
        labels = self.observed_labels
        group_indices = group_duplicate_inputs(self.inputs, labels)
        first_indices = np.unique(group_indices, return_index=True)[1][group_indices]
        has_other_blanks = ((labels == UNKNOWN) != (labels[first_indices] == UNKNOWN)).any(axis=1)
        is_common = (np.bincount(group_indices) >= MIN_COMMON_ROWS) & (np.bincount(group_indices, has_other_blanks) > 0)
        return np.unique(np.where(is_common[group_indices], np.arange(len(self)), first_indices), return_inverse=True)[
            1
        ]

    def merge_rows(self, new: TrainingBuffer) -> TrainingBuffer:
        """Return `new`, then these rows. A row in both is kept once, with its old cells where `new` has none.

        Equal inputs identify a row if they are too frequent for chance, or if `new` repeats all these rows and labels.
        """
        new_label_count = new.states.shape[1] - self.states.shape[1]
        old = replace(self, states=np.pad(self.states, ((0, 0), (0, new_label_count)), constant_values=UNKNOWN))
        _, old_indices, new_indices = np.intersect1d(self.keys, new.keys, return_indices=True)
        old_labels = old.labels[old_indices]
        new_labels = new.labels[new_indices]
        agreements = (old_labels == new_labels)[(old_labels != UNKNOWN) & (new_labels != UNKNOWN)]
        repeats_all = len(old_indices) == len(self) and agreements.sum() >= MIN_RESUBMITTED_AGREEMENT * len(agreements)
        chance_count = len(new) * max(_estimate_collision_rate(self.inputs), _estimate_collision_rate(new.inputs))
        if not repeats_all and len(old_indices) <= 2 * chance_count:
            return new.append_rows(old)
        old_cells = old.states[old_indices]
        new_cells = new.states[new_indices]
        states = new.states.copy()
        states[new_indices] = np.where(new_cells == UNKNOWN, old_cells, new_cells)
        unmatched = np.setdiff1d(np.arange(len(self)), old_indices)
        return replace(new, states=states).append_rows(old.take_rows(unmatched))

    def validate_arrays(self, input_count: int, label_count: int) -> None:
        """Raise ValueError if a buffer loaded from a file is inconsistent."""
        row_count = len(self)
        if row_count > 2 * MAX_BUFFER_ROWS:  # which leaves room for anchor rows
            raise ValueError(f"the training buffer has {row_count:,} rows; expected at most {2 * MAX_BUFFER_ROWS:,}")
        validate_shape("buffer inputs", self.inputs, (row_count, input_count))
        validate_shape("buffer states", self.states, (row_count, label_count))
        validate_shape("buffer weights", self.weights, (row_count,))
        validate_shape("buffer keys", self.keys, (row_count,))
        if self.states.dtype != np.int8 or self.states.min() < UNKNOWN or self.states.max() > ASSUMED_NEGATIVE:
            raise ValueError(f"buffer states must be int8 from {UNKNOWN} to {ASSUMED_NEGATIVE}")
        if not (self.weights.min() > 0 and np.isfinite(self.weights).all()):
            raise ValueError("buffer weights must be finite and > 0")
        if self.keys.dtype != np.uint64:
            raise ValueError(f"buffer keys have dtype {self.keys.dtype}; expected uint64")


def _estimate_collision_rate(inputs: Matrix) -> float:
    """Return the Good-Turing probability that a new row equals one of these: the fraction that is not unique."""
    return 1 - np.count_nonzero(np.unique(hash_matrix_rows(inputs), return_counts=True)[1] == 1) / inputs.shape[0]
