"""The feature columns of a table. Their kinds and nominal values are known only after the last block."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.csv.numbers import NumberColumnParser
from mlincomplete.formats.table.base import TableBlock
from mlincomplete.formats.table.cells import make_cell_array
from mlincomplete.formats.table.column_parsers import TextColumnParser, make_date_column, parse_texts
from mlincomplete.formats.table.lazy_texts import LazyTexts
from mlincomplete.formats.table.roles import ColumnRoles
from mlincomplete.numerics.arrays import Array

_SECONDS_PER_DAY = 86_400
_TRANSPOSE_CELLS = 100_000  # fits the processor's cache
_MIN_TRANSPOSE_ROWS = 500  # bounds the number of numpy calls for a wide table

# By feature index, a text column's distinct fields in a block, and each row's index into them.
type TextCells = dict[int, tuple[Sequence[str], Array]]


class FeatureParser:
    """Column indices are the table's; feature indices are the Dataset's.

    code_indices: columns to read as text, although they start with numbers.
    late_code_indices: columns found to need that after numbers had been parsed. They require a new pass.
    """

    def __init__(self, roles: ColumnRoles, number_parser: NumberColumnParser, code_indices: Collection[int]) -> None:
        self._roles = roles
        self._number_parser = number_parser
        self._column_indices = np.array(roles.features)
        self._feature_indices = {index: feature_index for feature_index, index in enumerate(roles.features)}
        self._text_parsers = {
            index: TextColumnParser(roles.names[index], roles.kinds.get(index))
            for index in (*roles.kinds, *code_indices)
        }
        self._numeric_indices: list[int] = []
        self._has_times: dict[int, bool] = {}  # of each column of typed dates
        self._undecided_indices = [index for index in roles.features if index not in self._text_parsers]
        self.late_code_indices: list[int] = []

    def add_block(self, block: TableBlock) -> tuple[Array, TextCells]:
        """Return float64 (row_count, feature_count), in which a text cell is 0 until `decode_texts`, and the texts."""
        self._detect_kinds(block)
        feature_count = len(self._roles.features)
        numbers = block.parse_numbers(self._number_parser, self._numeric_indices)
        columns = dict(zip(self._has_times, block.parse_numbers(self._number_parser, list(self._has_times))))
        if not isinstance(numbers, np.ndarray):
            columns.update(zip(self._numeric_indices, numbers))
        features = _stack_columns(
            {self._feature_indices[index]: values for index, values in columns.items()}, len(block), feature_count
        )
        if isinstance(numbers, np.ndarray):
            has_all_features = self._numeric_indices == self._roles.features  # a slice is faster than indices
            selection = slice(None) if has_all_features else self._column_indices.searchsorted(self._numeric_indices)
            features[:, selection] = numbers.T
        for index in self._has_times:
            midnights = np.floor(columns[index] / _SECONDS_PER_DAY) * _SECONDS_PER_DAY
            self._has_times[index] |= bool((columns[index] > midnights).any())
        text_cells = {self._feature_indices[index]: block.factorise_column(index) for index in self._text_parsers}
        for index, parser in self._text_parsers.items():
            parser.add_block(*text_cells[self._feature_indices[index]])
        features[:, [self._feature_indices[index] for index in self._undecided_indices]] = np.nan
        return features, text_cells

    def _detect_kinds(self, block: TableBlock) -> None:
        parsed_count = len(self._numeric_indices)
        undecided_indices = self._undecided_indices
        self._undecided_indices = []
        for index in undecided_indices:
            match block.detect_kind(index):
                case None:
                    self._undecided_indices.append(index)
                case "numeric":
                    self._numeric_indices.append(index)
                case "date":
                    self._has_times[index] = False
                case kind:
                    name = self._roles.names[index]
                    self._text_parsers[index] = TextColumnParser(name, "nominal" if kind == "nominal" else None)
        if code_indices := block.find_code_columns(self._numeric_indices):
            self._text_parsers |= {index: TextColumnParser(self._roles.names[index]) for index in code_indices}
            self.late_code_indices += filter(self._text_parsers.__contains__, self._numeric_indices[:parsed_count])
            self._numeric_indices = [index for index in self._numeric_indices if index not in self._text_parsers]

    def finalise_columns(self) -> tuple[Column, ...]:
        return tuple(map(self._finalise_column, self._roles.features))

    def _finalise_column(self, index: int) -> Column:
        if index in self._text_parsers:
            return self._text_parsers[index].finalise_column()
        name = self._roles.names[index]
        return make_date_column(name, self._has_times[index]) if index in self._has_times else Column(name)

    def decode_texts(self, columns: tuple[Column, ...], features: Array, text_cells: TextCells) -> LazyTexts:
        """Write the nominal codes and dates into the `features` of `add_block`. Return the string columns."""
        loaders = {}
        for index, parser in sorted(self._text_parsers.items()):
            feature_index = self._feature_indices[index]
            fields, indices = text_cells.get(feature_index) or ([""], np.zeros(len(features), np.intp))
            if columns[feature_index].kind != "string":
                features[:, feature_index] = np.array(parser.encode_values(parse_texts(fields))).take(indices)
                continue
            loaders[columns[feature_index].name] = partial(_decode_strings, fields, indices)
            if feature_index not in text_cells:
                features[:, feature_index] = 0
        return LazyTexts(loaders)


def _stack_columns(columns: dict[int, Array], row_count: int, column_count: int) -> Array:
    """Return row-major float64 (row_count, column_count), with 0 in the columns that `columns` lacks."""
    if not columns:
        return np.zeros((row_count, column_count))
    matrix = np.empty((row_count, column_count))
    block_rows = max(_MIN_TRANSPOSE_ROWS, _TRANSPOSE_CELLS // column_count)
    buffer = np.zeros((column_count, min(block_rows, row_count)))
    for start in range(0, row_count, block_rows):
        rows = slice(start, start + block_rows)
        transposed = buffer[:, : row_count - start]
        for index, values in columns.items():
            transposed[index] = values[rows]
        matrix[rows] = transposed.T
    return matrix


def _decode_strings(fields: Sequence[str], indices: Array) -> Array:
    return make_cell_array(parse_texts(fields))[indices]
