"""The three-state likelihood of each label, maximised for every candidate value of one parameter.

A label has three free parameters: p = sigmoid(intercept + slope * score), and the larger of its two observation rates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlincomplete.numerics.arrays import Array
from mlincomplete.numerics.logistic import logit, sigmoid

BIN_COUNT = 20
ITERATION_COUNT = 10
MAX_STEP = 2.0
SLOPE_PRECISION = 16.0  # of the Gaussian prior around a slope of 1
WEAK_PRECISION = 0.02
FIXED_PRECISION = 1e9
EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class StateCounts:
    """Weighted cell counts and mean centred scores by score bin, all (labels, 1, bins). centres: (labels,)."""

    positive: Array
    negative: Array
    blank: Array
    scores: Array
    centres: Array


class ProfileFit(NamedTuple):
    """All (labels, candidates). Intercepts apply to uncentred scores."""

    log_likelihoods: Array
    log_marginal_likelihoods: Array  # by Laplace's approximation, up to a constant
    intercepts: Array
    slopes: Array
    positive_rates: Array
    negative_rates: Array


def count_states(scores: Array, labels: Array, weights: Array) -> StateCounts:
    """scores: held-out log odds, (rows, labels). labels: int8 (rows, labels). weights: (rows,)."""
    label_count = labels.shape[1]
    centres = weights.astype(np.float64) @ scores / weights.sum()
    scores = scores - centres
    minima = scores.min(axis=0)
    bins = ((scores - minima) / (scores.max(axis=0) - minima + 1e-6) * BIN_COUNT).astype(np.intp)
    bins += np.arange(label_count) * BIN_COUNT
    cell_weights = np.repeat(weights, label_count)
    shape = label_count, 1, BIN_COUNT
    counts = np.bincount((3 * bins + labels + 1).ravel(), cell_weights, 3 * label_count * BIN_COUNT).reshape(*shape, 3)
    score_sums = np.bincount(bins.ravel(), cell_weights * scores.ravel(), label_count * BIN_COUNT).reshape(shape)
    blank, negative, positive = np.moveaxis(counts, -1, 0)
    return StateCounts(positive, negative, blank, score_sums / np.maximum(counts.sum(axis=-1), EPSILON), centres)


def fit_profile(
    counts: StateCounts, log_ratios: Array, fixed_rates: Array | None = None, slope_precision: float = SLOPE_PRECISION
) -> ProfileFit:
    """Maximise the likelihood by damped Fisher scoring, for each candidate ln(a / b) and, if given, larger rate.

    log_ratios, fixed_rates: broadcast to (labels, candidates).
    """
    likelihood = _Likelihood(counts, log_ratios, fixed_rates, slope_precision)
    parameters = likelihood.prior_mean.copy()
    values = likelihood.evaluate(parameters)
    step_sizes = np.ones_like(values)
    for _ in range(ITERATION_COUNT):
        gradient, information = likelihood.compute_derivatives(parameters)
        steps = np.linalg.solve(information, gradient[..., None])[..., 0]
        steps *= (step_sizes / np.maximum(np.abs(steps).max(axis=-1) / MAX_STEP, 1))[..., None]
        new_values = likelihood.evaluate(parameters + steps)
        is_improved = new_values >= values
        parameters += steps * is_improved[..., None]
        has_converged = np.abs(new_values - values).max() < 0.01
        values = np.maximum(values, new_values)
        step_sizes = np.where(is_improved, 1, step_sizes / 4)
        if has_converged:
            break
    intercepts, slopes, rate_logits = np.moveaxis(parameters, -1, 0)
    rates = sigmoid(rate_logits)
    return ProfileFit(
        values,
        values - np.linalg.slogdet(information)[1] / 2,
        intercepts - slopes * counts.centres[:, None],
        slopes,
        rates * likelihood.positive_factors,
        rates * likelihood.negative_factors,
    )


class _Likelihood:
    """Parameters are (labels, candidates, 3): the intercept, the slope and the log odds of the larger rate."""

    def __init__(
        self, counts: StateCounts, log_ratios: Array, fixed_rates: Array | None, slope_precision: float
    ) -> None:
        self.counts = counts
        self.totals = counts.positive + counts.negative + counts.blank
        self.positive_factors = np.exp(np.minimum(log_ratios, 0))
        self.negative_factors = np.exp(-np.maximum(log_ratios, 0))
        rate_precision = WEAK_PRECISION if fixed_rates is None else FIXED_PRECISION
        self.prior_precision = np.array([WEAK_PRECISION, slope_precision, rate_precision])
        self.prior_mean = self._match_moments(fixed_rates)

    def evaluate(self, parameters: Array) -> Array:
        """Return the penalised log-likelihood, (labels, candidates)."""
        _, _, positive, negative, blank = self._compute_probabilities(parameters)
        cells = self.counts.positive * np.log(positive) + self.counts.negative * np.log(negative)
        cells += self.counts.blank * np.log(blank)
        return cells.sum(axis=-1) - (parameters - self.prior_mean) ** 2 @ self.prior_precision / 2

    def compute_derivatives(self, parameters: Array) -> tuple[Array, Array]:
        """Return the gradient, (labels, candidates, 3), and the Fisher information, (labels, candidates, 3, 3)."""
        counts = self.counts
        truth, rates, positive, negative, blank = self._compute_probabilities(parameters)
        # Derivatives of each state's log probability, by the label's log odds and by the rate's log odds.
        blank_by_logit = (negative * truth - positive * (1 - truth)) / blank
        blank_by_rate = -(1 - blank) * (1 - rates) / blank
        logit_gradient = counts.positive * (1 - truth) - counts.negative * truth + counts.blank * blank_by_logit
        rate_gradient = (counts.positive + counts.negative) * (1 - rates) + counts.blank * blank_by_rate
        logit_logit = self.totals * (positive * (1 - truth) ** 2 + negative * truth**2 + blank * blank_by_logit**2)
        logit_rate = self.totals * blank * blank_by_logit * (blank_by_rate - 1 + rates)
        rate_rate = self.totals * ((1 - blank) * (1 - rates) ** 2 + blank * blank_by_rate**2)

        def stack_sums(*terms: Array) -> Array:
            return np.stack([term.sum(axis=-1) for term in terms], axis=-1)

        scores = counts.scores
        gradient = stack_sums(logit_gradient, logit_gradient * scores, rate_gradient)
        gradient -= self.prior_precision * (parameters - self.prior_mean)
        upper_triangle = stack_sums(
            logit_logit, logit_logit * scores, logit_rate, logit_logit * scores**2, logit_rate * scores, rate_rate
        )
        information = upper_triangle[..., [[0, 1, 2], [1, 3, 4], [2, 4, 5]]] + np.diag(self.prior_precision)
        return gradient, information

    def _compute_probabilities(self, parameters: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return p, the larger rate, and the probabilities of a positive, negative and blank cell."""
        truth = np.clip(sigmoid(parameters[..., :1] + parameters[..., 1:2] * self.counts.scores), EPSILON, 1 - EPSILON)
        rates = sigmoid(parameters[..., 2:])
        positive = truth * (rates * self.positive_factors[..., None])
        negative = (1 - truth) * (rates * self.negative_factors[..., None])
        return truth, rates, positive, negative, np.maximum(1 - positive - negative, EPSILON)

    def _match_moments(self, fixed_rates: Array | None) -> Array:
        """Return parameters that reproduce each label's numbers of positive and negative cells."""
        cell_counts = self.totals.sum(axis=-1)
        positives = (self.counts.positive.sum(axis=-1) + 0.5) / cell_counts / self.positive_factors
        negatives = (self.counts.negative.sum(axis=-1) + 0.5) / cell_counts / self.negative_factors
        rates = np.clip(positives + negatives, 1e-5, 0.97) if fixed_rates is None else fixed_rates + 0 * positives
        prevalences = positives / (positives + negatives) if fixed_rates is None else positives / rates
        targets = logit(np.minimum(prevalences, 0.99))
        intercepts = targets.copy()
        for _ in range(4):
            means = (self.totals * sigmoid(intercepts[..., None] + self.counts.scores)).sum(axis=-1) / cell_counts
            intercepts += np.clip(targets - logit(means), -4, 4)
        return np.stack([intercepts, np.ones_like(intercepts), logit(rates)], axis=-1)
