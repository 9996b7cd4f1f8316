"""A stack of layers, and backpropagation through it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlincomplete.nn.layers import Layer, Parameter
from mlincomplete.nn.losses import Loss, PreparedTargets
from mlincomplete.numerics.arrays import Array, Matrix, iter_row_blocks
from mlincomplete.numerics.logistic import sigmoid
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter

MAX_OUTPUT_WEIGHT = 1e4  # a larger weight in the last layer indicates divergence


def backpropagate(layers: Sequence[Layer[Any]], loss: Loss, activations: Any, targets: PreparedTargets) -> None:
    """Run the forward and backward passes. `activations` is one batch, of the first layer's input type."""
    for layer in layers:
        activations = layer.forward(activations)
    gradient = loss.compute_gradient(activations, targets)
    for layer in reversed(layers):
        gradient = layer.backward(gradient)


def make_divergence_error() -> DataError:
    return DataError(f"training diverged; pass a smaller {format_parameter('learning_rate')}")


def check_last_layer(layer: Layer) -> None:
    """Raise DataError on divergence. It soon reaches the last layer, whose size is independent of the input count."""
    if not all(np.abs(parameter.values).max(initial=0) < MAX_OUTPUT_WEIGHT for parameter in layer.parameters):
        raise make_divergence_error()


class Network:
    """A sequential model from inputs to logits. The first layer with parameters is an `InputDense`."""

    def __init__(self, *layers: Layer) -> None:
        self.layers = layers

    @property
    def parameters(self) -> list[Parameter]:
        return [parameter for layer in self.layers for parameter in layer.parameters]

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.parameters[0].values.dtype

    def compute_logits(self, inputs: Matrix) -> Array:
        """Return (members, rows, outputs) for `inputs`, (rows, inputs)."""
        activations: Any = inputs  # only the first layer receives a sparse matrix
        for layer in self.layers:
            activations = layer.compute_outputs(activations)
        return activations

    def get_row_blocks(self, row_count: int) -> list[slice]:
        """Return slices that cover `row_count` rows and bound the memory of a forward pass."""
        max_unit_count = max(len(parameter.values) * parameter.values.shape[-1] for parameter in self.parameters)
        return list(iter_row_blocks(row_count, max_unit_count))

    def predict_probabilities(self, inputs: Matrix) -> Array:
        """Return the sigmoid outputs averaged over the members, (rows, outputs)."""
        blocks = self.get_row_blocks(inputs.shape[0]) or [slice(0)]
        return np.concatenate([sigmoid(self.compute_logits(inputs[block])).mean(axis=0) for block in blocks])

    def check_weights(self) -> None:
        """Raise a DataError if training has diverged."""
        check_last_layer(self.layers[-1])
        if not all(np.isfinite(parameter.values).all() for parameter in self.parameters):
            raise make_divergence_error()
