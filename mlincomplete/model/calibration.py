"""Bayesian recalibration of scores on held-out observed cells, allowing for how those differ from blank cells."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.numerics.arrays import Array
from mlincomplete.numerics.logistic import sigmoid

DRAW_COUNT = 200
MAX_LOGIT = 10.0
MIN_STRATUM_CELLS = 30  # for a calibration of its own
# Gaussian prior precisions: of the coefficients of `_make_design`, and of a label's own intercept.
POOLED_PRECISION = np.array([1.0, 4.0, 4.0])
LABEL_PRECISION = 12.0
UNCORRECTED_LABEL_PRECISION = 1.0  # for a method whose scores need not be probabilities
# Prior precisions of the error in a label's intercept and slope. Training fitted both to the cells that are held out
# here, so agreeing with those cells is no further evidence, and these priors must be as wide as before training.
LABEL_ERROR_PRECISIONS = np.array([2.0, 16.0])
SHIFT_DEVIATIONS = np.array([0.08, 0.04, 0])  # allowance for blank cells differing from held-out ones in other ways
EFFORT_SLOPE_DEVIATION = 0.12  # per unit of variation in effort: blank cells have less context than observed ones
RELATIVE_RATIO_ERROR = 0.06  # allowance for error in the observation model itself
SHARED_ERROR_FRACTION = 0.8  # of the variance of a label's log ratio, shared by all labels


class HeldOutCells(NamedTuple):
    """All (cells,). logits: of the score given the rest of the row. has_context: other labels were observed."""

    label_indices: Array
    is_positive: Array
    logits: Array
    has_context: Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """Posterior draws of a logistic recalibration; the first draw is the posterior mode.

    coefficients: (draws, 3), see `_make_design`. label_offsets, label_slopes: (draws, labels).
    """

    coefficients: Array
    label_offsets: Array
    label_slopes: Array

    @classmethod
    def fit(
        cls, cells: HeldOutCells, observation: ObservationModel, label_precision: float, rng: np.random.Generator
    ) -> Calibration:
        """The true log odds of an observed cell exceed those of an arbitrary cell by the label's log ratio."""
        label_count = len(observation.log_ratios)
        is_usable = ~observation.is_positive_only[cells.label_indices]
        label_indices, y_true, logits, _ = (values[is_usable] for values in cells)
        design = _make_design(logits)
        offsets = logits + observation.log_ratios[label_indices]
        pooled = np.zeros(3)
        own = np.zeros(label_count)
        for _ in range(15):
            probabilities = sigmoid(offsets + design @ pooled + own[label_indices])
            residuals = y_true - probabilities
            curvature = probabilities * (1 - probabilities) + 1e-4
            own_precision = np.bincount(label_indices, curvature, label_count) + label_precision
            own_gradient = np.bincount(label_indices, residuals, label_count) - label_precision * own
            cross = np.array([np.bincount(label_indices, curvature * column, label_count) for column in design.T])
            # A Newton step, with the labels' own intercepts eliminated by their Schur complement.
            precision = (design.T * curvature) @ design + np.diag(POOLED_PRECISION) - (cross / own_precision) @ cross.T
            gradient = residuals @ design - POOLED_PRECISION * pooled - cross @ (own_gradient / own_precision)
            step = np.linalg.solve(precision, gradient)
            own_step = (own_gradient - step @ cross) / own_precision
            step_size = 1 / max(1, 2 * np.abs(step).max(), np.abs(own_step).max())
            pooled += step_size * step
            own += step_size * own_step
            if max(np.abs(step).max(), np.abs(own_step).max()) < 1e-3:
                break
        pooled_noise = draw_normal(3, rng) @ np.linalg.inv(np.linalg.cholesky(precision))
        own_noise, slope_noise = _draw_label_errors(logits, label_indices, curvature, label_count, rng)
        own_noise -= pooled_noise @ cross / own_precision
        pooled_noise += SHIFT_DEVIATIONS * draw_normal(3, rng)
        pooled_noise[:, 1:2] += EFFORT_SLOPE_DEVIATION * observation.effort_variation * draw_normal(1, rng)
        pooled_noise[0] = own_noise[0] = slope_noise[0] = 0
        return cls(pooled + pooled_noise, own + own_noise + _draw_rate_errors(observation, rng), slope_noise)

    def compute_shifts(self, logits: Array, label_indices: Array, draw_count: int = DRAW_COUNT) -> Array:
        """Return what each draw adds to the log odds of these cells, (draws, cells)."""
        own = self.label_offsets[:draw_count, label_indices] + self.label_slopes[:draw_count, label_indices] * logits
        return self.coefficients[:draw_count] @ _make_design(logits).T + own


def fit_calibrations(
    cells: HeldOutCells, observation: ObservationModel, is_corrected: bool, seed: int
) -> tuple[Calibration, Calibration]:
    """Return the calibrations for cells without and with context. A kind with few held-out cells uses them all."""
    rng = np.random.default_rng(seed)

    def fit_stratum(is_in_stratum: Array) -> Calibration:
        has_enough = np.count_nonzero(is_in_stratum) >= MIN_STRATUM_CELLS
        stratum = HeldOutCells(*(values[is_in_stratum] for values in cells)) if has_enough else cells
        return Calibration.fit(
            stratum, observation, LABEL_PRECISION if is_corrected else UNCORRECTED_LABEL_PRECISION, rng
        )

    return fit_stratum(~cells.has_context), fit_stratum(cells.has_context)


def _make_design(logits: Array) -> Array:
    """Return (cells, 3): a constant, the log odds, and their sign, which lets hard 0/1 scores be calibrated."""
    logits = logits.astype(np.float64)
    return np.column_stack([np.ones(len(logits)), logits, np.sign(logits) * (np.abs(logits) >= MAX_LOGIT)])


def draw_normal(count: int, rng: np.random.Generator) -> Array:
    """Return a Latin hypercube sample, (draws, count). With so few draws, independent ones would misplace the tails."""
    quantiles = np.array([NormalDist().inv_cdf((index + 0.5) / DRAW_COUNT) for index in range(DRAW_COUNT)])
    return rng.permuted(np.tile(quantiles[:, None], count), axis=0)


def _draw_label_errors(
    logits: Array, label_indices: Array, curvature: Array, label_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return draws of the error in each label's intercept and slope, each (draws, labels).

    The labels with the fewest observed cells have the most blank ones, so the pooled fit says least about those.
    """
    moments = [np.bincount(label_indices, curvature * logits**power, label_count) for power in range(3)]
    intercept_precision = moments[0] + LABEL_ERROR_PRECISIONS[0]
    centres = moments[1] / intercept_precision
    slope_precision = moments[2] - centres * moments[1] + LABEL_ERROR_PRECISIONS[1]
    slopes = draw_normal(label_count, rng) / np.sqrt(slope_precision)
    return draw_normal(label_count, rng) / np.sqrt(intercept_precision) - centres * slopes, slopes


def _draw_rate_errors(observation: ObservationModel, rng: np.random.Generator) -> Array:
    """Return draws of the error in a blank cell's log odds due to the rates, (draws, labels)."""
    noise = SHARED_ERROR_FRACTION**0.5 * draw_normal(1, rng)
    noise = noise + (1 - SHARED_ERROR_FRACTION) ** 0.5 * draw_normal(len(observation.log_ratios), rng)
    noise[0] = 0
    # A larger ratio lowers both the prevalence and the fraction of positives that stay blank.
    sensitivity = 1 / np.maximum(1 - observation.rates.max(axis=0), 0.25)
    errors = np.hypot(observation.log_ratio_errors, RELATIVE_RATIO_ERROR * observation.log_ratios)
    return noise * errors * sensitivity
