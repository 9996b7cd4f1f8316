"""A CSV file as a Table. Its bytes are kept in a temporary file, so that even a pipe can be read again."""

import io
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any, BinaryIO

from mlincomplete.formats.csv.block import CsvFields, make_fields, parse_label_states
from mlincomplete.formats.csv.numbers import NumberColumnParser, find_code_columns, is_numeric_column
from mlincomplete.formats.csv.reading import CsvFile, JoinedRow, open_csv
from mlincomplete.formats.csv.rewriter import CsvRewriter
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.spool import Spool
from mlincomplete.formats.table.base import CellKind, ColumnEdit, Table, TableBlock
from mlincomplete.formats.table.cells import Cell
from mlincomplete.formats.table.header import HeaderPredicate
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.logging import suppress_logging

_BLOCK_CELLS = 1 << 16
_MIN_BLOCK_ROWS = 8
_MAX_BLOCK_ROWS = 2000
_CHUNK_BYTES = 1 << 16

type _CsvOpener = Callable[[IO[bytes]], AbstractContextManager[CsvFile]]


class _CsvBlock(TableBlock):
    def __init__(self, table: Table, rows: list[JoinedRow]) -> None:
        line_numbers, self._rows = zip(*rows)
        super().__init__(table, line_numbers)
        self._selections: dict[tuple[int, ...], CsvFields] = {}

    @cached_property
    def _fields(self) -> CsvFields:
        return make_fields(self._rows)

    @cached_property
    def _strings(self) -> list[str]:
        return "\0".join(self._rows).split("\0")

    def _select_fields(self, indices: Sequence[int]) -> CsvFields:
        """Return the fields of these columns in row-major order."""
        if (key := tuple(indices)) not in self._selections:
            is_contiguous = key and key == tuple(range(key[0], key[-1] + 1))
            selection = slice(key[0], key[-1] + 1) if is_contiguous else list(key)
            spans = (
                part.reshape(len(self), -1)[:, selection].ravel() for part in (self._fields.starts, self._fields.ends)
            )
            self._selections[key] = CsvFields(self._fields.text, *spans)
        return self._selections[key]

    def get_strings(self, index: int) -> Sequence[str]:
        return self._strings[index :: len(self.table.header)]

    def get_row(self, row_index: int) -> list[str]:
        return self._rows[row_index].split("\0")

    def parse_column[Result](self, parser: Callable[[CsvFields], Result], index: int) -> Result:
        with self.locate_errors([index]):
            return parser(self._select_fields([index]))

    def detect_kind(self, index: int) -> CellKind | None:
        is_numeric = is_numeric_column(self.get_strings(index))
        return None if is_numeric is None else "numeric" if is_numeric else "text"

    def find_code_columns(self, indices: Sequence[int]) -> list[int]:
        return [indices[column] for column in find_code_columns(self._select_fields(indices), len(indices))]

    def parse_numbers(self, parser: NumberColumnParser, indices: Sequence[int]) -> Array:
        with self.locate_errors(indices):
            return parser.parse_fields(self._select_fields(indices)).reshape(len(self), -1).T

    def parse_labels(self, label_values: LabelValues, indices: Sequence[int]) -> Array:
        with self.locate_errors(indices):
            return parse_label_states(self._select_fields(indices), label_values).reshape(len(self), -1)


class _ChunkReader(io.RawIOBase):
    """A binary stream of `chunks`."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._pending or next(self._chunks, b"")
        size = min(len(buffer), len(chunk))
        buffer[:size] = chunk[:size]
        self._pending = chunk[size:]
        return size


class CsvTable(Table):
    """Create it with `open_csv_table`. A pass over the rows must end before the next one starts."""

    def __init__(self, csv_file: CsvFile, format: str, spool: Spool, reopen: _CsvOpener, encoding: str) -> None:
        super().__init__(csv_file.source, csv_file.header)
        self.format = format
        self.separator = csv_file.separator
        self._csv_file = csv_file
        self._spool = spool
        self._reopen = reopen
        self._encoding = encoding
        self._has_started = False
        self._line_numbers: Sequence[int] | None = None  # of every row, once a pass is complete

    def _open_spool(self) -> IO[bytes]:
        return io.BufferedReader(_ChunkReader(iter(self._spool)), _CHUNK_BYTES)

    def _iter_joined_rows(self) -> Iterator[JoinedRow]:
        if not self._has_started:
            self._has_started = True
            yield from self._csv_file.joined_rows
            return
        with ExitStack() as stack:
            with suppress_logging():
                csv_file = stack.enter_context(self._reopen(self._open_spool()))
            yield from csv_file.joined_rows

    def iter_blocks(self) -> Iterator[TableBlock]:
        rows = self._iter_joined_rows()
        row_count = min(max(_BLOCK_CELLS // len(self.header), _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
        line_numbers = array("q")
        while block_rows := list(islice(rows, row_count)):
            block = _CsvBlock(self, block_rows)
            line_numbers.extend(block.line_numbers)
            yield block
        self._line_numbers = line_numbers

    def read_cells(self, indices: Sequence[int]) -> list[Sequence[Cell]]:
        columns: list[list[str]] = [[] for _ in indices]
        interned: dict[str, str] = {}
        for block in self.iter_blocks():
            for column, index in zip(columns, indices):
                strings = block.get_strings(index)
                column += map(interned.setdefault, strings, strings)
        return list(columns)

    def _create_rewriter(self, stream: BinaryIO) -> CsvRewriter:
        line_numbers = self._line_numbers or [line for line, _ in self._iter_joined_rows()]
        lines = io.TextIOWrapper(self._open_spool(), self._encoding, newline="")
        return CsvRewriter(self._csv_file, lines, line_numbers, stream, self._encoding)

    def write_edited(self, stream: BinaryIO, edits: Sequence[ColumnEdit], decimal_separator: str | None) -> None:
        self._create_rewriter(stream).write_edited(edits, decimal_separator or ".,"[self.separator == ";"])

    def write_subset(self, stream: BinaryIO, row_indices: Array) -> None:
        self._create_rewriter(stream).write_subset(row_indices)


@contextmanager
def open_csv_table(
    stream: io.BufferedReader,
    source: str,
    format: str,
    is_header: HeaderPredicate | None,
    encoding: str,
    allow_short_rows: bool,
) -> Iterator[CsvTable]:
    """The arguments are those of `open_csv`."""

    def open_stream(stream: IO[bytes]) -> AbstractContextManager[CsvFile]:
        return open_csv(stream, source, is_header, encoding, allow_short_rows)

    def iter_chunks() -> Iterator[bytes]:
        while chunk := stream.read1(_CHUNK_BYTES):
            spool.add_block(chunk)
            yield chunk

    with closing(Spool()) as spool, open_stream(io.BufferedReader(_ChunkReader(iter_chunks()))) as csv_file:
        yield CsvTable(csv_file, format, spool, open_stream, encoding)
