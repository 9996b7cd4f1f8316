"""Cross-validate on fractions of the observed cells, and extrapolate to twice as many cells."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.evaluation.cross_validation import Fold, make_folds, predict_folds
from mlincomplete.evaluation.extrapolation import CONFIDENCE_LEVEL, Interval, estimate_mean, extrapolate_curve
from mlincomplete.evaluation.ground_truth import has_known_labels, prepare_ground_truth, warn_if_biased_sample
from mlincomplete.evaluation.metrics import LOSSES, compute_metrics, validate_metric
from mlincomplete.model.config import DEFAULT_DECISION, Decision, TrainingConfig
from mlincomplete.model.training import resolve_columns
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import track_progress

FRACTIONS = (0.125, 0.25, 0.5, 1.0)
DEFAULT_CURVE_FOLD_COUNT = 5
MIN_TRAINING_SIZE = 16  # observed cells, or complete rows, in each training fold
_SUBSAMPLE_STREAM = 4  # of random numbers; `make_folds` and the study protocols use 1 to 3


@dataclass(frozen=True)
class LearningCurve:
    """A metric against the number of observed training cells.

    cell_counts, points: the mean number of training cells and the metric, for each of FRACTIONS.
    observed_cell_count: the observed cells of the whole data set.
    extrapolated: the metric with twice `observed_cell_count`. change: its change from `observed_cell_count`.
    """

    metric: str
    fold_count: int
    cell_counts: tuple[int, ...]
    points: tuple[Interval, ...]
    observed_cell_count: int
    extrapolated: Interval
    change: Interval

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "folds": self.fold_count,
            "confidence_level": CONFIDENCE_LEVEL,
            "observed_cells": self.observed_cell_count,
            "points": [
                {"fraction": fraction, "cells": cell_count, **asdict(point)}
                for fraction, cell_count, point in zip(FRACTIONS, self.cell_counts, self.points)
            ],
            "extrapolated": {"cells": 2 * self.observed_cell_count, **asdict(self.extrapolated)},
            "change": asdict(self.change),
        }

    def to_table(self) -> tuple[Sequence[str], list[Sequence[object]]]:
        """Return the headings and the rows."""
        entries = [("measured", *pair) for pair in zip(self.cell_counts, self.points)]
        entries.append(("extrapolated", 2 * self.observed_cell_count, self.extrapolated))
        return ("point", "training cells", self.metric, "lower", "upper"), [
            (kind, cell_count, point.value, point.lower, point.upper) for kind, cell_count, point in entries
        ]

    def format_conclusion(self) -> str:
        change = self.change
        return (
            f"Doubling the {self.observed_cell_count:,} observed cells is expected to change {self.metric} by "
            f"{change.value:+.3f} ({CONFIDENCE_LEVEL:.0%} interval {change.lower:+.3f} to {change.upper:+.3f}; "
            f"{'lower' if self.metric in LOSSES else 'higher'} is better)."
        )


def compute_learning_curve(
    data: Dataset,
    config: TrainingConfig,
    decision: Decision = DEFAULT_DECISION,
    fold_count: int = DEFAULT_CURVE_FOLD_COUNT,
    metric: str | None = None,
) -> LearningCurve:
    """Return the curve of `metric`, by default the primary metric. It fits len(FRACTIONS) * fold_count models."""
    if metric is not None:
        validate_metric(metric)
    if fold_count < 2:
        raise UsageError(f"a learning curve needs at least 2 folds, not {format_parameter('folds', fold_count)}")
    data = prepare_ground_truth(data, data.label_names)
    if data.weights is not None and not data.weights.all():
        data = data.take(np.flatnonzero(data.weights))
    if not ((data.labels == POSITIVE).any() and (data.labels == NEGATIVE).any()):
        raise DataError(f"a learning curve needs known positives and known negatives; label both in {data.source}")
    config = resolve_columns(data, config)
    warn_if_biased_sample(data)

    cell_counts: list[int] = []
    folds = _make_subsampled_folds(data, fold_count, config, cell_counts)
    fit_count = fold_count * len(FRACTIONS)
    results = [
        compute_metrics(y_true, prediction.chosen, prediction.scores, weights)
        for y_true, weights, prediction in track_progress(
            predict_folds(folds, fit_count, config, decision), "Learning curve", fit_count
        )
    ]
    primary_metrics = [result.primary_metric for result in results]
    metric = metric or max(primary_metrics, key=primary_metrics.count)
    values = np.array([result.metrics[metric] for result in results], float).reshape(-1, len(FRACTIONS)).T
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < 2:
        raise DataError(
            f"{metric} is defined in fewer than 2 folds of {data.source}; "
            f"choose another {format_parameter('metric')}, or label more cells"
        )

    sizes = np.reshape(cell_counts, (-1, len(FRACTIONS))).mean(axis=0)
    observed_cell_count = int(np.count_nonzero(data.labels != UNKNOWN))
    extrapolated, change = extrapolate_curve(sizes, values, observed_cell_count, 2 * observed_cell_count)
    maximum = np.inf if metric == "log_loss" else 1.0
    current_value = min(max(extrapolated.value - change.value, 0.0), maximum)
    return LearningCurve(
        metric,
        values.shape[1],
        tuple(map(round, sizes.tolist())),
        tuple(estimate_mean(fold_values).clip_to_range(0.0, maximum) for fold_values in values),
        observed_cell_count,
        extrapolated.clip_to_range(0.0, maximum),
        change.clip_to_range(-current_value, maximum - current_value),
    )


def _make_subsampled_folds(
    data: Dataset, fold_count: int, config: TrainingConfig, cell_counts: list[int]
) -> Iterator[Fold]:
    """Yield each fold at each of FRACTIONS, with nested training cells, and append their number to `cell_counts`."""
    is_known = data.labels != UNKNOWN
    has_whole_rows = bool((is_known.any(axis=1) == is_known.all(axis=1)).all())
    for fold_index, fold in enumerate(make_folds(data, fold_count, config.seed, excluded_columns=config.ignore)):
        if not has_known_labels(fold.test.labels, fold.test.weights):
            continue
        rng = np.random.default_rng([config.seed, fold_index, _SUBSAMPLE_STREAM])
        labels = fold.training.labels
        order = rng.permutation(np.flatnonzero((labels[:, 0] if has_whole_rows else labels) != UNKNOWN))
        if len(order) < MIN_TRAINING_SIZE:
            raise DataError(
                f"{data.source}: a learning curve needs {MIN_TRAINING_SIZE} labelled "
                f"{'rows' if has_whole_rows else 'cells'} in each training fold, but one has {len(order)}; label more"
            )
        for fraction in FRACTIONS:
            masked = labels.copy()
            (masked if has_whole_rows else masked.reshape(-1))[order[round(fraction * len(order)) :]] = UNKNOWN
            cell_counts.append(int(np.count_nonzero(masked != UNKNOWN)))
            yield replace(fold, training=fold.training.with_labels(masked))
