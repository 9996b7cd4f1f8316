"""The kernel of the Gaussian process that selects queries."""

import numpy as np

from mlincomplete.numerics.arrays import Array, Matrix, compute_squared_norms, is_sparse
from mlincomplete.numerics.scaling import Scaler

RELATIVE_GAMMA = 4  # the kernel is exp(-RELATIVE_GAMMA) at the mean squared distance
MAX_PRECOMPUTED_ROWS = 3000  # up to this size, one full Gram matrix is cheaper than a submatrix per label


class RbfKernel:
    """An RBF kernel over standardised rows, or over unit-norm rows if `inputs` is sparse."""

    def __init__(self, inputs: Matrix) -> None:
        rows = Scaler.fit_standard(inputs)(inputs)
        if is_sparse(rows):
            rows.data /= np.repeat(np.sqrt(np.maximum(compute_squared_norms(rows), 1e-12)), np.diff(rows.indptr))
        self._rows = rows
        self._squared_norms = compute_squared_norms(rows)
        centre = np.asarray(rows.mean(axis=0))
        self._mean_squared_distance = max(2 * float(self._squared_norms.mean() - centre @ centre), 1e-6)
        all_rows = np.arange(rows.shape[0])
        self._gram_matrix = self._evaluate_kernel(all_rows) if len(all_rows) <= MAX_PRECOMPUTED_ROWS else None

    def compute_gram_matrix(self, rows: Array) -> Array:
        """Return a new float32 (len(rows), len(rows)) kernel matrix for the row indices `rows`."""
        return self._evaluate_kernel(rows) if self._gram_matrix is None else self._gram_matrix[rows].take(rows, axis=1)

    def _evaluate_kernel(self, rows: Array) -> Array:
        selected = self._rows[rows]
        row_squared_norms = self._squared_norms[rows]
        exponent: Array = 2 * ((selected @ selected.T).toarray() if is_sparse(selected) else selected @ selected.T)
        exponent -= row_squared_norms
        exponent -= row_squared_norms[:, None]
        exponent *= RELATIVE_GAMMA / self._mean_squared_distance
        np.clip(exponent, -14, 0, out=exponent)  # the lower bound avoids denormals in later products
        return np.exp(exponent, out=exponent)
