"""Layers with parameters. Activations are (members, rows, units), and each ensemble member has its own weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mlincomplete.nn.aligned_arrays import allocate_aligned, get_constant_row
from mlincomplete.nn.batches import Batch, SparseBatch
from mlincomplete.numerics.arrays import Array, Matrix


@dataclass(eq=False)
class Parameter:
    """Trainable values and their latest gradient. Call `allocate_gradient` before training.

    row_indices: the indices on axis 1 of `values` that `gradient` covers, or None if it covers all of them.
    """

    values: Array
    has_weight_decay: bool
    gradient: Array = field(init=False, repr=False)
    row_indices: Array | None = None

    def allocate_gradient(self) -> None:
        self.gradient = allocate_aligned(self.values.shape, self.values.dtype)
        self.row_indices = None

    def apply_gradient(self) -> None:
        """Subtract the gradient from the values."""
        if self.row_indices is None:
            self.values -= self.gradient
        else:
            self.values[:, self.row_indices] -= self.gradient


class Layer[Inputs = Array](ABC):
    """One stage of a network. A layer without parameters may overwrite its argument."""

    parameters: tuple[Parameter, ...] = ()

    @abstractmethod
    def compute_outputs(self, inputs: Inputs) -> Array:
        """Return the outputs in inference mode, without changing the layer's state."""

    @abstractmethod
    def forward(self, inputs: Inputs) -> Array:
        """Return the outputs in training mode, and cache what `backward` needs."""

    @abstractmethod
    def backward(self, output_gradient: Array) -> Array:
        """Set the parameter gradients from `output_gradient`, and return the gradient with respect to the inputs."""


class ParametricLayer(Layer):
    """weights: (members, inputs, outputs). biases: (members, 1, outputs)."""

    def __init__(self, weights: Array, biases: Array) -> None:
        self.weights = Parameter(weights, has_weight_decay=True)
        self.biases = Parameter(biases, has_weight_decay=False)
        self.parameters = (self.weights, self.biases)

    @classmethod
    def create_random(
        cls, member_count: int, input_count: int, output_count: int, standard_deviation: float, rng: np.random.Generator
    ) -> Self:
        """Return a layer with uniform float32 weights of `standard_deviation`, and zero biases."""
        weights = rng.random(
            dtype=np.float32, out=allocate_aligned((member_count, input_count, output_count), np.float32)
        )
        weights -= 0.5
        weights *= float(standard_deviation) * 12**0.5
        return cls(weights, np.zeros((member_count, 1, output_count), np.float32))

    def forward(self, inputs: Array) -> Array:
        self.inputs = inputs
        return self.compute_outputs(inputs)

    def compute_parameter_gradients(self, output_gradient: Array) -> None:
        """Set the weight and bias gradients from `output_gradient`, (members, rows, outputs)."""
        self._compute_weight_gradient(output_gradient)
        np.matmul(
            get_constant_row(output_gradient.shape[-2], output_gradient.dtype, 1),
            output_gradient,
            out=self.biases.gradient,
        )

    @abstractmethod
    def _compute_weight_gradient(self, output_gradient: Array) -> None: ...


class Dense(ParametricLayer):
    """A fully connected layer."""

    product: Callable[[Array, Array], Array] = np.matmul

    def compute_outputs(self, inputs: Array) -> Array:
        outputs = self.product(inputs, self.weights.values)
        outputs += self.biases.values
        return outputs

    def backward(self, output_gradient: Array) -> Array:
        input_gradient = self.product(output_gradient, self.weights.values.mT)
        self.compute_parameter_gradients(output_gradient)
        return input_gradient

    def _compute_weight_gradient(self, output_gradient: Array) -> None:
        np.matmul(self.inputs.mT, output_gradient, out=self.weights.gradient)


class InputDense(Dense):
    """The first dense layer. Its inputs, (rows, inputs), may be sparse, and their gradient is not computed."""

    def compute_outputs(self, inputs: Matrix | SparseBatch) -> Array:
        if isinstance(inputs, np.ndarray):
            return super().compute_outputs(inputs)
        matrix = inputs.matrix if isinstance(inputs, SparseBatch) else inputs
        outputs = _stack_members([matrix @ weights for weights in self.weights.values])
        outputs += self.biases.values
        return outputs

    def forward(self, inputs: Batch) -> Array:
        self.batch = inputs
        return self.compute_outputs(inputs)

    def backward(self, output_gradient: Array) -> Array:
        self.compute_parameter_gradients(output_gradient)
        return output_gradient

    def _compute_weight_gradient(self, output_gradient: Array) -> None:
        if isinstance(self.batch, SparseBatch):
            self.weights.gradient = _stack_members(
                [self.batch.transposed @ member_gradient for member_gradient in output_gradient]
            )
            self.weights.row_indices = self.batch.columns
        else:
            np.matmul(self.batch.mT, output_gradient, out=self.weights.gradient)


class GroupedDense(ParametricLayer):
    """A grouped linear layer: input `i * output_count + k` is the i-th input of output k, and of no other output.

    After an `InputDense` layer, this gives one independent network per output.
    """

    def compute_outputs(self, inputs: Array) -> Array:
        outputs = np.add.reduce(self._group_inputs(inputs) * self.weights.values[..., None, :, :], axis=-2)
        outputs += self.biases.values
        return outputs

    def backward(self, output_gradient: Array) -> Array:
        input_gradient = output_gradient[..., None, :] * self.weights.values[..., None, :, :]
        self.compute_parameter_gradients(output_gradient)
        return input_gradient.reshape(self.inputs.shape)

    def _compute_weight_gradient(self, output_gradient: Array) -> None:
        np.einsum("mrik,mrk->mik", self._group_inputs(self.inputs), output_gradient, out=self.weights.gradient)

    def _group_inputs(self, inputs: Array) -> Array:
        return inputs.reshape(inputs.shape[:-1] + self.weights.values.shape[-2:])


def _stack_members(arrays: list[Array]) -> Array:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)
