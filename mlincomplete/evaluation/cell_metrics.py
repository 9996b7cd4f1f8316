"""Metrics of known cells, for each label and pooled over all of them."""

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array

MIN_PROBABILITY = 1e-6  # log loss clips here, since scores are written with six digits


class SortedScores:
    """Scores in ascending order and their weights, both (cell_count,)."""

    def __init__(self, scores: Array, weights: Array | None) -> None:
        if weights is None:
            self.scores = np.sort(scores)
            self.weights = None
        else:
            order = np.argsort(scores, kind="stable")
            self.scores = scores[order]
            self.weights = weights[order]
        self.total_weight = float(len(scores) if weights is None else weights.sum())

    def sum_weights_below(self, thresholds: Array, inclusive: bool = False) -> Array:
        """Return the total weight of the scores below each threshold."""
        counts = np.searchsorted(self.scores, thresholds, "right" if inclusive else "left")
        return counts if self.weights is None else np.concatenate([[0], np.cumsum(self.weights)])[counts]

    def sum_weights_at_or_above(self, thresholds: Array) -> Array:
        """Sum from the highest score, since subtracting from `total_weight` would lose the small weights."""
        counts = len(self.scores) - np.searchsorted(self.scores, thresholds)
        return counts if self.weights is None else np.concatenate([[0], np.cumsum(self.weights[::-1])])[counts]

    def compute_mean(self, values: Array) -> float:
        return float(
            values.mean(dtype=np.float64) if self.weights is None else values @ (self.weights / self.total_weight)
        )


def split_cells(y_true: Array, scores: Array, weights: Array | None) -> tuple[SortedScores, SortedScores]:
    """Return the positive and the negative cells. `weights` broadcasts to the shape of `y_true`."""

    def select_cells(state: int) -> SortedScores:
        mask = y_true == state
        return SortedScores(scores[mask], None if weights is None else np.broadcast_to(weights, y_true.shape)[mask])

    return select_cells(POSITIVE), select_cells(NEGATIVE)


def compute_average_precision(positives: SortedScores, negatives: SortedScores) -> float:
    """Return the average precision. A negative that ties with a positive ranks above it."""
    if not (positives.total_weight and negatives.total_weight):
        return np.nan
    weights = np.ones(len(positives.scores)) if positives.weights is None else positives.weights
    true_positives = np.cumsum(weights[::-1])[::-1]
    return positives.compute_mean(
        true_positives / (true_positives + negatives.sum_weights_at_or_above(positives.scores))
    )


def compute_roc_auc(positives: SortedScores, negatives: SortedScores) -> float:
    """Return the area under the ROC curve. A tie counts as 0.5."""
    if not (positives.total_weight and negatives.total_weight):
        return np.nan
    below = negatives.sum_weights_below(positives.scores) + negatives.sum_weights_below(
        positives.scores, inclusive=True
    )
    return positives.compute_mean(below) / (2 * negatives.total_weight)


def compute_log_loss(positives: SortedScores, negatives: SortedScores) -> float:
    loss = 0.0
    for cells, probabilities in ((positives, positives.scores), (negatives, 1 - negatives.scores)):
        if cells.total_weight:
            loss -= cells.total_weight * cells.compute_mean(np.log(np.maximum(probabilities, MIN_PROBABILITY)))
    return loss / (positives.total_weight + negatives.total_weight)


def compute_confusion_counts(y_true: Array, predicted: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Return the weighted true positives, false positives and false negatives, each (label_count,)."""

    def sum_weights(cells: Array) -> Array:
        return cells.sum(axis=0, dtype=np.int32) if weights is None else np.einsum("i,ij->j", weights, cells)

    positive = y_true == POSITIVE
    return (
        sum_weights(positive & predicted),
        sum_weights((y_true == NEGATIVE) & predicted),
        sum_weights(positive & ~predicted),
    )


def divide_or_nan(numerator: Array, denominator: Array) -> Array:
    """Return the quotient, or NaN where `denominator` is zero."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), np.nan)


def compute_label_metrics(
    y_true: Array, predicted: Array, scores: Array | None, weights: Array | None
) -> dict[str, Array]:
    """Return (label_count,) values for each metric, NaN where it is undefined."""
    true_positives, false_positives, false_negatives = compute_confusion_counts(y_true, predicted, weights)
    counts = {
        name: (y_true == state).sum(axis=0, dtype=np.int32)
        for name, state in (("positive", POSITIVE), ("negative", NEGATIVE))
    }
    ranking = np.full((2, y_true.shape[1]), np.nan)
    if scores is not None:
        y_true_by_label = _transpose_matrix(y_true)
        scores_by_label = _transpose_matrix(scores)
        for label in np.flatnonzero((counts["positive"] > 0) & (counts["negative"] > 0)):
            cells = split_cells(y_true_by_label[label], scores_by_label[label], weights)
            ranking[:, label] = compute_average_precision(*cells), compute_roc_auc(*cells)
    return counts | {
        "precision": divide_or_nan(true_positives, true_positives + false_positives),
        "recall": divide_or_nan(true_positives, true_positives + false_negatives),
        "f1": divide_or_nan(2 * true_positives, 2 * true_positives + false_positives + false_negatives),
        "average_precision": ranking[0],
        "auc": ranking[1],
    }


def _transpose_matrix(matrix: Array) -> Array:
    """Return a contiguous transpose, copied in cache-sized blocks."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 256):
        result[:, start : start + 256] = matrix[start : start + 256].T
    return result
