"""Mask known label cells as unknown. Labels are int8 (row_count, label_count) and are never modified in place.

Stored results depend on which cells a seed masks, so the block sizes and the order of random draws must not change.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlincomplete.dataset.observation_masks import ObservationMasker, normalise_mask
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, iter_row_blocks
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter

_STREAM_BLOCK_SIZE = 1 << 16
_MAX_HYPERGEOMETRIC_POPULATION = 10**9  # numpy's limit


class _ExactRateSampler:
    """Samples exactly `round(rate * population_size)` items uniformly, one block at a time.

    The number sampled from a block is hypergeometric, so no index of the whole population is needed.
    """

    def __init__(self, population_size: int, rate: float, rng: np.random.Generator) -> None:
        self.remaining_count = population_size
        self._quota = round(rate * population_size)
        self._rng = rng

    def sample_block(self, block_size: int) -> Array:
        """Return the indices of the sampled items among the next `block_size` items."""
        later_count = self.remaining_count - block_size
        if not self._quota:
            sample_size = 0
        elif self.remaining_count < _MAX_HYPERGEOMETRIC_POPULATION:
            sample_size = int(self._rng.hypergeometric(block_size, later_count, self._quota))
        else:  # the binomial approximation, clipped so that the total stays exact
            sample_size = int(self._rng.binomial(block_size, self._quota / self.remaining_count))
            sample_size = max(self._quota - later_count, min(self._quota, sample_size))
        self.remaining_count = later_count
        self._quota -= sample_size
        return self._rng.choice(block_size, sample_size, replace=False, shuffle=False)


def mask_labels(labels: Array, rate: float, rng: np.random.Generator) -> Array:
    """Mask exactly the fraction `rate` of the known cells, sampled uniformly."""
    masked = labels.copy()
    sampler = _ExactRateSampler(int(np.count_nonzero(labels != UNKNOWN)), rate, rng)
    for rows in iter_row_blocks(*labels.shape):
        block = masked[rows].reshape(-1)
        known_indices = np.flatnonzero(block != UNKNOWN)
        block[known_indices[sampler.sample_block(len(known_indices))]] = UNKNOWN
    return masked


def subsample_row_labels(labels: Array, max_positives: int, max_negatives: int, rng: np.random.Generator) -> Array:
    """Keep at most `max_positives` and `max_negatives` cells of each row, sampled uniformly, and mask the rest."""
    masked = np.full_like(labels, UNKNOWN)
    for rows in iter_row_blocks(*labels.shape):
        order = np.argsort(rng.random(labels[rows].shape), axis=1)
        shuffled = np.take_along_axis(labels[rows], order, axis=1)
        for state, max_count in ((POSITIVE, max_positives), (NEGATIVE, max_negatives)):
            matches = shuffled == state
            shuffled[matches & (matches.cumsum(axis=1) > max_count)] = UNKNOWN
        np.put_along_axis(masked[rows], order, shuffled, axis=1)
    return masked


@dataclass(frozen=True)
class MaskingConfig:
    """Mask the fraction `rate` of the known cells, or of the rows that have one.

    If `rate` is None, apply the observation mask `mask`, or else keep at most `keep_positives` and `keep_negatives`
    cells of each row.
    """

    rate: float | None = None
    by: Literal["cells", "rows"] = "cells"
    keep_positives: int | None = None
    keep_negatives: int | None = None
    mask: str | None = None

    def __post_init__(self) -> None:
        if self.mask is None:
            return
        normalise_mask(self.mask)
        if (self.rate, self.by, self.keep_positives, self.keep_negatives) != (None, "cells", None, None):
            others = ", ".join(map(format_parameter, ("rate", "by", "keep_positives", "keep_negatives")))
            raise UsageError(f"{format_parameter('mask')} excludes {others}; apply one after the other")

    def find_candidates(self, labels: Array) -> Array:
        """Return the items that `rate` applies to: bool (row_count, label_count), or (row_count,) if by rows."""
        is_known: Array = labels != UNKNOWN
        return np.asarray(is_known.any(axis=1)) if self.by == "rows" else is_known


class StreamingMasker:
    """Masks consecutive blocks, which hold `candidate_count` candidates in total, independently of block boundaries."""

    def __init__(self, config: MaskingConfig, candidate_count: int, seed: int) -> None:
        self._config = config
        self._rng = np.random.default_rng(seed)
        self._sampler = _ExactRateSampler(candidate_count, config.rate or 0, self._rng)
        self._buffered_mask = np.empty(0, bool)
        self._observation_masker: ObservationMasker | None = None

    def mask_block(self, labels: Array) -> Array:
        """Return a masked copy of the next block, `labels`."""
        config = self._config
        if config.mask is not None:
            if self._observation_masker is None:
                self._observation_masker = ObservationMasker(config.mask, labels.shape[1], self._rng)
            return self._observation_masker.mask_block(labels)
        if config.rate is None:
            max_positives, max_negatives = (
                labels.shape[1] if limit is None else limit for limit in (config.keep_positives, config.keep_negatives)
            )
            return subsample_row_labels(labels, max_positives, max_negatives, self._rng)
        mask = config.find_candidates(labels)
        mask[mask.copy()] = self._take_mask(int(np.count_nonzero(mask)))
        return labels | -(mask[:, None] if config.by == "rows" else mask).view(np.int8)  # UNKNOWN has all bits set

    def _take_mask(self, candidate_count: int) -> Array:
        """Return bool (candidate_count,) for the next candidates, sampled in blocks of a fixed size."""
        parts = [self._buffered_mask]
        while sum(map(len, parts)) < candidate_count:
            part = np.zeros(min(_STREAM_BLOCK_SIZE, self._sampler.remaining_count), bool)
            part[self._sampler.sample_block(len(part))] = True
            parts.append(part)
        mask, self._buffered_mask = np.split(np.concatenate(parts), [candidate_count])
        return mask
