"""A multilayer perceptron as a base learner. The tasks of one call train as members of one network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryLearner, BinaryTask
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.nn.activations import Dropout, Relu
from mlincomplete.nn.layers import Dense, InputDense
from mlincomplete.nn.losses import CrossEntropy
from mlincomplete.nn.network import Network
from mlincomplete.nn.optimisers import AdamW
from mlincomplete.nn.targets import Targets
from mlincomplete.nn.training import Schedule, train_network
from mlincomplete.numerics.arrays import Array
from mlincomplete.numerics.scaling import Scaler

DEFAULT_STEP_COUNT = 100  # with MIN_EPOCH_COUNT, sets the schedule if `epoch_count` is None
MIN_EPOCH_COUNT = 5
WEIGHT_DECAY = 0.1
STORAGE_KEYS = ("input_weights", "input_biases", "output_weights", "output_biases")


@dataclass(frozen=True, eq=False)
class MlpClassifier:
    """arrays: the parameters in the order of `STORAGE_KEYS`, each with a leading member axis."""

    arrays: Sequence[Array]

    def predict_proba(self, table: FeatureTable) -> Array:
        return Network(InputDense(*self.arrays[:2]), Relu(), Dense(*self.arrays[2:])).predict_probabilities(
            table.scaled
        )[:, 0]

    def to_arrays(self) -> dict[str, Array]:
        return {key: array.ravel() for key, array in zip(STORAGE_KEYS, self.arrays)}


@dataclass
class MlpLearner(BinaryLearner):
    hidden_size: int
    epoch_count: int | None
    batch_size: int
    learning_rate: float
    dropout: float
    member_count: int

    task_batch_size = 5

    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> list[MlpClassifier]:
        weights = np.array([task.labelled_weights for task in tasks])
        rows = np.flatnonzero(weights.any(axis=0))
        weights = weights[:, rows] / weights[:, rows].mean(axis=1, keepdims=True)
        values = np.array([task.targets[rows] for task in tasks])
        targets = Targets(*(part.repeat(self.member_count, axis=0)[:, :, None] for part in (values, weights)))
        scaler = table.get_cached(_fit_standard_scaler)
        rng = np.random.default_rng(tasks[0].seed)

        total_member_count = len(tasks) * self.member_count
        column_count = table.scaled.shape[1]
        input_layer = InputDense.create_random(
            total_member_count, column_count, self.hidden_size, 0.5 * column_count**-0.5, rng
        )
        output_layer = Dense.create_random(total_member_count, self.hidden_size, 1, self.hidden_size**-0.5, rng)
        positive_fractions = np.clip([task.positive_fraction for task in tasks], 1e-4, 1 - 1e-4).repeat(
            self.member_count
        )
        output_layer.biases.values[:, 0, 0] = np.log(positive_fractions / (1 - positive_fractions))
        network = Network(input_layer, Relu(), Dropout(self.dropout, rng), output_layer)
        epoch_count = self.epoch_count or max(
            MIN_EPOCH_COUNT, math.ceil(DEFAULT_STEP_COUNT / math.ceil(len(rows) / self.batch_size))
        )
        schedule = Schedule(epoch_count, self.batch_size, self.learning_rate, cosine_decay=True)
        optimiser = AdamW(network.parameters, WEIGHT_DECAY)
        train_network(network, scaler(table.scaled[rows]), targets, CrossEntropy(), optimiser, schedule, rng)

        input_layer.weights.values *= scaler.scale[:, None]  # fold the standardisation into the first layer
        input_layer.biases.values -= scaler.shift[None] @ input_layer.weights.values
        task_parameters = [np.split(parameter.values, len(tasks)) for parameter in network.parameters]
        return [MlpClassifier([array.copy() for array in arrays]) for arrays in zip(*task_parameters)]

    def prepare_cache(self, table: FeatureTable) -> None:
        table.get_cached(_fit_standard_scaler)

    def load_classifier(self, arrays: Mapping[str, Array]) -> MlpClassifier:
        shapes = (-1, self.hidden_size), (1, self.hidden_size), (self.hidden_size, 1), (1, 1)
        return MlpClassifier(
            [arrays[key].reshape(self.member_count, *shape) for key, shape in zip(STORAGE_KEYS, shapes)]
        )


def _fit_standard_scaler(table: FeatureTable, previous: Scaler | None) -> Scaler:
    return Scaler.fit_standard(table.scaled)
