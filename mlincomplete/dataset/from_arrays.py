"""Build a Dataset from arrays, sparse matrices or data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, to_dense, to_sparse
from mlincomplete.support.errors import DataError


def dataset_from_arrays(
    X: Any,
    Y: Any = None,
    weights: Any = None,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
) -> Dataset:
    """X: (rows, features), dense or sparse. Y: (rows, labels) of 1, 0 and NaN for unknown. weights: (rows,).

    Names default to a data frame's columns, or else to x0, x1, ... and y0, y1, ...
    """
    features = _to_matrix(X, "X")
    row_count = features.shape[0]
    labels = np.empty((row_count, 0), np.int8) if Y is None else _to_label_states(Y)
    if len(labels) != row_count:
        raise DataError(f"X has {row_count} rows but Y has {len(labels)}")
    if weights is not None:
        weights = np.asarray(weights, np.float64)
        if weights.shape != (row_count,) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError(f"weights must be {row_count} finite numbers >= 0")
    columns = tuple(map(Column, _resolve_names(feature_names, X, "x", features.shape[1])))
    if origins := getattr(X, "source_columns", None):
        columns = tuple(
            column if origin == column else Column(column.name, origin=Column(origin.name, origin.kind, origin.values))
            for column, origin in zip(columns, origins, strict=True)
        )
    return Dataset(
        columns, features, _resolve_names(label_names, Y, "y", labels.shape[1]), labels, weights, is_in_memory=True
    )


def _to_matrix(values: Any, name: str) -> Matrix:
    matrix: Matrix
    try:
        if hasattr(values, "tocsr"):
            matrix = to_sparse(values).astype(np.float64)
            matrix.sum_duplicates()
        elif np.ma.isMaskedArray(values):
            matrix = np.ma.filled(values.astype(np.float64), np.nan)
        else:
            matrix = np.asarray(values, np.float64)
    except (ValueError, TypeError) as error:
        raise DataError(f"{name} must hold numbers, with NaN for what is not known ({error})") from None
    if matrix.ndim != 2:
        raise DataError(f"{name} must have two dimensions, a row for each example, not shape {matrix.shape}")
    return matrix


def _to_label_states(values: Any) -> Array:
    cells = to_dense(_to_matrix(values, "Y"))
    unknown = np.isnan(cells)
    if len(invalid_cells := np.argwhere(~unknown & (cells != 0) & (cells != 1))):
        row, label = invalid_cells[0]
        raise DataError(
            f"Y[{row}, {label}] is {cells[row, label]:g}; write 1 for positive, 0 for negative, NaN for unknown"
        )
    return np.where(unknown, UNKNOWN, cells).astype(np.int8)


def _resolve_names(explicit_names: Sequence[str] | None, table: Any, prefix: str, column_count: int) -> tuple[str, ...]:
    source_names = getattr(table, "columns", None) if explicit_names is None else explicit_names
    names = (
        tuple(f"{prefix}{index}" for index in range(column_count))
        if source_names is None
        else tuple(map(str, source_names))
    )
    if len(set(names)) != column_count or len(names) != column_count:
        raise DataError(f"{prefix.upper()} has {column_count} columns, so it needs {column_count} different names")
    return names
