"""Write a new workbook."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import BinaryIO

from openpyxl import Workbook
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.writer.excel import ExcelWriter

from mlincomplete.formats.excel.archive import (
    MAX_COLUMNS,
    MAX_ROWS,
    WorkbookArchive,
    format_column_letters,
    format_range,
)
from mlincomplete.formats.excel.editing import SheetEditor
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import format_cell
from mlincomplete.support.errors import DataError

_SHEET_NAME = "data"
_CREATION_TIME = datetime(1980, 1, 1)  # fixed, so that the same table gives the same bytes
_MIN_WIDTH = 10  # of a column, in characters
_MAX_WIDTH = 60
_WIDTH_SAMPLE_SIZE = 50


def write_workbook(stream: BinaryIO, columns: Sequence[ColumnEdit], choices: Mapping[str, Sequence[str]]) -> None:
    """choices: by column name, the values of a drop-down list."""
    row_count = len(columns[0].cells)
    if row_count >= MAX_ROWS or len(columns) > MAX_COLUMNS:
        raise DataError(
            f"a workbook holds at most {MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns, "
            f"not {row_count:,} and {len(columns):,}; write CSV or Parquet"
        )
    archive = WorkbookArchive(_build_empty_workbook(columns, row_count, choices), "the new workbook")
    SheetEditor(archive, _SHEET_NAME, 1, 0, 0, range(2, row_count + 2)).write_edited(stream, columns)


def _build_empty_workbook(columns: Sequence[ColumnEdit], row_count: int, choices: Mapping[str, Sequence[str]]) -> bytes:
    workbook = Workbook()
    workbook.properties.creator = "mlincomplete"
    workbook.properties.created = workbook.properties.modified = _CREATION_TIME
    sheet = workbook.worksheets[0]
    sheet.title = _SHEET_NAME
    sheet.freeze_panes = "A2"
    for column in columns:
        texts = [column.name, *map(format_cell, column.cells[:_WIDTH_SAMPLE_SIZE].tolist())]
        width = min(max(_MIN_WIDTH, *map(len, texts)), _MAX_WIDTH) + 2
        sheet.column_dimensions[format_column_letters(column.index)].width = width
        if column.name in choices and row_count:
            values = ",".join(choices[column.name])
            validation = DataValidation(type="list", formula1=f'"{values}"', allow_blank=True, showErrorMessage=True)
            validation.add(format_range(column.index, 2, column.index, row_count + 1))
            sheet.add_data_validation(validation)
    buffer = io.BytesIO()
    ExcelWriter(workbook, zipfile.ZipFile(buffer, "w")).save()
    return buffer.getvalue()
