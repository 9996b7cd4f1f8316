"""Scorers for scikit-learn's searches and cross-validation that ignore unknown cells."""

from typing import Any

import numpy as np

from mlincomplete.estimator.routing import SampleWeightConsumer
from mlincomplete.evaluation.metrics import LOSSES, METRICS, SCORE_BASED_METRICS, compute_metrics
from mlincomplete.formats.frames import build_label_matrix
from mlincomplete.numerics.arrays import UNKNOWN, Array, to_dense
from mlincomplete.support.errors import DataError, UsageError


class Scorer(SampleWeightConsumer):
    """Computes one metric over the known cells of y. A loss is negated, so that greater is better."""

    def __init__(self, metric: str) -> None:
        if metric not in METRICS:
            raise UsageError(f"there is no metric {metric!r}; choose from {', '.join(METRICS)}")
        self.metric = metric

    def __repr__(self) -> str:
        return f"make_scorer({self.metric!r})"

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return NaN if the metric is undefined on these cells."""
        labels = build_label_matrix(y)
        if (labels == UNKNOWN).all():
            return np.nan
        predicted = to_dense(estimator.predict(X)) > 0
        if predicted.shape != labels.shape:
            raise DataError(f"the estimator predicted shape {predicted.shape}, but y has shape {labels.shape}")
        scores = stack_probabilities(estimator.predict_proba(X)) if self.metric in SCORE_BASED_METRICS else None
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        value = compute_metrics(labels, predicted, scores, weights).metrics[self.metric]
        return np.nan if value is None else -value if self.metric in LOSSES else value

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches call this on each scorer of a multi-metric `scoring`."""
        return True


def make_scorer(metric: str) -> Scorer:
    """Return a value for scikit-learn's `scoring` parameter. `metric` is any metric of `evaluate`."""
    return Scorer(metric)


def stack_probabilities(output: Any) -> Array:
    """Return (rows, labels), also from the list of (rows, 2) arrays that multi-output classifiers return."""
    return np.column_stack([part[:, 1] for part in output]) if isinstance(output, list) else np.asarray(output)
