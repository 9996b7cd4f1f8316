"""The pooled ratio a / b, from which cells of each row are observed given how many are.

Each row may scale both rates by a factor of its own, which can depend on its features in any way. Conditioning on the
row's number of observed cells removes that factor, as in a Poisson regression with fixed effects.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mlincomplete.methods.observation.rates import RateEstimate
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import logit, sigmoid

MAX_STEP_COUNT = 20
MAX_STEP = 0.5
PRIOR_PRECISION = 0.25
SCALING_COUNT = 4  # of the rows and labels, in each step
MIN_LOG_RATIO_ERROR = 0.2  # allowance for labels that differ from the pooled ratio, and for the scores' calibration
TINY = 1e-12

# From the coefficients, (count,): each cell's log rate, (rows, labels), and its derivatives, (count, rows, labels).
type RateFunction = Callable[[Array], tuple[Array, Array]]


class WithinRowFit(NamedTuple):
    """coefficients, errors: (count,). gain: in log-likelihood, over the row and label factors alone."""

    coefficients: Array
    errors: Array
    gain: float


def estimate_pooled_ratio(held_out: Array, labels: Array, weights: Array) -> tuple[RateEstimate, float]:
    """Return the rates, for the log odds of `held_out`, and their gain in log-likelihood over a = b.

    held_out: (rows, labels), probabilities q from a fit to the observed cells. Then 1 / P(observed) is proportional to
    q b / a + 1 - q.
    """
    logits = logit(held_out.astype(np.float64))
    log_complements = np.logaddexp(0, logits)

    def compute_log_rates(log_ratio: Array) -> tuple[Array, Array]:
        return log_complements - np.logaddexp(0, logits - log_ratio), sigmoid(logits - log_ratio)[None]

    fit = _fit_coefficients(compute_log_rates, 1, labels != UNKNOWN, weights)
    log_ratios = np.repeat(fit.coefficients, labels.shape[1])
    positive_rates = (weights @ (labels == POSITIVE) + 0.5) / (weights @ sigmoid(logits - log_ratios) + 1)
    errors = np.hypot(fit.errors, np.full_like(log_ratios, MIN_LOG_RATIO_ERROR))
    slopes = np.ones_like(log_ratios)
    estimate = RateEstimate(-log_ratios, slopes, np.minimum(positive_rates, 1), log_ratios, errors, True)
    return estimate, fit.gain


def compute_predictor_gain(predictors: Sequence[Array], labels: Array, weights: Array) -> float:
    """Return the gain in log-likelihood if the log rate is linear in `predictors`, each (rows, labels)."""
    design = np.array(predictors, np.float64)
    return _fit_coefficients(
        lambda coefficients: (np.tensordot(coefficients, design, 1), design), len(design), labels != UNKNOWN, weights
    ).gain


def _fit_coefficients(compute_log_rates: RateFunction, count: int, is_observed: Array, weights: Array) -> WithinRowFit:
    """Alternate iterative proportional fitting of the row and label factors with Fisher scoring of the coefficients."""
    observed = is_observed * weights[:, None].astype(np.float64)
    row_totals = observed.sum(axis=1, keepdims=True)
    label_totals = observed.sum(axis=0)
    label_factors = label_totals.copy()
    coefficients = np.zeros(count)
    log_likelihoods = []
    for _ in range(MAX_STEP_COUNT):
        log_rates, derivatives = compute_log_rates(coefficients)
        rates = np.exp(log_rates)
        for _ in range(SCALING_COUNT):
            row_factors = row_totals / (rates @ label_factors + TINY)[:, None]
            label_factors = label_totals / (row_factors[:, 0] @ rates + TINY)
        expected = rates * row_factors * label_factors
        log_likelihoods.append(float(np.log(expected[is_observed] + TINY) @ observed[is_observed]))
        for axis in (1, 2, 1, 2):  # remove what the row and label factors absorb
            totals = expected.sum(axis=axis - 1, keepdims=True) + TINY
            derivatives = derivatives - (derivatives * expected).sum(axis=axis, keepdims=True) / totals
        design = derivatives.reshape(count, -1)
        covariance = np.linalg.inv((design * expected.ravel()) @ design.T + PRIOR_PRECISION * np.eye(count))
        step = covariance @ (design @ (observed - expected).ravel() - PRIOR_PRECISION * coefficients)
        if np.abs(step).max() < 0.005:
            break
        coefficients = coefficients + step / max(np.abs(step).max() / MAX_STEP, 1)
    return WithinRowFit(coefficients, np.sqrt(covariance.diagonal()), log_likelihoods[-1] - log_likelihoods[0])
