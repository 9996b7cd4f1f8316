"""Our reconstruction of the online learner of Qi et al.: a maximum-entropy model of the whole label vector.

P(y | x) ∝ exp(Σ_k y_k (w_k·x + b_k) + Σ_{k<l} R_kl y_k y_l). Training maximises the log-likelihood of each row's
observed labels, with the unknown ones marginalised out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlincomplete.methods.base import Method, TrainingSet
from mlincomplete.methods.baselines.pairwise_mrf import PairwiseMrf
from mlincomplete.methods.options import (
    BATCH_SIZE_OPTION,
    EPOCHS_OPTION,
    LEARNING_RATE_OPTION,
    PENALTY_OPTION,
    declare_option,
)
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, is_sparse, iter_row_blocks, to_dense
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import track_progress

MAX_LABEL_COUNT = 16
LABEL_RATE_FACTOR = 0.1  # relative learning rate of biases and couplings, whose inputs exceed the scaled features
MAX_STABLE_BATCH_SIZE = 32  # a batch's step is the sum of its rows' steps, scaled down above this size
BLOCK_ROW_COUNT = 256  # the L2 penalty updates every weight, so it is applied once per block
MAX_ENERGY = 500  # exp overflows near 700


@dataclass(frozen=True)
class MaxEntSettings:
    epochs: int = declare_option(EPOCHS_OPTION, 20)
    batch_size: int = declare_option(BATCH_SIZE_OPTION, 16)
    learning_rate: float = declare_option(LEARNING_RATE_OPTION, 0.5)
    penalty: float = declare_option(PENALTY_OPTION, 0.3)


class MaxEnt(Method[MaxEntSettings]):
    """Our reconstruction of the online maximum-entropy learner of Qi et al., for up to 16 labels."""

    settings_type = MaxEntSettings
    uses_known_labels = True
    supports_update = True

    def fit(self, data: TrainingSet) -> None:
        _validate_label_count(data.labels.shape[1])
        # Rows get a mean squared norm of 1, so that one learning rate and one penalty suit any input count.
        scaler = Scaler.fit_standard(data.inputs, data.blocks)
        scaled = scaler(data.inputs)
        mean_squared_norm = (
            np.square(scaled.data if is_sparse(scaled) else scaled).sum(dtype=np.float64) / scaled.shape[0]
        )
        self.scaler = replace(scaler, scale=scaler.scale / float(mean_squared_norm or 1) ** 0.5)
        self.weights = np.zeros((scaled.shape[1], 0))
        self.biases = np.zeros(0)
        self.couplings = np.zeros((0, 0))
        self.update(data)

    def update(self, data: TrainingSet) -> None:
        _validate_label_count(data.labels.shape[1])
        padding = (0, data.labels.shape[1] - len(self.biases))
        self.weights = np.pad(self.weights, ((0, 0), padding))
        self.biases = np.pad(self.biases, padding)
        self.couplings = np.pad(self.couplings, padding)
        with np.errstate(all="ignore"):
            self._train_epochs(data)

    def _train_epochs(self, data: TrainingSet) -> None:
        """The L2 penalty is centred on the parameters before this call: zero in `fit`, the old model in `update`."""
        settings = self.settings
        mrf = PairwiseMrf(len(self.biases))
        inputs = self._scale_inputs(data.inputs)
        anchors = (self.weights, self.weights.copy(), 1), (self.couplings, self.couplings.copy(), LABEL_RATE_FACTOR)
        sample_indices, step_weights = _build_epoch_sample(data)
        decay = settings.penalty / step_weights[sample_indices].sum()
        batch_size = min(settings.batch_size, BLOCK_ROW_COUNT)
        rng = np.random.default_rng(self.seed)
        for epoch in track_progress(range(settings.epochs), "Training", settings.epochs):
            rng.shuffle(sample_indices)
            learning_rate = (
                settings.learning_rate * (1 - epoch / settings.epochs) * min(1, MAX_STABLE_BATCH_SIZE / batch_size)
            )
            for block in iter_row_blocks(len(sample_indices), 1, BLOCK_ROW_COUNT // batch_size * batch_size):
                rows = sample_indices[block]
                block_inputs = inputs[rows]
                barriers = mrf.compute_constraint_penalties(data.labels[rows])
                step_sizes = learning_rate * step_weights[rows]
                for batch in iter_row_blocks(len(rows), 1, batch_size):
                    columns, values = _gather_used_columns(block_inputs, batch)
                    unary_potentials = values @ self.weights[columns] + self.biases
                    unary_gradient, coupling_gradient = mrf.compute_gradients(
                        unary_potentials, self.couplings, barriers[batch], step_sizes[batch]
                    )
                    self.weights[columns] += values.T @ unary_gradient
                    self.biases += LABEL_RATE_FACTOR * unary_gradient.sum(axis=0)
                    self.couplings += LABEL_RATE_FACTOR * coupling_gradient
                for current, anchor, rate_factor in anchors:
                    current -= (current - anchor) * -np.expm1(-rate_factor * decay * step_sizes.sum())
            if not (np.abs(self.couplings).sum() / 2 < MAX_ENERGY and np.isfinite(self.weights).all()):
                raise DataError(f"training diverged in epoch {epoch + 1}; lower {format_parameter('learning_rate')}")

    def predict_proba(self, inputs: Matrix) -> Array:
        return self.predict_proba_given_labels(inputs, np.full((inputs.shape[0], len(self.biases)), UNKNOWN))

    def predict_proba_given_labels(self, inputs: Matrix, labels: Array) -> Array:
        mrf = PairwiseMrf(len(self.biases))
        unary_potentials = self._scale_inputs(inputs) @ self.weights + self.biases
        scores = np.empty(unary_potentials.shape, np.float32)
        for rows in iter_row_blocks(len(scores), 1, BLOCK_ROW_COUNT):
            scores[rows] = mrf.compute_marginals(
                unary_potentials[rows], self.couplings, mrf.compute_constraint_penalties(labels[rows])
            )
        return scores

    def _scale_inputs(self, inputs: Matrix) -> Matrix:
        return self.scaler(to_dense(inputs) if self.scaler.shift.any() else inputs)

    def to_arrays(self) -> dict[str, Array]:
        return self.scaler.to_arrays() | {"weights": self.weights, "biases": self.biases, "couplings": self.couplings}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        self.scaler = Scaler.from_arrays(arrays)
        self.weights, self.biases, self.couplings = (arrays[name] for name in ("weights", "biases", "couplings"))
        if label_count > MAX_LABEL_COUNT:
            raise ValueError(f"the model has {label_count} labels; maxent takes at most {MAX_LABEL_COUNT}")
        validate_shape("biases", self.biases, (label_count,))


def _validate_label_count(label_count: int) -> None:
    if label_count > MAX_LABEL_COUNT:
        raise DataError(
            f"maxent enumerates every label set, so it takes at most {MAX_LABEL_COUNT} labels, not {label_count:,}; "
            f"use another method, such as {format_parameter('method', 'auto')}"
        )


def _build_epoch_sample(data: TrainingSet) -> tuple[Array, Array]:
    """Return the row indices of one epoch and each row's step weight. Rows are repeated in proportion to weight."""
    rows = np.flatnonzero((data.labels != UNKNOWN).any(axis=1))
    if data.weights is None:
        return rows, np.ones(len(data.labels))
    weights = data.weights / data.weights[rows].mean(dtype=np.float64)
    repeat_counts = np.maximum(np.rint(weights), 1)
    return rows.repeat(repeat_counts[rows].astype(int)), weights / repeat_counts


def _gather_used_columns(inputs: Matrix, rows: slice) -> tuple[Array | slice, Array]:
    """Return the columns in which `rows` may be non-zero, and their dense values in those columns."""
    if not is_sparse(inputs):
        return slice(None), inputs[rows]
    indptr = inputs.indptr[rows.start : rows.stop + 1]
    columns, column_indices = np.unique(inputs.indices[indptr[0] : indptr[-1]], return_inverse=True)
    values = np.zeros((len(indptr) - 1, len(columns)))
    values[np.arange(len(values)).repeat(np.diff(indptr)), column_indices] = inputs.data[indptr[0] : indptr[-1]]
    return columns, values
