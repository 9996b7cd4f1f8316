"""The AdamW optimiser. A sparse gradient updates only the rows that it covers."""

import math
from collections.abc import Sequence

import numpy as np

from mlincomplete.nn.aligned_arrays import allocate_aligned, get_constant_row
from mlincomplete.nn.layers import Parameter
from mlincomplete.numerics.arrays import Array

CHUNK_SIZE = 1 << 15  # values updated at a time, so that all passes over them run in the cache
DEFERRED_UPDATE_INTERVAL = 16  # steps between applications of the accumulated weight decay


class AdamW:
    """Adam with decoupled weight decay (Loshchilov and Hutter). It updates `parameters` in place.

    Each step decays the weights, but not the biases, by `learning_rate * weight_decay`. The moments are stored as
    unnormalised exponential sums, with their factors folded into the step size, and epsilon is a lower bound on the
    second moment. A step therefore needs nine passes over the weights.
    """

    BETA1 = 0.9
    BETA2 = 0.999
    MIN_SECOND_MOMENT = 1e-13  # (1e-8)² / (1 - BETA2)

    def __init__(self, parameters: Sequence[Parameter], weight_decay: float = 0.0) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.moments = [
            [
                allocate_aligned(parameter.values.shape, parameter.values.dtype, fill_value)
                for fill_value in (0, self.MIN_SECOND_MOMENT)
            ]
            for parameter in parameters
        ]
        self._beta1 = np.array(self.BETA1, parameters[0].values.dtype)
        self._beta2 = np.array(self.BETA2, parameters[0].values.dtype)
        self.step_count = 0
        self._pending_decay = 0.0
        self._last_clamp_step = 0

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, overwriting them."""
        self.step_count += 1
        self._update_parameters(float(learning_rate))
        self._pending_decay += learning_rate * self.weight_decay
        if self.step_count % DEFERRED_UPDATE_INTERVAL == 0 and not any(
            parameter.row_indices is not None for parameter in self.parameters
        ):
            self.apply_deferred_updates()

    def apply_deferred_updates(self) -> None:
        """Apply pending weight decay and clamp the moments. With sparse gradients this runs only once per epoch."""
        if self._pending_decay:
            self.apply_weight_decay(self._pending_decay)
        self._pending_decay = 0.0
        if self.step_count - self._last_clamp_step >= 8 * DEFERRED_UPDATE_INTERVAL:
            self._last_clamp_step = self.step_count
            for first_moment, second_moment in self.moments:
                self._clamp_second_moment(second_moment)
                first_moment *= np.abs(first_moment) > 1e-25  # denormals are slow on some processors

    def apply_weight_decay(self, amount: float) -> None:
        for parameter in self.parameters:
            if parameter.has_weight_decay:
                parameter.values *= math.exp(-amount)

    def _clamp_second_moment(self, second_moment: Array) -> None:
        lower_bounds = get_constant_row(second_moment.shape[-1], second_moment.dtype, self.MIN_SECOND_MOMENT)
        np.maximum(second_moment, lower_bounds, out=second_moment)

    def _update_parameters(self, learning_rate: float) -> None:
        learning_rate *= (1 - self.BETA1) / (1 - self.BETA1**self.step_count)
        learning_rate *= ((1 - self.BETA2**self.step_count) / (1 - self.BETA2)) ** 0.5
        step_size = np.array(learning_rate, self._beta1.dtype)
        for parameter, (first_moment, second_moment) in zip(self.parameters, self.moments):
            state = (parameter.values, first_moment, second_moment)
            if parameter.row_indices is not None:
                self._update_rows(state, parameter.gradient, parameter.row_indices, step_size)
            elif first_moment.size <= 2 * CHUNK_SIZE:
                self._update_chunk(*state, parameter.gradient, step_size)
            else:
                values, first_moment, second_moment, gradient = (
                    array.reshape(-1, copy=False) for array in (*state, parameter.gradient)
                )
                for start in range(0, len(values), CHUNK_SIZE):
                    chunk = slice(start, start + CHUNK_SIZE)
                    self._update_chunk(
                        values[chunk], first_moment[chunk], second_moment[chunk], gradient[chunk], step_size
                    )

    def _update_rows(self, state: tuple[Array, ...], gradient: Array, row_indices: Array, step_size: Array) -> None:
        chunk_row_count = max(1, CHUNK_SIZE // gradient.shape[-1])
        for *arrays, member_gradient in zip(*state, gradient):
            for start in range(0, len(row_indices), chunk_row_count):
                chunk_indices = row_indices[start : start + chunk_row_count]
                values, first_moment, second_moment = chunks = [array.take(chunk_indices, axis=0) for array in arrays]
                self._clamp_second_moment(second_moment)
                self._update_chunk(
                    values, first_moment, second_moment, member_gradient[start : start + chunk_row_count], step_size
                )
                for array, chunk in zip(arrays, chunks):
                    array[chunk_indices] = chunk

    def _update_chunk(
        self, values: Array, first_moment: Array, second_moment: Array, gradient: Array, step_size: Array
    ) -> None:
        first_moment *= self._beta1
        first_moment += gradient
        np.square(gradient, gradient)
        second_moment *= self._beta2
        second_moment += gradient
        step = np.sqrt(second_moment, gradient)
        np.divide(first_moment, step, step)
        step *= step_size
        values -= step
