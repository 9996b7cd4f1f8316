"""Write labels and scores a block of rows at a time."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from mlincomplete.formats.csv.fields import format_column, format_csv_field, format_csv_line
from mlincomplete.formats.csv.output import open_table_output
from mlincomplete.formats.extensions import CSV_SEPARATORS
from mlincomplete.formats.readers import DataBlock, DataReader
from mlincomplete.formats.streams import open_output
from mlincomplete.formats.table.cells import format_scores, round_scores
from mlincomplete.formats.table.provenance import SCORE_PREFIX
from mlincomplete.formats.text.value_formatter import format_label_rows
from mlincomplete.formats.writers import rewrite_data
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, iter_row_blocks
lazy from mlincomplete.formats.table.dataset_writer import LABEL_CELLS, build_feature_cells
lazy from mlincomplete.formats.table.files import require_extra, write_table

# Arguments: an input block, its int8 labels and its scores, both (row_count, label_count).
type PredictionWriter = Callable[[DataBlock, Array, Array], None]
_BLOCK_CELLS = 1 << 16


@contextmanager
def open_predictions(
    path: str,
    format: str,
    reader: DataReader,
    label_names: Sequence[str],
    parents: Mapping[str, str],
    identifiers: Collection[str] = (),
    lists_unknown: bool = False,
) -> Iterator[PredictionWriter]:
    """Yield a function that writes one block. format: jsonl, arff, or a table format.

    identifiers: input columns to copy to a table.
    lists_unknown: whether JSON lines have the keys "unknown" and "imputed".
    """
    columns = {column.name: index for index, column in enumerate(reader.schema.columns) if column.name in identifiers}
    header = [*columns, *label_names, *(SCORE_PREFIX + name for name in label_names)]
    if format == "arff":
        with rewrite_data(reader, path, label_names, parents, format, imputed="all") as rewriter:
            yield lambda block, labels, scores: rewriter.write(block, np.full_like(labels, UNKNOWN), labels)
    elif format == "jsonl":
        with _open_json_lines(path, label_names, lists_unknown) as write_block:
            yield write_block
    elif format in CSV_SEPARATORS:
        with _open_csv(path, CSV_SEPARATORS[format], header, list(columns)) as write_block:
            yield write_block
    else:
        require_extra(format)
        blocks = []
        yield lambda block, labels, scores: blocks.append(
            [
                *(build_feature_cells(block.data, index) for index in columns.values()),
                *LABEL_CELLS[labels.T],
                *round_scores(scores.T),
            ]
        )
        write_table(path, header, list(map(np.concatenate, zip(*blocks))), format=format)


@contextmanager
def _open_json_lines(path: str, label_names: Sequence[str], lists_unknown: bool) -> Iterator[PredictionWriter]:
    formatter = JsonLinesFormatter(label_names, lists_unknown)

    def write_block(block: DataBlock, labels: Array, scores: Array) -> None:
        observed = block.stored_data.select_labels(label_names) if lists_unknown else labels
        for rows in iter_row_blocks(len(labels), labels.shape[1], _BLOCK_CELLS):
            stream.write(formatter(labels[rows], scores[rows], labels[rows] != observed[rows]))

    with open_output(path) as stream:
        yield write_block


@contextmanager
def _open_csv(path: str, separator: str, header: list[str], identifiers: list[str]) -> Iterator[PredictionWriter]:
    delimiter = separator.encode()

    def write_block(block: DataBlock, labels: Array, scores: Array) -> None:
        columns = [
            [format_csv_field(cell).encode() for cell in format_column(block.data, name)] for name in identifiers
        ]
        for rows in iter_row_blocks(len(labels), labels.shape[1], _BLOCK_CELLS):
            numbers = zip(format_label_rows(labels[rows]), format_scores(scores[rows])[2:-2].split(b"],["))
            ends = [b",".join(pair).replace(b",", delimiter) for pair in numbers]
            stream.write(b"\n".join([*map(delimiter.join, zip(*(cells[rows] for cells in columns), ends)), b""]))

    with open_table_output(path) as stream:
        stream.write(format_csv_line(header, separator).encode())
        yield write_block


class JsonLinesFormatter:
    def __init__(self, label_names: Sequence[str], lists_unknown: bool) -> None:
        quoted_names = [json.dumps(name).encode() for name in label_names]
        self.names = np.array(quoted_names, object)
        self.lists_unknown = lists_unknown
        scores = b", ".join(name.replace(b"%", b"%%") + b": %s" for name in quoted_names)
        self.line_template = (
            b'{"labels": [%s], "scores": {'
            + scores
            + b"}"
            + b', "unknown": [%s], "imputed": [%s]' * lists_unknown
            + b"}\n"
        )

    def __call__(self, labels: Array, scores: Array, is_imputed: Array | None = None) -> bytes:
        """Every array is (row_count, label_count)."""
        numbers = format_scores(scores.ravel())[1:-1].split(b",")
        label_count = len(self.names)
        positive = self._format_label_lists(labels == POSITIVE)
        ends: list[tuple[bytes, ...]] = [()] * len(labels)
        if self.lists_unknown:
            masks = labels == UNKNOWN, np.zeros(labels.shape, bool) if is_imputed is None else is_imputed
            ends = list(zip(*map(self._format_label_lists, masks)))
        rows = zip(positive, range(0, len(numbers), label_count), ends)
        return b"".join(
            [
                self.line_template % (predicted, *numbers[start : start + label_count], *end)
                for predicted, start, end in rows
            ]
        )

    def _format_label_lists(self, mask: Array) -> list[bytes]:
        """Return the joined names of the True labels in each row of `mask`, bool (row_count, label_count)."""
        names = self.names[np.flatnonzero(mask) % mask.shape[1]].tolist()
        ends = mask.sum(axis=1).cumsum().tolist()
        return [b", ".join(names[start:end]) for start, end in zip([0, *ends], ends)]
