"""Gradient-boosted trees for the labels on which they improve the out-of-fold log odds of another model.

A few trees per label, and the full trees of a few labels, screen for evidence first, so data without thresholds or
interactions pays little for them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.gradient_boosting import BinnedInputs
from mlincomplete.numerics.logistic import fit_logistic_regression, sigmoid
from mlincomplete.numerics.regression_trees import TreeSum
from mlincomplete.support.parallel import map_threads

TREE_COUNT = 60
REFIT_TREE_COUNT = 75  # on all rows
MIN_CLASS_COUNT = 8  # known positives, and known negatives, that a label needs
MIN_TREE_COUNT = 4
SCREENING_BUDGET = 6e6  # trees x inputs x (known cells + SPLIT_SEARCH_COST per label)
SPLIT_SEARCH_COST = 600  # in rows
MIN_LABEL_Z_SCORE = 2.0
Z_SCORE_MARGIN = 0.5
MIN_POOLED_Z_SCORE = 3.0
MIN_PROBE_Z_SCORE = 1.0
MAX_PROBED_LABELS = 5
MAX_PROBE_INPUTS = 200
FEW_LABELS = 16
LABEL_WEIGHT_PRECISION = 25.0  # of a label's weight around the pooled weight
MIN_WEIGHT = 0.1
REFIT_ODDS_RATIO = 1.6  # raises the weight of the refitted trees, which see more rows than those of a fold


class ValidationPlan(NamedTuple):
    """overrides: of LightGBM's parameters. is_coarse: whether the cheaper inputs for screening are used."""

    tree_count: int
    fold_count: int
    overrides: Mapping[str, float]
    is_coarse: bool


FULL_PLAN = ValidationPlan(TREE_COUNT, 3, {}, False)
SCREENING_PLAN = ValidationPlan(MIN_TREE_COUNT, 2, {"num_leaves": 5, "learning_rate": 0.4}, True)


class LabelTrees(NamedTuple):
    """The trees of one label.

    weight: of their log odds in a weighted mean with the other model's.
    logits: (rows,), their log odds, out of fold at known cells.
    """

    trees: TreeSum
    weight: float
    logits: Array


@dataclass(frozen=True, eq=False)
class BoostingTask:
    """Data to boost on. The first `len(held_out_logits)` rows are cross-validated, and any others only train.

    bin_inputs: returns the inputs of a label, for screening or else for the full fit.
    has_thresholds: whether each label needs screening for an effect that the other model cannot express.
    labels: int8 (rows, labels). sample_weights: (rows,). initial_logits: broadcastable to `labels`.
    validation_shifts: (labels,), added to the trees' log odds where the validation cells have another positive rate.
    held_out_logits: the other model's. validation_labels: the cells that decide the weights, of the same shape.
    group_indices: (cross-validated rows,), from 0; the rows of a group share a fold.
    """

    bin_inputs: Callable[[int, bool], BinnedInputs]
    input_count: int
    has_thresholds: bool
    labels: Array
    sample_weights: Array
    initial_logits: Array
    validation_shifts: Array
    held_out_logits: Array
    validation_labels: Array
    group_indices: Array
    parameters: Mapping[str, float]

    def fit_trees(self, jobs: int) -> dict[int, LabelTrees]:
        """Return the trees of each label that gains from them."""
        selected = self._select_labels(jobs)
        if not selected:
            return {}
        logits = np.column_stack([*map_threads(lambda label: self._cross_validate(label, FULL_PLAN), selected, jobs)])
        weights = self._fit_weights(selected, logits)

        def refit_label(column: int) -> tuple[int, LabelTrees]:
            label = selected[column]
            binned = self.bin_inputs(label, False)
            trees = self._boost_label(
                binned, label, self.labels[:, label] != UNKNOWN, REFIT_TREE_COUNT, self.parameters
            )
            unknown_rows = np.flatnonzero(self.labels[: len(logits), label] == UNKNOWN)
            logits[unknown_rows, column] = self._predict_logits(trees, binned, label, unknown_rows)
            weight = REFIT_ODDS_RATIO * weights[column] / (1 + (REFIT_ODDS_RATIO - 1) * weights[column])
            return label, LabelTrees(trees, weight, logits[:, column])

        columns = [column for column, weight in enumerate(weights) if weight >= MIN_WEIGHT]
        return dict(map_threads(refit_label, columns, jobs))

    def _select_labels(self, jobs: int) -> list[int]:
        labels = self.labels[: len(self.held_out_logits)]
        class_counts = np.array([np.count_nonzero(labels == state, axis=0) for state in (POSITIVE, NEGATIVE)])
        order = np.argsort(-class_counts.min(axis=0), kind="stable")
        candidates = order[class_counts.min(axis=0)[order] >= MIN_CLASS_COUNT]
        if not (len(candidates) and self.input_count):
            return []
        cost = self.input_count * (class_counts.sum(axis=0) + SPLIT_SEARCH_COST)[candidates].sum()
        tree_count = int(SCREENING_BUDGET / cost)
        # Where the budget allows, the full trees are tested, which also find interactions without marginal effects.
        is_exhaustive = tree_count >= TREE_COUNT // 2
        is_selected = np.zeros(len(candidates), bool)
        is_useful_in_general = False
        if is_exhaustive or self.has_thresholds:
            plan = FULL_PLAN if is_exhaustive else SCREENING_PLAN._replace(tree_count=max(tree_count, MIN_TREE_COUNT))
            tests = map_threads(lambda label: self._test_label(label, plan), candidates.tolist(), jobs)
            scores, variances = np.array([*tests]).T
            # The largest of n standard normal scores is about sqrt(2 ln n).
            min_z_score = max(np.sqrt(2 * np.log(len(candidates))) + Z_SCORE_MARGIN, MIN_LABEL_Z_SCORE)
            is_useful_in_general = scores.sum() > MIN_POOLED_Z_SCORE * np.sqrt(variances.sum())
            is_selected = scores > (MIN_LABEL_Z_SCORE if is_useful_in_general else min_z_score) * np.sqrt(variances)
        if is_useful_in_general or (not is_exhaustive and self._probe_labels(candidates)):
            is_selected[:FEW_LABELS] = True  # a rarer label with only pooled evidence does not pay for its fit
        return sorted(candidates[is_selected].tolist())

    def _probe_labels(self, candidates: Array) -> bool:
        """Test the full trees on one label after another, until their pooled evidence is clear either way."""
        totals = np.zeros(2)
        for label in candidates[: MAX_PROBED_LABELS if self.input_count <= MAX_PROBE_INPUTS else 0].tolist():
            totals += self._test_label(label, FULL_PLAN._replace(is_coarse=True))
            z_score = totals[0] / np.sqrt(totals[1])
            if not MIN_PROBE_Z_SCORE <= z_score <= MIN_POOLED_Z_SCORE:
                return bool(z_score > MIN_POOLED_Z_SCORE)
        return False

    def _test_label(self, label: int, plan: ValidationPlan) -> tuple[float, float]:
        return self._compute_score_test(label, self._cross_validate(label, plan))

    def _cross_validate(self, label: int, plan: ValidationPlan) -> Array:
        tree_count, fold_count, overrides, is_coarse = plan
        binned = self.bin_inputs(label, is_coarse)
        row_count = len(self.held_out_logits)
        parameters = {**self.parameters, **overrides}
        fold_indices = np.full(len(binned.inputs), -1)
        fold_indices[:row_count] = np.random.default_rng(label).permutation(row_count)[self.group_indices] % fold_count
        is_known = self.labels[: len(fold_indices), label] != UNKNOWN
        logits = self.held_out_logits[:, label].copy()
        for fold in range(fold_count):
            is_training = is_known & (fold_indices != fold)
            rows = np.flatnonzero((fold_indices[:row_count] == fold) & (self.validation_labels[:, label] != UNKNOWN))
            if is_training.any():
                trees = self._boost_label(binned, label, is_training, tree_count, parameters)
                logits[rows] = self._predict_logits(trees, binned, label, rows)
        return logits

    def _boost_label(
        self, binned: BinnedInputs, label: int, is_training: Array, tree_count: int, parameters: Mapping[str, float]
    ) -> TreeSum:
        targets = self.labels[:, label]
        initial_logits = self._get_initial_logits(label)
        if len(binned.inputs) < len(self.labels):  # only the cross-validated rows train
            initial_logits = initial_logits + self.validation_shifts[label]
        row_indices = np.flatnonzero(is_training)
        return binned.boost_trees(row_indices, targets, self.sample_weights, initial_logits, tree_count, parameters)

    def _predict_logits(self, trees: TreeSum, binned: BinnedInputs, label: int, rows: Array) -> Array:
        initial_logits = self._get_initial_logits(label)[rows] + self.validation_shifts[label]
        return initial_logits + trees.predict_outputs(binned.inputs[rows], 1)[:, 0]

    def _get_initial_logits(self, label: int) -> Array:
        return np.broadcast_to(self.initial_logits, self.labels.shape)[:, label]

    def _compute_score_test(self, label: int, tree_logits: Array) -> tuple[float, float]:
        """Return the score statistic, and its variance, for adding `tree_logits` to the recalibrated other model."""
        rows = np.flatnonzero(self.validation_labels[:, label] != UNKNOWN)
        logits = self.held_out_logits[rows, label].astype(np.float64)
        probabilities = sigmoid(logits)
        weights = self.sample_weights[rows]
        curvature = weights * probabilities * (1 - probabilities)
        nuisance = np.array([np.ones(len(rows)), logits])
        weighted = nuisance * curvature
        slopes = np.linalg.solve(weighted @ nuisance.T + 1e-6 * np.eye(2), weighted @ tree_logits[rows])
        feature = tree_logits[rows] - slopes @ nuisance
        residuals = weights * (self.validation_labels[rows, label] - probabilities)
        return float(residuals @ feature), float(curvature @ feature**2) + 1e-6

    def _fit_weights(self, selected: list[int], tree_logits: Array) -> list[float]:
        """Fit one weight for all `selected` labels, then each label's own, shrunk towards it."""
        offsets = self.held_out_logits[:, selected]
        differences = tree_logits - offsets
        labels = self.validation_labels[:, selected]
        sample_weights = self.sample_weights[: len(labels)]

        def fit_weight(columns: slice, prior_mean: float, prior_precision: float) -> float:
            prior = np.array([prior_mean]), np.array([prior_precision])
            weight = fit_logistic_regression(
                [differences[:, columns]], labels[:, columns], sample_weights, *prior, offsets[:, columns]
            )
            return float(np.clip(weight[0], 0, 1))

        pooled_weight = fit_weight(slice(None), 0, 3)
        columns = (slice(column, column + 1) for column in range(len(selected)))
        return [fit_weight(column, pooled_weight, LABEL_WEIGHT_PRECISION) for column in columns]
