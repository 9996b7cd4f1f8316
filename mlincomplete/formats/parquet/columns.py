"""Convert Arrow columns to TypedColumn. Numbers with nulls and distinct strings are converted on first access.

pyarrow's `to_numpy` and `fill_null` import pandas if it is installed, which takes longer than reading most files.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike
lazy import pyarrow.compute as pc

from mlincomplete.formats.table.cells import format_cell
from mlincomplete.formats.table.typed import MAX_EXACT_INTEGER, TypedColumn, replace_nul
from mlincomplete.numerics.arrays import Array

_SAMPLE_SIZE = 2000
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class _NumberColumn(TypedColumn):
    def __init__(self, column: pa.ChunkedArray) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    @cached_property
    def numbers(self) -> Array:
        return _convert_to_numpy(self._column, np.float64, np.nan)

    def get_text(self, row_index: int) -> str:
        value = self._column[row_index].as_py()
        return "" if value is None else format_cell(float(value))

    def parse_binary_states(self) -> Array | None:
        """Read the values and the validity bitmap directly, which is faster than replacing nulls by NaN."""
        values, is_null = _split_nulls(self._column)
        is_positive = (values == 1) & ~is_null
        if not (is_positive | is_null | (values == 0)).all():
            return super().parse_binary_states()
        return is_positive.view(np.int8) - is_null.view(np.int8)


class _ArrowStrings(Sequence[str]):
    """A null is the empty string."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _ArrowStrings(self._column[index])
        return replace_nul([self._column[index].as_py() or ""])[0]

    def __iter__(self) -> Iterator[str]:
        return iter(replace_nul([text or "" for text in self._column.to_pylist()]))


class _StringColumn(TypedColumn):
    """Strings with too few duplicates for dictionary encoding to save time."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        column.validate(full=True)  # invalid UTF-8 is reported now, not on first access
        super().__init__(None, _ArrowStrings(column), np.arange(len(column)), "text")

    def factorise(self) -> tuple[Sequence[str], Array]:
        assert self.text_indices is not None
        return self.texts, self.text_indices


def is_opaque_type(arrow_type: pa.DataType) -> bool:
    return pa.types.is_nested(arrow_type) or "binary" in str(arrow_type)


def convert_column(column: pa.ChunkedArray) -> TypedColumn:
    arrow_type = column.type
    types = pa.types
    if types.is_floating(arrow_type) or (types.is_integer(arrow_type) and _fits_float64(column)):
        return _NumberColumn(column)
    if types.is_decimal(arrow_type) and arrow_type.scale == 0 and not _fits_float64(column):
        return convert_column(column.cast(pa.string()))
    if types.is_decimal(arrow_type) or types.is_null(arrow_type):
        return TypedColumn(_convert_to_numpy(column.cast(pa.string()).cast(pa.float64()), np.float64, np.nan))
    if types.is_timestamp(arrow_type) or types.is_date(arrow_type):
        return TypedColumn(
            _convert_to_seconds(column if types.is_timestamp(arrow_type) else column.cast(pa.timestamp("s"))),
            kind="date",
        )
    if types.is_duration(arrow_type):
        return TypedColumn(_convert_to_seconds(column))
    if is_opaque_type(arrow_type) or isinstance(arrow_type, pa.BaseExtensionType):
        return TypedColumn.from_cells(column.to_pylist(), "text")
    if column.null_count == len(column):  # as in a CSV file
        return TypedColumn(np.full(len(column), np.nan))
    if str(arrow_type) in ("string", "large_string") and len(column[:_SAMPLE_SIZE].unique()) > _SAMPLE_SIZE // 2:
        return _StringColumn(column)
    array = column.dictionary_encode().combine_chunks()
    indices = _convert_to_numpy(array.indices, np.intp, -1)
    if types.is_dictionary(arrow_type) and not np.bincount(indices + 1, minlength=len(array.dictionary) + 1)[1:].all():
        array = array.dictionary_decode().dictionary_encode()  # an unused category is not a nominal value
        indices = _convert_to_numpy(array.indices, np.intp, -1)
    texts = array.dictionary.to_pylist()
    texts = replace_nul(texts if "string" in str(array.dictionary.type) else list(map(format_cell, texts)))
    return TypedColumn(None, texts, indices, "text")


def _fits_float64(integers: pa.ChunkedArray) -> bool:
    return all(abs(int(bound or 0)) < MAX_EXACT_INTEGER for bound in pc.min_max(integers).as_py().values())


def _convert_to_seconds(column: pa.ChunkedArray) -> Array:
    return _convert_to_numpy(column.cast(pa.int64()), np.float64, np.nan) / _TICKS_PER_SECOND[column.type.unit]


def _convert_to_numpy(column: pa.ChunkedArray | pa.Array, dtype: DTypeLike, null_value: float) -> Array:
    """Return a view if the numeric `column` has `dtype`, one chunk and no nulls."""
    values, is_null = _split_nulls(column)
    values = values.astype(dtype, copy=False)
    return np.where(is_null, null_value, values) if column.null_count else values


def _split_nulls(column: pa.ChunkedArray | pa.Array) -> tuple[Array, Array]:
    """Return the values of a numeric column, which are arbitrary where it is null, and the mask of its nulls."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    bitmap, buffer = column.buffers()
    values = np.from_dlpack(pa.Array.from_buffers(column.type, len(column), [None, buffer], offset=column.offset))
    if not column.null_count:
        return values, np.zeros(len(column), bool)
    bits = np.unpackbits(~np.frombuffer(bitmap, np.uint8), bitorder="little")
    return values, bits[column.offset : column.offset + len(column)].view(bool)
