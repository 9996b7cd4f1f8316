"""Write cells into one sheet of a workbook.

The sheet's XML is edited in place and the other parts are copied. Loading and saving the workbook with a library would
lose what the library does not model, such as charts and the stored results of formulas.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from html import escape
from itertools import batched, chain, repeat
from typing import BinaryIO
from xml.dom.minidom import Document

from mlincomplete.formats.csv.fields import escape_formula
from mlincomplete.formats.excel.archive import (
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    WorkbookArchive,
    append_element,
    find_elements,
    format_column_letters,
    format_range,
    parse_column_letters,
    parse_range,
)
from mlincomplete.formats.excel.formulas import SharedFormulas
from mlincomplete.formats.excel.styles import DATE_FORMAT_ID, DATETIME_FORMAT_ID, StyleSheet
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import Cell, compute_timestamp, format_cell
from mlincomplete.numerics.arrays import iter_row_blocks
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, log

_SHEET_DATA = re.compile(r"<(\w+:)?sheetData\b[^>]*>")
_ROW_NUMBER = re.compile(r"""\sr=["']([0-9]+)""")
_COLUMN_LETTERS = re.compile(r"""\sr=["']([A-Z]+)""")
_STYLE = re.compile(r"""\ss=["']([0-9]+)["']""")
_SPANS = re.compile(r"""\sspans=["'][^"']*["']""")
_RANGE = re.compile(r"""(<(?:\w+:)?(dimension|autoFilter|sortState)\b[^>]*?\sref=["'])([^"']*)""")
_UNREPRESENTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SERIAL_OF_EPOCH = 25_569  # days from Excel's day 0 to 1970
_FIRST_DATE = date(1900, 3, 1).toordinal()  # Excel has no correct serial number for earlier dates
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits
_BLOCK_CELLS = 1 << 16

type _RowEdits = list[tuple[int, bool, Cell, bool | None]]  # column index, is_changed, cell, is_shaded

_get_letters = cache(format_column_letters)
_get_index = cache(parse_column_letters)


class SheetEditor:
    """Edits a table whose header is in row `header_row` and has `column_count` cells from `first_column`.

    row_numbers: the sheet's number for each row of the table, ascending.
    """

    def __init__(
        self,
        archive: WorkbookArchive,
        sheet_name: str,
        header_row: int,
        first_column: int,
        column_count: int,
        row_numbers: Sequence[int],
    ) -> None:
        self._archive = archive
        self._part = archive.find_sheet_part(sheet_name)
        self._location = f"{archive.source}, sheet {sheet_name!r}"
        self._header_row = header_row
        self._first_column = first_column
        self._end_column = first_column + column_count
        self._row_numbers = row_numbers
        self._styles_part = archive.find_related_parts(archive.workbook_part, "styles")[0]
        self._styles = StyleSheet(archive.parse_part(self._styles_part))
        self._prefix = ""  # of the sheet's XML namespace
        self._shared_formulas = SharedFormulas()
        self._replaced_formula_count = 0

    def write_edited(self, stream: BinaryIO, edits: Sequence[ColumnEdit]) -> None:
        added_names = [edit.name for edit in edits if self._first_column + edit.index >= self._end_column]
        if self._end_column + len(added_names) > MAX_COLUMNS:
            raise DataError(f"a workbook may have at most {MAX_COLUMNS:,} columns; write CSV or Parquet")
        if self._archive.find_related_parts(self._archive.workbook_part, "vbaProject"):
            raise DataError(f"{self._archive.source} has macros, which .xlsx cannot hold; save it as .xlsx first")
        workbook = self._archive.parse_part(self._archive.workbook_part)
        for element in find_elements(workbook, "calcPr"):  # formulas may depend on the edited cells
            element.setAttribute("fullCalcOnLoad", "1")
        parts: dict[str, Iterable[bytes]] = {self._archive.workbook_part: [workbook.toxml("utf-8")]}
        for part in self._archive.find_related_parts(self._part, "table"):
            parts[part] = [self._extend_table(self._archive.parse_part(part), added_names)]
        parts[self._part] = (text.encode() for text in self._iter_sheet_xml(edits, added_names))
        parts[self._styles_part] = map(StyleSheet.to_bytes, [self._styles])  # lazily, once the sheet has its styles
        # The calculation chain must list no cell without a formula. A spreadsheet program rebuilds it.
        self._archive.write_copy(
            stream, parts, self._archive.find_related_parts(self._archive.workbook_part, "calcChain")
        )
        if self._replaced_formula_count:
            formulas_text = format_count(self._replaced_formula_count, "formula")
            log.warning("%s: imputed values replace %s in the output.", self._location, formulas_text)

    def _extend_range(self, reference: str, added_count: int) -> str:
        """Extend a filter over the new columns, so that sorting keeps scores and provenance with their rows."""
        first_column, first_row, last_column, last_row = parse_range(reference)
        if first_row != self._header_row or last_column != self._end_column - 1:
            return reference
        return format_range(first_column, first_row, last_column + added_count, last_row)

    def _extend_table(self, document: Document, added_names: Sequence[str]) -> bytes:
        table = find_elements(document, "table")[0]
        if self._extend_range(table.getAttribute("ref"), 1) != table.getAttribute("ref"):
            for element in (table, *find_elements(table, "autoFilter")):
                element.setAttribute("ref", self._extend_range(element.getAttribute("ref"), len(added_names)))
            parent = find_elements(table, "tableColumns")[0]
            ids = [int(column.getAttribute("id")) for column in find_elements(parent, "tableColumn")]
            for column_id, name in enumerate(added_names, max(ids) + 1):
                append_element(parent, "tableColumn", id=str(column_id), name=_escape_characters(name))
            parent.setAttribute("count", str(len(ids) + len(added_names)))
        return document.toxml("utf-8")

    def _iter_sheet_xml(self, edits: Sequence[ColumnEdit], added_names: Sequence[str]) -> Iterator[str]:
        def extend_range(match: re.Match[str]) -> str:
            if match[2] != "dimension":
                return match[1] + self._extend_range(match[3], len(added_names))
            _, _, last_column, last_row = parse_range(match[3])
            last_column = max(last_column, self._end_column + len(added_names) - 1)
            return match[1] + format_range(0, 1, last_column, max([last_row, *self._row_numbers[-1:]]))

        xml = b"".join(self._archive.iter_chunks(self._part)).decode()
        start = _SHEET_DATA.search(xml)
        assert start
        self._prefix = prefix = start[1] or ""
        is_empty = start[0].endswith("/>")
        end_tag = f"</{prefix}sheetData>"
        end = start.end() if is_empty else xml.rindex(end_tag)
        yield f"{_RANGE.sub(extend_range, xml[: start.start()])}<{prefix}sheetData>"
        header_edits: _RowEdits = [
            (index, True, name, None) for index, name in enumerate(added_names, self._end_column)
        ]
        row_edits = chain([(self._header_row, header_edits)], self._iter_row_edits(edits))
        rows = self._iter_rows(_compile_element(prefix, "row").finditer(xml, start.end(), end), row_edits)
        yield from map("".join, batched(rows, 64, strict=False))
        yield end_tag + _RANGE.sub(extend_range, xml[end if is_empty else end + len(end_tag) :])

    def _iter_row_edits(self, edits: Sequence[ColumnEdit]) -> Iterator[tuple[int, _RowEdits]]:
        for rows in iter_row_blocks(len(self._row_numbers), len(edits), _BLOCK_CELLS):
            columns = [
                zip(
                    repeat(self._first_column + edit.index),
                    edit.is_changed[rows].tolist(),
                    edit.cells[rows].tolist(),
                    repeat(None) if edit.is_imputed is None else edit.is_imputed[rows].tolist(),
                )
                for edit in edits
            ]
            for row_number, *cells in zip(self._row_numbers[rows], *columns):
                yield row_number, cells

    def _iter_rows(self, matches: Iterator[re.Match[str]], row_edits: Iterator[tuple[int, _RowEdits]]) -> Iterator[str]:
        """Merge the sheet's rows with the edits. A sheet has either every edited row, or no rows."""
        row_number = 0
        pending = next(row_edits, None)
        for match in matches:
            number = _ROW_NUMBER.search(match[1])
            row_number = int(number[1]) if number else row_number + 1
            if pending and pending[0] == row_number:
                yield self._edit_row(_SPANS.sub("", match[1]), match[2] or "", *pending)
                pending = next(row_edits, None)
            elif self._shared_formulas and match[2]:
                yield self._edit_row(match[1], match[2], row_number, [])
            else:
                yield match[0]
        if pending and row_number:
            raise DataError(f"{self._location} stores its rows out of order; save it again, or write CSV")
        for row_number, edits in chain([pending] if pending else [], row_edits):
            yield self._edit_row(f' r="{row_number}"', "", row_number, edits)

    def _edit_row(self, attributes: str, content: str, row_number: int, edits: _RowEdits) -> str:
        cells = {}  # by column index: the attributes and the content
        index = -1
        for cell_attributes, cell_content in _compile_element(self._prefix, "c").findall(content):
            letters = _COLUMN_LETTERS.search(cell_attributes)
            index = _get_index(letters[1]) if letters else index + 1
            cells[index] = (
                ("" if letters else f' r="{_get_letters(index)}{row_number}"') + cell_attributes,
                cell_content,
            )
        for index, is_changed, cell, is_shaded in edits:
            if not (is_changed or is_shaded or (is_shaded is False and self._styles.has_shading)):
                continue
            reference = f"{_get_letters(index)}{row_number}"
            old_attributes, old_content = cells.get(index, (f' r="{reference}"', ""))
            model_index = self._end_column - 1 if row_number == self._header_row else index
            style = _STYLE.search(cells[model_index][0]) if model_index in cells else None
            base_style = int(style[1]) if style else 0
            if not is_changed:
                style_index = self._styles.derive_style(base_style, is_shaded, None, False)
                cells[index] = f'{_STYLE.sub("", old_attributes)} s="{style_index}"', old_content
                continue
            if old_content.lstrip().startswith(f"<{self._prefix}f"):
                if not (is_shaded and self._shared_formulas.remove_formula(old_content, index, row_number)):
                    raise DataError(
                        f"{self._location}: cell {reference} holds a formula, which its new value would destroy; "
                        "paste that column as values, or write another format"
                    )
                self._replaced_formula_count += 1
            cells[index] = self._format_cell(reference, cell, base_style, is_shaded)
        if self._shared_formulas:
            for index, (head, body) in cells.items():
                cells[index] = head, self._shared_formulas.expand_formula(body, index, row_number)
        prefix = self._prefix
        elements = (
            f"<{prefix}c{head}>{body}</{prefix}c>" if body else f"<{prefix}c{head}/>"
            for _, (head, body) in sorted(cells.items())
        )
        return f"<{prefix}row{attributes}>{''.join(elements)}</{prefix}row>"

    def _format_cell(self, reference: str, cell: Cell, base_style: int, is_shaded: bool | None) -> tuple[str, str]:
        """Return the attributes and the content. Text is an inline string, which is never evaluated."""
        prefix = self._prefix
        cell_type = ""
        format_id = None
        is_quoted = False
        if isinstance(cell, bool):
            cell_type = ' t="b"'
            cell = int(cell)
        elif isinstance(cell, date) and cell.toordinal() >= _FIRST_DATE:
            cell = compute_timestamp(cell) / 86_400 + _SERIAL_OF_EPOCH
            format_id = DATETIME_FORMAT_ID if cell % 1 else DATE_FORMAT_ID
        elif isinstance(cell, Decimal):
            cell = float(cell)
        if (type(cell) is float and math.isfinite(cell)) or (type(cell) is int and abs(cell) < _MAX_EXACT_INTEGER):
            content = f"<{prefix}v>{repr(cell).removesuffix('.0')}</{prefix}v>"
        elif text := format_cell(cell):
            if len(text) > MAX_CELL_LENGTH:
                raise DataError(
                    f"cell {reference} would have {len(text):,} characters, but a workbook allows {MAX_CELL_LENGTH:,}; "
                    "write CSV or Parquet"
                )
            cell_type = ' t="inlineStr"'
            is_quoted = escape_formula(text) != text
            text = escape(_escape_characters(text), quote=False)
            content = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
        else:
            content = ""
        style = self._styles.derive_style(base_style, is_shaded, format_id, is_quoted)
        return f' r="{reference}" s="{style}"{cell_type}' if style else f' r="{reference}"{cell_type}', content


@cache
def _compile_element(prefix: str, name: str) -> re.Pattern[str]:
    """Return a pattern for an element that does not nest, with groups for its attributes and its content."""
    return re.compile(rf"<{prefix}{name}((?:\s[^>]*?)?)(?:/>|>(.*?)</{prefix}{name}>)", re.DOTALL)


def _escape_characters(text: str) -> str:
    """Write the characters that XML cannot hold in Excel's notation, such as _x000B_."""
    return _UNREPRESENTABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
