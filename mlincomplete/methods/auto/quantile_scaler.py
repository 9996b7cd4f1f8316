"""Input scaling that is robust to units, outliers and missing values, and row normalisation."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlincomplete.numerics.arrays import (
    Array,
    Matrix,
    compute_squared_norms,
    is_sparse,
    replace_sparse_values,
    to_dense,
)
from mlincomplete.numerics.interpolation import ColumnInterpolator
from mlincomplete.numerics.statistics import compute_column_ranges

QUANTILE_COUNT = 65
MAX_SAMPLE_ROWS = 8192
QUANTILE_WINDOW = 4  # order statistics averaged into a quantile, so that a model shows no single row's extreme value
MIN_INPUT_FREQUENCY = 3  # rows in which a sparse input must be non-zero for a model to store values of its own for it
MAX_STANDARD_SCORE = 4.0
MAX_SPARSE_RATIO = 4.0  # sparse values are clipped at this multiple of the maximum magnitude in training


@dataclass(frozen=True, eq=False)
class QuantileScaler:
    """Maps a dense input to its rank in [-0.5, 0.5], and a sparse input to the signed square root of x / max |x|.

    A missing input becomes 0.
    quantiles: (inputs, QUANTILE_COUNT); for sparse inputs (inputs, 1), the maximum magnitudes, rounded up.
    ranks: the rank of each quantile, or None for sparse inputs.
    """

    quantiles: Array = field(metadata={"storage_key": "knots"})
    ranks: Array | None = field(metadata={"storage_key": "ranks"})

    @classmethod
    def fit(cls, inputs: Matrix) -> QuantileScaler:
        if is_sparse(inputs):
            max_magnitudes = np.abs(compute_column_ranges(inputs)).max(axis=0)
            is_frequent = np.bincount(inputs.indices, minlength=inputs.shape[1]) >= MIN_INPUT_FREQUENCY
            is_frequent &= max_magnitudes > 0
            typical_magnitude = np.median(max_magnitudes[is_frequent]) if is_frequent.any() else 1
            # A power of two does not show the extreme value of one row.
            exponents = np.ceil(np.log2(np.where(is_frequent, max_magnitudes, typical_magnitude)))
            return cls(np.exp2(np.minimum(exponents, 127)).astype(np.float32)[:, None], None)
        quantiles, ranks = np.zeros((2, inputs.shape[1], QUANTILE_COUNT), np.float32)
        if len(inputs) > MAX_SAMPLE_ROWS:
            inputs = inputs[np.random.default_rng(0).integers(len(inputs), size=MAX_SAMPLE_ROWS)]
        for column, values in enumerate(np.sort(inputs.T)):
            if (value_count := int(np.searchsorted(values, np.nan))) > 1:
                window = int(np.clip(value_count // 4, 2, QUANTILE_WINDOW))
                starts = np.arange(QUANTILE_COUNT) * (value_count - window) // (QUANTILE_COUNT - 1)
                quantiles[column] = values[starts[:, None] + np.arange(window)].mean(axis=1, dtype=np.float64)
                rank_sums = values.searchsorted(quantiles[column]) + values.searchsorted(quantiles[column], "right")
                ranks[column] = rank_sums / (2 * value_count) - 0.5
        return cls(quantiles, ranks)

    def __call__(self, inputs: Matrix) -> Matrix:
        """Return finite float32 (rows, inputs)."""
        if is_sparse(inputs) != (self.ranks is None):
            raise ValueError("the scaler and its inputs must both be dense or both be sparse")
        if is_sparse(inputs):
            max_magnitudes = self.quantiles[inputs.indices, 0]
            values = np.nan_to_num(inputs.data)
            ratios = np.minimum(np.abs(values) / MAX_SPARSE_RATIO, max_magnitudes) / max_magnitudes * MAX_SPARSE_RATIO
            return replace_sparse_values(inputs.copy(), np.copysign(np.sqrt(ratios), values))
        return self._rank_interpolator(inputs)

    @cached_property
    def _rank_interpolator(self) -> ColumnInterpolator:
        assert self.ranks is not None
        return ColumnInterpolator(self.quantiles, self.ranks)

    def invert_ranks(self, ranks: Array) -> Array:
        """Return the dense inputs that have these `ranks`, (rows, inputs)."""
        assert self.ranks is not None
        return ColumnInterpolator(self.ranks, self.quantiles)(ranks)

    def standardise_inputs(self, inputs: Matrix) -> Array:
        """Return robust standard scores of dense inputs, clipped, and 0 where an input is missing."""
        medians = self.quantiles[:, QUANTILE_COUNT // 2]
        central_ranges = (self.quantiles[:, -3] - self.quantiles[:, 2]) / 3.7  # 1 for a standard normal input
        spreads = np.where(central_ranges > 0, central_ranges, self.quantiles[:, -1] - self.quantiles[:, 0])
        with np.errstate(over="ignore"):
            scores = (to_dense(inputs) - medians) / np.where(spreads > 0, spreads, np.inf)
        scores[np.isnan(scores)] = 0
        return np.clip(scores, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE, out=scores)


def normalise_rows(rows: Matrix, epsilon: float) -> Matrix:
    """Divide each row by sqrt(squared norm + epsilon)."""
    factors = 1 / np.sqrt(compute_squared_norms(rows) + epsilon)
    if is_sparse(rows):
        return replace_sparse_values(rows, rows.data * np.repeat(factors, np.diff(rows.indptr)))
    return rows * factors[:, None]


def compute_mean_squared_norm(rows: Matrix) -> float:
    """The result is at least 1e-6, so it is safe as a divisor."""
    return max(float(compute_squared_norms(rows).mean()), 1e-6)
