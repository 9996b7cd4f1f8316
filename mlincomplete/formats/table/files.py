"""Read and write plain rows and columns in any table format."""

import importlib
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from mlincomplete.formats.csv.fields import format_csv_line
from mlincomplete.formats.csv.output import open_table_output
from mlincomplete.formats.csv.table import open_csv_table
from mlincomplete.formats.extensions import CSV_SEPARATORS, TABLE_FORMATS, get_file_format, get_output_format
from mlincomplete.formats.streams import FilePath, get_input_name, open_input
from mlincomplete.formats.table.base import ColumnEdit, Table
from mlincomplete.formats.table.cells import Cell, format_cell, make_cell_array
from mlincomplete.formats.table.header import HeaderPredicate
from mlincomplete.numerics.arrays import Array, iter_row_blocks
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.formats.excel.reading import read_workbook
lazy from mlincomplete.formats.excel.writing import write_workbook
lazy from mlincomplete.formats.parquet.reading import read_parquet
lazy from mlincomplete.formats.parquet.writing import write_parquet

_FORMAT_BY_SIGNATURE = {b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx", b"PAR1": "parquet"}
_READING_LIBRARIES = {"xlsx": "python_calamine", "parquet": "pyarrow"}
_WRITING_LIBRARIES = {"xlsx": "openpyxl", "parquet": "pyarrow"}
_BLOCK_CELLS = 1 << 16


def require_extra(format: str, libraries: Mapping[str, str] = _WRITING_LIBRARIES) -> None:
    """Raise UsageError with the install command if the library for `format` is missing."""
    try:
        if format in libraries:
            importlib.import_module(libraries[format])
    except ImportError:
        extra = "excel" if format == "xlsx" else format
        raise UsageError(f".{format} files need the extra {extra}: pip install 'mlincomplete[{extra}]'") from None


@contextmanager
def open_table(
    path: FilePath,
    is_header: HeaderPredicate | None = None,
    encoding: str = "utf-8",
    allow_short_rows: bool = False,
    format: str | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """Open a table. The first arguments are those of `open_csv`, and `sheet` names a workbook's sheet."""
    with open_input(path) as stream:
        format = format or get_file_format(path)
        if format == "parquet" and sheet is None and _is_plain_parquet_file(path):
            require_extra(format, _READING_LIBRARIES)
            yield read_parquet(os.path.abspath(path), get_input_name(path))
            return
        with open_table_stream(
            stream, get_input_name(path), format, is_header, encoding, allow_short_rows, sheet
        ) as table:
            yield table


def _is_plain_parquet_file(path: FilePath) -> bool:
    """Return whether the library can open `path` itself, which saves a copy. It accepts only UTF-8 paths."""
    if os.fspath(path) == "-" or not os.path.abspath(path).isprintable() or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _FORMAT_BY_SIGNATURE.get(file.read(4)) == "parquet"


@contextmanager
def open_table_stream(
    stream: io.BufferedReader,
    source: str,
    format: str | None,
    is_header: HeaderPredicate | None = None,
    encoding: str = "utf-8",
    allow_short_rows: bool = False,
    sheet: str | None = None,
) -> Iterator[Table]:
    """As `open_table`. If `format` is not a table format, the first bytes of `stream` determine it."""
    if format not in TABLE_FORMATS:
        format = _FORMAT_BY_SIGNATURE.get(stream.peek(4)[:4], "csv")
    if sheet is not None and format != "xlsx":
        raise UsageError(f"{format_parameter('sheet')} applies only to a workbook, not to {source}")
    require_extra(format, _READING_LIBRARIES)
    if format == "xlsx":
        yield read_workbook(stream.read(), source, is_header, sheet)
    elif format == "parquet":
        yield read_parquet(stream.read(), source)
    else:
        with open_csv_table(stream, source, format, is_header, encoding, allow_short_rows) as table:
            yield table


def write_table(
    path: FilePath,
    header: Sequence[str],
    columns: Sequence[Sequence[Cell] | Array],
    choices: Mapping[str, Sequence[str]] | None = None,
    format: str | None = None,
    is_imputed: Mapping[str, Array] | None = None,
) -> None:
    """Write a new table in the format of the extension, by default CSV. Text always stays text.

    choices: by column name, the values of a drop-down list in a workbook.
    is_imputed: by column name, bool (row_count,), the cells to shade in a workbook.
    """
    format = get_output_format(path, format, "csv", TABLE_FORMATS)
    require_extra(format)
    arrays = [column if isinstance(column, np.ndarray) else make_cell_array(column) for column in columns]
    with open_table_output(path, "utf-8" if format in CSV_SEPARATORS else None) as stream:
        if format == "xlsx":
            is_changed = np.ones(len(arrays[0]), bool)
            edits = [
                ColumnEdit(index, name, cells, is_changed, (is_imputed or {}).get(name))
                for index, (name, cells) in enumerate(zip(header, arrays))
            ]
            write_workbook(stream, edits, choices or {})
        elif format == "parquet":
            write_parquet(stream, header, arrays)
        else:
            separator = CSV_SEPARATORS[format]
            stream.write(format_csv_line(header, separator).encode(errors="replace"))
            for rows in iter_row_blocks(len(arrays[0]), len(arrays), _BLOCK_CELLS):
                records = zip(*(map(format_cell, cells[rows].tolist()) for cells in arrays))
                stream.write("".join(format_csv_line(fields, separator) for fields in records).encode(errors="replace"))
