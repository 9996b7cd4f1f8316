"""The interface that every table format implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Literal

from mlincomplete.formats.csv.block import CsvFields, FieldParseError
from mlincomplete.formats.csv.numbers import NumberColumnParser
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.table.cells import Cell, factorise_values
from mlincomplete.formats.table.header import TableHeader
from mlincomplete.numerics.arrays import Array

# A column of kind "text" becomes nominal, string or date, depending on all of its values.
type CellKind = Literal["numeric", "date", "nominal", "text"]


@dataclass(frozen=True, eq=False)
class ColumnEdit:
    """New cells for the column at `index`, which is a new column if it is beyond the header.

    cells, is_changed: (row_count,). Only the cells where `is_changed` is set are written.
    is_imputed: bool (row_count,), the cells to shade in a workbook; None leaves the shading unchanged.
    """

    index: int
    name: str
    cells: Array
    is_changed: Array
    is_imputed: Array | None = None


class TableBlock(ABC):
    """Consecutive rows of a table. Each `index` is that of a column in the header."""

    def __init__(self, table: TableHeader, line_numbers: Sequence[int]) -> None:
        self.table = table
        self.line_numbers = line_numbers

    def __len__(self) -> int:
        return len(self.line_numbers)

    @contextmanager
    def locate_errors(self, indices: Sequence[int]) -> Iterator[None]:
        """Convert a FieldParseError about the row-major fields of these columns to a DataError."""
        try:
            yield
        except FieldParseError as error:
            row, column = divmod(error.field_index, len(indices))
            raise self.table.make_error(self.line_numbers[row], indices[column], error.problem) from None

    def factorise_column(self, index: int) -> tuple[Sequence[str], Array]:
        """Return the column's distinct texts, and each row's index into them."""
        return factorise_values(self.get_strings(index))

    @abstractmethod
    def get_strings(self, index: int) -> Sequence[str]: ...

    @abstractmethod
    def get_row(self, row_index: int) -> list[str]: ...

    @abstractmethod
    def parse_column[Result](self, parser: Callable[[CsvFields], Result], index: int) -> Result: ...

    @abstractmethod
    def detect_kind(self, index: int) -> CellKind | None:
        """Return None if all cells are missing."""

    @abstractmethod
    def find_code_columns(self, indices: Sequence[int]) -> list[int]:
        """Return those of the numeric columns that would lose digits as numbers."""

    @abstractmethod
    def parse_numbers(self, parser: NumberColumnParser, indices: Sequence[int]) -> Sequence[Array] | Array:
        """Return float64 (len(indices), row_count). A date is its timestamp."""

    @abstractmethod
    def parse_labels(self, label_values: LabelValues, indices: Sequence[int]) -> Array:
        """Return int8 (row_count, len(indices))."""


class Table(TableHeader, ABC):
    """A table that can be read repeatedly.

    separator: the field separator of a CSV file, which suggests its decimal separator.
    opaque_indices: the columns whose values cannot be features.
    uncalculated_indices: the columns in which a formula has no stored result.
    ignored_indices: the columns that are not data, such as the row index that pandas stores.
    """

    format = ""
    separator = ","
    opaque_indices: frozenset[int] = frozenset()
    uncalculated_indices: frozenset[int] = frozenset()
    ignored_indices: frozenset[int] = frozenset()
    may_have_totals = True

    @property
    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """(line number, fields as text) of each row."""
        for block in self.iter_blocks():
            columns = map(block.get_strings, range(len(self.header)))
            yield from zip(block.line_numbers, map(list, zip(*columns)))

    @abstractmethod
    def iter_blocks(self) -> Iterator[TableBlock]:
        """Yield non-empty blocks."""

    @abstractmethod
    def read_cells(self, indices: Sequence[int]) -> list[Sequence[Cell]]:
        """Return all cells of each of these columns, with the types that the file stores."""

    def write_edited(self, stream: BinaryIO, edits: Sequence[ColumnEdit], decimal_separator: str | None) -> None:
        """Write the file with `edits` applied, in its own format. New columns come last, in order of index."""
        raise NotImplementedError

    def write_subset(self, stream: BinaryIO, row_indices: Array) -> None:
        """Write the header and these rows, in the file's own format."""
        raise NotImplementedError
