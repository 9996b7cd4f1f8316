"""Bayesian-averaged decision stumps, for labels that depend on one input, which an RBF kernel dilutes.

A stump splits the rows on a binary indicator, with a positive rate for each side. A label's score is the posterior
mean over all stumps. It depends only on counts, so leave-one-out scores are exact and cheap. If one stump has a
large Bayes factor, the rows are split on it and each side gets its own average, which forms a shallow tree.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlincomplete.numerics.arrays import (
    NEGATIVE,
    POSITIVE,
    UNKNOWN,
    Array,
    Matrix,
    is_sparse,
    iter_row_blocks,
    to_dense,
)
from mlincomplete.numerics.logistic import select_most_frequent

MAX_WEIGHT_COUNT = 1 << 22
MAX_THRESHOLDS = 10  # on each side of a dense input's median
MAX_DENSE_INDICATORS = 2_000  # lowers the threshold count if there are many inputs
ACTIVE_PSEUDO_COUNT = 0.35  # of positives, and of negatives, where an indicator is 1
INACTIVE_PSEUDO_COUNT = 0.15  # of positives where it is 0; that of negatives follows from the pooled positive rate
MAX_DEPTH = 2
MIN_LOG_BAYES_FACTOR = 14.0  # high enough that no single cell decides a split and leaks into its own score


class StumpPosterior(NamedTuple):
    """The posterior of each leaf, along the last axis. `weights` and `intercepts` are those of `BayesianStumps`."""

    weights: Array
    intercepts: Array
    held_out_scores: Array
    best_indicators: Array
    log_bayes_factors: Array


@dataclass(frozen=True, eq=False)
class BayesianStumps:
    """A leaf scores its intercept, (leaves,), plus the `weights`, (indicators, leaves), of the active indicators.

    indicator_indices: the indicators that are used.
    paths: (leaves, depth), the splits above a leaf: indicator + 1 if active, its negation if inactive, 0 for no split.
    leaf_offsets: (labels,), the index of each label's first leaf.
    """

    indicator_indices: Array = field(metadata={"storage_key": "chosen"})
    paths: Array = field(metadata={"storage_key": "paths"})
    leaf_offsets: Array = field(metadata={"storage_key": "starts"})
    weights: Array = field(metadata={"storage_key": "effects"})
    intercepts: Array = field(metadata={"storage_key": "base"})

    @classmethod
    def fit(cls, scaled: Matrix, labels: Array) -> tuple[BayesianStumps, Array]:
        """Return the stumps and their leave-one-out scores, (rows, labels)."""
        label_count = labels.shape[1]
        indicators = _compute_indicators(scaled)
        frequencies = indicators.sum(axis=0)
        selected = select_most_frequent(frequencies, min(2, frequencies.max()), 1 + MAX_WEIGHT_COUNT // label_count)
        indicators = indicators[:, selected].astype(np.float64)
        frequencies = frequencies[selected]
        pooled_rate = (np.count_nonzero(labels == POSITIVE) + 0.5) / (np.count_nonzero(labels != UNKNOWN) + 1)
        node_labels = np.arange(label_count)
        paths = np.zeros((label_count, MAX_DEPTH), np.int32)
        levels = []
        for depth in range(MAX_DEPTH + 1):
            membership = _compute_leaf_membership(indicators, paths)
            cells = np.where(membership, labels[:, node_labels], UNKNOWN)
            blocks = iter_row_blocks(len(node_labels), max(indicators.shape), 1 << 17)
            posteriors = (_compute_posterior(indicators, cells[:, block], frequencies, pooled_rate) for block in blocks)
            posterior = StumpPosterior(*(np.concatenate(arrays, axis=-1) for arrays in zip(*posteriors)))
            is_split = (posterior.log_bayes_factors > MIN_LOG_BAYES_FACTOR) & (depth < MAX_DEPTH)
            is_split &= 2 * is_split.cumsum() * len(selected) <= MAX_WEIGHT_COUNT
            node_scores = posterior.held_out_scores * membership
            node_arrays = node_labels, paths.T, posterior.weights, posterior.intercepts, node_scores
            levels.append([array[..., ~is_split] for array in node_arrays])
            if not is_split.any():
                break
            node_labels = node_labels[is_split].repeat(2)
            paths = paths[is_split].repeat(2, axis=0)
            paths[:, depth] = np.outer(posterior.best_indicators[is_split] + 1, (1, -1)).ravel()
        order = np.argsort(np.concatenate([level[0] for level in levels]), kind="stable")
        leaf_labels, leaf_paths, weights, intercepts, held_out_scores = (
            np.concatenate(arrays, axis=-1)[..., order] for arrays in zip(*levels)
        )
        leaf_offsets = np.searchsorted(leaf_labels, np.arange(label_count))
        stumps = cls(selected, leaf_paths.T, leaf_offsets, weights, intercepts)
        return stumps, np.add.reduceat(held_out_scores, leaf_offsets, axis=1)

    def __call__(self, scaled: Matrix) -> Array:
        indicators = _compute_indicators(scaled)[:, self.indicator_indices].astype(np.float32)
        leaf_scores = (indicators @ self.weights + self.intercepts) * _compute_leaf_membership(indicators, self.paths)
        return np.add.reduceat(leaf_scores, self.leaf_offsets, axis=1)


def _compute_indicators(scaled: Matrix) -> Matrix:
    """Return bool (rows, indicators)."""
    if is_sparse(scaled):
        return scaled != 0
    threshold_count = int(np.clip(MAX_DENSE_INDICATORS // (2 * scaled.shape[1]), 1, MAX_THRESHOLDS))
    thresholds = [index / (2 * threshold_count) for index in range(threshold_count)]
    return np.hstack([signed > threshold for signed in (scaled, -scaled) for threshold in thresholds])


def _compute_leaf_membership(indicators: Matrix, paths: Array) -> Array:
    """Return bool (rows, leaves)."""
    membership = np.ones((indicators.shape[0], len(paths)), bool)
    for splits in paths.T:
        leaves = np.flatnonzero(splits)
        membership[:, leaves] &= to_dense(indicators[:, np.abs(splits[leaves]) - 1]) == (splits[leaves] > 0)
    return membership


def _compute_posterior(indicators: Matrix, cells: Array, frequencies: Array, pooled_rate: float) -> StumpPosterior:
    positive = cells == POSITIVE
    negative = cells == NEGATIVE
    total_positives = positive.sum(axis=0) + INACTIVE_PSEUDO_COUNT
    total_negatives = negative.sum(axis=0) + INACTIVE_PSEUDO_COUNT / pooled_rate
    active_positives = indicators.T @ positive.astype(np.float64)
    active_negatives = indicators.T @ negative.astype(np.float64)
    inactive_positives = total_positives - active_positives
    inactive_negatives = total_negatives - active_negatives
    active_positives += ACTIVE_PSEUDO_COUNT
    active_negatives += ACTIVE_PSEUDO_COUNT
    active_totals = active_positives + active_negatives
    inactive_totals = inactive_positives + inactive_negatives
    log_joint = _compute_log_beta(active_positives, active_negatives)
    log_joint += _compute_log_beta(inactive_positives, inactive_negatives)
    log_joint += np.log((frequencies + 1) / (frequencies + 1).sum())[:, None]  # the prior favours frequent indicators
    max_log_joint = log_joint.max(axis=0)
    posterior = np.exp(np.maximum(log_joint - max_log_joint, -40))
    posterior /= posterior.sum(axis=0)

    def predict_leave_one_out(active_counts: Array, inactive_counts: Array) -> Array:
        """Return the leave-one-out probability of a cell's own class: the posterior harmonic mean over the stumps."""
        active_inverse = (active_totals - 1) / np.maximum(active_counts - 1, 0.01)
        inactive_inverse = (inactive_totals - 1) / np.maximum(inactive_counts - 1, 0.01)
        baseline = (posterior * inactive_inverse).sum(axis=0)
        return 1 / np.maximum(baseline + indicators @ (posterior * (active_inverse - inactive_inverse)), 1)

    inactive_rates = inactive_positives / inactive_totals
    weights = posterior * (active_positives / active_totals - inactive_rates)
    intercepts = (posterior * inactive_rates).sum(axis=0)
    scores = indicators @ weights + intercepts
    scores = np.where(positive, predict_leave_one_out(active_positives, inactive_positives), scores)
    scores = np.where(negative, 1 - predict_leave_one_out(active_negatives, inactive_negatives), scores)
    null_log_joint = _compute_log_beta(total_positives, total_negatives)
    null_log_joint += _compute_log_beta(*np.full(2, ACTIVE_PSEUDO_COUNT))
    weights, intercepts, scores = (array.astype(np.float32) for array in (weights, intercepts, scores))
    return StumpPosterior(weights, intercepts, scores, log_joint.argmax(axis=0), max_log_joint - null_log_joint)


def _compute_log_beta(alpha: Array, beta: Array) -> Array:
    """Return the log beta function, up to an additive constant."""
    return _compute_log_gamma(alpha) + _compute_log_gamma(beta) - _compute_log_gamma(alpha + beta)


def _compute_log_gamma(values: Array) -> Array:
    """Use Stirling's series at values + 2, without its constant. Importing scipy.special is slower than most fits."""
    shifted = values + 2
    return (shifted - 0.5) * np.log(shifted) - shifted + 1 / (12 * shifted) - np.log(values * (values + 1))
