"""Format the rows of a Dataset as CSV or TSV: the features, the labels as 1, 0 and ?, then the reserved columns."""

from dataclasses import replace
from itertools import chain, repeat

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.csv.fields import escape_formula, format_csv_field
from mlincomplete.formats.table.cells import format_scores
from mlincomplete.formats.table.column_parsers import get_iso_pattern
from mlincomplete.formats.table.provenance import format_states
from mlincomplete.formats.text.buffers import StringPool
from mlincomplete.formats.text.value_formatter import ValueFormatter, format_label_rows
from mlincomplete.numerics.arrays import Array, to_dense

_MINUS_INFINITY = escape_formula("-Infinity").encode()


def _with_iso_dates(column: Column) -> Column:
    return replace(column, date_format=get_iso_pattern(column.date_format)) if column.kind == "date" else column


class CsvRowFormatter:
    def __init__(self, schema: Dataset, separator: str) -> None:
        self._schema = schema
        self._separator = separator.encode()
        self._value_formatter = ValueFormatter(list(map(_with_iso_dates, schema.columns)), format_csv_field)
        self._is_numeric = np.array([column.kind == "numeric" for column in schema.columns], bool)

    def format_block(self, block: Dataset, scores: Array | None = None) -> bytes:
        """`block` has at least one row. scores: (row_count, score_count)."""
        states = block.completed_labels
        parts = [format_label_rows(states)]
        if self._schema.weights is not None:
            weights = [1.0] * len(block) if block.weights is None else block.weights.tolist()
            parts.append([repr(weight).removesuffix(".0").encode() for weight in weights])
        if scores is not None:
            parts.append(format_scores(scores)[2:-2].split(b"],["))
        if self._separator != b",":
            parts = [[line.replace(b",", self._separator) for line in lines] for lines in parts]
        if self._schema.imputed_labels is not None:
            cells = format_states(block.label_names, states, states != block.labels)
            parts.append([format_csv_field(cell).encode(errors="replace") for cell in cells])
        lines = map(self._separator.join, zip(*parts))
        return b"".join(chain.from_iterable(zip(self._format_features(block), lines, repeat(b"\n"))))

    def _format_features(self, block: Dataset) -> list[bytes]:
        """Return the features of each row, with a separator after every field."""
        values = to_dense(block.features)
        pool = StringPool()
        starts = np.full(values.shape, pool.add_string(b"0"))
        lengths = np.ones(values.shape, np.intp)
        needs_formatting = ~self._is_numeric | (values != 0)  # numeric zeros share one pool entry
        rows, columns = np.divmod(np.flatnonzero(needs_formatting), max(1, values.shape[1]))
        if len(rows):
            starts[needs_formatting], lengths[needs_formatting] = self._value_formatter.format_values(
                pool, block, rows, columns, values[needs_formatting]
            )
        if (is_minus_infinity := values == -np.inf).any():
            starts[is_minus_infinity] = pool.add_string(_MINUS_INFINITY)
            lengths[is_minus_infinity] = len(_MINUS_INFINITY)
        text = pool.join_spans(starts.ravel(), lengths.ravel(), np.frombuffer(self._separator, np.uint8))
        ends = (lengths + 1).sum(axis=1).cumsum().tolist()
        return [text[start:end] for start, end in zip([0, *ends], ends)]
