"""Base class of Heath and Ventura's methods: one hidden layer, trained by online SGD."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.base import (
    NetworkMethod,
    check_weight_count,
    find_labelled_rows,
    normalise_row_weights,
)
from mlincomplete.methods.options import EPOCHS_OPTION, HIDDEN_OPTION, LEARNING_RATE_OPTION, declare_option
from mlincomplete.nn.activations import Activation, Logistic
from mlincomplete.nn.layers import Dense, InputDense, ParametricLayer
from mlincomplete.nn.losses import Loss, SquaredError
from mlincomplete.nn.network import Network, make_divergence_error
from mlincomplete.nn.online_training import TrainingJob, train_online
from mlincomplete.nn.targets import Targets
from mlincomplete.numerics.arrays import Array, Matrix
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.numerics.statistics import compute_column_ranges
from mlincomplete.support.progress import ProgressCallback, report_progress

INPUT_LIMIT = 0.8  # training inputs span -0.8 to 0.8
SATURATED_LOGIT = 100  # the gradient vanishes beyond this, which only too large a learning rate causes
# Separate random streams, so that adding a label changes no other sample.
HIDDEN_STREAM, OUTPUT_STREAM, ORDER_STREAM = range(3)


@dataclass(frozen=True)
class OnlineNetworkSettings:
    hidden: int | None = declare_option(HIDDEN_OPTION, 128, fixed_by_training=True)
    epochs: int = declare_option(EPOCHS_OPTION, 100)
    learning_rate: float = declare_option(LEARNING_RATE_OPTION, 0.01)


class OnlineNetworkMethod[Settings: OnlineNetworkSettings](NetworkMethod[Settings]):
    """`scaler` gives each input a range of width 1.6, and adding `offset`, (inputs,), would centre that range on 0.

    The offset is folded into the hidden biases, because adding it would densify sparse inputs.
    """

    activation: ClassVar[type[Activation]] = Logistic
    last_layer: ClassVar[type[ParametricLayer]] = Dense
    loss: ClassVar[Loss] = SquaredError()
    weight_decay: ClassVar[float] = 0.0

    offset: Array

    @abstractmethod
    def get_training_labels(self, data: TrainingSet) -> Array:
        """Return the int8 labels after the method's handling of unknown cells."""

    def select_training_rows(self, labels: Array) -> Array:
        return find_labelled_rows(labels)

    def get_hidden_sizes(self, label_count: int) -> tuple[int, int]:
        """Return the hidden unit count and the fan-in of each output."""
        assert self.settings.hidden is not None
        return self.settings.hidden, self.settings.hidden

    def build_network(self, weights: Sequence[Array]) -> Network:
        return Network(InputDense(*weights[:2]), self.activation(), self.last_layer(*weights[2:]))

    def fit(self, data: TrainingSet) -> None:
        self.fit_folds([self], [data])

    @classmethod
    def fit_folds(cls, methods: Sequence[Self], training_sets: Sequence[TrainingSet]) -> None:
        for method, data in zip(methods, training_sets):
            method.initialise_network(data.inputs, data.labels.shape[1])
        cls.train_folds(methods, training_sets)

    def initialise_network(self, inputs: Matrix, label_count: int) -> None:
        """Fit the scaler and sample the initial weights."""
        scaler = Scaler.fit_unit_range(inputs)
        self.scaler = replace(scaler, scale=scaler.scale * (2 * INPUT_LIMIT))
        scaled_minima = (compute_column_ranges(inputs)[0] - scaler.shift) * self.scaler.scale
        self.offset = (-INPUT_LIMIT - scaled_minima).astype(np.float32)
        hidden_count, fan_in = self.get_hidden_sizes(label_count)
        check_weight_count(inputs.shape[1] * hidden_count + fan_in * label_count)
        initial_values = self._sample_weights(HIDDEN_STREAM, inputs.shape[1] + 1, hidden_count)
        weights = initial_values[:-1]
        biases = initial_values[-1] + self.offset @ initial_values[:-1]
        self.network = self.build_network(
            [weights[None], biases[None, None], *self.initialise_outputs(fan_in, label_count)]
        )

    def initialise_outputs(self, fan_in: int, label_count: int) -> tuple[Array, Array]:
        """Return the initial output weights and biases. Each depends only on the seed and the label's index."""
        initial_values = self._sample_weights(OUTPUT_STREAM, label_count, fan_in + 1).T
        return initial_values[None, :-1].copy(), initial_values[None, -1:].copy()

    @classmethod
    def train_folds(cls, methods: Sequence[Self], training_sets: Sequence[TrainingSet]) -> None:
        """Train each method on its training set, starting from its current weights."""
        jobs = [method.build_job(data) for method, data in zip(methods, training_sets)]
        with report_progress("Training", len(jobs) * methods[0].settings.epochs) as advance:
            methods[0].run_epochs(jobs, methods[0].settings.epochs, advance)
        for job in jobs:
            if np.abs(job.network.compute_logits(job.inputs[job.row_indices[:64]])).mean() > SATURATED_LOGIT:
                raise make_divergence_error()

    def run_epochs(self, jobs: Sequence[TrainingJob], epoch_count: int, report_progress: ProgressCallback) -> None:
        train_online(jobs, self.loss, epoch_count, self.settings.learning_rate, self.weight_decay, report_progress)

    def build_job(self, data: TrainingSet) -> TrainingJob:
        labels = self.get_training_labels(data)
        targets = Targets(labels, normalise_row_weights(data))
        order_rng = np.random.default_rng([self.seed, ORDER_STREAM])
        return TrainingJob(
            self.network,
            self.scale_inputs(data.inputs),
            self.offset,
            targets,
            self.select_training_rows(labels),
            order_rng,
        )

    def _sample_weights(self, stream: int, row_count: int, column_count: int) -> Array:
        initial_values = np.random.default_rng([self.seed, stream]).random((row_count, column_count), np.float32)
        initial_values -= 0.5
        return initial_values

    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | {"offset": self.offset}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        super().load_arrays(arrays, input_count, label_count)
        self.offset = arrays["offset"].astype(np.float32).reshape(input_count)
