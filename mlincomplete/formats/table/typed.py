"""Tables in memory whose cells have types: workbooks, Parquet files and data frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from types import NoneType

import numpy as np

from mlincomplete.formats.csv.block import CsvFields, FieldParseError, make_fields, parse_label_states
from mlincomplete.formats.csv.numbers import NumberColumnParser, find_code_columns, is_numeric_column
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.table.base import CellKind, Table, TableBlock
from mlincomplete.formats.table.cells import (
    Cell,
    compute_timestamp,
    convert_timestamp,
    factorise_values,
    format_cell,
    make_cell_array,
)
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array

MAX_EXACT_INTEGER = 2**53
_BINARY_STATES = {"1": POSITIVE, "0": NEGATIVE, "": UNKNOWN}


def replace_nul(texts: list[str]) -> list[str]:
    """The field parsers use NUL as their terminator."""
    return [text.replace("\0", " ") for text in texts] if "\0" in "".join(texts) else texts


@dataclass(frozen=True, eq=False)
class TypedColumn:
    """A column of numbers, of texts, or of both.

    numbers: float64 (row_count,), NaN in the other cells. In a column of kind "date" they are timestamps.
    texts, text_indices: the texts, and each row's index into them, or -1.
    kind: the kind that the file declares; None infers it as in a CSV file.
    """

    numbers: Array | None = None
    texts: Sequence[str] = ()
    text_indices: Array | None = None
    kind: CellKind | None = None

    def __len__(self) -> int:
        values = self.text_indices if self.numbers is None else self.numbers
        return 0 if values is None else len(values)

    @classmethod
    def from_cells(cls, cells: Sequence[Cell], kind: CellKind | None = None) -> TypedColumn:
        types = set(map(type, cells)) - {NoneType}
        if types <= {float}:
            return cls(np.array(cells, np.float64))
        if types <= {date, datetime}:
            distinct, indices = factorise_values(cells)
            timestamps = [np.nan if cell is None else compute_timestamp(cell) for cell in distinct]
            return cls(np.array(timestamps)[indices], kind="date")
        numbers = None
        if types & {float, int}:
            is_number = [
                type(cell) is float or (type(cell) is int and abs(cell) <= MAX_EXACT_INTEGER) for cell in cells
            ]
            numbers = np.array([cell if flag else None for cell, flag in zip(cells, is_number)], np.float64)
            cells = [None if flag else cell for cell, flag in zip(cells, is_number)]
        if not types <= {str, bool, int, float}:
            cells = list(map(format_cell, cells))
        distinct, indices = factorise_values(cells)
        texts = replace_nul([cell if type(cell) is str else format_cell(cell) for cell in distinct])
        if "" in texts:
            indices[indices == texts.index("")] = -1
        return cls(numbers, texts, indices, kind)

    def factorise(self) -> tuple[Sequence[str], Array]:
        """Return texts, and each row's index into them. Numbers and dates are formatted."""
        texts = [*self.texts, ""]
        indices = np.full(len(self), -1) if self.text_indices is None else self.text_indices
        indices = np.where(indices < 0, len(self.texts), indices)
        if self.numbers is not None:
            is_number = ~np.isnan(self.numbers)
            distinct, number_indices = np.unique(self.numbers[is_number], return_inverse=True)
            indices[is_number] = len(texts) + number_indices
            values = distinct.tolist()
            texts += map(format_cell, map(convert_timestamp, values) if self.kind == "date" else values)
        return texts, indices

    def parse_binary_states(self) -> Array | None:
        """Return int8 (row_count,) if every cell is the number 1, the number 0 or empty."""
        if self.numbers is None or self.text_indices is not None or self.kind:
            return None
        is_positive = self.numbers == 1
        is_unknown = np.isnan(self.numbers)
        if not (is_positive | is_unknown | (self.numbers == 0)).all():
            return None
        return is_positive.view(np.int8) - is_unknown.view(np.int8)

    def get_text(self, row_index: int) -> str:
        if self.text_indices is not None and self.text_indices[row_index] >= 0:
            return self.texts[self.text_indices[row_index]]
        return "" if self.numbers is None else format_cell(self.numbers[row_index].item())


class _TypedBlock(TableBlock):
    def __init__(self, table: TypedTable) -> None:
        super().__init__(table, table.line_numbers)
        self._columns = table.columns

    def factorise_column(self, index: int) -> tuple[Sequence[str], Array]:
        return self._columns[index].factorise()

    def get_strings(self, index: int) -> Sequence[str]:
        texts, indices = self.factorise_column(index)
        return make_cell_array(texts)[indices].tolist()

    def get_row(self, row_index: int) -> list[str]:
        return [column.get_text(row_index) for column in self._columns]

    def parse_column[Result](self, parser: Callable[[CsvFields], Result], index: int) -> Result:
        with self.locate_errors([index]):
            return parser(make_fields(self.get_strings(index)))

    def detect_kind(self, index: int) -> CellKind | None:
        column = self._columns[index]
        if column.kind or column.text_indices is None:
            return column.kind or "numeric"
        is_numeric = is_numeric_column(map(column.get_text, range(len(self))))
        return None if is_numeric is None else "numeric" if is_numeric else "text"

    def find_code_columns(self, indices: Sequence[int]) -> list[int]:
        return [
            index
            for index in indices
            if self._columns[index].texts and find_code_columns(make_fields(self.factorise_column(index)[0]), 1)
        ]

    def parse_numbers(self, parser: NumberColumnParser, indices: Sequence[int]) -> Sequence[Array]:
        return [self._parse_number_column(parser, index) for index in indices]

    def _parse_number_column(self, parser: NumberColumnParser, index: int) -> Array:
        column = self._columns[index]
        numbers = np.full(len(self), np.nan) if column.numbers is None else column.numbers
        if column.text_indices is None:
            return numbers
        parsed = self._parse_distinct(parser.parse_fields, index, [*column.texts, ""], column.text_indices)
        return np.where(column.text_indices < 0, numbers, parsed)

    def parse_labels(self, label_values: LabelValues, indices: Sequence[int]) -> Array:
        labels = np.empty((len(self), len(indices)), np.int8)
        for label_index, index in enumerate(indices):
            labels[:, label_index] = self._parse_label_column(label_values, index)
        return labels

    def _parse_label_column(self, label_values: LabelValues, index: int) -> Array:
        column = self._columns[index]
        has_binary_states = all(label_values.parse_state(text) == state for text, state in _BINARY_STATES.items())
        if has_binary_states and (states := column.parse_binary_states()) is not None:
            return states
        return self._parse_distinct(lambda fields: parse_label_states(fields, label_values), index, *column.factorise())

    def _parse_distinct(
        self, parser: Callable[[CsvFields], Array], index: int, texts: Sequence[str], text_indices: Array
    ) -> Array:
        """Parse each distinct text once. After an error, parse every row, to find the first invalid one."""
        with suppress(FieldParseError):
            return parser(make_fields(texts))[text_indices]
        with self.locate_errors([index]):
            return parser(make_fields(make_cell_array(texts)[text_indices]))


class TypedTable(Table):
    """line_numbers: the number of each row in messages; by default, rows count from 1."""

    line_noun = "row"
    may_have_totals = False

    def __init__(
        self, source: str, header: list[str], columns: Sequence[TypedColumn], line_numbers: Sequence[int] | None = None
    ) -> None:
        super().__init__(source, header)
        self.columns = columns
        self.line_numbers = range(1, len(columns[0]) + 1 if columns else 1) if line_numbers is None else line_numbers

    def iter_blocks(self) -> Iterator[TableBlock]:
        if len(self.line_numbers):
            yield _TypedBlock(self)

    def read_cells(self, indices: Sequence[int]) -> list[Sequence[Cell]]:
        return list(map(_TypedBlock(self).get_strings, indices))
