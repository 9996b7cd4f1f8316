"""Layers for online SGD. `backward` applies the update, from a gradient that is already scaled by the learning rate.

Weight decay multiplies every weight and bias by `decay_factor` in each step. With one member, arrays may omit the
member axis.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.linalg.blas import get_blas_funcs

from mlincomplete.nn.batches import Batch, compute_gram_matrix
from mlincomplete.nn.layers import Dense, GroupedDense, InputDense, Layer, ParametricLayer
from mlincomplete.numerics.arrays import Array, Matrix

BLOCK_SIZE = 64  # rows whose first-layer updates are applied together


def _select_product_function(operand: Array) -> Callable[[Array, Array], Array]:
    """Both call the same BLAS routine. `dot` has half the call overhead, but does not broadcast over members."""
    return np.ndarray.dot if operand.ndim == 2 else np.matmul


class OnlineLayer(ParametricLayer):
    """An output layer that is updated from one row per member."""

    def set_step_index(self, step_index: int) -> None:
        """Prepare to process a block from the row at `step_index`."""


class OnlineDense(OnlineLayer, Dense):
    """Each member's weights must be in Fortran order, which BLAS can update in place."""

    def __init__(self, weights: Array, biases: Array) -> None:
        super().__init__(weights, biases)
        self.product = _select_product_function(weights)
        self.update_scale = -1.0
        self.matrices = [((*member, 0), weights[member]) for member in np.ndindex(weights.shape[:-2])]
        self.rank_one_update = get_blas_funcs("ger", dtype=weights.dtype)

    def compute_parameter_gradients(self, output_gradient: Array) -> None:
        self.biases.values -= output_gradient
        for row, matrix in self.matrices:
            self.rank_one_update(
                self.update_scale, self.inputs[row], output_gradient[row], 1, 1, matrix, True, True, True
            )


class DecayingOnlineDense(OnlineDense):
    """The effective weights are the stored ones times `decay_factor ** step_index`; the caller rescales per block."""

    def __init__(self, weights: Array, biases: Array, decay_factor: float) -> None:
        super().__init__(weights, biases)
        self.decay_factor = decay_factor
        self.scales = [np.array(decay_factor**step_index, weights.dtype) for step_index in range(BLOCK_SIZE + 1)]
        self.unscaled_product = self.product
        self.product = self._compute_scaled_product

    def set_step_index(self, step_index: int) -> None:
        self.step_index = step_index

    def _compute_scaled_product(self, activations: Array, weights: Array) -> Array:
        product = self.unscaled_product(activations, weights)
        product *= self.scales[self.step_index]
        return product

    def compute_parameter_gradients(self, output_gradient: Array) -> None:
        self.step_index += 1
        self.update_scale = -(self.decay_factor**-self.step_index)
        self.biases.values *= self.scales[1]
        OnlineDense.compute_parameter_gradients(self, output_gradient)


class OnlineGroupedDense(OnlineLayer, GroupedDense):
    def compute_parameter_gradients(self, output_gradient: Array) -> None:
        self.biases.values -= output_gradient
        self.weights.values -= self.inputs.reshape(self.weights.values.shape) * output_gradient


class BlockInput(Layer[int]):
    """Replaces the first layer within a block of rows, so that the cost of a row is independent of the input count.

    With weights W at the start of the block, the pre-activations of row t after the updates of the rows s < t are
    x_t W - Σ_s (x_t · x_s) e_s, where e_s are their gradients. `buffer` starts as the x_t W, and each row is then
    replaced by its gradient, so the pre-activations are `coefficients[t]` times the first rows of `buffer`.

    coefficients: (members, BLOCK_SIZE, BLOCK_SIZE). buffer: (members, BLOCK_SIZE, hidden).
    The layer's input is the index of a row in the block.
    """

    def __init__(self, coefficients: Array, buffer: Array) -> None:
        self.product = _select_product_function(buffer)
        self.views = [
            (coefficients[..., t : t + 1, : t + 1], buffer[..., : t + 1, :], buffer[..., t : t + 1, :])
            for t in range(BLOCK_SIZE)
        ]

    def forward(self, inputs: int) -> Array:
        row_coefficients, buffer_rows, self.current_row = self.views[inputs]
        return self.product(row_coefficients, buffer_rows)

    def compute_outputs(self, inputs: int) -> Array:
        return self.forward(inputs)

    def backward(self, output_gradient: Array) -> Array:
        self.current_row[...] = output_gradient
        return output_gradient


class DeferredWeights:
    """One member's first layer, which initialises its slice of a `BlockInput` and applies the gradients left in it.

    It trains as if `offset`, (inputs,), were added to every row. The biases absorb the offset, so sparse rows stay
    sparse. Updates that touch every weight are deferred until `apply_deferred_updates`. Until then the
    effective weights are `scale * (weights + outer(offset, offset_coefficients))` and the biases `scale * biases`.
    """

    def __init__(self, layer: InputDense, inputs: Matrix, offset: Array, decay_factor: float) -> None:
        self.layer = layer
        self.offset = offset
        self.decay_factor = decay_factor
        for parameter in layer.parameters:
            parameter.allocate_gradient()
        self.offset_coefficients = np.zeros_like(layer.biases.values[0])
        self.scale = 1.0
        # x · offset for each row x, and (x + offset) · offset + 1, where 1 is the input of the bias.
        self.offset_products = inputs @ offset
        self.bias_inputs = self.offset_products + (offset @ offset + 1)
        lags = np.subtract.outer(np.arange(BLOCK_SIZE), np.arange(BLOCK_SIZE)) - 1
        self.lag_factors = np.tril(-(decay_factor ** np.maximum(lags, 0)), -1).astype(offset.dtype)
        self.decay_powers = (decay_factor ** np.arange(BLOCK_SIZE)).astype(offset.dtype)

    def start_block(self, row_indices: Array, batch: Batch, coefficients: Array, buffer: Array) -> None:
        """Fill `coefficients`, (BLOCK_SIZE, BLOCK_SIZE), and `buffer`, (BLOCK_SIZE, hidden), for `row_indices`."""
        row_count = len(row_indices)
        offset_products = self.offset_products.take(row_indices)[:, None]
        self.block_bias_inputs = self.bias_inputs.take(row_indices)
        np.add(self.layer.forward(batch)[0], offset_products.dot(self.offset_coefficients), out=buffer[:row_count])
        products = compute_gram_matrix(batch)
        products += offset_products
        products += self.block_bias_inputs
        np.multiply(products, self.lag_factors[:row_count, :row_count], out=coefficients[:row_count, :row_count])
        coefficients.reshape(-1)[:: BLOCK_SIZE + 1] = self.decay_powers * self.scale

    def finish_block(self, buffer: Array) -> None:
        """Apply the block's updates from the gradients in `buffer`."""
        output_gradient = buffer[: len(self.block_bias_inputs)]
        if self.decay_factor != 1:
            self.scale *= self.decay_factor ** len(output_gradient)
            output_gradient *= self.decay_powers[len(output_gradient) - 1 :: -1, None] / self.scale
        weights, biases = self.layer.parameters
        self.layer.compute_parameter_gradients(output_gradient[None])
        weights.apply_gradient()
        self.offset_coefficients -= biases.gradient[0]
        biases.values -= self.block_bias_inputs.dot(output_gradient)
        if self.scale < 0.1:
            self.apply_deferred_updates()

    def apply_deferred_updates(self) -> None:
        weights, biases = self.layer.parameters
        weights.values[0] += self.offset[:, None].dot(self.offset_coefficients)
        if self.scale != 1:
            weights.values *= self.scale
            biases.values *= self.scale
        self.offset_coefficients[:] = 0
        self.scale = 1.0
