"""Decision rules: from scores, (n_rows, n_labels), to predicted label sets, bool (n_rows, n_labels)."""

import numpy as np

from mlincomplete.numerics.arrays import Array, iter_row_blocks


def select_top_k_labels(scores: Array, label_counts: Array | int, sorted_scores: Array | None = None) -> Array:
    """Select the `label_counts` highest-scoring labels of each row. Ties go to the lower label index.

    sorted_scores: `scores` with each row in descending order, if already computed.
    """
    if sorted_scores is None:
        sorted_scores = np.sort(scores, axis=1)[:, ::-1]
    k = np.minimum(np.broadcast_to(label_counts, len(scores)), scores.shape[1])[:, None]
    thresholds = np.take_along_axis(sorted_scores, np.maximum(k - 1, 0), axis=1)
    is_above = scores > thresholds
    is_tied = scores == thresholds
    remaining_counts = k - is_above.sum(axis=1, keepdims=True)
    return is_above | (is_tied & (is_tied.cumsum(axis=1, dtype=np.int32) <= remaining_counts))


def select_f1_optimal_labels(scores: Array, empty_set_probabilities: Array | None = None) -> Array:
    """Select the top k labels of each row, for the k that maximises expected F1, estimated as 2 Σ_top p / (k + Σ p).

    empty_set_probabilities: (n_rows,), the probability that a row has no true label, which is the expected F1 of
        the empty set. If None, every row gets at least one label.
    """
    sorted_scores = np.sort(scores, axis=1)[:, ::-1]
    true_positives = sorted_scores.cumsum(axis=1)
    set_sizes = np.arange(1, scores.shape[1] + 1, dtype=true_positives.dtype)
    expected_f1 = 2 * true_positives / (true_positives[:, -1:] + set_sizes)
    label_counts = expected_f1.argmax(axis=1) + 1
    if empty_set_probabilities is not None:
        label_counts[empty_set_probabilities > expected_f1.max(axis=1)] = 0
    return select_top_k_labels(scores, label_counts, sorted_scores)


def compute_decision_uncertainty(scores: Array) -> Array:
    """Return z(1 - z) in the shape of `scores`, where z is the score with its row's F1 threshold moved to 1/2."""
    uncertainty = np.empty(scores.shape, np.float32)
    for rows in iter_row_blocks(*scores.shape):
        block = np.clip(np.nan_to_num(scores[rows], nan=0.5), 1e-6, 1 - 1e-6)
        true_positives = np.sort(block, axis=1)[:, ::-1].cumsum(axis=1)
        # The F1-optimal set holds the labels whose probability exceeds half of its expected F1.
        half_f1 = true_positives / (true_positives[:, -1:] + np.arange(1, block.shape[1] + 1))
        threshold = half_f1.max(axis=1, keepdims=True)
        odds = block * (1 - threshold) / ((1 - block) * threshold)
        uncertainty[rows] = odds / (1 + odds) ** 2
    return uncertainty
