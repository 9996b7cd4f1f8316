"""Find the label with the highest cross-validated accuracy, evaluating only the folds that can change the result."""

from collections.abc import Callable, Sequence

import numpy as np

from mlincomplete.numerics.arrays import Array

FOLD_COUNT = 3

type FoldEvaluator = Callable[[Sequence[tuple[int, int]]], Sequence[float]]


class AccuracyEstimates:
    """The accuracies of each label's evaluated folds. A label's estimate is the mean over its non-empty folds."""

    def __init__(self, label_count: int) -> None:
        self._accuracies = np.ones((label_count, FOLD_COUNT))  # NaN for an empty fold; 1 until evaluated
        self._is_evaluated = np.zeros((label_count, FOLD_COUNT), bool)

    def find_best_label(self, labels: Array, evaluate_folds: FoldEvaluator) -> int:
        """Return the first of `labels` with the highest estimate, by branch and bound.

        A label's remaining folds are deferred while it would lose even with accuracy 1 on them.
        evaluate_folds: returns the accuracy of each (label, fold), or NaN for an empty fold.
        """
        if len(labels) == 1:
            return int(labels[0])
        while True:
            accuracies = self._accuracies[labels]
            is_evaluated = self._is_evaluated[labels]
            partial_means = _average_folds(np.where(is_evaluated, accuracies, np.nan))
            leader = int(partial_means.argmax())
            is_contender = ~is_evaluated.all(axis=1) & (_average_folds(accuracies) >= partial_means[leader])
            if not is_contender.any():
                return int(labels[leader])
            # Each contender gets its next fold, and a leader with an evaluated fold gets all that remain.
            is_pending = np.zeros_like(is_evaluated)
            is_pending[is_contender, is_evaluated[is_contender].argmin(axis=1)] = True
            if is_evaluated.any(axis=1).all():
                is_pending[leader] = ~is_evaluated[leader]
            label_indices, folds = is_pending.nonzero()
            pending_labels = labels[label_indices]
            self._accuracies[pending_labels, folds] = evaluate_folds(list(zip(pending_labels.tolist(), folds.tolist())))
            self._is_evaluated[pending_labels, folds] = True

    def discard_folds(self, labels: Array) -> int:
        """Reset the estimates of `labels`, and return how many of their folds were never evaluated."""
        skipped_count = int((~self._is_evaluated[labels]).sum())
        self._accuracies[labels] = 1
        self._is_evaluated[labels] = False
        return skipped_count


def _average_folds(accuracies: Array) -> Array:
    """Return each row's mean without NaN, or 0. It is rounded so that summation order cannot break a tie."""
    return (np.nansum(accuracies, axis=1) / np.maximum(np.isfinite(accuracies).sum(axis=1), 1)).round(9)
