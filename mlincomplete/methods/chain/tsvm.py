"""The transductive linear SVM of Sindhwani and Keerthi, with multiple switching of pseudo-labels."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryTask
from mlincomplete.methods.chain.svm import TOLERANCE, DesignMatrix, Hyperplane, Svm, SvmSolver
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import Array

# The weight of the unlabelled rows' mean loss, relative to that of the labelled rows, in each stage.
UNLABELLED_WEIGHT_SCHEDULE = [*(1e-5 * 1.5**stage for stage in range(29)), 1.0]
COARSE_TOLERANCE = 1e-4  # the solver's tolerance while labels are still being switched
MAX_ROUNDS = 50  # per stage; with unequal row weights, switching may not converge


class TransductiveSvm(Svm):
    task_batch_size = 5

    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> list[Hyperplane]:
        supervised = super().fit(table, tasks, warm_starts)
        unlabelled_weights = np.array([task.unlabelled_weights for task in tasks])
        if not unlabelled_weights.any():
            return supervised
        solver = SvmSolver(table.get_cached(DesignMatrix), np.arange(unlabelled_weights.shape[1]))
        signs, labelled_costs, penalty = self.build_objective_terms(tasks)
        unlabelled_rows = [np.flatnonzero(row) for row in unlabelled_weights]
        unlabelled_costs = (
            unlabelled_weights / np.maximum(unlabelled_weights.sum(axis=1, keepdims=True), 1e-300)
        ).astype(np.float32)
        weights = np.array([hyperplane.weights for hyperplane in supervised])

        for task, rows, task_signs, outputs, task_costs in zip(
            tasks, unlabelled_rows, signs, solver.compute_outputs(weights), unlabelled_costs
        ):
            ranked_rows = rows[np.argsort(-outputs[rows], kind="stable")]
            task_signs[
                ranked_rows[
                    task_costs[ranked_rows].cumsum(dtype=float) - task_costs[ranked_rows] / 2 < task.positive_fraction
                ]
            ] = 1

        for unlabelled_weight in UNLABELLED_WEIGHT_SCHEDULE:
            costs = labelled_costs + unlabelled_weight * unlabelled_costs
            active_tasks = list(range(len(tasks)))
            for _ in range(MAX_ROUNDS):
                weights[active_tasks], active_outputs = solver.minimise_objective(
                    weights[active_tasks],
                    signs[active_tasks],
                    costs[active_tasks],
                    penalty[active_tasks],
                    COARSE_TOLERANCE,
                )
                active_tasks = [
                    index
                    for index, outputs in zip(active_tasks, active_outputs)
                    if switch_pairs(signs[index], outputs, unlabelled_rows[index])
                ]
                if not active_tasks:
                    break
        return list(map(Hyperplane, solver.minimise_objective(weights, signs, costs, penalty, TOLERANCE)[0]))


def switch_pairs(signs: Array, outputs: Array, rows: Array) -> int:
    """Swap, in place, the `signs` of misordered positive-negative pairs among `rows`. Return the pair count."""
    rows = rows[(signs * outputs)[rows] < 1]
    is_positive = signs[rows] > 0
    positives = rows[is_positive]
    negatives = rows[~is_positive]
    pair_count = min(len(positives), len(negatives))
    if not pair_count or outputs[positives].min() >= outputs[negatives].max():
        return 0
    positives = positives[outputs[positives].argsort(kind="stable")[:pair_count]]
    negatives = negatives[(-outputs[negatives]).argsort(kind="stable")[:pair_count]]
    pair_count = int(np.count_nonzero(outputs[positives] < outputs[negatives]))
    signs[positives[:pair_count]] = -1
    signs[negatives[:pair_count]] = 1
    return pair_count
