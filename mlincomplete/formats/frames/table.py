"""A data frame as a Table, so that it is parsed by the same code as a file."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import narwhals as nw
import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.csv.block import FieldParseError, make_fields
from mlincomplete.formats.csv.numbers import NumberColumnParser
from mlincomplete.formats.frames.series import (
    FRAME_SOURCE,
    Series,
    convert_to_numbers,
    get_columns,
    list_values,
    wrap_frame,
)
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES
from mlincomplete.formats.table.base import TableBlock
from mlincomplete.formats.table.cells import Cell, format_cell
from mlincomplete.formats.table.feature_parser import FeatureParser
from mlincomplete.formats.table.roles import ColumnRoles
from mlincomplete.formats.table.typed import MAX_EXACT_INTEGER, TypedColumn, TypedTable
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list

_INDEX_PREFIX = "__index_level_"  # of a pandas index in a pyarrow table
_OPAQUE_TYPES = {list, dict, bytes, complex}


class FrameTable(TypedTable):
    """Rows count from 1 in messages.

    model_columns: those of the model that will score the rows, which settle the kinds that a few rows leave open.
    names: replacements for the column names.
    """

    def __init__(
        self,
        native: Any,
        model_columns: Sequence[Column] = (),
        names: Sequence[str] | None = None,
        source: str = FRAME_SOURCE,
    ) -> None:
        self.frame = wrap_frame(native)
        series_by_name = get_columns(self.frame)
        self.series = list(series_by_name.values())
        header = list(map(str, series_by_name if names is None else names))
        if len(header) != len(self.series) or len(set(header)) != len(header):
            raise DataError(f"{source} has {len(self.series)} columns, but {len(set(header))} are expected")
        if not len(self.frame):
            raise DataError(f"{source} has no rows")
        model_columns_by_name = {column.name: column for column in model_columns}
        converted = list(map(_convert_series, self.series, map(model_columns_by_name.get, header)))
        self.opaque_indices = frozenset(
            index
            for index, (_, is_opaque) in enumerate(converted)
            if is_opaque or header[index].startswith(_INDEX_PREFIX)
        )
        self._required_names = set(model_columns_by_name or header)
        super().__init__(source, header, [column for column, _ in converted], range(1, len(self.frame) + 1))

    def read_cells(self, indices: Sequence[int]) -> list[Sequence[Cell]]:
        return [_list_cells(self.series[index]) for index in indices]

    def read_as_features(self) -> Dataset:
        """Return a Dataset without labels, in which every column is a feature."""
        opaque_names = [self.header[index] for index in sorted(self.opaque_indices)]
        if opaque_names := [
            name for name in opaque_names if name in self._required_names and not name.startswith(_INDEX_PREFIX)
        ]:
            raise DataError(
                f"{self.source} has lists, records or bytes in {format_list(opaque_names)}; "
                "convert those columns to numbers or text, or remove them"
            )
        indices = [index for index in range(len(self.header)) if index not in self.opaque_indices]
        roles = ColumnRoles(self.header, indices, [], {}, {}, None, None, None, None, None)
        parser = FeatureParser(roles, NumberColumnParser(self.separator, None), ())
        features, text_cells = parser.add_block(self._get_block())
        columns = parser.finalise_columns()
        texts = parser.decode_texts(columns, features, text_cells)
        return Dataset(columns, features, (), np.empty((len(features), 0), np.int8), texts=texts, source=self.source)

    def read_as_labels(self) -> Array:
        """Return int8 (rows, columns)."""
        return self._get_block().parse_labels(DEFAULT_LABEL_VALUES, range(len(self.header)))

    def _get_block(self) -> TableBlock:
        return next(self.iter_blocks())


def _convert_series(series: Series, model_column: Column | None) -> tuple[TypedColumn, bool]:
    """Return the column, and whether its values cannot be features."""
    dtype = series.dtype
    model_kind = model_column and model_column.kind
    if model_kind and series.null_count() == len(series):  # the type of such a column is arbitrary
        if model_kind in ("numeric", "date"):
            return TypedColumn(np.full(len(series), np.nan), kind=model_kind), False
        return TypedColumn(None, [""], np.full(len(series), -1), "nominal"), False
    if dtype.is_float() or dtype.is_integer():
        numbers = convert_to_numbers(series)
        if dtype.is_float() or model_kind == "numeric" or not (np.abs(numbers) >= MAX_EXACT_INTEGER).any():
            return TypedColumn(numbers), False
    if dtype == nw.Datetime and series.null_count() < len(series):
        return TypedColumn(convert_to_numbers(series), kind="date"), False
    cells = _list_cells(series)
    cell_types = set(map(type, cells))
    if bool in cell_types and model_column is not None:
        cells = _respell_booleans(cells, model_column)
    if model_kind in ("nominal", "string") and str in cell_types:
        return TypedColumn.from_cells(cells, "nominal" if model_kind == "nominal" else "text"), False
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    if is_categorical and not cell_types & {date, datetime}:
        cells = list(map(format_cell, cells))
    column = TypedColumn.from_cells(cells, "nominal" if is_categorical else None)
    if not (is_categorical or model_kind) and cell_types - {NoneType} == {str} and not _are_numbers(column.texts):
        column = replace(column, kind="text")  # codes such as 12 and A; in a file, A would be taken for a typo
    return column, bool(cell_types & _OPAQUE_TYPES)


def _are_numbers(texts: Sequence[str]) -> bool:
    try:
        NumberColumnParser(",", None).parse_fields(make_fields([*texts, ""]))
    except FieldParseError:
        return False
    return True


def _respell_booleans(cells: list[Cell], model_column: Column) -> list[Cell]:
    """Use the spellings of the training data, such as `TRUE` in a CSV file or 1 in an array."""
    if model_column.kind == "numeric":
        return [float(cell) if isinstance(cell, bool) else cell for cell in cells]
    spellings = {value.lower(): value for value in model_column.values}
    return [spellings.get(str(cell).lower(), cell) if isinstance(cell, bool) else cell for cell in cells]


def _list_cells(series: Series) -> list[Cell]:
    values = list_values(series)
    return values if set(map(type, values)) <= {str, int, float, bool, NoneType} else list(map(_convert_cell, values))


def _convert_cell(value: Any) -> Cell:
    """Reduce the scalar and array types of numpy and pandas to built-in ones."""
    match value:
        case np.datetime64() | np.timedelta64():
            return _convert_cell(value.astype(f"{value.dtype.char}8[us]").item())
        case np.generic() | np.ndarray():
            return value.tolist()
        case datetime():
            return datetime.combine(value.date(), value.timetz())
        case timedelta():
            return value.total_seconds()
        case Decimal():
            is_long_integer = value.as_tuple().exponent == 0 and abs(int(value)) > MAX_EXACT_INTEGER
            return int(value) if is_long_integer else float(value)
        case tuple():
            return list(value)
        case set():
            return sorted(value, key=str)
    return value
