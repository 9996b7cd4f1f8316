"""Base class of the methods with one hidden layer: prediction, serialisation and label preprocessing."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlincomplete.methods.base import Method, TrainingSet
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.nn.network import Network
from mlincomplete.numerics.arrays import NEGATIVE, Array, Matrix
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import log
from mlincomplete.support.parameters import format_parameter

WEIGHT_NAMES = ("hidden_weights", "hidden_biases", "output_weights", "output_biases")  # storage keys
MAX_WEIGHT_COUNT = 300_000_000


class NetworkMethod[Settings](Method[Settings]):
    """Weights are in the order of `WEIGHT_NAMES`: (members, inputs, hidden), (members, 1, hidden), and so on."""

    scaler: Scaler
    network: Network

    @abstractmethod
    def build_network(self, weights: Sequence[Array]) -> Network:
        """Return a network that uses `weights` without copying them."""

    @property
    def weights(self) -> list[Array]:
        return [parameter.values for parameter in self.network.parameters]

    @property
    def label_count(self) -> int:
        return self.weights[-1].shape[-1]

    def add_outputs(self, weights: Array, biases: Array) -> None:
        """Append output units. The existing weights are copied, so training does not modify the originals."""
        hidden_weights, hidden_biases, *outputs = self.weights
        outputs = [np.concatenate(pair, axis=-1) for pair in zip(outputs, (weights, biases))]
        self.network = self.build_network([hidden_weights.copy(), hidden_biases.copy(), *outputs])

    def scale_inputs(self, inputs: Matrix) -> Matrix:
        return self.scaler(inputs)

    def predict_proba(self, inputs: Matrix) -> Array:
        return self.network.predict_probabilities(self.scale_inputs(inputs))

    def to_arrays(self) -> dict[str, Array]:
        return self.scaler.to_arrays() | dict(zip(WEIGHT_NAMES, self.weights))

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        weights = [np.ascontiguousarray(arrays[name], np.float32) for name in WEIGHT_NAMES]
        member_count, _, hidden_count = weights[0].shape
        if not member_count * hidden_count:
            raise ValueError(f"hidden_weights has shape {weights[0].shape}; expected at least one member and one unit")
        expected_shapes = [
            (member_count, input_count, hidden_count),
            (member_count, 1, hidden_count),
            (member_count, weights[2].shape[1], label_count),
            (member_count, 1, label_count),
        ]
        for name, array, expected_shape in zip(WEIGHT_NAMES, weights, expected_shapes):
            validate_shape(name, array, expected_shape)
        self.scaler = Scaler.from_arrays(arrays)
        self.network = self.build_network(weights)

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        return {"hidden": self.weights[2].shape[1], "weights": sum(array.size for array in self.weights)}


def check_weight_count(weight_count: int, parameter_names: Sequence[str] = ("hidden",)) -> None:
    if weight_count > MAX_WEIGHT_COUNT:
        raise DataError(
            f"this network would have {weight_count:,} weights, and the limit is {MAX_WEIGHT_COUNT:,}; "
            f"pass a smaller {' or '.join(map(format_parameter, parameter_names))}"
        )


def apply_unknown_policy(labels: Array, unknown: str) -> Array:
    """Return int8 labels in which unknown cells are kept (`"mask"`) or set to negative (`"negative"`)."""
    if unknown == "negative":
        return np.maximum(labels, NEGATIVE)
    if np.count_nonzero(labels) == labels.size:
        log.warning(
            "No label is known to be negative, so every score drifts towards 1; "
            f"use {format_parameter('method', 'auto')}, or {format_parameter('unknown', 'negative')}."
        )
    return labels


def find_labelled_rows(labels: Array) -> Array:
    """Return the indices of the rows with an observed label. The other rows have zero gradient."""
    return np.flatnonzero(labels.max(axis=1) >= NEGATIVE)


def normalise_row_weights(data: TrainingSet) -> Array | None:
    """Return the row weights, (rows, 1), scaled to mean 1 so that their unit does not affect the step size."""
    return None if data.weights is None else (data.weights / data.weights.mean(dtype=np.float64))[:, None]
