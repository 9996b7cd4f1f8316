"""The values of table cells, whatever the file format."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import count
from typing import Any

import numpy as np
lazy import orjson

from mlincomplete.numerics.arrays import Array

type Cell = Any  # None if empty, else text, a number, a Boolean, a date or time, or a list of tags

_EPOCH = datetime(1970, 1, 1)
_POWERS_OF_TEN = 10.0 ** np.arange(64)


def format_cell(cell: Cell) -> str:
    """Return the text that a CSV file would hold for `cell`."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case float():
            return repr(float(cell)).removesuffix(".0") if cell == cell else ""
        case datetime():
            return cell.isoformat(" ").removesuffix(" 00:00:00")
        case list() | dict():
            return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def format_floats(values: Array, decimal_separator: str) -> list[str]:
    """Return the shortest text of each of the finite `values`, float64 (value_count,)."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    text = (text[1:-1] + ",").replace(".0,", ",").replace(",", " ")
    return text.replace(".", decimal_separator).split()


def compute_timestamp(value: date) -> float:
    """Return seconds since 1970. A value without a time zone is in UTC."""
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return (value - _EPOCH.replace(tzinfo=value.tzinfo and UTC)).total_seconds()


def convert_timestamp(timestamp: float) -> datetime:
    """Invert `compute_timestamp`."""
    return _EPOCH + timedelta(seconds=timestamp)


def factorise_values[Value: Hashable](values: Sequence[Value]) -> tuple[list[Value], Array]:
    """Return the distinct values, and the index of each value among them, int (value_count,)."""
    index_by_value: defaultdict[Value, int] = defaultdict(count().__next__)
    indices = np.fromiter(map(index_by_value.__getitem__, values), np.intp, len(values))
    return list(index_by_value), indices


def make_cell_array(cells: Sequence[Cell]) -> Array:
    """Return an object array (cell_count,), even if the cells are lists."""
    return np.fromiter(cells, object, len(cells))


def round_scores(scores: Array) -> Array:
    """Round probabilities to six significant digits. Returns float64 of the same shape."""
    magnitude = np.log10(np.maximum(scores, 1e-38, dtype=np.float32))
    power = _POWERS_OF_TEN.take(5 - np.floor(magnitude).astype(np.intp))
    return np.rint(scores * power) / power


def format_scores(scores: Array) -> bytes:
    """Return `scores` as a JSON array, rounded and in their shortest form."""
    return orjson.dumps(round_scores(scores).astype(np.float32, order="C"), option=orjson.OPT_SERIALIZE_NUMPY)
