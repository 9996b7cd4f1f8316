"""Write Parquet files."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from types import NoneType
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import format_cell
from mlincomplete.numerics.arrays import Array


def write_arrow_table(stream: BinaryIO, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer)
    stream.write(buffer.getvalue())


def write_parquet(stream: BinaryIO, header: Sequence[str], columns: Sequence[Array]) -> None:
    write_arrow_table(stream, pa.table(list(map(_build_array, columns)), names=list(header)))


def apply_edits(table: pa.Table, edits: Sequence[ColumnEdit]) -> pa.Table:
    """An edited column keeps its type if the new cells fit it. The file's metadata is kept."""
    fields = list(table.schema)
    columns = table.columns
    for edit in edits:
        if edit.index >= len(columns):
            columns.append(_build_array(edit.cells))
            fields.append(pa.field(edit.name, columns[-1].type))
        elif edit.is_changed.any():
            field = fields[edit.index]
            cells = np.fromiter(columns[edit.index].to_pylist(), object, len(table))
            cells[edit.is_changed] = edit.cells[edit.is_changed]
            columns[edit.index] = array = _build_array(cells, field.type)
            fields[edit.index] = field.with_type(array.type).with_nullable(True)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, table.schema.metadata))


def _build_array(cells: Array, preferred_type: pa.DataType | None = None) -> pa.Array:
    """A column of mixed types is stored as text."""
    if cells.dtype != object:
        return pa.array(cells, mask=np.isnan(cells))
    values = cells.tolist()
    types = set(map(type, values)) - {NoneType}
    if types == {date, datetime}:
        values = [datetime(cell.year, cell.month, cell.day) if type(cell) is date else cell for cell in values]
    for arrow_type in (preferred_type, None):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values, arrow_type)
    return pa.array([None if cell is None else format_cell(cell) for cell in values], pa.string())
