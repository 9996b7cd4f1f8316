"""Estimator arguments, X and y, each of which is an array, a sparse matrix or a data frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.formats.frames.series import is_frame, wrap_frame
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError
lazy from mlincomplete.formats.frames.table import FrameTable


def build_dataset(
    X: Any,
    Y: Any = None,
    weights: Any = None,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    model_columns: Sequence[Column] = (),
) -> Dataset:
    """X: (rows, features). Y: (rows, labels) of 1, 0 and NaN or null for unknown. weights: (rows,).

    Names default to a data frame's columns, or else to x0, x1, ... and y0, y1, ...
    model_columns: those of the model that will score the rows.
    """
    X, Y = map(_replace_pandas_nulls, (X, Y))
    if is_frame(Y):
        table = FrameTable(Y, names=label_names, source="y")
        labels = table.read_as_labels()
        Y = np.where(labels == UNKNOWN, np.nan, labels)
        label_names = table.header
    if not is_frame(X):
        if getattr(getattr(X, "dtype", None), "kind", None) == "c":
            raise DataError("Complex data not supported; X must hold real numbers")
        if len(shape := getattr(X, "shape", ())) == 1:
            raise DataError(f"X has shape {shape}. Reshape your data to (rows, features), or pass a data frame")
        return dataset_from_arrays(X, Y, weights, feature_names, label_names)
    features = FrameTable(X, model_columns, feature_names, "X").read_as_features()
    targets = dataset_from_arrays(np.empty((len(features), 0)), Y, weights, None, label_names)
    return replace(features, label_names=targets.label_names, labels=targets.labels, weights=targets.weights)


def _replace_pandas_nulls(values: Any) -> Any:
    """`DataFrame.to_numpy` gives an object array with `pandas.NA` for nullable columns."""
    if not (isinstance(values, np.ndarray) and values.dtype == object):
        return values
    return np.frompyfunc(lambda value: np.nan if type(value).__name__ == "NAType" else value, 1, 1)(values)


def build_label_matrix(y: Any) -> Array:
    """Return int8 (rows, labels), with -1 for unknown."""
    return build_dataset(np.empty((y.shape[0] if hasattr(y, "shape") else len(y), 0)), y).labels


def take_rows(table: Any, rows: Array) -> Any:
    """Return the rows at the indices `rows` of a data frame, series, sparse matrix, array or list."""
    if is_frame(table):
        return wrap_frame(table)[rows].to_native()
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    return table.tocsr()[rows] if hasattr(table, "tocsr") else table[rows]
