"""A per-label logistic regression on top of log odds that were stacked with coefficients shared by all labels.

It reweights the label's own meta-features, and adds the probabilities of the frequent labels. A Gaussian prior keeps
a label with few cells at the shared coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, scale_columns
from mlincomplete.numerics.logistic import select_most_frequent, sigmoid

INTERCEPT_PRECISION = 4.0
OWN_FEATURE_PRECISION = 10.0
PROBABILITY_PRECISION = 2.0
MAX_SOURCE_LABELS = 64
NEWTON_STEPS = 5
MAX_LOGIT_STEP = 4.0  # the largest change of a cell's log odds in one Newton step


@dataclass(frozen=True, eq=False)
class LabelAdjustment:
    """weights: (1 + own features + source labels, labels), of the intercept, the features and the probabilities."""

    source_labels: Array = field(metadata={"storage_key": "sources"})
    weights: Array = field(metadata={"storage_key": "weights"})

    @classmethod
    def fit(
        cls,
        logits: Array,
        own_features: Sequence[Array],
        labels: Array,
        sample_weights: Array,
        previous: LabelAdjustment | None,
        new_fractions: Array,
        group_indices: Array | None = None,
    ) -> tuple[LabelAdjustment, Array]:
        """Return the adjustment and its approximate leave-one-out values, (rows, labels).

        logits, own_features: held out, each (rows, labels). The result is averaged with `previous`, or with no
        adjustment, in which each label has the weight 1 - `new_fractions`.
        group_indices: (rows,), from 0. The rows of a group are left out together.
        """
        groups = np.arange(len(labels)) if group_indices is None else group_indices
        positive_counts = np.count_nonzero(labels == POSITIVE, axis=0)
        sources = previous.source_labels if previous else select_most_frequent(positive_counts, 1, MAX_SOURCE_LABELS)
        probabilities = sigmoid(logits[:, sources])
        precision = np.repeat(
            [INTERCEPT_PRECISION, OWN_FEATURE_PRECISION, PROBABILITY_PRECISION], [1, len(own_features), len(sources)]
        )
        weights = np.zeros((len(precision), labels.shape[1]), np.float32)
        leakage = np.zeros(labels.shape, np.float32)
        for label in np.flatnonzero((labels != UNKNOWN).any(axis=0)):
            rows = np.flatnonzero(labels[:, label] != UNKNOWN)
            columns = [np.zeros(len(rows)), *(feature[rows, label] for feature in own_features), probabilities[rows]]
            design = np.column_stack(columns).astype(np.float32)
            means = design.mean(axis=0)
            design -= means
            design[:, 0] = 1
            weights[:, label], leakage[rows, label] = _fit_label(
                design, logits[rows, label], labels[rows, label], sample_weights[rows], groups[rows], precision
            )
            weights[0, label] -= means @ weights[:, label]
        weights *= new_fractions
        if previous:
            weights += scale_columns(previous.weights, 1 - new_fractions)
        adjustment = cls(sources, weights)
        return adjustment, adjustment.predict_changes(logits, own_features) - leakage * new_fractions

    def predict_changes(self, logits: Array, own_features: Sequence[Array]) -> Array:
        """Return the addend of `logits`, (rows, labels)."""
        intercepts, own_weights, source_weights = np.split(self.weights, [1, 1 + len(own_features)])
        changes = intercepts + sigmoid(logits[:, self.source_labels]) @ source_weights
        return sum((weights * feature for weights, feature in zip(own_weights, own_features, strict=True)), changes)


def _fit_label(
    design: Array, offsets: Array, y_true: Array, sample_weights: Array, groups: Array, precision: Array
) -> tuple[Array, Array]:
    """Return the MAP coefficients, and how much each row's group raised its log odds, by a Newton step without it."""
    coefficients = np.zeros(len(precision), np.float32)
    for _ in range(NEWTON_STEPS):
        probabilities = sigmoid(offsets + design @ coefficients)
        curvatures = sample_weights * probabilities * (1 - probabilities)
        residuals = sample_weights * (y_true - probabilities)
        covariance = np.linalg.inv((design.T * curvatures) @ design + np.diag(precision)).astype(np.float32)
        step = covariance @ (design.T @ residuals - precision * coefficients)
        coefficients += step * min(1, MAX_LOGIT_STEP / (np.abs(design @ step).max() + 1e-6))
    leverages = np.vecdot(design @ covariance, design)
    group_residuals, group_curvatures = (np.bincount(groups, terms)[groups] for terms in (residuals, curvatures))
    return coefficients, leverages * group_residuals / np.maximum(1 - leverages * group_curvatures, 0.05)
