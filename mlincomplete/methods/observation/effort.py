"""Per-row effort: a latent factor with mean 1 that multiplies both observation rates of every label in a row."""

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, iter_row_blocks

MAX_RATE = 1 - 1e-4
MIN_LOG_LIKELIHOOD_GAIN = 6.0  # to prefer a more flexible effort distribution
MAX_RECORDED_PROBABILITY = 0.95  # dividing a noisy probability by the visited fraction can exceed 1
EM_ITERATION_COUNT = 60
TINY = 1e-300


def scale_rates(rates: Array, level: float) -> Array:
    """rates: (2, labels), of positives and of negatives."""
    return np.minimum(rates * level, MAX_RATE)


def compute_row_likelihoods(probabilities: Array, labels: Array, rates: Array, levels: Array) -> Array:
    """Return the log-likelihood of each row's observation pattern at each effort level, (rows, levels)."""
    log_likelihoods = np.empty((len(labels), len(levels)))
    for rows in iter_row_blocks(*labels.shape):
        positive, negative, blank = (labels[rows] == state for state in (POSITIVE, NEGATIVE, UNKNOWN))
        for index, level in enumerate(levels):
            positive_rates, negative_rates = scale_rates(rates, level).astype(np.float32)
            observed = negative_rates + probabilities[rows] * (positive_rates - negative_rates)
            log_likelihoods[rows, index] = (
                positive @ np.log(positive_rates + 1e-20)
                + negative @ np.log(negative_rates + 1e-20)
                + np.vecdot(np.log1p(-observed), blank)
            )
    return log_likelihoods


def compute_level_posterior(log_likelihoods: Array, level_weights: Array) -> Array:
    """Return (rows, levels)."""
    log_posterior = log_likelihoods + np.log(level_weights + TINY)
    posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
    return posterior / posterior.sum(axis=1, keepdims=True)


def fit_effort(probabilities: Array, labels: Array, weights: Array, rates: Array) -> tuple[Array, Array]:
    """Return the effort levels and their probabilities, each (levels,). The first level is 0: a skipped row."""
    max_level = 1 / float(np.clip(np.quantile(rates.max(axis=0), 0.75), 0.01, MAX_RATE))
    levels = np.array([0, 0.25, 0.5, *np.geomspace(1, max_level, 6)])
    log_likelihoods = compute_row_likelihoods(probabilities, labels, rates, levels)
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)) + TINY
    is_constant = np.arange(len(levels)) == 3
    best_weights = is_constant.astype(np.float64)
    for is_allowed in (levels > 0, levels >= 0):
        level_weights = _fit_mixture(likelihoods, weights, levels, is_allowed)
        if weights @ np.log((likelihoods @ level_weights) / (likelihoods @ best_weights)) > MIN_LOG_LIKELIHOOD_GAIN:
            best_weights = level_weights
    is_used = (best_weights > 1e-3) | (levels == 0)
    return levels[is_used], best_weights[is_used] / best_weights[is_used].sum()


def fit_skipped_fraction(log_likelihoods: Array, level_weights: Array) -> Array:
    """Return `level_weights` with the weight of level 0 refitted to these rows, and the rest in proportion."""
    visited_weights = level_weights[1:] / level_weights[1:].sum()
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    skipped = likelihoods[:, 0]
    visited = likelihoods[:, 1:] @ visited_weights
    fraction = 0.5
    for _ in range(EM_ITERATION_COUNT):
        fraction = float(np.mean(fraction * skipped / (fraction * skipped + (1 - fraction) * visited + TINY)))
    return np.concatenate([[fraction], (1 - fraction) * visited_weights])


def compute_skip_posterior(recorded: Array, labels: Array) -> Array:
    """Return the probability that each row was skipped, (rows,), if all the other rows had equal effort.

    recorded: (rows, labels), the probability that a cell is observed, averaged over skipped and visited rows.
    """
    is_observed = labels != UNKNOWN
    is_blank = ~is_observed.any(axis=1)
    best_log_likelihood = -np.inf
    for visited_fraction in np.linspace(1 - is_blank.mean(), 1, 20, endpoint=False):
        probabilities = np.clip(recorded / visited_fraction, 1e-9, MAX_RECORDED_PROBABILITY)
        visited = np.log(visited_fraction) + np.log(np.where(is_observed, probabilities, 1 - probabilities)).sum(axis=1)
        totals = np.where(is_blank, np.logaddexp(visited, np.log1p(-visited_fraction)), visited)
        if totals.sum() > best_log_likelihood:
            best_log_likelihood = totals.sum()
            posterior = 1 - np.exp(visited - totals)
    return posterior


def _fit_mixture(likelihoods: Array, weights: Array, levels: Array, is_allowed: Array) -> Array:
    """Expectation maximisation of the levels' probabilities, constrained to a mean level of 1."""
    level_weights = is_allowed / is_allowed.sum()
    deviations = levels - 1
    # The constrained maximum is counts / (1 + multiplier * deviations), for the multiplier that gives mean 1.
    fractions = np.linspace(0, 1, 34)[1:-1, None]
    for _ in range(EM_ITERATION_COUNT):
        counts = level_weights * ((weights / (likelihoods @ level_weights)) @ likelihoods) + 1e-6 * is_allowed
        low = -1 / deviations.max()
        high = -1 / deviations[is_allowed].min()
        for _ in range(5):
            multipliers = low + (high - low) * fractions
            is_below_root = (counts * deviations / (1 + multipliers * deviations * is_allowed)).sum(axis=1) > 0
            low = multipliers[is_below_root].max(initial=low)
            high = multipliers[~is_below_root].min(initial=high)
        level_weights = counts / (1 + (low + high) / 2 * deviations * is_allowed)
        level_weights /= level_weights.sum()
    return level_weights
