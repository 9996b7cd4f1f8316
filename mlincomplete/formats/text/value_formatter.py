"""Vectorised formatting of feature values and labels."""

import math
from collections.abc import Callable, Sequence

import numpy as np
lazy import orjson

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.text.buffers import COMMA, StringPool
from mlincomplete.formats.text.dates import get_date_format
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError

LABEL_BYTES = np.frombuffer(b"01?", np.uint8)  # indexed by label value, where unknown is -1


def format_label_rows(labels: Array) -> list[bytes]:
    """Return text such as `0,1,?` for each row of int8 (rows, labels)."""
    byte_values = np.full((len(labels), 2 * labels.shape[1] - 1), COMMA, np.uint8)
    byte_values[:, ::2] = LABEL_BYTES.take(labels)
    return byte_values.view(f"S{byte_values.shape[1]}").ravel().tolist()


class ValueFormatter:
    """Formats the values of `columns`. `quote` escapes nominal, string and date values for the output format."""

    def __init__(self, columns: Sequence[Column], quote: Callable[[str], str]) -> None:
        self._columns = columns
        self._quote = quote
        self._is_numeric = np.array([column.kind == "numeric" for column in columns], bool)
        self._is_text = np.array([column.kind in ("string", "date") for column in columns])
        self._category_counts = np.array([len(column.values) for column in columns])
        tokens = [b"?"]
        first_token_indices = {}
        for categories in dict.fromkeys(column.values for column in columns):
            first_token_indices[categories] = len(tokens)
            tokens += (quote(category).encode(errors="replace") for category in categories)
        self._first_token_indices = np.array([first_token_indices[column.values] for column in columns])
        self._token_text = b"".join(tokens)
        self._token_starts, self._token_lengths = StringPool().add_strings(tokens)

    def format_values(
        self, pool: StringPool, dataset: Dataset, row_indices: Array, column_indices: Array, values: Array
    ) -> tuple[Array, Array]:
        """Add the text of these cells of `dataset` to `pool`, and return starts and lengths. Arrays are (cells,)."""
        is_numeric = self._is_numeric.take(column_indices)
        if is_numeric.all():
            return _format_numbers(pool, values)
        is_text = self._is_text.take(column_indices)
        starts, lengths = np.empty((2, len(values)), np.intp)
        numeric = np.flatnonzero(is_numeric)
        starts[numeric], lengths[numeric] = _format_numbers(pool, values[numeric])
        nominal = np.flatnonzero(~is_numeric & ~is_text)
        starts[nominal], lengths[nominal] = self._format_categories(pool, column_indices[nominal], values[nominal])
        text = np.flatnonzero(is_text)
        text = text[column_indices[text].argsort(kind="stable")]
        for cells in np.split(text, np.flatnonzero(np.diff(column_indices[text], prepend=-1)))[1:]:
            column = self._columns[column_indices[cells[0]]]
            if column.kind == "string":
                spans = self._format_strings(pool, dataset.texts[column.name][row_indices[cells]].tolist())
            else:
                spans = self._format_dates(pool, column, values[cells])
            starts[cells], lengths[cells] = spans
        return starts, lengths

    def _format_categories(self, pool: StringPool, column_indices: Array, values: Array) -> tuple[Array, Array]:
        if (is_invalid := (values < 0) | (values >= self._category_counts.take(column_indices))).any():
            index = is_invalid.argmax()
            name = self._columns[column_indices[index]].name
            raise DataError(f"{name!r} contains {values[index]:g}, which is not the index of a declared value")
        token_indices = np.fmax(values + self._first_token_indices.take(column_indices), 0).astype(np.intp)
        starts = pool.add_string(self._token_text) + self._token_starts.take(token_indices)
        return starts, self._token_lengths.take(token_indices)

    def _format_strings(self, pool: StringPool, texts: Sequence[str | None]) -> tuple[Array, Array]:
        quote = self._quote
        return pool.add_strings([b"?" if text is None else quote(text).encode(errors="replace") for text in texts])

    def _format_dates(self, pool: StringPool, column: Column, timestamps: Array) -> tuple[Array, Array]:
        format_timestamp = get_date_format(column.date_format).format_timestamp
        distinct, indices = np.unique(timestamps, return_inverse=True)
        texts = [None if math.isnan(timestamp) else format_timestamp(timestamp) for timestamp in distinct.tolist()]
        starts, lengths = self._format_strings(pool, texts)
        return starts[indices], lengths[indices]


def _format_numbers(pool: StringPool, values: Array) -> tuple[Array, Array]:
    """Add the shortest round-trip representation of each value to `pool`, and return starts and lengths."""
    if not len(values):
        return pool.add_strings([])
    values = np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    byte_values = np.frombuffer(text, np.uint8)
    ends = np.append(np.flatnonzero(byte_values == COMMA), len(text) - 1)
    starts = np.append(1, ends[:-1] + 1)
    has_zero_fraction = (byte_values.take(ends - 2) == ord(".")) & (byte_values.take(ends - 1) == ord("0"))
    lengths = ends - starts - 2 * has_zero_fraction
    starts += pool.add_string(text)
    if not np.isfinite(values).all():
        masks = {b"?": np.isnan(values), b"Infinity": values == np.inf, b"-Infinity": values == -np.inf}
        for token, mask in masks.items():
            starts[mask] = pool.add_string(token)
            lengths[mask] = len(token)
    return starts, lengths
