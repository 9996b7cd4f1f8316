"""A masked network of ReLU units, trained with AdamW and dropout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.base import (
    NetworkMethod,
    apply_unknown_policy,
    check_weight_count,
    find_labelled_rows,
    normalise_row_weights,
)
from mlincomplete.methods.options import (
    BATCH_SIZE_OPTION,
    DROPOUT_OPTION,
    EPOCHS_OPTION,
    HIDDEN_OPTION,
    LEARNING_RATE_OPTION,
    MEMBERS_OPTION,
    UNKNOWN_OPTION,
    declare_option,
)
from mlincomplete.nn.activations import Dropout, Relu
from mlincomplete.nn.distillation import AnchoredAdamW, DistillationTargets
from mlincomplete.nn.layers import Dense, InputDense
from mlincomplete.nn.losses import CrossEntropy
from mlincomplete.nn.network import Network
from mlincomplete.nn.optimisers import AdamW
from mlincomplete.nn.targets import Targets
from mlincomplete.nn.training import Schedule, make_divergence_check, train_network
from mlincomplete.numerics.arrays import (
    NEGATIVE,
    POSITIVE,
    Array,
    Matrix,
    compute_squared_norms,
    is_sparse,
    iter_row_blocks,
    replace_sparse_values,
)
from mlincomplete.numerics.scaling import NUMERIC_BLOCK, SPARSE_BLOCK, Scaler, resolve_blocks

# Adam's step is similar for every weight, so rows are scaled to a fixed norm and one learning rate suits any width.
DENSE_ROW_NORM = 5.0
SPARSE_ROW_NORM = 2.0
TEXT_ROW_NORM = 2.0
MAX_MIXED_NUMERIC_FACTOR = 1.5  # so that a few numeric inputs do not outweigh the other blocks
INITIAL_PREACTIVATION_STD = 0.5
MIN_STEPS = 600
DEFAULT_EPOCHS = 30
MAX_STEPS = 20_000
FULL_DECAY_ROW_COUNT = (
    4000  # weight decay is 1 up to this many rows, and inversely proportional to the row count above it
)
ANCHOR_DECAY_COEFFICIENT = 4  # in `update`, the extra decay per unit ratio of old to new observed labels


@dataclass(frozen=True)
class MlpSettings:
    hidden: int = declare_option(HIDDEN_OPTION, 256, fixed_by_training=True)
    epochs: int | None = declare_option(EPOCHS_OPTION, None)
    batch_size: int | None = declare_option(BATCH_SIZE_OPTION, None)
    learning_rate: float = declare_option(LEARNING_RATE_OPTION, 0.003)
    dropout: float = declare_option(DROPOUT_OPTION, 0.5)
    members: int = declare_option(MEMBERS_OPTION, 1, fixed_by_training=True)
    unknown: str = declare_option(UNKNOWN_OPTION, "mask")


class Mlp(NetworkMethod[MlpSettings]):
    """A modern network that leaves unknown labels out of its loss.

    `observed_counts`, (labels,), is the weighted count of observed training labels. `update` uses it to balance
    the old model against the new data. `is_normalised`, bool (inputs,), marks the sparse block, whose rows are
    normalised; in a model of format 1 it is None, and a CSR matrix is one sparse block.
    """

    settings_type = MlpSettings
    optimises_f1 = True
    supports_update = True

    observed_counts: Array
    is_normalised: Array | None

    def build_network(self, weights: Sequence[Array]) -> Network:
        return Network(InputDense(*weights[:2]), Relu(), Dense(*weights[2:]))

    def scale_inputs(self, inputs: Matrix) -> Matrix:
        scaled = self.scaler(inputs)
        # The 1 under each root preserves differences between small norms.
        if is_sparse(scaled):
            is_normalised = np.True_ if self.is_normalised is None else self.is_normalised[scaled.indices]
            norms = np.sqrt(compute_squared_norms(replace_sparse_values(scaled, scaled.data * is_normalised)) + 1)
            factors = np.repeat(SPARSE_ROW_NORM / norms, np.diff(scaled.indptr))
            np.multiply(scaled.data, factors, out=scaled.data, where=is_normalised)
        elif self.is_normalised is not None and self.is_normalised.any():
            values = scaled[:, self.is_normalised]
            scaled[:, self.is_normalised] *= SPARSE_ROW_NORM / np.sqrt(compute_squared_norms(values) + 1)[:, None]
        return scaled

    def fit(self, data: TrainingSet) -> None:
        settings = self.settings
        rng = np.random.default_rng(self.seed)
        input_count = data.inputs.shape[1]
        check_weight_count(
            settings.members * settings.hidden * (input_count + data.labels.shape[1]), ("hidden", "members")
        )
        row_norm = self._fit_scaler(data)
        targets = Targets(apply_unknown_policy(data.labels, settings.unknown), normalise_row_weights(data))
        counts = count_label_classes(targets)
        row_indices = find_labelled_rows(targets.values)
        first_layer = InputDense.create_random(
            settings.members, input_count, settings.hidden, INITIAL_PREACTIVATION_STD / row_norm, rng
        )
        self.network = Network(first_layer, Relu(), _initialise_output_layer(first_layer.weights.values, counts, rng))
        self._run_training(
            self.scale_inputs(data.inputs),
            targets,
            row_indices,
            AdamW(self.network.parameters, _compute_weight_decay(row_indices)),
            rng,
        )
        self.observed_counts = counts.sum(axis=0)

    def _fit_scaler(self, data: TrainingSet) -> float:
        """Give the numeric inputs, the sparse inputs and each text a comparable norm. Return a typical row's norm."""
        blocks = resolve_blocks(data.inputs, data.blocks)
        scaler = Scaler.fit_standard(data.inputs, blocks)
        numeric_count = int(np.count_nonzero(blocks == NUMERIC_BLOCK))
        numeric_factor = DENSE_ROW_NORM / max(numeric_count, 1) ** 0.5
        if numeric_count < len(blocks):
            numeric_factor = min(numeric_factor, MAX_MIXED_NUMERIC_FACTOR)
        factors = np.select([blocks == NUMERIC_BLOCK, blocks == SPARSE_BLOCK], [numeric_factor, 1], TEXT_ROW_NORM)
        self.scaler = replace(scaler, scale=scaler.scale * factors.astype(np.float32))
        self.is_normalised = blocks == SPARSE_BLOCK
        text_count = sum(kind in ("text", "embedding") for kind in data.block_kinds)
        squared_norm = numeric_factor**2 * numeric_count + TEXT_ROW_NORM**2 * text_count
        return math.sqrt(squared_norm + SPARSE_ROW_NORM**2 * bool(self.is_normalised.any()))

    def update(self, data: TrainingSet) -> None:
        """Train on `data`, distilling the old network's scores and decaying the weights towards their old values."""
        rng = np.random.default_rng([self.seed, 1])
        inputs = self.scale_inputs(data.inputs)
        teacher = self.network
        anchors = self.weights
        targets = Targets(apply_unknown_policy(data.labels, self.settings.unknown), normalise_row_weights(data))
        counts = count_label_classes(targets)
        row_indices = find_labelled_rows(targets.values)
        output_layer = _initialise_output_layer(anchors[0], counts[:, self.label_count :], rng)
        self.add_outputs(output_layer.weights.values, output_layer.biases.values)
        teacher_weights = np.minimum(self.observed_counts / len(row_indices), 1)
        targets = DistillationTargets(
            targets.values, targets.weights, teacher=teacher, inputs=inputs, teacher_weights=teacher_weights
        )
        anchor_decay_factor = 1 + ANCHOR_DECAY_COEFFICIENT * self.observed_counts.sum() / counts.sum()
        optimiser = AnchoredAdamW(
            self.network.parameters, _compute_weight_decay(row_indices), anchors, anchor_decay_factor
        )
        self._run_training(inputs, targets, row_indices, optimiser, rng)
        self.observed_counts = counts.sum(axis=0) + np.pad(
            self.observed_counts, (0, self.label_count - len(teacher_weights))
        )

    def _run_training(
        self, inputs: Matrix, targets: Targets, row_indices: Array, optimiser: AdamW, rng: np.random.Generator
    ) -> None:
        network = self.network
        schedule = build_schedule(self.settings, len(row_indices))
        if self.settings.dropout:
            network = Network(*network.layers[:-1], Dropout(self.settings.dropout, rng), network.layers[-1])
        # Up to the default rate, a rise in the loss is caused by outliers, not divergence.
        exceeds_default_rate = schedule.learning_rate > MlpSettings.learning_rate
        should_stop = (
            make_divergence_check(network, inputs, targets, CrossEntropy(), row_indices, schedule.epochs)
            if exceeds_default_rate
            else None
        )
        train_network(network, inputs, targets, CrossEntropy(), optimiser, schedule, rng, row_indices, should_stop)

    def to_arrays(self) -> dict[str, Array]:
        arrays = super().to_arrays() | {"known_cells": self.observed_counts}
        return arrays if self.is_normalised is None else arrays | {"normalised": self.is_normalised}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        super().load_arrays(arrays, input_count, label_count)
        self.observed_counts = np.maximum(arrays["known_cells"].astype(np.float64).reshape(label_count), 0)
        self.is_normalised = arrays["normalised"].astype(bool).reshape(input_count) if "normalised" in arrays else None


def build_schedule(settings: MlpSettings, row_count: int) -> Schedule:
    """Return the schedule of `settings`, deriving an unset batch size or epoch count from `row_count`."""
    batch_size = settings.batch_size or min(max(row_count // 32, 64), 256)
    batch_count = math.ceil(row_count / batch_size)
    epochs = max(math.ceil(MIN_STEPS / batch_count), min(DEFAULT_EPOCHS, math.ceil(MAX_STEPS / batch_count)))
    return Schedule(settings.epochs or epochs, batch_size, settings.learning_rate, cosine_decay=True)


def count_label_classes(targets: Targets) -> Array:
    """Return the weighted counts of each label's positive and negative cells, (2, labels)."""
    counts = np.zeros((2, targets.values.shape[1]))
    for block in iter_row_blocks(*targets.values.shape):
        for count, state in zip(counts, (POSITIVE, NEGATIVE)):
            cells = targets.values[block] == state
            count += cells.sum(axis=0) if targets.weights is None else targets.weights[block, 0] @ cells
    return counts


def _initialise_output_layer(hidden_weights: Array, counts: Array, rng: np.random.Generator) -> Dense:
    """Return an output layer whose biases are the label log-odds, smoothed by one pseudo-count at the pooled rate."""
    member_count, _, hidden_count = hidden_weights.shape
    output_layer = Dense.create_random(
        member_count, hidden_count, counts.shape[1], INITIAL_PREACTIVATION_STD / hidden_count**0.5, rng
    )
    pooled_counts = counts.sum(axis=1, keepdims=True) + 1
    positives, negatives = counts + pooled_counts / pooled_counts.sum()
    output_layer.biases.values += np.log(positives / negatives)
    return output_layer


def _compute_weight_decay(row_indices: Array) -> float:
    return min(1, FULL_DECAY_ROW_COUNT / len(row_indices))
