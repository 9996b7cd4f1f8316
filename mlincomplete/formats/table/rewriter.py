"""Write a table back with new labels: its own columns in order, then scores and provenance."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import compress
from typing import BinaryIO

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.fields import NUMBER_PATTERN, unescape_formula
from mlincomplete.formats.csv.output import open_table_output
from mlincomplete.formats.extensions import CSV_SEPARATORS
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.table.base import ColumnEdit
from mlincomplete.formats.table.cells import Cell, factorise_values, format_cell, make_cell_array, round_scores
from mlincomplete.formats.table.dataset_writer import build_feature_cells
from mlincomplete.formats.table.files import write_table
from mlincomplete.formats.table.provenance import (
    IMPUTED_COLUMN,
    SCORE_PREFIX,
    UNLISTED_COLUMN,
    format_states,
    select_other_entries,
)
from mlincomplete.formats.table.reader import TableReader
from mlincomplete.formats.table.spelling import find_spellings
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError


class _EditBuilder:
    """Collects the edits that turn the labels of the reader's table into those of `data`."""

    def __init__(self, reader: TableReader, data: Dataset) -> None:
        self._reader = reader
        self._table = reader.table
        self._roles = reader.roles
        self._names = data.label_names
        self._states = data.completed_labels
        self._is_imputed = self._states != data.labels
        old_data = reader.read()
        self._old_states = old_data.trust_imputed().select_labels(self._names)
        self._column_count = len(self._table.header)
        self.edits: list[ColumnEdit] = []

    def _add_edit(
        self,
        index: int | None,
        name: str,
        cells: Array,
        is_changed: Array | None = None,
        is_imputed: Array | None = None,
    ) -> None:
        """`index` None appends a column."""
        if index is None:
            if name in self._table.header:
                raise DataError(f"{self._table.source} has a column {name!r}, which the output needs; rename it")
            index = self._column_count
            self._column_count += 1
        is_changed = np.ones(len(cells), bool) if is_changed is None else is_changed
        self.edits.append(ColumnEdit(index, name, cells, is_changed, is_imputed))

    def add_label_columns(self) -> None:
        indices = self._roles.labels
        added_count = len(self._names) - len(indices)
        columns = [*self._table.read_cells(indices), *[()] * added_count]
        spellings = find_spellings(columns, self._reader.source.label_values)
        for label, (name, index, spelling) in enumerate(zip(self._names, [*indices, *[None] * added_count], spellings)):
            states = self._states[:, label]
            cells = make_cell_array([spelling[state] for state in (NEGATIVE, POSITIVE, UNKNOWN)])[states]
            is_changed = None if index is None else states != self._old_states[:, label]
            self._add_edit(index, name, cells, is_changed, self._is_imputed[:, label])

    def add_tag_column(self, index: int) -> Array:
        """Return bool (row_count, label_count): the observed or unknown states that the new cells cannot express."""
        old_cells = self._table.read_cells([index])[0]
        cells = make_cell_array(old_cells)
        is_positive = self._states == POSITIVE
        was_positive = self._old_states == POSITIVE
        was_empty = np.array([DEFAULT_LABEL_VALUES.parse_state(format_cell(cell)) == UNKNOWN for cell in old_cells])
        is_negative_by_default = self._reader.source.table_options.unlisted == "negative"
        is_empty = ~is_positive.any(axis=1)
        if is_negative_by_default:
            is_empty &= (self._states == UNKNOWN).all(axis=1)
        is_changed = (is_positive != was_positive).any(axis=1) | (is_negative_by_default & (is_empty != was_empty))
        format_tags = self._reader.label_parser.tag_parser.format_tags
        has_lists = any(isinstance(cell, list) for cell in old_cells)
        for row in np.flatnonzero(is_changed).tolist():
            kept = compress(self._names, (is_positive[row] & was_positive[row]).tolist())
            tags = [*kept, *compress(self._names, (is_positive[row] & ~was_positive[row]).tolist())]
            cells[row] = None if is_empty[row] else tags if has_lists else format_tags(tags)
        is_shaded = (self._is_imputed & is_positive).any(axis=1)
        self._add_edit(index, self._table.header[index], cells, is_changed, is_shaded)
        default_states = np.where(is_negative_by_default & ~is_empty, NEGATIVE, UNKNOWN)
        return ~is_positive & ~self._is_imputed & (self._states != default_states[:, None])

    def add_scores(self, label_names: Sequence[str], scores: Array) -> None:
        for name, column in zip(label_names, scores.T):
            self._add_edit(self._roles.scores.get(name), SCORE_PREFIX + name, round_scores(column))

    def add_provenance(self, is_required: bool) -> None:
        roles = self._roles
        if is_required or roles.imputed is not None or self._is_imputed.any():
            self.add_state_column(roles.imputed, IMPUTED_COLUMN, self._is_imputed)
        if roles.inferred is not None:
            self._add_edit(roles.inferred, self._table.header[roles.inferred], np.full(len(self._states), None))

    def add_state_column(self, index: int | None, name: str, is_listed: Array) -> None:
        """Entries for labels that this command did not read are kept."""
        cells = format_states(self._names, self._states, is_listed)
        if index is not None:
            old_cells = map(format_cell, self._table.read_cells([index])[0])
            other_entries = select_other_entries(list(old_cells), self._names)
            cells = ["; ".join(filter(None, parts)) for parts in zip(cells, other_entries)]
        self._add_edit(index, name, make_cell_array(cells))


def build_edits(
    reader: TableReader, data: Dataset, score_names: Sequence[str] = (), scores: Array | None = None
) -> list[ColumnEdit]:
    """Return the edits that give the table the labels of `data`, which start with the table's own, in order.

    scores: (row_count, len(score_names)).
    """
    builder = _EditBuilder(reader, data)
    roles = reader.roles
    is_unlisted = None
    if roles.tags is None:
        builder.add_label_columns()
    else:
        is_unlisted = builder.add_tag_column(roles.tags)
    if scores is not None:
        builder.add_scores(score_names, scores)
    builder.add_provenance(is_required=scores is not None or bool(roles.scores))
    if is_unlisted is not None and (roles.unlisted is not None or is_unlisted.any()):
        builder.add_state_column(roles.unlisted, UNLISTED_COLUMN, is_unlisted)
    return builder.edits


def rewrite_table(reader: TableReader, path: FilePath, format: str, edits: Sequence[ColumnEdit]) -> None:
    if format == reader.table.format:
        with _open_own_format(reader, path) as stream:
            reader.table.write_edited(stream, edits, reader.number_parser.decimal_separator)
        return
    header, columns = _read_typed_columns(reader, edits)
    is_imputed = {header[edit.index]: edit.is_imputed for edit in edits if edit.is_imputed is not None}
    write_table(path, header, columns, format=format, is_imputed=is_imputed)


def write_table_subset(reader: TableReader, path: FilePath, format: str, row_indices: Array) -> None:
    """Write these rows of the table with all of its columns. Of a workbook, only the values are copied."""
    if format == reader.table.format != "xlsx":
        with _open_own_format(reader, path) as stream:
            reader.table.write_subset(stream, row_indices)
        return
    header, columns = _read_typed_columns(reader, [])
    write_table(path, header, [cells[row_indices] for cells in columns], format=format)


def _open_own_format(reader: TableReader, path: FilePath) -> AbstractContextManager[BinaryIO]:
    is_text = reader.table.format in CSV_SEPARATORS
    return open_table_output(path, (reader.source.table_options.encoding or "utf-8") if is_text else None)


def _read_typed_columns(reader: TableReader, edits: Sequence[ColumnEdit]) -> tuple[list[str], list[Array]]:
    """Return the header and the cells of the edited table, for writing in another format."""
    header = list(reader.table.header)
    columns = list(map(make_cell_array, reader.table.read_cells(range(len(header)))))
    for edit in edits:
        if edit.index < len(header):
            columns[edit.index] = np.where(edit.is_changed, edit.cells, columns[edit.index])
        else:
            header.append(edit.name)
            columns.append(edit.cells)
    if reader.table.format in CSV_SEPARATORS:
        data = reader.read()
        feature_indices = {index: feature_index for feature_index, index in enumerate(reader.roles.features)}
        for index, cells in enumerate(columns):
            if index not in feature_indices:
                columns[index] = cells if cells.dtype != object else _convert_fields(cells, index != reader.roles.tags)
            elif data.columns[feature_indices[index]].kind in ("numeric", "date"):
                columns[index] = build_feature_cells(data, feature_indices[index])
            else:
                columns[index] = _convert_fields(cells, False)
    return header, columns


def _convert_fields(fields: Array, parses_numbers: bool) -> Array:
    """Return CSV fields as cells: numbers if `parses_numbers` and all of them are, and otherwise text."""
    distinct, indices = factorise_values(list(map(format_cell, fields)))
    cells: list[Cell] = [unescape_formula(field) or None for field in distinct]
    if parses_numbers and all(cell is None or re.fullmatch(NUMBER_PATTERN, cell.replace(",", ".")) for cell in cells):
        cells = [cell and float(cell.replace(",", ".")) for cell in cells]
    return make_cell_array(cells)[indices]
