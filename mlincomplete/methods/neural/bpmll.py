"""BP-MLL, of Zhang and Zhou."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
lazy from scipy.sparse.linalg import lsqr

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.base import apply_unknown_policy
from mlincomplete.methods.neural.online_base import OnlineNetworkMethod, OnlineNetworkSettings
from mlincomplete.nn.activations import Tanh
from mlincomplete.nn.losses import PairwiseRanking
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array, Matrix
from mlincomplete.numerics.logistic import sigmoid
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter

THRESHOLD_MARGIN = 0.1  # distance from the outputs to the threshold, for a row with no positives or no negatives
MAX_EXACT_LABELS = 1000  # the exact solution is cubic in the label count; above this, LSQR approximates it
MAX_SAMPLED_CELLS = 1 << 23
MAX_LSQR_ITERATIONS = 100


class BpMll(OnlineNetworkMethod[OnlineNetworkSettings]):
    """A network that ranks a row's positives above its negatives. A baseline that reads unknown as negative.

    Its outputs c lie in (-1, 1) and its scores are (c + 1) / 2. A row's decision threshold is the dot product of
    `threshold`, (labels + 1,), and (c, 1).
    """

    settings_type = OnlineNetworkSettings
    masks_unknown = False
    activation = Tanh
    loss = PairwiseRanking()
    weight_decay = 1e-5

    threshold: Array

    def get_training_labels(self, data: TrainingSet) -> Array:
        return apply_unknown_policy(data.labels, "negative")

    def select_training_rows(self, labels: Array) -> Array:
        row_indices = np.flatnonzero((labels.max(axis=1) == POSITIVE) & (labels.min(axis=1) == NEGATIVE))
        if not len(row_indices):
            raise DataError(
                "bpmll ranks labels against each other, but no row has both a positive label and one that is not; "
                f"choose another {format_parameter('method')}"
            )
        return row_indices

    @classmethod
    def train_folds(cls, methods: Sequence[Self], training_sets: Sequence[TrainingSet]) -> None:
        super().train_folds(methods, training_sets)
        for method, data in zip(methods, training_sets):
            is_small = data.labels.shape[1] <= MAX_EXACT_LABELS
            method.threshold = (
                method.solve_threshold_exactly(data) if is_small else method.solve_threshold_iteratively(data)
            )

    def solve_threshold_exactly(self, data: TrainingSet) -> Array:
        """Solve the least-squares problem by normal equations, accumulated over blocks of rows."""
        coefficient_count = data.labels.shape[1] + 1
        gram_matrix = np.zeros((coefficient_count, coefficient_count))
        right_hand_side = np.zeros(coefficient_count)
        for block in self.network.get_row_blocks(len(data.labels)):
            design, thresholds = self._build_equations(data, block)
            gram_matrix += design.T @ design
            right_hand_side += thresholds @ design
        # Discard eigenvectors whose variance is close to the rounding error of the float32 outputs.
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
        is_significant = eigenvalues > 1e-12 * eigenvalues[-1]
        return eigenvectors[:, is_significant] @ (
            right_hand_side @ eigenvectors[:, is_significant] / eigenvalues[is_significant]
        )

    def solve_threshold_iteratively(self, data: TrainingSet) -> Array:
        """Approximate the least-squares solution on evenly spaced rows, in time linear in the label count."""
        row_indices = slice(None, None, math.ceil(data.labels.size / MAX_SAMPLED_CELLS))
        return lsqr(*self._build_equations(data, row_indices), iter_lim=MAX_LSQR_ITERATIONS)[0]

    def _build_equations(self, data: TrainingSet, row_indices: slice) -> tuple[Array, Array]:
        """Return the design matrix, (rows, labels + 1), and the target thresholds, scaled by sqrt(row weight)."""
        design = _build_design_matrix(self.predict_proba(data.inputs[row_indices]))
        thresholds = compute_optimal_thresholds(design[:, :-1], data.labels[row_indices] == POSITIVE)
        if data.weights is None:
            return design, thresholds
        sqrt_weights = np.sqrt(data.weights[row_indices])
        return design * sqrt_weights[:, None], thresholds * sqrt_weights

    def predict_proba(self, inputs: Matrix) -> Array:
        return sigmoid(2 * self.network.compute_logits(self.scale_inputs(inputs))[0])

    def threshold_scores(self, scores: Array) -> Array:
        design = _build_design_matrix(scores)
        return design[:, :-1] > np.vecdot(design, self.threshold)[:, None]

    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | {"threshold": self.threshold}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        super().load_arrays(arrays, input_count, label_count)
        self.threshold = arrays["threshold"].astype(np.float64).reshape(label_count + 1)


def compute_optimal_thresholds(outputs: Array, positive: Array) -> Array:
    """Return the midpoint of each row's lowest positive and highest negative output. Arguments are (rows, labels)."""
    min_positive = outputs.min(axis=1, where=positive, initial=np.inf)
    max_negative = outputs.max(axis=1, where=~positive, initial=-np.inf)
    return np.select(
        [np.isinf(min_positive), np.isinf(max_negative)],
        [max_negative + THRESHOLD_MARGIN, min_positive - THRESHOLD_MARGIN],
        (min_positive + max_negative) / 2,
    )


def _build_design_matrix(scores: Array) -> Array:
    """Return the outputs c and a column of ones, float64 (rows, labels + 1)."""
    return np.column_stack([2 * scores.astype(np.float64) - 1, np.ones(len(scores))])
