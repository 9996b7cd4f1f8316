"""Gradient-boosted trees on a row's other labels and inputs, for dependence that pairwise couplings cannot express."""

import numpy as np

from mlincomplete.dataset.duplicates import group_duplicate_inputs
from mlincomplete.methods.auto.blocks import InputLayout
from mlincomplete.methods.auto.boosting import BoostingTask
from mlincomplete.methods.auto.feature_trees import select_tree_inputs
from mlincomplete.methods.auto.training_buffer import TrainingBuffer
from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.label_conditioning import LabelConditioner
from mlincomplete.methods.observation.co_observation import find_required_sources
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, iter_row_blocks, to_dense
from mlincomplete.numerics.gradient_boosting import BinnedInputs
from mlincomplete.numerics.logistic import logit, sigmoid, sum_other_columns

PARAMETERS = {"num_leaves": 16, "learning_rate": 0.09, "min_data_in_leaf": 10, "lambda_l2": 5, "feature_fraction": 0.3}
BIN_COUNT = 31
MAX_SOURCE_LABELS = 16
MAX_FEATURE_INPUTS = 160
MAX_TRAINING_ROWS = 10_000
INITIAL_LOGIT_WEIGHT = 0.8  # below 1, it leaves the trees part of the signal to fit, and not only noise


class ContextFeatures:
    """Inputs that describe the other cells of each row.

    probabilities, conditioned, labels: (rows, labels). inputs: dense (rows, inputs).
    """

    def __init__(self, probabilities: Array, conditioned: Array, labels: Array, inputs: Array) -> None:
        self.logits = logit(conditioned)
        self.residuals = (labels != UNKNOWN) * (labels - probabilities)
        self._inputs = inputs
        self._feature_logits = logit(probabilities)
        self._states = np.where(labels == UNKNOWN, np.float32(0.5), labels)
        counted = (labels == POSITIVE), (labels == NEGATIVE), (labels == UNKNOWN), self.residuals
        self._summaries = [sum_other_columns(cells.astype(np.float32)) for cells in counted]
        self._summaries += [self.logits, self._feature_logits]

    def build_inputs(self, label: int, source_labels: Array, is_screening: bool = False) -> Array:
        """Return (rows, inputs), without the cell of `label` itself. Screening gets only what depends on labels."""
        sources = source_labels[source_labels != label]
        columns = [self._states[:, sources], self.residuals[:, sources]]
        columns += [summary[:, label] for summary in self._summaries]
        return np.column_stack(columns if is_screening else [*columns, self._feature_logits[:, sources], self._inputs])


def refine_conditioned_probabilities(
    data: TrainingSet,
    held_out_indices: Array,
    probabilities: Array,
    conditioned: Array,
    conditioner: LabelConditioner,
    observation: ObservationModel,
    seed: int,
    jobs: int,
) -> None:
    """Average trees into `conditioned`, in place, for the labels that gain. No cell's own value affects its result.

    probabilities, conditioned: (rows, labels), P(y | x) and P(y | x, the row's other cells).
    held_out_indices: the rows for which both are held out. The trees are cross-validated on these.
    """
    label_count = data.labels.shape[1]
    if label_count < 2:
        return
    buffer = TrainingBuffer.from_rows(data.inputs, data.labels, data.weights)
    validated_rows = held_out_indices[buffer.is_labelled[held_out_indices]]
    other_rows = np.setdiff1d(np.flatnonzero(buffer.is_labelled), validated_rows)
    other_rows = other_rows[np.argsort(buffer.keys[other_rows], kind="stable")]
    rows = np.concatenate([validated_rows, other_rows[: max(MAX_TRAINING_ROWS - len(validated_rows), 0)]])
    validated = slice(len(validated_rows))
    input_indices = select_tree_inputs(data.inputs, InputLayout.from_training_set(data).table_blocks)
    input_indices = input_indices[:: -(-max(len(input_indices), 1) // MAX_FEATURE_INPUTS)]

    def build_features(row_indices: Array) -> ContextFeatures:
        inputs = to_dense(data.inputs[row_indices][:, input_indices])
        return ContextFeatures(probabilities[row_indices], conditioned[row_indices], data.labels[row_indices], inputs)

    labels = data.labels[rows]
    features = build_features(rows)
    source_labels = np.argsort(-(features.residuals**2).sum(axis=0), kind="stable")[:MAX_SOURCE_LABELS]
    log_ratios = observation.log_ratios.astype(np.float32)  # observed cells have these added to their log odds
    mean_logits = features.logits.mean(axis=0)

    def compute_initial_logits(logits: Array) -> Array:
        return mean_logits + INITIAL_LOGIT_WEIGHT * (logits - mean_logits) + log_ratios

    def bin_inputs(label: int, is_screening: bool) -> BinnedInputs:
        inputs = features.build_inputs(label, source_labels, is_screening)
        return BinnedInputs(inputs[validated] if is_screening else inputs, BIN_COUNT)

    targets = np.where(observation.is_positive_only, np.int8(UNKNOWN), labels)
    task = BoostingTask(
        bin_inputs=bin_inputs,
        input_count=features.build_inputs(0, source_labels, True).shape[1],
        has_thresholds=True,
        labels=targets,
        sample_weights=buffer.relative_weights[rows],
        initial_logits=compute_initial_logits(features.logits),
        validation_shifts=np.zeros(label_count, np.float32),
        held_out_logits=features.logits[validated] + log_ratios,
        validation_labels=targets[validated],
        group_indices=group_duplicate_inputs(data.inputs[validated_rows], labels[validated]),
        parameters=PARAMETERS | {"seed": seed % (1 << 31)},
    )
    fits = task.fit_trees(jobs)
    if not fits:
        return
    blocks = iter_row_blocks(*data.labels.shape)
    is_unusual = np.concatenate([conditioner.find_cells_with_unusual_context(data.labels[block]) for block in blocks])
    is_required = find_required_sources(labels, source_labels)

    def average_logits(row_indices: Array, label: int, logits: Array, tree_logits: Array) -> None:
        """A row keeps `logits` if its context is unusual, or lacks a source that the trees have almost always seen."""
        required = source_labels[is_required[:, label]]
        is_supported = (data.labels[np.ix_(row_indices, required)] != UNKNOWN).all(axis=1)
        is_supported &= ~is_unusual[row_indices, label]
        differences = (tree_logits - log_ratios[label] - logits) * is_supported
        conditioned[row_indices, label] = sigmoid(logits + fits[label].weight * differences)

    for label, fit in fits.items():
        average_logits(validated_rows, label, features.logits[validated, label], fit.logits)
    for block in iter_row_blocks(len(other_rows), label_count + len(input_indices)):
        block_rows = other_rows[block]
        others = build_features(block_rows)
        initial_logits = compute_initial_logits(others.logits)
        for label, fit in fits.items():
            unknown = np.flatnonzero(data.labels[block_rows, label] == UNKNOWN)  # the trees may have seen the others
            outputs = fit.trees.predict_outputs(others.build_inputs(label, source_labels)[unknown], 1)[:, 0]
            tree_logits = initial_logits[unknown, label] + outputs
            average_logits(block_rows[unknown], label, others.logits[unknown, label], tree_logits)
