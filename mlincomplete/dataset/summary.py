"""Label statistics of a dataset, accumulated one block of rows at a time."""

from typing import Any

import numpy as np

from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.hashing import mix_bits

MIN_POSITIVES = 5


class LabelSummary:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.row_count = 0
        self.positive_counts = np.zeros(len(names), np.int64)
        self.unknown_counts = np.zeros(len(names), np.int64)
        self.imputed_counts = np.zeros(len(names), np.int64)  # these cells also count as unknown
        self._unknown_histogram = np.zeros(len(names) + 1, np.int64)  # histogram of unknown cells per row
        self._label_set_hashes = [np.empty(0, np.uint64)]  # hashes

    def add_block(self, labels: Array, imputed_labels: Array | None = None) -> None:
        """Accumulate `labels` and `imputed_labels`, int8 (row_count, label_count), as in Dataset."""
        self.row_count += len(labels)
        positive = labels == POSITIVE
        unknown = labels == UNKNOWN
        if imputed_labels is not None:
            self.imputed_counts += (unknown & (imputed_labels != UNKNOWN)).sum(axis=0)
        self.positive_counts += positive.view(np.uint8).sum(axis=0, dtype=np.uint32)
        if unknown.any():
            self.unknown_counts += unknown.view(np.uint8).sum(axis=0, dtype=np.uint32)
            unknown_per_row = unknown.view(np.uint8).sum(axis=1, dtype=np.int32)
            self._unknown_histogram += np.bincount(unknown_per_row, minlength=len(self._unknown_histogram))
            positive = positive[unknown_per_row == 0]
        else:
            self._unknown_histogram[0] += len(labels)
        self._label_set_hashes.append(_find_distinct(_hash_label_sets(positive)))

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible statistics, with None for those that the known cells do not determine."""
        negative_counts = self.row_count - self.positive_counts - self.unknown_counts
        pattern = self._classify_missingness()
        cardinality = None
        if self.row_count and pattern != "positives only" and (self.unknown_counts < self.row_count).all():
            cardinality = float((self.positive_counts / (self.row_count - self.unknown_counts)).sum())
        complete_row_count = int(self._unknown_histogram[0])
        counts = zip(self.names, self.positive_counts.tolist(), negative_counts.tolist(), self.unknown_counts.tolist())
        return {
            "cardinality": cardinality,
            "density": None if cardinality is None else cardinality / len(self.names),
            "distinct_label_sets": len(_find_distinct(np.concatenate(self._label_set_hashes)))
            if complete_row_count
            else None,
            "unknown_share": float(self.unknown_counts.mean() / self.row_count) if self.row_count else None,
            "missing_pattern": pattern,
            "imputed_cells": int(self.imputed_counts.sum()),
            "imputed_by_label": {name: count for name, count in zip(self.names, self.imputed_counts.tolist()) if count},
            "complete_rows": complete_row_count,
            "unlabelled_rows": int(self._unknown_histogram[-1]),
            "too_few_positives": [
                name for name, count in zip(self.names, self.positive_counts) if count < MIN_POSITIVES
            ],
            "labels": {name: dict(zip(("positive", "negative", "unknown"), states)) for name, *states in counts},
        }

    def _classify_missingness(self) -> str:
        """Classify the missingness mask. Whether it depends on the true label values is not tested."""
        if not self.unknown_counts.any():
            return "none"
        if (self.unknown_counts == self.row_count).all():
            return "all"
        if (self.positive_counts + self.unknown_counts == self.row_count).all():
            return "positives only"
        if not self._unknown_histogram[1:-1].any():
            return "by row"
        if np.isin(self.unknown_counts, (0, self.row_count)).all():
            return "by label"
        # If cells are missing independently, the variance of a row's count is the sum of their variances.
        rates = self.unknown_counts / self.row_count
        counts = np.arange(len(self._unknown_histogram))
        variance = self._unknown_histogram @ (counts - rates.sum()) ** 2 / self.row_count
        expected_variance = (rates * (1 - rates)).sum()
        tolerance = max(0.2, 4 * np.sqrt((2 + 1 / expected_variance) / self.row_count))
        return "at random" if abs(variance / expected_variance - 1) <= tolerance else "uneven"


def _hash_label_sets(positive: Array) -> Array:
    """Hash each row of `positive`, bool (row_count, label_count), to a uint64."""
    packed = np.packbits(positive, axis=1)
    words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64)
    hashes = np.zeros(len(words), np.uint64)
    for word in words.T:
        hashes = mix_bits(mix_bits(hashes + np.uint64(1)) ^ word)
    return hashes


def _find_distinct(values: Array) -> Array:
    """Return the sorted distinct values; faster than `np.unique`."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
