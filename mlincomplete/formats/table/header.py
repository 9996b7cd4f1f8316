"""The header of a table: finding it among title rows, and looking up columns."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from mlincomplete.formats import limits
from mlincomplete.formats.csv.fields import unescape_formula
from mlincomplete.formats.text.normalisation import normalise_text
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, format_list, log

MAX_HEAD_ROWS = 40  # that are searched for the header

type HeaderPredicate = Callable[[Sequence[str]], bool]


class NameIndex:
    """Looks up a name exactly, or else by its unique match after `normalise`."""

    def __init__(self, names: Sequence[str], normalise: Callable[[str], str] = normalise_text) -> None:
        self._normalise = normalise
        self._names = names
        self._exact_indices = {name: index for index, name in enumerate(names)}

    @cached_property
    def _normalised_indices(self) -> dict[str, int | None]:
        indices: dict[str, int | None] = {}
        for index, name in enumerate(map(self._normalise, self._names)):
            indices[name] = None if name in indices else index
        return indices

    def find_index(self, name: str) -> int | None:
        return (
            self._exact_indices[name]
            if name in self._exact_indices
            else self._normalised_indices.get(self._normalise(name))
        )

    def find_indices(self, names: Sequence[str]) -> Array:
        """Return int (name_count,), with -1 for a name that is absent."""
        return np.array([-1 if (index := self.find_index(name)) is None else index for name in names], np.intp)


class TableHeader:
    """`source` names the table in messages. `header` has the column names; only the empty name can repeat."""

    line_noun = "line"

    def __init__(self, source: str, header: list[str]) -> None:
        self.source = source
        self.header = header
        self.names = NameIndex(header)

    def get_column_index(self, name: str) -> int:
        """Return the index of column `name`. Raises DataError if it is absent."""
        index = self.names.find_index(name)
        if index is None:
            raise DataError(f"{self.source} has no column {name!r}; its header has {format_list(self.header, 8)}")
        return index

    def make_error(self, line: int, index: int, problem: str) -> DataError:
        name = self.header[index] or index + 1
        return DataError(f"{self.source}, {self.line_noun} {line}, column {name!r}: {problem}")


def make_header_predicate(*columns: str) -> HeaderPredicate:
    """Return a predicate that accepts a row containing all of `columns`."""
    return lambda fields: set(map(normalise_text, columns)) <= set(map(normalise_text, fields))


def count_non_empty(fields: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, fields)))


def find_header_row(rows: Sequence[Sequence[str]], is_header: HeaderPredicate | None) -> tuple[int, bool]:
    """Return the index of the header in the non-empty `rows`, and whether `is_header` accepted it.

    If it accepts none, the header is the first row with more than half as many non-empty fields as the fullest row.
    """
    for index, fields in enumerate(rows):
        if is_header and is_header(_parse_names(fields)):
            return index, True
    counts = list(map(count_non_empty, rows))
    return next(index for index, count in enumerate(counts) if 2 * count > max(counts)), False


def parse_header(fields: Sequence[str], location: str, title_row_count: int = 0) -> list[str]:
    """Return the validated column names, without trailing empty ones."""
    if title_row_count:
        log.info("%s: skipped %s above the header", location, format_count(title_row_count, "row"))
    header = _parse_names(fields)
    while header and not header[-1]:
        header.pop()
    if len(header) > limits.MAX_COLUMN_COUNT:
        raise DataError(f"{location}: a table may have at most {limits.MAX_COLUMN_COUNT:,} columns")
    seen = set()
    for name in filter(None, header):
        if name in seen:
            raise DataError(f"{location}: two columns are named {name!r}; the header must name each column differently")
        seen.add(name)
    return header


def _parse_names(fields: Sequence[str]) -> list[str]:
    return [unescape_formula(field.strip()) for field in fields]
