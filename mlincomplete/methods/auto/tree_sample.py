"""The rows that the feature trees train on, and those that they are cross-validated on."""

from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.auto.block_ensemble import EnsembleTask
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array

MAX_TRAINING_COST = 6e7  # known cells x inputs; it limits the rows outside the buffer
MAX_TRAINING_VALUES = 10_000_000  # rows x inputs
MIN_BUFFERED_POSITIVES = 30  # with fewer, and most of its positives outside the buffer, a label gets cases
MAX_CASES_PER_LABEL = 150
MAX_CASES = 3_000


@dataclass(frozen=True, eq=False)
class TreeSample:
    """The buffered rows, then cases, then rows that only train. A case is a positive of a label that the buffer lacks.

    A case-control sample has the population's log odds plus a constant.
    row_indices: (rows,). case_indices: (cases,). labels: int8 (rows, labels).
    validation_labels: int8 (buffered rows + cases, labels).
    training_offsets, validation_offsets: (labels,), those constants for `labels` and for `validation_labels`.
    """

    row_indices: Array
    case_indices: Array
    labels: Array
    validation_labels: Array
    training_offsets: Array
    validation_offsets: Array

    @classmethod
    def from_task(cls, task: EnsembleTask, input_count: int) -> TreeSample:
        all_labels = task.rows.labels
        buffer_indices = task.buffer_indices
        known_counts = np.count_nonzero(all_labels != UNKNOWN, axis=1)
        extra_indices = np.setdiff1d(np.flatnonzero(known_counts), buffer_indices)
        extra_indices = extra_indices[np.argsort(task.rows.keys[extra_indices], kind="stable")]
        case_indices, case_labels = _select_cases(all_labels, buffer_indices, extra_indices)
        extra_indices = extra_indices[~np.isin(extra_indices, case_indices)]
        row_indices = np.concatenate([buffer_indices, case_indices, extra_indices])
        capacity = min(
            int(np.searchsorted(known_counts[row_indices].cumsum(), MAX_TRAINING_COST / input_count, "right")),
            MAX_TRAINING_VALUES // input_count,
        )
        validated_count = len(buffer_indices) + len(case_indices)
        row_indices = row_indices[: max(capacity, validated_count)]
        labels = all_labels[row_indices]
        labels[len(buffer_indices) : validated_count] = case_labels
        validation_labels = np.vstack([task.validation_labels, case_labels])
        has_cases = (case_labels == POSITIVE).any(axis=0)
        population_logits = _compute_log_odds(all_labels[:, has_cases])
        offsets = np.zeros((2, len(has_cases)), np.float32)
        for sample_offsets, cells in zip(offsets, (labels, validation_labels)):
            sample_offsets[has_cases] = _compute_log_odds(cells[:, has_cases]) - population_logits
        return cls(row_indices, case_indices, labels, validation_labels, *offsets)


def _select_cases(labels: Array, buffer_indices: Array, extra_indices: Array) -> tuple[Array, Array]:
    """Return the indices of the cases, and their labels, in which only the positives that made them cases are known."""
    buffered_counts = np.count_nonzero(labels[buffer_indices] == POSITIVE, axis=0)
    extra_counts = np.count_nonzero(labels == POSITIVE, axis=0) - buffered_counts
    rare_labels = np.flatnonzero((buffered_counts < MIN_BUFFERED_POSITIVES) & (extra_counts > buffered_counts + 8))
    quota = min(MAX_CASES_PER_LABEL, MAX_CASES // max(len(rare_labels), 1))
    cases = [extra_indices[labels[extra_indices, label] == POSITIVE][:quota] for label in rare_labels]
    case_indices = np.unique(np.concatenate([extra_indices[:0], *cases]))
    case_labels = np.full((len(case_indices), labels.shape[1]), UNKNOWN, np.int8)
    for label, label_cases in zip(rare_labels, cases):
        case_labels[case_indices.searchsorted(label_cases), label] = POSITIVE
    return case_indices, case_labels


def _compute_log_odds(labels: Array) -> Array:
    positive_counts, negative_counts = (np.count_nonzero(labels == state, axis=0) for state in (POSITIVE, NEGATIVE))
    return np.log((positive_counts + 0.5) / (negative_counts + 0.5))
