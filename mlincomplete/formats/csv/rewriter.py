"""Write a CSV file back with some cells replaced. All other text, including quotes and line ends, is preserved."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import batched, islice, pairwise
from typing import BinaryIO

import numpy as np

from mlincomplete.formats.csv.fields import escape_formula
from mlincomplete.formats.csv.reading import CsvFile
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import Cell, format_cell, format_floats
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError

_BLOCK_CELLS = 1 << 16
_MIN_BLOCK_ROWS = 256  # amortises the numpy calls per edit in a wide table
_CACHED_FIELD_COUNT = 256
_BYTE_ORDER_MARK = "\ufeff"


class CsvRewriter:
    """lines: all lines of the file. line_numbers: the first line of each row below the header."""

    def __init__(
        self, csv_file: CsvFile, lines: Iterator[str], line_numbers: Sequence[int], stream: BinaryIO, encoding: str
    ) -> None:
        self._csv_file = csv_file
        self._separator = separator = csv_file.separator
        self._stream = stream
        self._encoding = encoding
        self._encoder = codecs.getincrementalencoder(encoding)()
        field = rf'(?> *"(?:[^"]++|"")*+"|[^{separator}\r\n]*+)'
        self._terminated_field = re.compile(rf"({field})[{separator}]")
        self._all_fields = re.compile(rf"{field}(?:[{separator}]{field})*+")
        self._needs_quotes = re.compile(rf'[{separator}"\r\n]|\A ')
        self._preamble = "".join(islice(lines, csv_file.header_line - 1))
        self._records = _iter_records(lines, [csv_file.header_line, *line_numbers])
        self._header = next(self._records)
        if self._header.startswith(_BYTE_ORDER_MARK):
            self._preamble += _BYTE_ORDER_MARK
            self._header = self._header[1:]

    def write_edited(self, edits: Sequence[ColumnEdit], decimal_separator: str) -> None:
        column_count = max(len(self._csv_file.header), *(edit.index + 1 for edit in edits), 0)
        format_field = lru_cache(_CACHED_FIELD_COUNT, typed=True)(partial(self._format_field, decimal_separator))
        header, tail = self._split_tail(self._header)
        fields = self._split_fields(header, column_count)
        for edit in edits:
            if edit.index >= len(self._csv_file.header):
                fields[edit.index] = format_field(edit.name)
        self._write_text([self._preamble, self._separator.join(fields), tail])
        start = 0
        block_row_count = max(_BLOCK_CELLS // column_count, _MIN_BLOCK_ROWS)
        for records in batched(map(self._split_tail, self._records), block_row_count, strict=False):
            rows = slice(start, start := start + len(records))
            row_fields = [self._split_fields(text, column_count) for text, _ in records]
            for edit in edits:
                index = edit.index
                changed = np.flatnonzero(edit.is_changed[rows])
                cells = edit.cells[rows][changed]
                is_numeric = cells.dtype == np.float64
                texts = (
                    self._format_numbers(decimal_separator, cells) if is_numeric else map(format_field, cells.tolist())
                )
                for row, text in zip(changed.tolist(), texts):
                    row_fields[row][index] = text
            self._write_text(self._separator.join(fields) + tail for fields, (_, tail) in zip(row_fields, records))

    def write_subset(self, row_indices: Array) -> None:
        newline = "\r\n" if self._header.endswith("\r\n") else "\n"
        records = [text for text, _ in map(self._split_tail, self._records)]
        self._write_text([self._preamble, self._header])
        for rows in batched(row_indices.tolist(), _MIN_BLOCK_ROWS, strict=False):
            self._write_text([newline.join(map(records.__getitem__, rows)), newline])

    def _split_tail(self, record: str) -> tuple[str, str]:
        """Return the text of the fields, and the line end with any empty rows that follow it."""
        text = record.partition("\n")[0].partition("\r")[0]
        if '"' in text and len(text) < len(record.rstrip("\r\n")):  # the line may end within quotes
            match = self._all_fields.match(record)
            assert match
            text = match[0]
        return text, record[len(text) :]

    def _split_fields(self, text: str, column_count: int) -> list[str]:
        """Return at least `column_count` raw fields."""
        separator = self._separator
        if '"' not in text:
            fields = text.split(separator)
        else:  # only the fields from the first quote to the last need the slower regular expression
            start = text.rfind(separator, 0, text.index('"')) + 1
            end = (text + separator).index(separator, text.rindex('"'))
            fields = text[:start].split(separator)[:-1]
            fields += self._terminated_field.findall(text[start:end] + separator)
            fields += text[end:].split(separator)[1:]
        fields += [""] * (column_count - len(fields))
        return fields

    def _format_field(self, decimal_separator: str, cell: Cell) -> str:
        is_number = type(cell) is float
        text = format_cell(cell).replace(".", decimal_separator) if is_number else escape_formula(format_cell(cell))
        return '"' + text.replace('"', '""') + '"' if self._needs_quotes.search(text) else text

    def _format_numbers(self, decimal_separator: str, values: Array) -> list[str]:
        texts = format_floats(values, decimal_separator)
        if decimal_separator == self._separator:
            return [f'"{text}"' if decimal_separator in text else text for text in texts]
        return texts

    def _write_text(self, parts: Iterable[str]) -> None:
        try:
            self._stream.write(self._encoder.encode("".join(parts)))
        except UnicodeEncodeError as error:
            raise DataError(
                f"{error.object[error.start : error.end]!r} cannot be written in {self._encoding}, "
                f"the encoding of {self._csv_file.source}; save that file as CSV UTF-8"
            ) from None


def _iter_records(lines: Iterator[str], line_numbers: Sequence[int]) -> Iterator[str]:
    """Yield the text from each of `line_numbers` to the next."""
    for start, end in pairwise(line_numbers):
        yield "".join(islice(lines, end - start))
    yield "".join(lines)
