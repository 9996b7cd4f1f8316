"""Observation rates of a table on which no learner was fitted, from a quick regression on a sample of its rows."""

import numpy as np

from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.observation.rates import estimate_positive_rates, find_positive_only_labels
from mlincomplete.methods.observation.screening import estimate_value_dependence
from mlincomplete.methods.observation.state_regression import predict_states
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix

MAX_SAMPLE_ROWS = 4_000
MAX_SAMPLE_CELLS = 500_000
COVERAGE_QUANTILE = 0.01
MAX_UNCOVERED_FRACTION = 0.4
MAX_CHANCE_PROBABILITY = 1e-5


def select_sample_rows(row_count: int, label_count: int) -> Array:
    """Return the sorted indices of a uniform sample that bounds the cost of an estimate."""
    size = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_CELLS // max(label_count, 1), 500))
    return np.sort(np.random.default_rng(0).permutation(row_count)[:size])


def estimate_observation_model(inputs: Matrix, labels: Array, scores: Array | None = None) -> ObservationModel:
    """inputs: (rows, inputs), with NaN for missing values. labels: int8 (rows, labels).

    scores: (rows, labels), probabilities from a model that was not trained on these rows, if there is one.
    """
    observation = ObservationModel.make_random(labels)
    rows = select_sample_rows(*labels.shape)
    sample = labels[rows]
    if (sample != UNKNOWN).all() or (sample == UNKNOWN).all():
        return observation
    weights = np.ones(len(rows), np.float32)
    is_positive_only = find_positive_only_labels(labels)
    is_estimated = ~is_positive_only & (sample.max(axis=0) != UNKNOWN)
    if is_estimated.any():
        held_out = None if scores is None else scores[rows][:, is_estimated]
        if estimate := estimate_value_dependence(inputs[rows], held_out, sample[:, is_estimated], weights):
            observation = observation.with_estimate(estimate, is_estimated)
    if is_positive_only.any():
        sample = sample[:, is_positive_only]
        estimate = estimate_positive_rates(predict_states(inputs[rows], sample).positive, sample, weights, None)
        observation = observation.with_estimate(estimate, is_positive_only)
    return observation


def find_uncovered_labels(inputs: Matrix, labels: Array) -> Array:
    """Return bool (labels,): whether many of a label's blank cells lie where next to none of its cells is observed.

    Rows are ranked by their held-out propensity to be observed, so the overlap of the two groups can be compared.
    """
    rows = select_sample_rows(*labels.shape)
    is_observed = labels[rows] != UNKNOWN
    is_uncovered = np.zeros(labels.shape[1], bool)
    is_mixed = is_observed.any(axis=0) & ~is_observed.all(axis=0)
    if not is_mixed.any() or not inputs.shape[1]:
        return is_uncovered
    propensities = predict_states(inputs[rows], labels[rows]).observed
    for index in np.flatnonzero(is_mixed):
        observed = propensities[is_observed[:, index], index]
        blank = propensities[~is_observed[:, index], index]
        fraction = np.mean(blank < np.quantile(observed, COVERAGE_QUANTILE, method="lower"))
        is_significant = (1 - fraction) ** min(len(observed), len(blank)) < MAX_CHANCE_PROBABILITY
        is_uncovered[index] = fraction > MAX_UNCOVERED_FRACTION and is_significant
    return is_uncovered
