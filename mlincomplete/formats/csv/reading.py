"""Detect a CSV file's separator and header, then stream its rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import IO
lazy from _csv import Reader

from mlincomplete.formats import limits
from mlincomplete.formats.table.header import (
    MAX_HEAD_ROWS,
    HeaderPredicate,
    TableHeader,
    count_non_empty,
    find_header_row,
    parse_header,
)
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count
from mlincomplete.support.parameters import format_parameter

MAX_LINE_LENGTH = limits.MAX_LINE_BYTES
MAX_FIELD_LENGTH = limits.MIB  # characters
SEPARATORS = ",;\t|"
_MAX_HEAD_CHARACTERS = 1 << 20  # limits of the header search
_UNCLOSED_QUOTE_MESSAGE = 'a quote is not closed where its cell ends; write a quote inside quotes as ""'
_LONG_FIELD_MESSAGE = f"a cell may have at most {MAX_FIELD_LENGTH:,} characters; is a quote not closed?"
_NON_BLANK = re.compile(r"[^\s\0]")

type CsvRow = tuple[int, list[str]]
type JoinedRow = tuple[int, str]


class CsvFile(TableHeader):
    """An open CSV file. `joined_rows` has `rows` with the fields joined by NUL, for vectorised parsers."""

    def __init__(
        self, source: str, separator: str, header: list[str], header_line: int, joined_rows: Iterator[JoinedRow]
    ) -> None:
        super().__init__(source, header)
        self.separator = separator
        self.header_line = header_line
        self.joined_rows = joined_rows

    @cached_property
    def rows(self) -> Iterator[CsvRow]:
        """(line number, unstripped fields) of each non-empty row. Every row has as many fields as the header."""
        return ((line, joined.split("\0")) for line, joined in self.joined_rows)


@contextmanager
def open_csv(
    stream: IO[bytes],
    source: str,
    is_header: HeaderPredicate | None = None,
    encoding: str = "utf-8",
    allow_short_rows: bool = False,
) -> Iterator[CsvFile]:
    """Yield the CSV file in `stream`, which is left open. `source` names it in messages.

    is_header: distinguishes the header from title rows.
    allow_short_rows: pad rows that lack trailing fields instead of rejecting them.
    """
    try:
        text = io.TextIOWrapper(stream, encoding, newline="")
    except LookupError:
        raise UsageError(f"there is no text encoding {encoding!r}; try utf-8, cp1252 or utf-16") from None
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_LENGTH))
    try:
        yield _parse_header(_iter_lines(text, source), source, is_header, allow_short_rows)
    finally:
        with suppress(ValueError):  # already closed
            text.detach()


def _iter_lines(text: io.TextIOWrapper, source: str) -> Iterator[str]:
    line_number = 0
    try:
        while line := text.readline(MAX_LINE_LENGTH + 1):
            line_number += 1
            if len(line) > MAX_LINE_LENGTH:
                raise DataError(f"{source}, line {line_number}: a line may have at most {MAX_LINE_LENGTH:,} characters")
            if "\0" in line:
                raise DataError(
                    f"{source}, line {line_number}: a NUL character is not text; save the file as CSV UTF-8"
                )
            yield line
    except UnicodeError:
        raise DataError(
            f"{source} is not {text.encoding} text; save it as CSV UTF-8, "
            f"or set {format_parameter('encoding')} to its encoding, such as cp1252"
        ) from None


def _parse_header(
    lines: Iterator[str], source: str, is_header: HeaderPredicate | None, allow_short_rows: bool
) -> CsvFile:
    head_lines: list[str] = []
    character_count = 0
    for line in lines:
        head_lines.append(line if head_lines else line.removeprefix("\ufeff"))
        character_count += len(line)
        if len(head_lines) >= MAX_HEAD_ROWS or (character_count > _MAX_HEAD_CHARACTERS and len(head_lines) > 2):
            break
    separators = SEPARATORS
    if head_lines and (separator_hint := re.fullmatch(r'"?sep=([,;\t|])"?[,;\s]*', head_lines[0])):  # Excel's own hint
        separators = separator_hint[1]
        head_lines[0] = "\n"
    layout = max(
        (_detect_layout(head_lines, separator, is_header) for separator in separators),
        key=lambda candidate: candidate.score,
    )
    records = _iter_records(chain(head_lines, lines), layout.separator, source, layout.header_offset)
    line_number, joined = next(records, (0, ""))
    if not joined:
        raise DataError(f"{source} is empty; a CSV file starts with a row of column names")
    header = parse_header(joined.split("\0"), f"{source}, line {line_number}", layout.title_row_count)
    rows = _resize_records(records, len(header), source, allow_short_rows)
    return CsvFile(source, layout.separator, header, line_number, rows)


@dataclass(frozen=True)
class _CsvLayout:
    separator: str
    header_offset: int = 0
    title_row_count: int = 0
    score: tuple[bool, bool, int, int] = (False, False, 0, 0)


def _detect_layout(head_lines: list[str], separator: str, is_header: HeaderPredicate | None) -> _CsvLayout:
    """Locate the header assuming `separator`, and score how well the following rows match it."""
    reader = _create_reader(head_lines, separator, strict=False)
    rows = []
    line_offset = 0
    with suppress(csv.Error):
        for fields in reader:
            if non_empty_count := count_non_empty(fields):
                rows.append((line_offset, fields, non_empty_count))
            line_offset = reader.line_num
    if not rows:
        return _CsvLayout(separator)
    index, is_match = find_header_row([fields for _, fields, _ in rows], is_header)
    line_offset, header, non_empty_count = rows[index]
    consistent_row_count = sum(len(fields) == len(header) for _, fields, _ in rows[index:])
    return _CsvLayout(
        separator,
        line_offset,
        index,
        (is_match, len(header) > 1, consistent_row_count, non_empty_count),
    )


def _create_reader(lines: Iterable[str], separator: str, strict: bool = True) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _iter_records(lines: Iterator[str], separator: str, source: str, skip_count: int) -> Iterator[JoinedRow]:
    """Yield the non-empty rows. Lines without quotes or padding bypass the csv module, for speed."""
    pending_lines: list[str] = []
    reader = _create_reader(iter(lambda: pending_lines.pop() if pending_lines else next(lines), None), separator)
    bypassed_line_count = skip_count
    padded_separator = separator + " "
    for line in islice(lines, skip_count, None):
        line_number = bypassed_line_count + reader.line_num + 1
        if '"' in line or len(line) > MAX_FIELD_LENGTH or (" " in line and padded_separator in line):
            pending_lines.append(line)
            try:
                joined = "\0".join(next(reader))
            except csv.Error as error:
                problem = _LONG_FIELD_MESSAGE if "limit" in str(error) else _UNCLOSED_QUOTE_MESSAGE
                raise DataError(f"{source}, line {line_number}: {problem}") from None
        else:
            joined = line.rstrip("\r\n").replace(separator, "\0")
            bypassed_line_count += 1
        if _NON_BLANK.search(joined):
            yield line_number, joined


def _resize_records(
    records: Iterator[JoinedRow], column_count: int, source: str, allow_short_rows: bool
) -> Iterator[JoinedRow]:
    for line, joined in records:
        if joined.count("\0") != column_count - 1:
            fields = joined.split("\0")
            if any(map(str.strip, fields[column_count:])) or (len(fields) < column_count and not allow_short_rows):
                raise DataError(
                    f"{source}, line {line}: the row has {format_count(len(fields), 'cell')} but the header names "
                    f"{format_count(column_count, 'column')}; name every column, quote cells that hold the separator, "
                    "and remove notes around the table"
                )
            joined = "\0".join(fields[:column_count] + [""] * (column_count - len(fields)))
        yield line, joined
