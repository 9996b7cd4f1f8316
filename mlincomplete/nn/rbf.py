"""A fixed layer of radial basis functions. Followed by an `InputDense` layer, it is a kernel machine."""

import numpy as np

from mlincomplete.nn.layers import Layer
from mlincomplete.numerics.arrays import (
    Array,
    Matrix,
    compute_squared_norms,
    is_sparse,
    iter_row_blocks,
    multiply_sparse,
)

MIN_DENSE_COLUMN_FRACTION = 0.08  # a sparse column is densified if this fraction of the landmarks is non-zero in it
MIN_EXPONENT = -30  # smaller outputs are negligible, and denormal ones are slow


class RadialBasis(Layer):
    """exp(-gamma * squared distance) to each landmark, with one member per gamma.

    landmarks: float32 (landmarks, inputs), dense or CSR like the inputs. gammas: (members,).
    """

    def __init__(self, landmarks: Matrix, gammas: Array) -> None:
        self.gammas = gammas
        self._squared_norms = compute_squared_norms(landmarks)
        if is_sparse(landmarks):
            self._is_dense_column = (
                np.bincount(landmarks.indices, minlength=landmarks.shape[1])
                > MIN_DENSE_COLUMN_FRACTION * landmarks.shape[0]
            )
            self._sparse_landmarks = (2 * landmarks[:, ~self._is_dense_column]).T.tocsr()
            landmarks = landmarks[:, self._is_dense_column].toarray()
        self._dense_landmarks = 2 * landmarks.T

    def compute_outputs(self, inputs: Matrix) -> Array:
        outputs = np.empty((len(self.gammas), inputs.shape[0], len(self._squared_norms)), np.float32)
        for block in iter_row_blocks(*outputs.shape[1:]):
            negative_distances = self.compute_negative_squared_distances(inputs[block])
            for member_outputs, gamma in zip(outputs[:, block], self.gammas.tolist()):
                np.multiply(negative_distances, gamma, out=member_outputs)
                np.exp(np.clip(member_outputs, MIN_EXPONENT, 0, out=member_outputs), out=member_outputs)
        return outputs

    def forward(self, inputs: Matrix) -> Array:
        return self.compute_outputs(inputs)

    def backward(self, output_gradient: Array) -> Array:
        return output_gradient

    def compute_negative_squared_distances(self, inputs: Matrix) -> Array:
        """Return the negated squared distances, (rows, landmarks)."""
        if is_sparse(inputs):
            negative_distances = inputs[:, self._is_dense_column].toarray() @ self._dense_landmarks
            negative_distances += multiply_sparse(inputs[:, ~self._is_dense_column], self._sparse_landmarks)
        else:
            negative_distances = inputs @ self._dense_landmarks
        negative_distances -= self._squared_norms
        negative_distances -= compute_squared_norms(inputs)[:, None]
        return negative_distances
