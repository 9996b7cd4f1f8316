"""Training targets and their loss weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from mlincomplete.nn.aligned_arrays import take_rows
from mlincomplete.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Targets:
    """values: (rows, outputs): int8 labels, or floats in [0, 1]. A negative value is unknown and is masked.
    weights: None, (rows, 1) or (rows, outputs).

    Either may have a leading member axis, which gives each member its own fold or sample of the rows.
    """

    values: Array
    weights: Array | None = None

    def get_batch(self, row_indices: Array, scale: float, dtype: DTypeLike) -> tuple[Array, Array]:
        """Return the targets of `row_indices` rescaled to [-1, 1], and their weights times `scale` (0 if unknown)."""
        values = take_rows(self.values, row_indices)
        weights = (values >= 0).astype(dtype)
        if self.weights is None:
            weights *= scale
        else:
            weights = weights * np.multiply(take_rows(self.weights, row_indices), scale, dtype=dtype)
        return (values + values - 1).astype(dtype, copy=False), weights
