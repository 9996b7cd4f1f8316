"""Read one sheet of a workbook as a Table. A formula gives its stored result."""

import io
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched, chain, compress, islice
from math import nan
from typing import BinaryIO

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mlincomplete.formats.excel.archive import WorkbookArchive, format_column_letters, translate_archive_errors
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import Cell, format_cell
from mlincomplete.formats.table.header import MAX_HEAD_ROWS, HeaderPredicate, NameIndex, find_header_row, parse_header
from mlincomplete.formats.table.typed import TypedColumn, TypedTable
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_list, log
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.formats.excel.editing import SheetEditor

_BLOCK_CELLS = 1 << 13  # rows are converted while they are in the processor's cache

type _Row = tuple[int, list[Cell]]  # the row number and the cells


class _Sheet:
    """The non-empty rows of a sheet, from `first_column` on. `head` has the first of them."""

    def __init__(self, archive: WorkbookArchive, workbook: CalamineWorkbook, name: str) -> None:
        self.name = name
        is_safe = archive.has_safe_dimension(name)
        with ThreadPoolExecutor(1) as executor:  # the library would parse the sheet twice to find merged cells
            scan = executor.submit(archive.scan_sheet, name)
            if not is_safe:
                scan.result()
            self._sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        self.first_column = (self._sheet.start or (0, 0))[1]
        self.uncalculated_rows = scan.result().uncalculated_rows
        self._merged_columns: dict[int, list[int]] = {}  # by row number, the cells that continue the one above
        for left, top, _, bottom in scan.result().merged_ranges:
            if 0 <= left - self.first_column < self._sheet.width:
                for row_number in range(max(top, 1) + 1, min(bottom, self._sheet.total_height + 1) + 1):
                    self._merged_columns.setdefault(row_number, []).append(left - self.first_column)
        self.head = list(islice(self.iter_rows(), MAX_HEAD_ROWS))

    def iter_rows(self) -> Iterator[_Row]:
        previous: list[Cell] = []
        for row_number, row in enumerate(self._sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            if type(row[0]) is float or any(map(_has_value, row)):
                for index in self._merged_columns.get(row_number, ()):
                    row[index] = previous[index] if row[index] is None else row[index]
                yield row_number, row
            previous = row

    def find_header(self, is_header: HeaderPredicate | None) -> tuple[int, bool]:
        return find_header_row([list(map(format_cell, row)) for _, row in self.head], is_header)


class WorkbookTable(TypedTable):
    format = "xlsx"
    may_have_totals = True

    def __init__(self, archive: WorkbookArchive, sheet: _Sheet, header_index: int) -> None:
        self._archive = archive
        self._sheet = sheet
        self._header_index = header_index
        self._header_row, header_cells = sheet.head[header_index]
        location = f"{archive.source}, row {self._header_row}"
        header = parse_header(list(map(format_cell, header_cells)), location, header_index)
        row_numbers: list[int] = []
        parts: list[list[Sequence[Cell] | Array]] = [[] for _ in header]
        for block in batched(self._iter_data_rows(), 16 + _BLOCK_CELLS // len(header_cells), strict=False):
            numbers, rows = zip(*block)
            row_numbers += numbers
            for index, cells in enumerate(zip(*rows)):
                if index < len(header):
                    parts[index].append(_pack_numbers(cells))
                elif row_number := next(compress(numbers, map(_has_value, cells)), 0):
                    raise DataError(
                        f"{archive.source}: cell {format_column_letters(sheet.first_column + index)}{row_number} is in "
                        "a column that has no name; name every column, and move notes beside the table to another sheet"
                    )
        super().__init__(archive.source, header, list(map(_join_parts, parts)), row_numbers)
        self.uncalculated_indices = frozenset(
            index
            for index in range(len(header))
            if sheet.uncalculated_rows.get(sheet.first_column + index, 0) > self._header_row
        )

    def _iter_data_rows(self) -> Iterator[_Row]:
        return islice(self._sheet.iter_rows(), self._header_index + 1, None)

    def read_cells(self, indices: Sequence[int]) -> list[Sequence[Cell]]:
        rows = [[row[index] for index in indices] for _, row in self._iter_data_rows()]
        return list(zip(*rows))

    def write_edited(self, stream: BinaryIO, edits: Sequence[ColumnEdit], decimal_separator: str | None) -> None:
        with translate_archive_errors(self.source):
            SheetEditor(
                self._archive,
                self._sheet.name,
                self._header_row,
                self._sheet.first_column,
                len(self.header),
                self.line_numbers,
            ).write_edited(stream, edits)


def read_workbook(
    content: bytes, source: str, is_header: HeaderPredicate | None, sheet_name: str | None
) -> WorkbookTable:
    """Read the sheet `sheet_name`, else the first visible one that `is_header` accepts, else the first with a value."""
    with translate_archive_errors(source, CalamineError, RuntimeError):
        archive = WorkbookArchive(content, source)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = _list_candidate_sheets(workbook, source, sheet_name)
        selected = None
        for name in names:
            if (sheet := _Sheet(archive, workbook, name)).head:
                if is_header is None or sheet.find_header(is_header)[1]:
                    selected = sheet
                    break
                selected = selected or sheet
        if selected is None:
            raise DataError(
                f"{source} has no values in {format_list(names)}; a table starts with a row of column names"
            )
        if len(names) > 1:
            log.info("%s: reading the sheet %r; %s selects another.", source, selected.name, format_parameter("sheet"))
        return WorkbookTable(archive, selected, selected.find_header(is_header)[0])


def _list_candidate_sheets(workbook: CalamineWorkbook, source: str, sheet_name: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if sheet_name is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if (index := NameIndex(names).find_index(sheet_name)) is None:
        raise DataError(f"{source} has no sheet {sheet_name!r}; its sheets are {format_list(names, 20)}")
    return [names[index]]


def _has_value(cell: Cell) -> bool:
    return bool(cell.strip()) if type(cell) is str else cell is not None


def _pack_numbers(cells: Sequence[Cell]) -> Sequence[Cell] | Array:
    """Return float64 (cell_count,) if the cells are numbers or empty, and otherwise `cells`."""
    if type(cells[0]) is float:
        with suppress(struct.error):
            return np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
    if type(next((cell for cell in cells if cell is not None), 0.0)) is float:
        with suppress(struct.error):
            return np.frombuffer(struct.pack(f"{len(cells)}d", *[nan if cell is None else cell for cell in cells]))
    return cells


def _join_parts(parts: list[Sequence[Cell] | Array]) -> TypedColumn:
    if all(isinstance(part, np.ndarray) for part in parts):
        return TypedColumn(np.concatenate([np.empty(0), *parts]))
    unpacked = (np.where(np.isnan(part), None, part) if isinstance(part, np.ndarray) else part for part in parts)  # type: ignore[call-overload]
    return TypedColumn.from_cells(list(chain.from_iterable(unpacked)))
