"""Read predictions back: any output of `predict` or `infer`, or another program's scores."""

import io
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import orjson

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats import limits
from mlincomplete.formats.arff import read_arff_stream
from mlincomplete.formats.csv.fields import unescape_formula
from mlincomplete.formats.csv.numbers import NumberColumnParser
from mlincomplete.formats.extensions import get_file_format
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES, LabelValues
from mlincomplete.formats.streams import get_input_name, open_input
from mlincomplete.formats.table.base import Table, TableBlock
from mlincomplete.formats.table.cells import format_cell
from mlincomplete.formats.table.files import open_table_stream
from mlincomplete.formats.table.header import NameIndex
from mlincomplete.formats.table.provenance import (
    IMPUTED_COLUMN,
    NOT_LISTED,
    RESERVED_COLUMNS,
    SCORE_PREFIX,
    StateListParser,
    build_states,
)
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError

_REGENERATE_HINT = "write it again with `mlinc predict`"
_SCORE_PROBLEM = "a score is not a number from 0 to 1"
_JSON_KEYS = {"labels", "scores", "unknown", "imputed"}


@dataclass(frozen=True, eq=False)
class SavedPredictions:
    """Every array is (row_count, label_count).

    predicted: bool, or None in a file of scores alone.
    scores: None in an ARFF file, which has the input rows as `dataset` instead.
    imputed: bool, the cells that a model filled in the output of `infer`; None if all cells are predictions.
    extra_columns: the file's other columns as text, such as identifiers.
    """

    label_names: tuple[str, ...]
    predicted: Array | None
    scores: Array | None = None
    dataset: Dataset | None = None
    imputed: Array | None = None
    extra_columns: dict[str, list[str]] = field(default_factory=dict)


def read_predictions(
    path: str, get_label_names: Callable[[], Sequence[str]] = tuple, label_values: LabelValues = DEFAULT_LABEL_VALUES
) -> SavedPredictions:
    """Read JSON lines, a table or ARFF; the first bytes determine the format.

    get_label_names: gives the expected labels, whose columns hold the scores in a table without `score:` columns.
    """
    source = get_input_name(path)
    with open_input(path) as stream:
        first_byte = stream.peek(1).removeprefix(b"\xef\xbb\xbf").lstrip()[:1]
        if first_byte in (b"%", b"@"):
            return _convert_dataset(read_arff_stream(stream, path))
        if first_byte == b"{":
            return _read_json_lines(stream, source)
        with open_table_stream(stream, source, get_file_format(path), _has_score_heading) as table:
            return _TablePredictionReader(table, get_label_names, label_values).read()


def _has_score_heading(fields: Sequence[str]) -> bool:
    return any(heading.startswith(SCORE_PREFIX) for heading in fields)


def _convert_dataset(data: Dataset) -> SavedPredictions:
    states = data.completed_labels
    if data.imputed_labels is None and (states == UNKNOWN).any():
        raise DataError(f"{data.source} leaves labels as ?, so it is not a prediction; {_REGENERATE_HINT}")
    is_imputed = states != data.labels
    is_partial = data.imputed_labels is not None and not is_imputed.all()
    return SavedPredictions(data.label_names, states == POSITIVE, None, data, is_imputed if is_partial else None)


def _read_json_lines(stream: io.BufferedReader, source: str) -> SavedPredictions:
    """The first line determines the labels and the keys."""
    index_by_name: dict[str, int] = {}
    masks: dict[str, bytearray] = {}
    extra_columns: dict[str, list[str]] = {}
    scores = array("d")
    for line_number, line in _iter_lines(stream):
        try:
            row = orjson.loads(line)
            if not index_by_name:
                index_by_name = {name: index for index, name in enumerate(row["scores"].keys())}
                masks = {key: bytearray() for key in ("labels", "imputed") if key in row}
                extra_columns = {key: [] for key in row if key not in _JSON_KEYS}
            row_scores = list(map(row["scores"].__getitem__, index_by_name))
            for key, mask in masks.items():
                start = len(mask)
                mask += bytes(len(index_by_name))
                for name in row[key]:
                    mask[start + index_by_name[name]] = 1
            if not row_scores or len(row["scores"]) != len(row_scores) or (row.get("unknown") and "imputed" not in row):
                raise ValueError
        except ValueError, LookupError, TypeError, AttributeError:
            raise DataError(
                f'{source}, line {line_number}: expected JSON with "scores" for every label, and optionally "labels"; '
                f"{_REGENERATE_HINT}"
            ) from None
        try:
            if min(row_scores) < 0 or max(row_scores) > 1:
                raise TypeError
            scores.extend(row_scores)
        except TypeError:
            raise DataError(f"{source}, line {line_number}: {_SCORE_PROBLEM}; {_REGENERATE_HINT}") from None
        for key, cells in extra_columns.items():
            cells.append(format_cell(row.get(key)))
    shape = -1, len(index_by_name)
    predicted, imputed = (
        np.frombuffer(masks[key], np.bool_).reshape(shape) if key in masks else None for key in ("labels", "imputed")
    )
    return SavedPredictions(
        tuple(index_by_name), predicted, np.frombuffer(scores).reshape(shape), None, imputed, extra_columns
    )


def _iter_lines(stream: io.BufferedReader) -> Iterator[tuple[int, bytes]]:
    for line_number, line in enumerate(iter(lambda: stream.readline(limits.MAX_LINE_BYTES), b""), 1):
        if not line.isspace():
            yield line_number, line.removeprefix(b"\xef\xbb\xbf")


class _TablePredictionReader:
    def __init__(self, table: Table, get_label_names: Callable[[], Sequence[str]], label_values: LabelValues) -> None:
        self._table = table
        self._label_values = label_values
        self._number_parser = NumberColumnParser(table.separator, None if table.separator != "," else "point")
        self._provenance_parser = StateListParser()
        self._provenance_index = table.names.find_index(IMPUTED_COLUMN)
        headings = enumerate(table.header)
        scores = {name.removeprefix(SCORE_PREFIX): index for index, name in headings if name.startswith(SCORE_PREFIX)}
        labels = {name: index for name in scores if (index := table.names.find_index(name)) is not None}
        if labels:
            scores = {name: scores[name] for name in labels}
        elif not scores:
            scores = {name: index for name in get_label_names() if (index := table.names.find_index(name)) is not None}
        if not scores:
            raise DataError(
                f"{table.source} has no {SCORE_PREFIX}LABEL column, nor one named after a label; {_REGENERATE_HINT}"
            )
        self._names = tuple(scores)
        self._score_indices = list(scores.values())
        self._label_indices = list(labels.values())

    def read(self) -> SavedPredictions:
        used_indices = {*self._score_indices, *self._label_indices}
        extra_columns: dict[str, list[str]] = {
            name: []
            for index, name in enumerate(self._table.header)
            if name and name not in RESERVED_COLUMNS and index not in used_indices
        }
        parts = []
        for block in self._table.iter_blocks():
            parts.append(self._parse_block(block))
            for name, cells in extra_columns.items():
                fields = block.get_strings(self._table.get_column_index(name))
                cells += map(unescape_formula, map(str.strip, fields))
        if not parts:
            raise DataError(f"{self._table.source} has no rows; {_REGENERATE_HINT}")
        scores, states, imputed = map(np.concatenate, zip(*parts))
        has_provenance = self._provenance_index is not None
        predicted = states == POSITIVE if self._label_indices or has_provenance else None
        return SavedPredictions(
            self._names, predicted, scores, None, imputed if has_provenance else None, extra_columns
        )

    def _parse_block(self, block: TableBlock) -> tuple[Array, Array, Array]:
        """Return the scores, the label states and the mask of imputed cells."""
        scores = np.transpose(block.parse_numbers(self._number_parser, self._score_indices))
        self._reject_cells(block, ~((scores >= 0) & (scores <= 1)), self._score_indices, _SCORE_PROBLEM)
        if self._provenance_index is None:
            states = block.parse_labels(self._label_values, self._label_indices)
            self._reject_cells(block, states == UNKNOWN, self._label_indices, "the label is not 0 or 1")
            return scores, states, np.empty(0)
        # The provenance column has the imputed values, however the table spells its labels.
        entries = block.parse_column(self._provenance_parser.add_block, self._provenance_index)
        label_indices = NameIndex(self._names).find_indices(list(self._provenance_parser.names))
        states = build_states(entries, label_indices, scores.shape)
        return scores, states, states != NOT_LISTED

    def _reject_cells(self, block: TableBlock, is_invalid: Array, indices: Sequence[int], problem: str) -> None:
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0].tolist()
            raise self._table.make_error(block.line_numbers[row], indices[column], f"{problem}; {_REGENERATE_HINT}")
