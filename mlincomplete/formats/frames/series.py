"""Access to the columns of a data frame of any supported library."""

from collections import Counter
from typing import Any

import numpy as np
lazy import narwhals as nw

from mlincomplete.formats.table.cells import make_cell_array
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list

FRAME_SOURCE = "the data frame"

type Frame = nw.DataFrame[Any]
type Series = nw.Series[Any]


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns") and not hasattr(value, "label_names")


def has_named_columns(value: Any) -> bool:
    """Return whether `value` is a data frame with names; `pandas.DataFrame(array)` has only column indices."""
    return is_frame(value) and any(isinstance(name, str) for name in wrap_frame(value).columns)


def wrap_frame(native: Any) -> Frame:
    try:
        frame: Frame = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"{FRAME_SOURCE} needs distinct column names. {error}") from None
    except TypeError:
        raise DataError(
            f"{type(native).__name__} is not a pandas, polars or pyarrow table; collect a lazy frame first"
        ) from None
    return frame


def get_columns(frame: Frame) -> dict[str, Series]:
    """Return the columns by name, in order. A name that is not a string is converted to one."""
    counts = Counter(map(str, frame.columns))
    if duplicates := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"{FRAME_SOURCE} needs distinct column names, but repeats {format_list(duplicates)}")
    return {str(name): frame.get_column(name) for name in frame.columns}


def list_values(series: Series) -> list[Any]:
    """Return Python values, with None for every kind of null and for NaN."""
    values = make_cell_array(series.to_list())
    values[_find_nulls(series)] = None
    if series.dtype.is_integer() or series.dtype in (nw.String, nw.Boolean):
        return values.tolist()
    return [None if isinstance(value, float) and value != value else value for value in values.tolist()]


def convert_to_numbers(series: Series) -> Array:
    """Return float64 (row_count,) for a numeric or datetime column, with NaN for null. A datetime is its timestamp."""
    if series.dtype.is_float():
        return np.array(series.to_numpy(), np.float64)
    is_null = _find_nulls(series)
    present = series.drop_nulls() if is_null.any() else series
    numbers = np.full(len(series), np.nan)
    numbers[~is_null] = (
        present.dt.timestamp("us").to_numpy() / 1e6 if series.dtype == nw.Datetime else present.to_numpy()
    )
    return numbers


def _find_nulls(series: Series) -> Array:
    return np.asarray(series.is_null().to_numpy(), bool)
