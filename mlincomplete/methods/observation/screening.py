"""Whether observation depends on a cell's value, or only on things that need no correction."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.methods.observation.rates import RateEstimate, estimate_rates
from mlincomplete.methods.observation.state_regression import predict_states
from mlincomplete.methods.observation.within_rows import compute_predictor_gain, estimate_pooled_ratio
from mlincomplete.methods.thresholding import compute_decision_uncertainty
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, Matrix
from mlincomplete.numerics.logistic import fit_logistic_regression, logit, predict_logistic, sigmoid

POOLED_Z_THRESHOLD = 2.3
LABEL_Z_THRESHOLD = 3.0
MIN_NEGATIVES_PER_POSITIVE = 0.05  # with fewer, a fit to the observed cells cannot rank the rows
MIN_LOG_LIKELIHOOD_GAIN = 4.0
MIN_GAIN_RATIO = 1.3  # features also predict the mask through the values, and may do so slightly better
MIN_WITHIN_ROW_GAIN = 6.0
MIN_BLANK_ROW_EXCESS = 3.0


def estimate_value_dependence(
    inputs: Matrix, held_out: Array | None, labels: Array, weights: Array
) -> RateEstimate | None:
    """Return the rates, or None if the blanks are better explained without the cells' values.

    held_out: (rows, labels), probabilities from a fit to the observed cells, in which no cell was used for itself.
        None estimates them from `inputs`, (rows, inputs), less accurately.
    """
    is_observed = labels != UNKNOWN
    positive_counts = np.count_nonzero(labels == POSITIVE, axis=0)
    negative_counts = np.count_nonzero(labels == NEGATIVE, axis=0)
    lacks_negatives = negative_counts < MIN_NEGATIVES_PER_POSITIVE * positive_counts
    if is_observed[is_observed.any(axis=1)].all():
        return None
    if held_out is not None and not lacks_negatives.any() and not _is_correlated(held_out, is_observed, weights):
        return None
    if has_skipped_rows(is_observed):
        visited = np.flatnonzero(is_observed.any(axis=1))
        visited_held_out = None if held_out is None else held_out[visited]
        return estimate_value_dependence(inputs[visited], visited_held_out, labels[visited], weights[visited])
    states = predict_states(inputs, labels)
    scores = states.positive - states.negative
    if held_out is None:
        held_out = _calibrate_scores(scores, labels, weights)
    reliability = negative_counts / (negative_counts + MIN_NEGATIVES_PER_POSITIVE * positive_counts + 3)
    scores = reliability * logit(held_out) + (1 - reliability) * scores
    estimate = estimate_rates(scores, labels, weights)
    if not estimate.log_ratios.any():
        return None
    # The features directly, as when annotators cover different rows, and the uncertainty by which `suggest` selects.
    uncertainty = compute_decision_uncertainty(held_out)
    uncertainty = np.log1p(uncertainty / uncertainty.mean())
    predictors = states.observed, uncertainty - uncertainty.mean(axis=0)
    if not _is_explained_by_predictors(estimate, scores, predictors, labels, weights):
        return estimate
    # The features may only scale each row's rates, with the values deciding which of its cells are observed.
    estimate, value_gain = estimate_pooled_ratio(held_out, labels, weights)
    if value_gain < MIN_WITHIN_ROW_GAIN:
        return None
    return None if compute_predictor_gain(predictors, labels, weights) > MIN_GAIN_RATIO * value_gain else estimate


def has_skipped_rows(is_observed: Array) -> bool:
    """Return whether wholly blank rows far outnumber Chao's estimate from the rows with one and two observed cells."""
    blank_count, one_count, two_count = np.bincount(np.count_nonzero(is_observed, axis=1), minlength=3)[:3]
    return bool(blank_count > MIN_BLANK_ROW_EXCESS * (one_count**2 / (2 * two_count + 2) + 3))


def _is_correlated(held_out: Array, is_observed: Array, weights: Array) -> bool:
    """A score test of a = b, pooled and per label. It saves the full likelihood where cells are masked at random."""
    centred_scores = (held_out - weights @ held_out / weights.sum()) * weights[:, None]
    rates = weights @ is_observed / weights.sum()
    covariances = (centred_scores * (is_observed - rates)).sum(axis=0)
    variances = np.square(centred_scores).sum(axis=0) * rates * (1 - rates) + 1e-12
    pooled_z = covariances.sum() / np.sqrt(variances.sum())
    z_scores = covariances / np.sqrt(variances)
    dispersion_z = (np.square(z_scores).mean() - 1) * np.sqrt(len(z_scores) / 2)
    label_threshold = np.sqrt(LABEL_Z_THRESHOLD**2 + 2 * np.log(len(z_scores)))
    return bool(max(abs(pooled_z), dispersion_z) > POOLED_Z_THRESHOLD or np.abs(z_scores).max() > label_threshold)


def _calibrate_scores(scores: Array, labels: Array, weights: Array) -> Array:
    rates = (np.count_nonzero(labels == POSITIVE, axis=0) + 0.5) / (np.count_nonzero(labels != UNKNOWN, axis=0) + 1)
    features = [scores, np.ones(1)]
    coefficients = fit_logistic_regression(features, labels, weights, np.array([1.0, 0]), np.ones(2), logit(rates))
    return predict_logistic(features, coefficients, logit(rates))


def _is_explained_by_predictors(
    estimate: RateEstimate, scores: Array, predictors: Sequence[Array], labels: Array, weights: Array
) -> bool:
    """Return whether `predictors`, each (rows, labels), predict the observed cells clearly better than `estimate`."""
    mask = (labels != UNKNOWN).astype(np.int8)
    baseline = logit((weights @ mask + 0.5) / (weights.sum() + 1))
    probabilities = sigmoid(estimate.intercepts + estimate.slopes * scores)
    observed = estimate.positive_rates * (probabilities + (1 - probabilities) * np.exp(-estimate.log_ratios))

    def compute_log_likelihood(*features: Array) -> float:
        features = (*features, np.ones(1))
        count = len(features)
        coefficients = fit_logistic_regression(features, mask, weights, np.zeros(count), np.ones(count), baseline)
        logits = logit(predict_logistic(features, coefficients, baseline))
        return float(weights @ (mask * logits - np.logaddexp(0, logits)).sum(axis=1))

    constant = compute_log_likelihood()
    value_gain = compute_log_likelihood(logit(observed) - baseline) - constant
    feature_gain = compute_log_likelihood(*predictors) - constant
    return feature_gain > MIN_GAIN_RATIO * value_gain + MIN_LOG_LIKELIHOOD_GAIN
