"""Estimate how many rows of a table a model was trained on, without a record of any training row.

A row's hash gives it a bucket and a vote, 0 or 1. A sketch stores the majority vote of each bucket, with one bucket per
training row. About 84% of the training rows agree with their bucket, and so do half of all other possible rows: one row
proves nothing, while the rate of agreement over many rows estimates the overlap.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.hashing import hash_recoded_rows
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.numerics.hashing import mix_bits

MIN_Z_SCORE = 3.0  # for one sketch; unrelated rows reach it about once in 700 tables
_FORMAT_1_KEY = "training_hashes"
_BITS_KEY = "overlap/bits"
_COUNTS_KEY = "overlap/counts"


@dataclass(frozen=True)
class Overlap:
    """The fraction of a table's distinct labelled rows that have the features of a labelled training row.

    fraction: 0 unless the evidence is significant. standard_error: 0 if the fraction is exact.
    """

    fraction: float
    standard_error: float


@dataclass(frozen=True)
class _Sketch:
    """The packed majority votes of `row_count` distinct rows, of which `agreement_count` agree with their bucket."""

    bits: bytes
    row_count: int
    agreement_count: int

    def estimate_overlap(self, hashes: Array, min_z_score: float) -> Overlap:
        excess_rate = max(self.agreement_count / self.row_count - 0.5, 1e-3)
        standard_error = 0.5 / math.sqrt(len(hashes)) / excess_rate
        fraction = (_count_agreements(self.bits, hashes) / len(hashes) - 0.5) / excess_rate
        max_fraction = min(self.row_count / len(hashes), 1)
        is_significant = fraction >= min_z_score * standard_error
        return Overlap(min(fraction, max_fraction) if is_significant else 0.0, min(standard_error, max_fraction))


@dataclass(frozen=True, eq=False)
class OverlapSketch:
    """One sketch for training and one for each update. `exact_hashes`, uint64, comes only from a format-1 model.

    In each method, `columns` are those that the model learns from. An update may append nominal values to them.
    """

    sketches: tuple[_Sketch, ...] = ()
    exact_hashes: Array | None = None

    def add_rows(self, data: Dataset, columns: Sequence[Column]) -> OverlapSketch:
        """Return a copy that also covers the labelled rows of `data`, and holds no exact hash."""
        sketches = (*self._convert_to_sketches(), *_build_sketches(_hash_labelled_rows(data, columns)))
        return OverlapSketch(tuple(dict.fromkeys(sketches)))

    def estimate_overlap(self, data: Dataset, columns: Sequence[Column]) -> Overlap:
        hashes = _hash_labelled_rows(data, columns)
        if len(hashes) and self.exact_hashes is not None:
            return Overlap(float(np.isin(hashes, self.exact_hashes).mean()), 0.0)
        if not (len(hashes) and self.sketches):
            return Overlap(0.0, 0.0)
        min_z_score = math.sqrt(MIN_Z_SCORE**2 + 2 * math.log(len(self.sketches)))  # corrects for multiple tests
        parts = [sketch.estimate_overlap(hashes, min_z_score) for sketch in self.sketches]
        return Overlap(
            min(sum(part.fraction for part in parts), 1.0), math.hypot(*(part.standard_error for part in parts))
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays of a model file, which hold no exact hash."""
        sketches = self._convert_to_sketches()
        counts = [(sketch.row_count, sketch.agreement_count) for sketch in sketches]
        return {
            _BITS_KEY: np.frombuffer(b"".join(sketch.bits for sketch in sketches), np.uint8),
            _COUNTS_KEY: np.array(counts, np.int64).reshape(-1, 2),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> OverlapSketch:
        """Read the arrays of a model file of any format. Raise ValueError if they are inconsistent."""
        if _FORMAT_1_KEY in arrays:
            hashes = arrays[_FORMAT_1_KEY]
            if hashes.ndim != 1 or hashes.dtype != np.uint64:
                raise ValueError(f"{_FORMAT_1_KEY} must be a one-dimensional uint64 array")
            return cls(exact_hashes=hashes)
        bits = arrays[_BITS_KEY]
        counts = arrays[_COUNTS_KEY]
        if counts.dtype != np.int64 or counts.shape[1:] != (2,) or (counts < 1).any():
            raise ValueError(f"{_COUNTS_KEY} must be a positive int64 array with two columns")
        byte_counts = [_count_bytes(row_count) for row_count in counts[:, 0].tolist()]
        if bits.dtype != np.uint8 or bits.shape != (sum(byte_counts),):
            raise ValueError(f"{_BITS_KEY} must be a uint8 array of shape ({sum(byte_counts)},)")
        parts = np.split(bits, np.cumsum(byte_counts, dtype=np.int64)[:-1])
        return cls(tuple(_Sketch(part.tobytes(), *pair) for part, pair in zip(parts, counts.tolist())))

    def _convert_to_sketches(self) -> tuple[_Sketch, ...]:
        return self.sketches if self.exact_hashes is None else _build_sketches(self.exact_hashes)


def _hash_labelled_rows(data: Dataset, columns: Sequence[Column]) -> Array:
    return np.unique(hash_recoded_rows(data, columns)[(data.labels != UNKNOWN).any(axis=1)])


def _count_bytes(row_count: int) -> int:
    return -(-row_count // 8)


def _compute_votes(hashes: Array, bucket_count: int) -> tuple[Array, Array]:
    """Return each row's bucket index and its vote, 0 or 1."""
    mixed = mix_bits(mix_bits(hashes + np.uint64(1)))
    return (mixed % np.uint64(bucket_count)).astype(np.intp), (mixed >> 63).astype(np.int8)


def _count_agreements(bits: bytes, hashes: Array) -> int:
    buckets, votes = _compute_votes(hashes, 8 * len(bits))
    return int(np.count_nonzero(np.unpackbits(np.frombuffer(bits, np.uint8))[buckets] == votes))


def _build_sketches(hashes: Array) -> tuple[_Sketch, ...]:
    """Return the sketch of the distinct `hashes`, or none if there are none."""
    if not len(hashes):
        return ()
    bucket_count = 8 * _count_bytes(len(hashes))
    buckets, votes = _compute_votes(hashes, bucket_count)
    bits = np.packbits(np.bincount(buckets, 2 * votes - 1, bucket_count) > 0).tobytes()
    return (_Sketch(bits, len(hashes), _count_agreements(bits, hashes)),)
