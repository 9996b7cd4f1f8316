"""`Dataset.X` of sparse data. It is a separate module so that dense data loads no scipy."""

from typing import Self

from scipy.sparse import csr_array

from mlincomplete.dataset.feature_arrays import SourceColumns, SourceColumnsMixin
from mlincomplete.numerics.arrays import SparseMatrix


class SparseFeatures(SourceColumnsMixin, csr_array):
    @classmethod
    def wrap(cls, features: SparseMatrix, columns: SourceColumns) -> Self:
        """Return a matrix that shares the arrays of `features`, (rows, columns)."""
        matrix = cls(features)
        matrix.source_columns = columns
        return matrix
