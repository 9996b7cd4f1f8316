"""Gradient-boosted trees on unscaled inputs, for thresholds, interactions and informative missing values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from mlincomplete.methods.auto.block_ensemble import EnsembleTask
from mlincomplete.methods.auto.blocks import InputBlock
from mlincomplete.methods.auto.boosting import BoostingTask
from mlincomplete.methods.auto.tree_sample import TreeSample
from mlincomplete.numerics.arrays import Array, Matrix, to_dense, to_sparse
from mlincomplete.numerics.gradient_boosting import BinnedInputs
from mlincomplete.numerics.logistic import logit, select_most_frequent, sigmoid
from mlincomplete.numerics.regression_trees import TreeSum

PARAMETERS = {"num_leaves": 12, "learning_rate": 0.2, "min_data_in_leaf": 5, "lambda_l2": 1, "feature_fraction": 0.5}
SCREENING_QUANTILES = sigmoid(np.linspace(-5.8, 5.8, 30))  # bin edges, closer together in the tails
TAIL_QUANTILES = sigmoid(np.linspace(-10, 10, 400))
BIN_COUNT = 255
MAX_DENSE_INPUTS = 512
MAX_SPARSE_INPUTS = 160  # the most frequent are used
MIN_SPARSE_FREQUENCY = 5


@dataclass(frozen=True, eq=False)
class FeatureTrees:
    """The trees' log odds are `initial_logits` plus their output. `weights` is 0 for a label without trees.

    initial_logits, weights: (labels,).
    """

    trees: TreeSum = field(metadata={"storage_key": "sum"})
    initial_logits: Array = field(metadata={"storage_key": "initial_logits"})
    weights: Array = field(metadata={"storage_key": "weights"})

    @classmethod
    def fit(
        cls,
        task: EnsembleTask,
        input_indices: Array,
        prior_logits: Array,
        held_out_logits: Array,
        predict_proba: Callable[[Matrix], Array],
    ) -> tuple[FeatureTrees | None, Array]:
        """Return the trees, or None if no label gains, and `held_out_logits` with the trees averaged in.

        predict_proba: the model behind `held_out_logits`, for rows outside the buffer.
        """
        rows = task.rows
        sample = TreeSample.from_task(task, max(len(input_indices), 1))
        has_cases = len(sample.case_indices) > 0
        case_logits = [logit(predict_proba(rows.inputs[sample.case_indices]))] if has_cases else []
        validated_count = len(sample.validation_labels)
        validated_inputs = to_dense(rows.inputs[sample.row_indices[:validated_count]][:, input_indices])
        has_only_flags = bool(((validated_inputs == 0) | (validated_inputs == 1)).all())

        @cache
        def bin_inputs(is_screening: bool) -> BinnedInputs:
            if is_screening:
                return BinnedInputs(_bin_columns(validated_inputs, SCREENING_QUANTILES, keeps_units=False), BIN_COUNT)
            inputs = to_dense(rows.inputs[sample.row_indices][:, input_indices])
            if has_cases:  # bins of equal frequency are wider than a rare label's tail
                return BinnedInputs(_bin_columns(inputs, TAIL_QUANTILES, keeps_units=True), len(TAIL_QUANTILES) + 2)
            return BinnedInputs(inputs, BIN_COUNT)

        boosting = BoostingTask(
            bin_inputs=lambda label, is_screening: bin_inputs(is_screening),
            input_count=len(input_indices),
            has_thresholds=has_cases or not has_only_flags,  # the stumps cover flags, but only in the buffer
            labels=sample.labels,
            sample_weights=rows.relative_weights[sample.row_indices],
            initial_logits=prior_logits + sample.training_offsets,
            validation_shifts=sample.validation_offsets - sample.training_offsets,
            held_out_logits=np.vstack([held_out_logits, *case_logits]) + sample.validation_offsets,
            validation_labels=sample.validation_labels,
            group_indices=np.arange(validated_count),
            parameters=PARAMETERS | {"seed": task.seed % (1 << 31)},
        )
        logits = held_out_logits.copy()
        weights = np.zeros(len(prior_logits), np.float32)
        parts = []
        for label, (trees, weight, tree_logits) in boosting.fit_trees(task.jobs).items():
            weights[label] = weight
            logits[:, label] += weight * (
                tree_logits[: len(logits)] - sample.validation_offsets[label] - logits[:, label]
            )
            split_inputs = input_indices[trees.split_inputs].astype(np.int32)
            parts.append(replace(trees, split_inputs=split_inputs, output_indices=trees.output_indices + label))
        return cls(TreeSum.concatenate_trees(parts), prior_logits, weights) if parts else None, logits

    def average_logits(self, inputs: Matrix, logits: Array) -> Array:
        """Return the weighted mean of the trees' log odds and `logits`, (rows, labels)."""
        tree_logits = self.initial_logits + self.trees.predict_outputs(inputs, len(self.weights))
        return logits + self.weights * (tree_logits - logits)


def _bin_columns(inputs: Array, quantiles: Array, keeps_units: bool) -> Array:
    """Return each value's bin index, or with `keeps_units` the bin's upper edge, (rows, inputs). NaN stays NaN."""
    bins = np.empty(inputs.shape, np.float32)
    for column, (values, ordered) in enumerate(zip(inputs.T, np.sort(inputs.T))):
        value_count = int(ordered.searchsorted(np.nan))
        edges = ordered[np.append((quantiles * value_count).astype(np.intp), value_count - 1)]
        indices = edges[:-1].searchsorted(values)
        bins[:, column] = np.where(np.isnan(values), np.nan, edges[indices] if keeps_units else indices)
    return bins


def select_tree_inputs(inputs: Matrix, blocks: list[InputBlock]) -> Array:
    """Return the indices of the dense inputs, evenly thinned if there are too many, and the frequent sparse ones."""
    selected = [np.empty(0, np.intp)]
    for block in blocks:
        indices = block.list_indices(inputs.shape[1])
        if block.is_dense:
            selected.append(indices[:: 1 + (len(indices) - 1) // MAX_DENSE_INPUTS])
        else:
            frequencies = np.bincount(to_sparse(block.select_inputs(inputs)).indices, minlength=len(indices))
            selected.append(indices[select_most_frequent(frequencies, MIN_SPARSE_FREQUENCY, MAX_SPARSE_INPUTS)])
    return np.unique(np.concatenate(selected))
