"""Example-based metrics over each row's known cells. A negative that ties with a positive ranks above it."""

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array, iter_row_blocks

SET_METRICS = ("hamming_loss", "accuracy", "precision", "recall", "example_f1")
RANKING_METRICS = ("one_error", "coverage", "ranking_loss", "average_precision")


def compute_row_metrics(y_true: Array, predicted: Array, scores: Array | None) -> dict[str, Array]:
    """Return float64 (row_count,) for each metric, NaN where undefined. Arguments are (row_count, label_count)."""
    values = {name: np.full(len(y_true), np.nan) for name in SET_METRICS + RANKING_METRICS}
    for block in iter_row_blocks(len(y_true), y_true.shape[1], 1 << 18):
        positive = y_true[block] == POSITIVE
        negative = y_true[block] == NEGATIVE
        positive_counts = _count_per_row(positive)
        negative_counts = _count_per_row(negative)
        true_positives = _count_per_row(positive & predicted[block])
        predicted_positives = true_positives + _count_per_row(negative & predicted[block])
        labelled_rows = np.flatnonzero(positive_counts + negative_counts)
        for name, value in zip(
            SET_METRICS,
            _compute_set_metrics(
                true_positives[labelled_rows],
                positive_counts[labelled_rows],
                predicted_positives[labelled_rows],
                (positive_counts + negative_counts)[labelled_rows],
            ),
        ):
            values[name][block][labelled_rows] = value
        rankable_rows = np.flatnonzero((positive_counts > 0) & (negative_counts > 0))
        if scores is not None and len(rankable_rows):
            ranks = _rank_positives(scores[block][rankable_rows], positive[rankable_rows], negative[rankable_rows])
            for name, value in zip(
                RANKING_METRICS,
                _compute_ranking_metrics(ranks, positive_counts[rankable_rows], negative_counts[rankable_rows]),
            ):
                values[name][block][rankable_rows] = value
    return values


def _count_per_row(cells: Array) -> Array:
    return cells.view(np.uint8).sum(axis=1, dtype=np.int32).astype(np.int64)


def _compute_set_metrics(
    true_positives: Array, positive_counts: Array, predicted_positives: Array, known_counts: Array
) -> tuple[Array, ...]:
    def divide_counts(numerator: Array, denominator: Array) -> Array:
        return np.where(positive_counts + predicted_positives == 0, 1.0, numerator / np.maximum(denominator, 1))

    return (
        (positive_counts + predicted_positives - 2 * true_positives) / known_counts,
        divide_counts(true_positives, positive_counts + predicted_positives - true_positives),
        divide_counts(true_positives, predicted_positives),
        divide_counts(true_positives, positive_counts),
        divide_counts(2 * true_positives, positive_counts + predicted_positives),
    )


def _rank_positives(scores: Array, positive: Array, negative: Array) -> Array:
    """Return each positive's 1-based rank among its row's known cells, ordered by row and then by rank."""
    # The bits of a float in [0, 1] sort as it does. One more bit puts a positive after the negatives that it ties.
    bits = np.abs(scores).view(f"i{scores.itemsize}")
    keys = positive - 2 * bits - 2
    keys *= positive | negative  # unknown cells get 0, and so come last
    keys.sort(axis=1)
    return np.flatnonzero((keys & 1).astype(bool)) % keys.shape[1] + 1


def _compute_ranking_metrics(ranks: Array, positive_counts: Array, negative_counts: Array) -> tuple[Array, ...]:
    ends = np.cumsum(positive_counts)
    starts = ends - positive_counts
    cumulative_positives = np.arange(1, len(ranks) + 1) - np.repeat(starts, positive_counts)
    return (
        ranks[starts] > 1,
        (ranks[ends - 1] - positive_counts) / negative_counts,
        np.add.reduceat(ranks - cumulative_positives, starts) / (positive_counts * negative_counts),
        np.add.reduceat(cumulative_positives / ranks, starts) / positive_counts,
    )
