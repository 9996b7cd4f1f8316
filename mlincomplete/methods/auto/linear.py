"""A regularised logistic regression on standardised dense inputs, which keep the spacing that ranks discard."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.numerics.logistic import sigmoid

FOLD_COUNT = 4
ITERATION_COUNT = 30
PENALTY_PER_INPUT = 0.2  # the prior variance of the log odds is its reciprocal
MAX_COMPONENTS = 512


@dataclass(frozen=True, eq=False)
class LinearModel:
    """weights: (inputs, labels). intercepts: (labels,)."""

    weights: Array = field(metadata={"storage_key": "weights"})
    intercepts: Array = field(metadata={"storage_key": "intercepts"})

    @classmethod
    def fit(
        cls, inputs: Array, labels: Array, sample_weights: Array, prior_logits: Array, rng: np.random.Generator
    ) -> tuple[LinearModel, Array]:
        """Return the mean of the folds' models, and out-of-fold log odds, (rows, labels).

        All folds and labels take accelerated gradient steps together, preconditioned by the inputs' covariance.
        """
        row_count = len(inputs)
        means = inputs.mean(axis=0)
        variances, components = _find_principal_components(inputs - means)
        design = np.column_stack([np.ones(row_count, np.float32), (inputs - means) @ components])
        fold_indices = rng.permutation(row_count) % FOLD_COUNT
        is_training = (fold_indices[:, None] != np.arange(FOLD_COUNT))[:, :, None] & (labels != UNKNOWN)[:, None]
        cell_weights = (is_training * sample_weights[:, None, None]).reshape(row_count, -1)
        targets = np.tile(labels, FOLD_COUNT).astype(np.float32)
        offsets = np.tile(prior_logits, FOLD_COUNT)
        penalties = np.full((design.shape[1], 1), PENALTY_PER_INPUT * max(variances.sum(), 1), np.float32)
        penalties[0] = 0.1
        # 1/4 bounds the logistic curvature, and the margin covers correlation within a label's known rows.
        curvatures = 0.25 * (design**2).T @ cell_weights
        step_sizes = 1 / ((1 + np.sqrt(design.shape[1] / (cell_weights.sum(axis=0) + 1))) ** 2 * curvatures + penalties)
        weights = lookahead = np.zeros_like(step_sizes)
        for iteration in range(ITERATION_COUNT):
            residuals = (sigmoid(design @ lookahead + offsets) - targets) * cell_weights
            previous = weights
            weights = lookahead - step_sizes * (design.T @ residuals + penalties * lookahead)
            lookahead = weights + iteration / (iteration + 3) * (weights - previous)
        fold_logits = (design @ weights + offsets).reshape(row_count, FOLD_COUNT, -1)
        mean_weights = weights.reshape(len(weights), FOLD_COUNT, -1).mean(axis=1)
        input_weights = components @ mean_weights[1:]
        model = cls(input_weights, prior_logits + mean_weights[0] - means @ input_weights)
        return model, fold_logits[np.arange(row_count), fold_indices]

    def predict_logits(self, inputs: Array) -> Array:
        return inputs @ self.weights + self.intercepts


def _find_principal_components(centred: Array) -> tuple[Array, Array]:
    """Return the variances, (components,), and directions, (inputs, components), of the leading components."""
    if centred.shape[1] > MAX_COMPONENTS:
        sketch = np.random.default_rng(0).standard_normal((len(centred), MAX_COMPONENTS), np.float32)
        basis = np.linalg.qr(centred.T @ sketch)[0]
        variances, components = _find_principal_components(centred @ basis)
        return variances, basis @ components
    variances, components = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.maximum(variances, 0), components
