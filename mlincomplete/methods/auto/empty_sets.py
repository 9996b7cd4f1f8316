"""The probability that a row truly has no label, which decides whether an empty set may be predicted."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.observation.effort import scale_rates
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.thresholding import select_f1_optimal_labels
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import sigmoid

CONFIDENT_ROW_FRACTION = 0.2  # this fraction of rows, with the highest probability sums, is assumed to have a label
POSITIVE_UNLABELLED_LOG_RATIO = 2.0  # above it, the detection rate is estimated from those rows


def _estimate_label_frequency(probabilities: Array, has_positive: Array) -> float:
    """Return the probability that a row with a non-empty label set has an observed positive."""
    order = np.argsort(-probabilities.sum(axis=1), kind="stable")
    confident_rows = order[: 1 + int(CONFIDENT_ROW_FRACTION * len(probabilities))]
    return float(max(has_positive[confident_rows].mean(), has_positive.mean(), 1 / len(has_positive)))


@dataclass(frozen=True, eq=False)
class EmptySetModel:
    """The probability that a row's label set is empty, as a logistic function of the log of its probability sum.

    coefficients: (2,), the intercept and the negated slope.
    """

    coefficients: Array = field(metadata={"storage_key": "curve"})

    @classmethod
    def fit(
        cls, probabilities: Array, labels: Array, sample_weights: Array, observation: ObservationModel
    ) -> EmptySetModel | None:
        """Fit by grid search.

        Return None if masking alone explains the rows without a known positive at least as well (a Bayes factor of
        at most 1), or if the best model would predict an empty set for no training row.
        """
        has_positive = (labels == POSITIVE).any(axis=1)
        row_sums = probabilities.sum(axis=1, dtype=np.float64)
        is_positive_unlabelled = np.median(observation.log_ratios) > POSITIVE_UNLABELLED_LOG_RATIO
        # The probability that one positive of a row is unknown, for each effort level, with the level's weight.
        if observation.is_random:
            miss_rates = [(np.maximum((probabilities * (labels == UNKNOWN)).sum(axis=1) / row_sums, 0), 1.0)]
        else:  # which cells are unknown depends on their values, so the rates are used instead
            miss_rates = [
                (probabilities @ (1 - scale_rates(observation.rates, level)[0]) / row_sums, weight)
                for level, weight in zip(observation.effort_levels, observation.effort_weights)
            ]
        label_frequency = _estimate_label_frequency(probabilities, has_positive)

        def compute_log_likelihood(empty_probability: Array) -> Array:
            # A non-empty row has no known positive if all its positives are in unknown cells.
            positive_count = np.maximum(row_sums / np.maximum(1 - empty_probability, 1e-3), 1)
            missed = (weight * miss_rate**positive_count for miss_rate, weight in miss_rates)
            detection_rate = label_frequency if is_positive_unlabelled else 1 - sum(missed)
            observed_probability = np.clip((1 - empty_probability) * detection_rate, 1e-3, 1 - 1e-3)
            return np.log(np.where(has_positive, observed_probability, 1 - observed_probability)) @ sample_weights

        mean_log_sum = np.log(row_sums).mean()
        grid = np.array(
            [(level + slope * mean_log_sum, slope) for level in np.arange(-5, 3, 0.25) for slope in (0.5, 1, 2, 4)]
        )
        log_likelihoods = compute_log_likelihood(_compute_empty_probability(grid.T[..., None], row_sums))
        log_ratios = log_likelihoods - compute_log_likelihood(np.zeros(len(row_sums)))
        if np.logaddexp.reduce(log_ratios) <= np.log(len(grid)):
            return None
        best_model = cls(grid[log_ratios.argmax()])
        return (
            None if select_f1_optimal_labels(probabilities, best_model(probabilities)).any(axis=1).all() else best_model
        )

    def __call__(self, probabilities: Array) -> Array:
        return _compute_empty_probability(self.coefficients, probabilities.sum(axis=1))


def _compute_empty_probability(coefficients: Array, row_sums: Array) -> Array:
    return sigmoid(coefficients[0] - coefficients[1] * np.log(np.maximum(row_sums, 1e-30)))
