"""A count sketch of the known label cells. It shows whether an update repeats most of them, but not which."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, iter_row_blocks
from mlincomplete.numerics.hashing import hash_matrix_rows, mix_bits
from mlincomplete.numerics.logistic import count_labels

MAX_BUCKET_COUNT = 1_024
ROWS_PER_BUCKET = 3  # at least; one row then moves the sketch by less than its noise
MIN_REPEATED_FRACTION = 0.6
MAX_MULTIPLICITY = 3.0  # above this, equal rows are too common to show that cells are repeated


@dataclass(frozen=True, eq=False)
class CellSketch:
    """buckets: (buckets,), each a sum of pseudo-random signs, one per cell.

    label_counts: (2, labels), each label's positive cells and its known cells.
    """

    buckets: Array = field(metadata={"storage_key": "buckets"})
    label_counts: Array = field(metadata={"storage_key": "label_counts"})

    @classmethod
    def from_cells(cls, inputs: Matrix, labels: Array, bucket_count: int | None = None) -> CellSketch:
        if bucket_count is None:
            labelled_count = np.count_nonzero(labels.max(axis=1) != UNKNOWN)
            bucket_count = int(np.clip(labelled_count // ROWS_PER_BUCKET, 1, MAX_BUCKET_COUNT))
        row_hashes = mix_bits(hash_matrix_rows(inputs))
        buckets = np.zeros(bucket_count)
        for block in iter_row_blocks(*labels.shape):
            rows, columns = np.nonzero(labels[block] != UNKNOWN)
            hashes = mix_bits(mix_bits(row_hashes[block][rows] + columns.astype(np.uint64) + np.uint64(1)))
            signs = np.where(hashes >> np.uint64(63), 1.0, -1.0)
            buckets += np.bincount((hashes % np.uint64(bucket_count)).astype(np.intp), signs, bucket_count)
        return cls(buckets, count_labels(labels, np.ones(len(labels))))

    def add_cells(self, inputs: Matrix, labels: Array) -> tuple[CellSketch, Array]:
        """Return the sketch of all cells, and the old `label_counts`, with 0 where `labels` repeats a label's cells."""
        new = CellSketch.from_cells(inputs, labels, len(self.buckets))
        old_counts = self.label_counts[1]
        is_repeated = new.label_counts[1, : len(old_counts)] >= old_counts
        # Equal rows within one data set inflate both squared norms, as chance matches inflate the inner product.
        multiplicity = np.sqrt(max(self._estimate_multiplicity() * new._estimate_multiplicity(), 1))
        shared_count = self.buckets @ new.buckets / multiplicity
        is_repeated &= multiplicity < MAX_MULTIPLICITY
        is_repeated &= shared_count >= MIN_REPEATED_FRACTION * old_counts[is_repeated].sum()
        remaining_counts = self.label_counts * ~is_repeated
        if not remaining_counts.any():
            return CellSketch.from_cells(inputs, labels), remaining_counts
        return CellSketch(self.buckets + new.buckets, new.label_counts).add_counts(remaining_counts), remaining_counts

    def add_counts(self, label_counts: Array) -> CellSketch:
        """Count further cells of the first labels, without adding them to the buckets."""
        padded = np.pad(label_counts, ((0, 0), (0, self.label_counts.shape[1] - label_counts.shape[1])))
        return CellSketch(self.buckets, self.label_counts + padded)

    def validate_arrays(self, label_count: int) -> None:
        validate_shape("sketch buckets", self.buckets, (max(len(self.buckets), 1),))
        validate_shape("label_counts", self.label_counts, (2, label_count))

    def _estimate_multiplicity(self) -> float:
        """Return the mean number of equal cells, itself included, that a cell has."""
        return float(self.buckets @ self.buckets / max(self.label_counts[1].sum(), 1))
