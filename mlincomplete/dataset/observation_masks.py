"""Masks under which the probability of keeping a cell depends on its value, its label or its row."""

import numpy as np

from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, iter_row_blocks
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter

NAMED_MASKS = ("per-label", "per-row", "blocks")
_ANNOTATOR_ROW_FRACTIONS = (0.6, 0.3, 0.1)


def normalise_mask(mask: str) -> str:
    """Return the canonical spelling of `mask`, which is one of NAMED_MASKS or two probabilities, as in `0.6/0.2`."""
    if (name := mask.strip().lower()) in NAMED_MASKS:
        return name
    return "/".join(map(repr, _parse_rates(mask)))


def _parse_rates(mask: str) -> tuple[float, float]:
    try:
        positive_rate, negative_rate = map(float, mask.split("/"))
    except ValueError:
        positive_rate = negative_rate = np.nan
    if not (0 <= positive_rate <= 1 and 0 <= negative_rate <= 1):
        raise UsageError(
            f"{format_parameter('mask')} must be {', '.join(NAMED_MASKS)}, or the probabilities of keeping a positive "
            f"and a negative, as in 0.6/0.2; not {mask!r}"
        )
    return positive_rate, negative_rate


class ObservationMasker:
    """Masks consecutive blocks of rows, independently of block boundaries. docs/evaluation.md defines each `mask`."""

    def __init__(self, mask: str, label_count: int, rng: np.random.Generator) -> None:
        self._mask = normalise_mask(mask)
        self._row_rng, self._cell_rng = rng.spawn(2)
        self._positive_rates: Array | float = 1.0
        self._negative_rates: Array | float = 1.0
        if self._mask == "per-label":
            self._positive_rates = rng.uniform(0.2, 0.9, label_count)
            self._negative_rates = self._positive_rates / np.exp(rng.uniform(0, np.log(20), label_count))
        elif self._mask == "per-row":
            self._negative_rates = 0.25
        elif self._mask == "blocks":
            self._label_annotators = rng.permutation(label_count) % len(_ANNOTATOR_ROW_FRACTIONS)
        else:
            self._positive_rates, self._negative_rates = _parse_rates(self._mask)

    def mask_block(self, labels: Array) -> Array:
        """Return a masked copy of the next block, `labels`, int8 (row_count, label_count)."""
        masked = labels.copy()
        for rows in iter_row_blocks(*labels.shape):
            block = masked[rows]
            rates = np.where(block == POSITIVE, self._positive_rates, self._negative_rates)
            if self._mask == "per-row":
                rates *= np.minimum(self._row_rng.lognormal(np.log(0.3), 0.9, (len(block), 1)), 1)
            elif self._mask == "blocks":
                annotators = self._row_rng.choice(len(_ANNOTATOR_ROW_FRACTIONS), len(block), p=_ANNOTATOR_ROW_FRACTIONS)
                rates *= annotators[:, None] == self._label_annotators
            block[self._cell_rng.random(block.shape) >= rates] = UNKNOWN
        return masked


def apply_observation_mask(labels: Array, mask: str, rng: np.random.Generator) -> Array:
    """Return a masked copy of `labels`, int8 (row_count, label_count)."""
    return ObservationMasker(mask, labels.shape[1], rng).mask_block(labels)
