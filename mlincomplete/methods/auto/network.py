"""An ensemble of MLPs that trains on every row, buffered or not. All labels share the hidden units.

Each member holds out one fold of the buffered rows, which gives those rows out-of-fold scores.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mlincomplete.methods.auto.quantile_scaler import MIN_INPUT_FREQUENCY, compute_mean_squared_norm, normalise_rows
from mlincomplete.methods.auto.training_buffer import TrainingBuffer
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.nn.activations import Dropout, Relu
from mlincomplete.nn.layers import Dense, InputDense, Parameter
from mlincomplete.nn.losses import CrossEntropy
from mlincomplete.nn.network import Network
from mlincomplete.nn.optimisers import AdamW
from mlincomplete.nn.targets import Targets
from mlincomplete.nn.training import Schedule, train_network
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, Matrix, is_sparse
from mlincomplete.numerics.logistic import count_labels, logit, select_most_frequent, sigmoid

HIDDEN_UNIT_COUNT = 256
# The minimum batch size and the learning rate. With sparse inputs, the optimiser's steps take most of the time.
DENSE_STEP_SETTINGS = 128, 0.005
SPARSE_STEP_SETTINGS = 256, 0.008
MAX_EPOCHS = 16
MAX_TRAINING_SAMPLES = 2_000_000  # rows times epochs; it lowers the epoch count on large data
MAX_SPARSE_FEATURES = 10_000  # the most frequent are used
STUDENT_HIDDEN_UNIT_COUNT = 384
STUDENT_SCHEDULE = Schedule(epochs=20, batch_size=256, learning_rate=0.01, cosine_decay=True)
STUDENT_WEIGHT_DECAY = 0.6
SPARSE_ROW_NORM = 4.0
MAX_WEIGHT_DECAY = 2.0
POSITIVES_PER_INPUT_THRESHOLD = 25  # above this, weight decay and dropout are reduced


@dataclass(frozen=True, eq=False)
class MlpEnsemble:
    """The weights and biases of two layers, each with a leading member axis.

    feature_indices: the sparse inputs that are used, or None for dense inputs.
    evicted_label_counts: (2, labels), `count_labels` of the training rows that are not in the buffer.
    """

    feature_indices: Array | None = field(metadata={"storage_key": "words"})
    hidden_weights: Array = field(metadata={"storage_key": "hidden_weights"})
    hidden_biases: Array = field(metadata={"storage_key": "hidden_biases"})
    output_weights: Array = field(metadata={"storage_key": "output_weights"})
    output_biases: Array = field(metadata={"storage_key": "output_biases"})
    evicted_label_counts: Array = field(metadata={"storage_key": "forgotten"})

    @classmethod
    def initialise_weights(
        cls, scaled: Matrix, priors: Array, member_count: int, hidden_unit_count: int, rng: np.random.Generator
    ) -> MlpEnsemble:
        feature_indices = None
        if is_sparse(scaled):
            feature_indices = select_most_frequent(
                np.bincount(scaled.indices, minlength=1), MIN_INPUT_FREQUENCY, MAX_SPARSE_FEATURES
            )
        sample = _select_inputs(scaled[:: 1 + scaled.shape[0] // 4096], feature_indices)
        weight_scale = 0.5 / max(compute_mean_squared_norm(sample), 0.01) ** 0.5
        hidden_layer = InputDense.create_random(member_count, sample.shape[1], hidden_unit_count, weight_scale, rng)
        return cls(
            feature_indices,
            hidden_layer.weights.values,
            hidden_layer.biases.values,
            *_initialise_outputs(member_count, hidden_unit_count, priors, rng),
            np.zeros((2, len(priors))),
        )

    @classmethod
    def distil_logits(cls, scaled: Matrix, teacher_logits: Array, rng: np.random.Generator) -> MlpEnsemble:
        """Return a single network trained to reproduce `teacher_logits`, (rows, labels)."""
        priors = sigmoid(teacher_logits.mean(axis=0))
        student = cls.initialise_weights(scaled, priors, 1, STUDENT_HIDDEN_UNIT_COUNT, rng)
        network = student._build_network()
        inputs = _select_inputs(scaled, student.feature_indices)
        optimiser = AdamW(network.parameters, STUDENT_WEIGHT_DECAY)
        train_network(
            network, inputs, Targets(sigmoid(teacher_logits)), CrossEntropy(), optimiser, STUDENT_SCHEDULE, rng
        )
        return student

    def add_outputs(self, priors: Array, rng: np.random.Generator) -> MlpEnsemble:
        """Return a copy with one output for each of `priors`. Existing outputs keep their weights."""
        member_count, hidden_unit_count = self.output_weights.shape[:2]
        weights, biases = _initialise_outputs(member_count, hidden_unit_count, priors, rng)
        old_label_count = self.evicted_label_counts.shape[1]
        weights[..., :old_label_count] = self.output_weights
        biases[..., :old_label_count] = self.output_biases
        return replace(
            self,
            hidden_weights=self.hidden_weights.copy(),
            hidden_biases=self.hidden_biases.copy(),
            output_weights=weights,
            output_biases=biases,
            evicted_label_counts=np.pad(self.evicted_label_counts, ((0, 0), (0, len(priors) - old_label_count))),
        )

    def fit(
        self,
        rows: TrainingBuffer,
        scaled: Matrix,
        buffer_indices: Array,
        label_counts: Array,
        previous_known_counts: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Train in place, and return out-of-fold scores of the buffered rows, (buffer rows, labels).

        label_counts: (2, labels), `count_labels` of `rows` plus the evicted rows.
        previous_known_counts: (old labels,), the weighted count of known cells in all earlier training.
        """
        labels = rows.labels
        inputs = _select_inputs(scaled, self.feature_indices)
        member_count = len(self.output_weights)
        fold_indices = (rows.keys[buffer_indices] % np.uint64(member_count)).astype(np.intp)
        sample_weights = np.tile(rows.relative_weights[:, None], (member_count, 1, 1))
        sample_weights[fold_indices, buffer_indices] = 0
        positive_counts, known_counts = label_counts
        positives_per_input = positive_counts.sum() / max(inputs.shape[1], 1)
        regularisation = POSITIVES_PER_INPUT_THRESHOLD / max(positives_per_input, POSITIVES_PER_INPUT_THRESHOLD)
        min_batch_size, base_learning_rate = SPARSE_STEP_SETTINGS if is_sparse(inputs) else DENSE_STEP_SETTINGS
        network = self._build_network(Dropout(0.2 + 0.3 * regularisation, rng))

        def train_parameters(
            network: Network, parameters: list[Parameter], targets: Targets, row_indices: Array, learning_rate: float
        ) -> None:
            epoch_count = min(max(MAX_TRAINING_SAMPLES // len(row_indices), 2), MAX_EPOCHS)
            batch_size = min(max(len(row_indices) // 80, min_batch_size), 1024)
            optimiser = AdamW(parameters, MAX_WEIGHT_DECAY * regularisation)
            schedule = Schedule(epoch_count, batch_size, learning_rate, cosine_decay=True)
            train_network(network, inputs, targets, CrossEntropy(), optimiser, schedule, rng, row_indices)

        old_label_count = len(previous_known_counts)
        if not old_label_count:
            targets = Targets(labels, sample_weights)
            train_parameters(network, network.parameters, targets, np.flatnonzero(rows.is_labelled), base_learning_rate)
        elif (new_data_fraction := 1 - previous_known_counts.sum() / known_counts[:old_label_count].sum()) > 1e-3:
            targets = self._build_distillation_targets(inputs, labels, sample_weights)
            learning_rate = base_learning_rate * min(2 * float(new_data_fraction), 1)
            train_parameters(network, network.parameters, targets, np.arange(len(rows)), learning_rate)
        new_labels = slice(old_label_count, None)
        if old_label_count and known_counts[new_labels].any():
            # New outputs train on a frozen hidden layer, which leaves the old outputs unchanged.
            head = Dense(self.output_weights[..., new_labels].copy(), self.output_biases[..., new_labels].copy())
            row_indices = np.flatnonzero(labels[:, new_labels].max(axis=1) != UNKNOWN)
            targets = Targets(labels[:, new_labels], sample_weights)
            train_parameters(
                Network(*network.layers[:-1], head), [*head.parameters], targets, row_indices, base_learning_rate
            )
            self.output_weights[..., new_labels] = head.weights.values
            self.output_biases[..., new_labels] = head.biases.values
        self.evicted_label_counts[:] += count_labels(labels, sample_weights.min(axis=0)[:, 0])
        return sigmoid(network.compute_logits(inputs[buffer_indices])[fold_indices, np.arange(len(buffer_indices))])

    def __call__(self, scaled: Matrix) -> Array:
        return self._build_network().predict_probabilities(_select_inputs(scaled, self.feature_indices))

    def validate_arrays(self, label_count: int) -> None:
        """Raise ValueError for shapes that would broadcast in scoring but fail in an update."""
        member_count, _, hidden_unit_count = self.hidden_weights.shape
        validate_shape("hidden_biases", self.hidden_biases, (member_count, 1, hidden_unit_count))
        validate_shape("output_weights", self.output_weights, (member_count, hidden_unit_count, label_count))
        validate_shape("output_biases", self.output_biases, (member_count, 1, label_count))
        validate_shape("evicted_label_counts", self.evicted_label_counts, (2, label_count))

    def _build_network(self, *dropout: Dropout) -> Network:
        hidden_layer = InputDense(self.hidden_weights, self.hidden_biases)
        return Network(hidden_layer, Relu(), *dropout, Dense(self.output_weights, self.output_biases))

    def _build_distillation_targets(self, inputs: Matrix, labels: Array, sample_weights: Array) -> Targets:
        """Return targets in which the network's own scores replace the evicted labels, with the same total weight."""
        network = self._build_network()
        teacher_weights = (self.evicted_label_counts[1] / len(labels)).astype(np.float32)
        values = sample_weights * (labels == POSITIVE)
        cell_weights = sample_weights * (labels != UNKNOWN)
        for block in network.get_row_blocks(len(labels)):
            values[:, block] += teacher_weights * sigmoid(network.compute_logits(inputs[block]))
        cell_weights += teacher_weights
        np.divide(values, cell_weights, out=values, where=cell_weights > 0)
        return Targets(values, cell_weights)


def _initialise_outputs(
    member_count: int, hidden_unit_count: int, priors: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    layer = Dense.create_random(member_count, hidden_unit_count, len(priors), 0.5 / hidden_unit_count**0.5, rng)
    return layer.weights.values, layer.biases.values + logit(priors)


def _select_inputs(scaled: Matrix, feature_indices: Array | None) -> Matrix:
    return scaled if feature_indices is None else SPARSE_ROW_NORM * normalise_rows(scaled[:, feature_indices], 1.0)
