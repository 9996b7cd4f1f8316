"""The feature matrix of one classifier in the chain."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from scipy import sparse

from mlincomplete.numerics.arrays import Array, Matrix, is_sparse, to_sparse


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The inputs, then a 0/1 column for each preceding label in the chain.

    values: float32 (rows, columns) in the file's units, NaN where missing.
    scaled_values: `values` scaled to unit range and mean-imputed; None if the learner does not need them.
    groups: as in `TrainingSet`; needed only for fitting.
    reference_rows: at prediction time, YATSI's scaled training rows with all label columns.
    """

    values: Matrix
    scaled_values: Matrix | None = None
    groups: Array | None = None
    reference_rows: Matrix | None = None
    jobs: int = 1
    _cache: dict[Any, Any] = field(default_factory=dict)
    _previous_cache: dict[Any, Any] = field(default_factory=dict)

    @property
    def scaled(self) -> Matrix:
        """`scaled_values`, for a learner that requires them."""
        if self.scaled_values is None:
            raise ValueError("the learner requires scaled features, but scaled_values is None")
        return self.scaled_values

    def append_column(self, column: Array) -> FeatureTable:
        """Return the table of the next classifier. column: bool (rows,)."""
        return replace(
            self,
            values=append_matrix_column(self.values, column),
            scaled_values=None if self.scaled_values is None else append_matrix_column(self.scaled_values, column),
            _cache={},
            _previous_cache=dict(self._cache),
        )

    def get_cached[Value](self, build: Callable[[FeatureTable, Any], Value]) -> Value:
        """Return `build(self, previous)`, cached. `previous` is its result for the preceding table, or None."""
        if build not in self._cache:
            self._cache[build] = build(self, self._previous_cache.pop(build, None))
        return self._cache[build]


def append_matrix_column(matrix: Matrix, column: Array) -> Matrix:
    new_column = column.astype(matrix.dtype)[:, None]
    if not is_sparse(matrix):
        return np.hstack([matrix, new_column])
    return sparse.hstack([matrix, to_sparse(new_column)], format="csr")
