"""The annotation file: `suggest`, `audit` and `find-errors` write queries to it, and `merge` reads its answers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hashing import hash_rows
from mlincomplete.formats.csv.fields import (
    format_column,
    format_excerpt,
    unescape_formula,
)
from mlincomplete.formats.csv.retyping import is_retypable
from mlincomplete.formats.extensions import CSV_SEPARATORS, TABLE_FORMATS, get_output_format
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES, LabelValues
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.table.base import Table
from mlincomplete.formats.table.cells import Cell
from mlincomplete.formats.table.files import open_table, write_table
from mlincomplete.formats.table.header import make_header_predicate
from mlincomplete.formats.text.normalisation import normalise_text
from mlincomplete.numerics.arrays import UNKNOWN, Array

REQUIRED_COLUMNS = ("row", "label", "answer")
PROBABILITY_COLUMN = "probability"
HASH_COLUMN = "hash"
RECORDED_COLUMN = "recorded_value"
AUDIT_KEY_COLUMN = "audit_key"
LABEL_KEY_COLUMN = "label_key"
LABEL_KEY_PREFIX = "label:"  # stops spreadsheet programs from converting the name
_RESERVED_COLUMNS = (
    *REQUIRED_COLUMNS,
    PROBABILITY_COLUMN,
    HASH_COLUMN,
    LABEL_KEY_COLUMN,
    RECORDED_COLUMN,
    AUDIT_KEY_COLUMN,
)
_ANSWER_CHOICES = ("yes", "no")
_ROW_NUMBER = re.compile(r"([0-9]{1,15})(?:[.,]0+)?")


@dataclass(frozen=True, eq=False)
class Queries:
    """Label cells to annotate, in the order of the file.

    row_indices, label_indices: int (query_count,), in the dataset.
    probabilities: (query_count,), NaN if there is no model, or None to omit the column.
    display_columns: names of the columns that identify a row to the annotator.
    extra_columns: further columns by heading, of strings or floats.
    """

    row_indices: Array
    label_indices: Array
    probabilities: Array | None
    display_columns: tuple[str, ...]
    extra_columns: Mapping[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Annotation:
    """`line` is the line in the annotation file, `row` is 1-based, and `row_hash` is "" if the file has none.

    queried_label: the label as `suggest` wrote it, if the file has a label key.
    recorded_state: the observed value that the file showed, which the answer may correct.
    """

    line: int
    row: int
    label: str
    state: int
    row_hash: str
    queried_label: str = ""
    recorded_state: int | None = None
    audit_key: str = ""


def format_row_hashes(data: Dataset) -> list[str]:
    """Return one hash per row. The prefix `h` stops spreadsheet programs from parsing it as a number."""
    return [f"h{number:010x}" for number in (hash_rows(data) >> 24).tolist()]


def build_query_columns(data: Dataset, queries: Queries) -> dict[str, list[Any]]:
    """Return the columns of the annotation file by heading. The text columns of `data` are always shown."""
    queried_rows = data.take(queries.row_indices)
    label_names = [data.label_names[label] for label in queries.label_indices.tolist()]
    table: dict[str, list[Any]] = {
        "row": (queries.row_indices + 1).tolist(),
        "label": label_names,
        "answer": [None] * len(queried_rows),
    }
    reserved_names = {*_RESERVED_COLUMNS, *queries.extra_columns}
    for name in dict.fromkeys([*queries.display_columns, *data.texts]):
        heading = f"{name} (in the data)" if normalise_text(name) in reserved_names else name
        table[heading] = format_column(queried_rows, name)
    table |= queries.extra_columns
    if queries.probabilities is not None:
        table[PROBABILITY_COLUMN] = queries.probabilities.tolist()
    table[HASH_COLUMN] = format_row_hashes(queried_rows)
    if any(map(is_retypable, set(label_names))):
        table[LABEL_KEY_COLUMN] = [LABEL_KEY_PREFIX + name for name in label_names]
    return table


def write_query_file(data: Dataset, queries: Queries, path: FilePath) -> None:
    """Write the annotation file in the table format that the extension of `path` names."""
    table = build_query_columns(data, queries)
    is_text = get_output_format(path, None, "csv", TABLE_FORMATS) in CSV_SEPARATORS

    def convert_cell(cell: Any) -> Cell:
        if cell is None or cell != cell:
            return "" if is_text or cell is None else None
        if isinstance(cell, float):
            return f"{cell:.4f}" if is_text else round(cell, 4)
        return str(cell) if is_text else cell

    columns = [list(map(convert_cell, cells)) for cells in table.values()]
    write_table(path, list(table), columns, {"answer": _ANSWER_CHOICES})


def read_annotations(
    path: FilePath, encoding: str = "utf-8", label_values: LabelValues = DEFAULT_LABEL_VALUES
) -> tuple[list[Annotation], int]:
    """Return the positive and negative annotations of a file in any table format, and the number of blank ones."""
    with open_table(path, make_header_predicate(*REQUIRED_COLUMNS), encoding, allow_short_rows=True) as table:
        annotations = list(parse_annotations(table, label_values))
    non_blank = [answer for answer in annotations if answer is not None]
    return non_blank, len(annotations) - len(non_blank)


def parse_annotations(csv_file: Table, label_values: LabelValues) -> Iterator[Annotation | None]:
    row_column, label_column, answer_column = map(csv_file.get_column_index, REQUIRED_COLUMNS)
    hash_column = csv_file.names.find_index(HASH_COLUMN)
    key_column = csv_file.names.find_index(LABEL_KEY_COLUMN)
    recorded_column = csv_file.names.find_index(RECORDED_COLUMN)
    audit_column = csv_file.names.find_index(AUDIT_KEY_COLUMN)
    for line, cells in csv_file.rows:
        state = label_values.parse_state(cells[answer_column])
        if state is None:
            raise csv_file.make_error(
                line,
                answer_column,
                f"{format_excerpt(cells[answer_column])} is not an answer; write yes or no, or nothing to skip it",
            )
        if state == UNKNOWN:
            yield None
            continue
        row_match = _ROW_NUMBER.fullmatch(normalise_text(cells[row_column]))
        if not row_match:
            raise csv_file.make_error(
                line, row_column, f"{format_excerpt(cells[row_column])} is not a row number; rows count from 1"
            )
        stated_hash = "" if hash_column is None else normalise_text(cells[hash_column])
        queried_label = "" if key_column is None else cells[key_column].lstrip().removeprefix(LABEL_KEY_PREFIX)
        label = unescape_formula(cells[label_column])
        recorded_state = None if recorded_column is None else DEFAULT_LABEL_VALUES.parse_state(cells[recorded_column])
        audit_key = "" if audit_column is None else normalise_text(cells[audit_column])
        yield Annotation(line, int(row_match[1]), label, state, stated_hash, queried_label, recorded_state, audit_key)
