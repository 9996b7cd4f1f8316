"""Layers without parameters."""

import numpy as np

from mlincomplete.nn.aligned_arrays import get_constant_row
from mlincomplete.nn.layers import Layer
from mlincomplete.numerics.arrays import Array

# 0-d arrays avoid converting a Python scalar in every small operation. They are exact in any float dtype.
ZERO, HALF, ONE = (np.array(value, np.float32) for value in (0, 0.5, 1))


class Activation(Layer):
    """An elementwise function whose derivative can be computed from its output."""

    def forward(self, inputs: Array) -> Array:
        self.outputs = outputs = self.compute_outputs(inputs)
        return outputs


class Relu(Activation):
    def compute_outputs(self, inputs: Array) -> Array:
        return np.maximum(inputs, get_constant_row(inputs.shape[-1], inputs.dtype, 0), out=inputs)

    def backward(self, output_gradient: Array) -> Array:
        output_gradient *= self.outputs > ZERO
        return output_gradient


class Logistic(Activation):
    def compute_outputs(self, inputs: Array) -> Array:
        inputs *= HALF
        np.tanh(inputs, inputs)
        inputs *= HALF
        inputs += HALF
        return inputs

    def backward(self, output_gradient: Array) -> Array:
        output_gradient *= self.outputs
        output_gradient *= ONE - self.outputs
        return output_gradient


class Tanh(Activation):
    def compute_outputs(self, inputs: Array) -> Array:
        return np.tanh(inputs, inputs)

    def backward(self, output_gradient: Array) -> Array:
        output_gradient *= ONE - self.outputs * self.outputs
        return output_gradient


class Dropout(Layer):
    """Inverted dropout: in training, zero a fraction `rate` of the units and rescale the others."""

    def __init__(self, rate: float, rng: np.random.Generator) -> None:
        self.drop_threshold = round(rate * 2**16)
        self.rng = rng

    def compute_outputs(self, inputs: Array) -> Array:
        return inputs

    def forward(self, inputs: Array) -> Array:
        # Sixteen raw bits per unit are several times cheaper than a random float.
        random_bits = self.rng.bit_generator.random_raw(inputs.size // 4 + 1).view(np.uint16)[: inputs.size]
        self.factors = (random_bits >= self.drop_threshold).astype(inputs.dtype).reshape(inputs.shape)
        self.factors *= 2**16 / (2**16 - self.drop_threshold)
        return inputs * self.factors

    def backward(self, output_gradient: Array) -> Array:
        output_gradient *= self.factors
        return output_gradient
