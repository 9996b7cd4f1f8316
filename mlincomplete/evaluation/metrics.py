"""Every metric of one set of predictions, on known cells only. docs/evaluation.md defines them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlincomplete.evaluation import cell_metrics
from mlincomplete.evaluation.row_metrics import RANKING_METRICS, SET_METRICS, compute_row_metrics
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter

POOLED_METRICS = ("cell_average_precision", "log_loss", "micro_f1")
ROW_METRICS = ("overall", "hamming_loss", "accuracy", "precision", "recall", "f1", "example_f1", *RANKING_METRICS)
METRICS = (*ROW_METRICS, "macro_f1", "macro_auc", *POOLED_METRICS)
LOSSES = frozenset({"hamming_loss", "one_error", "coverage", "ranking_loss", "log_loss"})  # lower is better
OVERALL_COMPONENTS = ("accuracy", "precision", "recall", "hamming_loss", "one_error", "coverage", "ranking_loss")
SCORE_BASED_METRICS = (*RANKING_METRICS, "overall", "macro_auc", "cell_average_precision", "log_loss")


@dataclass(frozen=True, eq=False)
class MetricResults:
    """The metrics of one set of predictions.

    metrics: in display order, None where undefined; `undefined_reasons` gives the cause.
    primary_metric: the name of the metric to report first.
    counts: the number of rows and cells that each metric covers.
    by_label: (label_count,) for each metric, NaN where undefined.
    by_row: (row_count,) terms of each metric that is a mean over rows, NaN for excluded rows.
    """

    metrics: dict[str, float | None]
    primary_metric: str
    undefined_reasons: dict[str, str]
    counts: dict[str, dict[str, int]]
    by_label: dict[str, Array]
    by_row: dict[str, Array]


def compute_metrics(
    y_true: Array, predicted: Array, scores: Array | None, weights: Array | None = None
) -> MetricResults:
    """Compute every metric over the known cells.

    y_true: int8 (row_count, label_count), -1 where unknown. predicted: bool, of the same shape.
    scores: in [0, 1], of the same shape, or None. weights: (row_count,).
    """
    if weights is not None:
        y_true = y_true if weights.all() else np.where(weights[:, None] > 0, y_true, UNKNOWN)
        weights = _normalise_weights(np.where((y_true != UNKNOWN).any(axis=1), weights, 0))
    known_counts = (y_true != UNKNOWN).sum(axis=1, dtype=np.int32)
    if not known_counts.any():
        raise DataError("there is no known label cell to score against; give a file with true labels")
    by_row = {
        name: _apply_weights(terms, weights) for name, terms in compute_row_metrics(y_true, predicted, scores).items()
    }
    by_row["overall"] = _compute_overall_terms(by_row)
    values = {name: _compute_nan_mean(terms) for name, terms in by_row.items()}
    values["f1"] = 2 * values["precision"] * values["recall"] / max(values["precision"] + values["recall"], 1e-300)

    by_label = cell_metrics.compute_label_metrics(y_true, predicted, scores, weights)
    true_positives, false_positives, false_negatives = (
        np.asarray(counts.sum(), float) for counts in cell_metrics.compute_confusion_counts(y_true, predicted, weights)
    )
    values["micro_f1"] = float(
        cell_metrics.divide_or_nan(2 * true_positives, 2 * true_positives + false_positives + false_negatives)
    )
    values["macro_f1"] = _compute_nan_mean(by_label["f1"])
    values["macro_auc"] = _compute_nan_mean(by_label["auc"])
    if scores is not None:
        cells = cell_metrics.split_cells(y_true, scores, None if weights is None else weights[:, None])
        values["cell_average_precision"] = cell_metrics.compute_average_precision(*cells)
        values["log_loss"] = cell_metrics.compute_log_loss(*cells)

    undefined_reasons = _explain_undefined_metrics(values, scores is not None, bool(by_label["negative"].any()))
    partly_known = ((known_counts > 0) & (known_counts < y_true.shape[1])).any()
    order = dict.fromkeys((*POOLED_METRICS, *METRICS) if partly_known else METRICS)
    metrics = {name: None if name in undefined_reasons else values[name] for name in order}
    primary_candidates = (*POOLED_METRICS, "recall") if partly_known else ("overall", "f1", "recall")
    is_ranked = ~np.isnan(by_row["one_error"])
    cell_counts = {name: known_counts[is_ranked if name in RANKING_METRICS else known_counts > 0] for name in order}
    return MetricResults(
        metrics,
        next(name for name in (*primary_candidates, "hamming_loss") if name not in undefined_reasons),
        undefined_reasons,
        {
            name: {"rows": len(row_cells), "cells": int(row_cells.sum(dtype=np.int64))}
            for name, row_cells in cell_counts.items()
        },
        by_label,
        {name: terms for name, terms in by_row.items() if name not in undefined_reasons},
    )


def average_metrics(fold_results: Sequence[MetricResults]) -> dict[str, float | None]:
    """Return each metric's mean over the folds in which it is defined."""
    defined = {
        name: [value for result in fold_results if (value := result.metrics[name]) is not None] for name in METRICS
    }
    return {name: float(np.mean(values)) if values else None for name, values in defined.items()}


def validate_metric(metric: str) -> None:
    if metric not in METRICS:
        raise UsageError(f"there is no metric {metric!r}; choose from {', '.join(METRICS)}")


def _normalise_weights(weights: Array) -> Array:
    """Scale `weights` exactly, by a power of 2, so that no sum overflows and no weight underflows to 0."""
    return np.maximum(np.ldexp(weights, -np.frexp(weights.max(initial=0))[1]), 1e-290)


def _compute_nan_mean(terms: Array) -> float:
    present = terms[~np.isnan(terms)]
    return float(present.mean()) if len(present) else np.nan


def _apply_weights(terms: Array, weights: Array | None) -> Array:
    """Rescale `terms` so that their unweighted mean equals their weighted mean."""
    is_defined = ~np.isnan(terms)
    return terms if weights is None or not is_defined.any() else terms * weights / weights[is_defined].mean()


def _compute_overall_terms(by_row: dict[str, Array]) -> Array:
    """Return per-row terms whose mean is `overall`; ranking terms are rescaled because they cover fewer rows."""
    labelled_row_count, ranked_row_count = (
        np.count_nonzero(~np.isnan(by_row[name])) for name in ("accuracy", "one_error")
    )
    total = np.zeros_like(by_row["accuracy"]) if ranked_row_count else np.full_like(by_row["accuracy"], np.nan)
    for name in OVERALL_COMPONENTS:
        terms = (
            by_row[name]
            if name in SET_METRICS
            else np.nan_to_num(by_row[name]) * labelled_row_count / max(ranked_row_count, 1)
        )
        total += 1 - terms if name in LOSSES else terms
    return total / len(OVERALL_COMPONENTS)


def _explain_undefined_metrics(values: dict[str, float], has_scores: bool, has_negative: bool) -> dict[str, str]:
    undefined_reasons = {}
    for name in METRICS:
        if not has_negative and name != "recall":
            undefined_reasons[name] = "no negative is known, so predicting every label would look perfect"
        elif not has_scores and name in SCORE_BASED_METRICS:
            undefined_reasons[name] = (
                f"the predictions have no scores; write them with {format_parameter('format', 'jsonl')} or csv"
            )
        elif np.isnan(values[name]):
            unit = {"macro_auc": "label", "overall": "row"}.get(name, "row" if name in RANKING_METRICS else None)
            undefined_reasons[name] = (
                f"no {unit} has a known positive and a known negative" if unit else "no positive is known"
            )
    return undefined_reasons
