"""A model of label noise: a recorded value is the true one, flipped at a rate that depends on its label and value.

The true value is positive with probability p, a logistic recalibration of the cell's held-out score. With the flip
rates u for positives and v for negatives, a cell reads positive with probability v + (1 - u - v) p.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from mlincomplete.numerics.arrays import Array
from mlincomplete.numerics.logistic import logit, sigmoid

MAX_FLIP_RATE = 0.45
MAX_FITTED_CELLS = 1 << 16
MAX_ITERATIONS = 100
# Gaussian priors. A flip rate is MAX_FLIP_RATE * sigmoid(its parameter).
RATE_PRIOR_MEAN = -2.0
RATE_PRECISION = 0.5
BALANCE_PRECISION = 25.0  # of the log ratio of false negatives to false positives, over all labels
LABEL_BALANCE_PRECISION = 4.0  # of the deviations of a label's two rate offsets from their mean
LABEL_SLOPE_PRECISION = 4.0
LABEL_INTERCEPT_PRECISION = 4.0
# That mean has a Cauchy prior, so that one label can be far noisier than the others. The posterior then has a local
# mode in which it is not, which a first fit with a wide prior avoids.
LABEL_RATE_SCALES = 4.0, 0.25


class RecordedCells(NamedTuple):
    """label_indices, is_positive, logits: (cells,). covariates: (cells, covariate_count), independent of the value."""

    label_indices: Array
    is_positive: Array
    logits: Array
    covariates: Array

    def take_cells(self, indices: Array) -> RecordedCells:
        return RecordedCells(*(values[indices] for values in self))


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """pooled_rates: (2,), the parameters of u and v. label_rates: (2, labels), each label's offsets to them.

    intercepts, slopes: (labels,), of each label's recalibration. coefficients: (covariate_count,).
    """

    pooled_rates: Array
    label_rates: Array
    intercepts: Array
    slopes: Array
    coefficients: Array

    @classmethod
    def from_vector(cls, vector: Array, label_count: int) -> NoiseModel:
        pooled_rates, label_rates, *others = np.split(vector, 2 + label_count * np.array([0, 2, 3, 4]))
        return cls(pooled_rates, label_rates.reshape(2, -1), *others)

    @classmethod
    def fit(cls, cells: RecordedCells, label_count: int) -> NoiseModel:
        """Return the posterior mode, which is the prior's if there are no cells."""
        sampling_rate = MAX_FITTED_CELLS / max(len(cells.logits), 1)
        cells = cells.take_cells(np.random.default_rng(0).random(len(cells.logits)) < sampling_rate)
        prevalence_logit = float(logit((cells.is_positive.sum() + 0.5) / (len(cells.logits) + 1)))
        vector = np.zeros(2 + 4 * label_count + cells.covariates.shape[1])
        vector[:2] = RATE_PRIOR_MEAN + np.minimum([-prevalence_logit, prevalence_logit], 0)
        for scale in LABEL_RATE_SCALES:
            arguments = cells, label_count, prevalence_logit, scale
            vector = minimize(
                compute_loss_and_gradient, vector, arguments, "L-BFGS-B", jac=True, options={"maxiter": MAX_ITERATIONS}
            ).x
        return cls.from_vector(vector, label_count)

    @property
    def flip_rates(self) -> Array:
        """(2, labels): u and v."""
        return MAX_FLIP_RATE * sigmoid(self.pooled_rates[:, None] + self.label_rates)

    def predict_true_values(self, cells: RecordedCells) -> Array:
        """Return p, (cells,), which does not use a cell's own recorded value."""
        logits = cells.logits * (1 + self.slopes[cells.label_indices])
        return sigmoid(logits + cells.covariates @ self.coefficients + self.intercepts[cells.label_indices])

    def compute_error_probabilities(self, cells: RecordedCells) -> Array:
        """Return the posterior probability that each recorded value was flipped, (cells,)."""
        probabilities = self.predict_true_values(cells)
        positive_rates, negative_rates = self.flip_rates[:, cells.label_indices]
        flipped = np.where(cells.is_positive, negative_rates * (1 - probabilities), positive_rates * probabilities)
        kept = np.where(
            cells.is_positive, (1 - positive_rates) * probabilities, (1 - negative_rates) * (1 - probabilities)
        )
        return flipped / (flipped + kept)


def compute_loss_and_gradient(
    vector: Array, cells: RecordedCells, label_count: int, prevalence_logit: float, label_rate_scale: float
) -> tuple[float, Array]:
    """Return the negative log posterior of `NoiseModel.from_vector(vector, label_count)`, and its gradient."""
    model = NoiseModel.from_vector(vector, label_count)
    rates = model.flip_rates
    probabilities = model.predict_true_values(cells)
    positive_rates, negative_rates = rates[:, cells.label_indices]
    gains = 1 - positive_rates - negative_rates
    recorded = negative_rates + gains * probabilities
    likelihoods = np.maximum(np.where(cells.is_positive, recorded, 1 - recorded), 1e-15)
    recorded_gradient = np.where(cells.is_positive, -1, 1) / likelihoods
    logit_gradient = recorded_gradient * gains * probabilities * (1 - probabilities)
    rate_gradient = np.array(
        [
            np.bincount(cells.label_indices, recorded_gradient * derivative, label_count)
            for derivative in (-probabilities, 1 - probabilities)
        ]
    ) * (rates * (1 - rates / MAX_FLIP_RATE))
    # The rate prior is on the rarer value; the balance prior then sets the other rate.
    rarer_index = int(prevalence_logit > 0)
    rate_deviation = model.pooled_rates[rarer_index] - RATE_PRIOR_MEAN
    imbalance = model.pooled_rates[0] - model.pooled_rates[1] + prevalence_logit
    pooled_gradient = rate_gradient.sum(axis=1) + BALANCE_PRECISION * imbalance * np.array([1, -1])
    pooled_gradient[rarer_index] += RATE_PRECISION * rate_deviation
    label_means = model.label_rates.mean(axis=0)
    label_imbalances = model.label_rates - label_means
    penalty = (
        RATE_PRECISION * rate_deviation**2
        + BALANCE_PRECISION * imbalance**2
        + 2 * np.log1p((label_means / label_rate_scale) ** 2).sum()
        + LABEL_BALANCE_PRECISION * np.sum(label_imbalances**2)
        + LABEL_SLOPE_PRECISION * np.sum(model.slopes**2)
        + LABEL_INTERCEPT_PRECISION * np.sum(model.intercepts**2)
        + np.sum(model.coefficients**2)
    )
    rate_gradient += label_means / (label_rate_scale**2 + label_means**2) + LABEL_BALANCE_PRECISION * label_imbalances
    gradients = (
        pooled_gradient,
        rate_gradient.ravel(),
        np.bincount(cells.label_indices, logit_gradient, label_count) + LABEL_INTERCEPT_PRECISION * model.intercepts,
        np.bincount(cells.label_indices, logit_gradient * cells.logits, label_count)
        + LABEL_SLOPE_PRECISION * model.slopes,
        logit_gradient @ cells.covariates + model.coefficients,
    )
    return float(penalty / 2 - np.log(likelihoods).sum()), np.concatenate(gradients)
