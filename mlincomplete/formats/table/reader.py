"""Read a table as blocks of a Dataset.

A Dataset declares its nominal values and labels before its rows. So the first pass validates and parses the rows,
into a temporary file if there are several blocks, and later passes convert them to blocks.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
lazy import orjson

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.fields import format_excerpt
from mlincomplete.formats.csv.numbers import NumberColumnParser
from mlincomplete.formats.csv.tags import TagLists
from mlincomplete.formats.data_source import DataSource
from mlincomplete.formats.extensions import split_extension
from mlincomplete.formats.label_xml import LabelTree
from mlincomplete.formats.spool import Spool
from mlincomplete.formats.table.base import Table, TableBlock
from mlincomplete.formats.table.feature_parser import FeatureParser, TextCells
from mlincomplete.formats.table.files import open_table
from mlincomplete.formats.table.label_parser import LabelParser
from mlincomplete.formats.table.lazy_texts import LazyTexts
from mlincomplete.formats.table.roles import LabelSource, assign_column_roles, resolve_label_source
from mlincomplete.formats.text.normalisation import normalise_text
from mlincomplete.numerics.arrays import Array, iter_row_blocks
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, format_list, log

_TOTAL_ROW_NAMES = {"total", "totals", "grand total", "sum"}


@dataclass(eq=False)
class _ParsedBlock:
    arrays: list[Array]  # the features, the weights, then those of LabelParser
    text_cells: TextCells
    tags: TagLists
    texts: LazyTexts | None = None  # set once the text features are decoded

    def to_bytes(self) -> bytes:
        """Return one line of JSON, followed by the bytes of the arrays."""
        fields = [(index, list(texts)) for index, (texts, _) in self.text_cells.items()]
        arrays = [*self.arrays, *(indices for _, indices in self.text_cells.values())]
        header = orjson.dumps([[(array.dtype.str, array.shape) for array in arrays], fields, self.tags])
        return b"".join([header, b"\n", *(array.ravel().data for array in arrays)])

    @classmethod
    def from_bytes(cls, record: bytes) -> _ParsedBlock:
        offset = record.index(b"\n") + 1
        layouts, fields, tags = orjson.loads(record[:offset])
        arrays = []
        for dtype, shape in layouts:
            arrays.append(np.ndarray(shape, dtype, record, offset).copy())
            offset += arrays[-1].nbytes
        array_count = len(arrays) - len(fields)
        text_cells = {index: (texts, indices) for (index, texts), indices in zip(fields, arrays[array_count:])}
        return cls(arrays[:array_count], text_cells, tags)


class TableReader:
    """Validates the whole table on construction. `schema` is a Dataset with no rows."""

    def __init__(self, table: Table, source: DataSource, label_source: LabelSource) -> None:
        self.table = table
        self.source = source
        self._label_source = label_source
        self._spool = Spool()
        blocks = table.iter_blocks()
        if (first_block := next(blocks, None)) is None:
            raise DataError(f"{table.source} has no rows below its header")
        self.roles = assign_column_roles(table, first_block.get_row(0), label_source, source.table_options)
        self._unnamed_indices = [index for index, name in enumerate(self.roles.names) if not name]
        try:
            self._parse_blocks(chain([first_block], blocks), ())
            if code_indices := self._feature_parser.late_code_indices:
                self._parse_blocks(table.iter_blocks(), code_indices)
            self.schema = self._finalise_schema()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._spool.close()

    def _parse_blocks(self, blocks: Iterator[TableBlock], code_indices: Collection[int]) -> None:
        self.close()
        self._spool = Spool()
        self.number_parser = NumberColumnParser(self.table.separator, self.source.table_options.decimal)
        self._feature_parser = FeatureParser(self.roles, self.number_parser, code_indices)
        self.label_parser = LabelParser(self.table, self.roles, self._label_source, self.source)
        for block, next_block in pairwise(chain(blocks, [None])):
            assert block is not None
            if next_block is not None:
                self._spool.add_block(self._parse_block(block).to_bytes())
                continue
            if self.table.may_have_totals:
                _reject_totals_row(block)
            self._last_block = self._parse_block(block)

    def _parse_block(self, block: TableBlock) -> _ParsedBlock:
        for index in self._unnamed_indices:
            _require_empty(block, index)
        features, text_cells = self._feature_parser.add_block(block)
        label_arrays, tags = self.label_parser.add_block(block)
        return _ParsedBlock([features, self._parse_weights(block), *label_arrays], text_cells, tags)

    def _parse_weights(self, block: TableBlock) -> Array:
        if (index := self.roles.weight) is None:
            return np.empty(0)
        weights = block.parse_numbers(self.number_parser, [index])[0]
        if (is_invalid := (weights < 0) | np.isinf(weights)).any():
            line = block.line_numbers[int(is_invalid.argmax())]
            raise self.table.make_error(line, index, "a row's weight must be 0 or more, or empty for 1")
        return np.nan_to_num(weights, nan=1)

    def _finalise_schema(self) -> Dataset:
        source = self.table.source
        columns = self._feature_parser.finalise_columns()
        self.label_parser.finalise_labels()
        names = self.label_parser.names
        if conflicts := sorted(set(names).intersection(column.name for column in columns)):
            raise DataError(f"{source} has {format_list(conflicts)} both as a tag and as a column; rename the column")
        if names:
            log.info("%s: %s, named by %s.", source, format_count(len(names), "label"), self._label_source.name)
        relation = os.path.basename(split_extension(self.source.path)[0])
        labels = np.empty((0, len(names)), np.int8)
        return Dataset(
            columns,
            np.empty((0, len(columns))),
            names,
            labels,
            weights=None if self.roles.weight is None else np.empty(0),
            texts={column.name: np.empty(0, object) for column in columns if column.kind == "string"},
            parents=(self._label_source.tree or LabelTree(names)).select_labels(names).parents,
            relation="data" if relation in ("", "-") else relation,
            source=source,
            imputed_labels=labels if self.label_parser.has_imputed else None,
        )

    def iter_blocks(self) -> Iterator[Dataset]:
        for block in chain(map(_ParsedBlock.from_bytes, self._spool), [self._last_block]):
            for rows in iter_row_blocks(len(block.arrays[0]), len(self.schema.label_names)):
                yield self._build_dataset(block, rows)

    def read(self) -> Dataset:
        if next(iter(self._spool), None) is None:  # a single block needs no copy
            return self._build_dataset(self._last_block, slice(0, len(self._last_block.arrays[0])))
        return collect_blocks(self.iter_blocks())

    def _build_dataset(self, block: _ParsedBlock, rows: slice) -> Dataset:
        features, weights, *label_arrays = block.arrays
        if block.texts is None:
            block.texts = self._feature_parser.decode_texts(self.schema.columns, features, block.text_cells)
        labels, imputed_labels = self.label_parser.build_labels(label_arrays, block.tags, rows)
        return replace(
            self.schema,
            features=features[rows],
            labels=labels,
            imputed_labels=imputed_labels,
            weights=None if self.roles.weight is None else weights[rows],
            texts=block.texts.select_rows(rows),
        )


def _require_empty(block: TableBlock, index: int) -> None:
    for line, field in zip(block.line_numbers, block.get_strings(index)):
        if field.strip():
            raise block.table.make_error(
                line, index, f"the column holds {format_excerpt(field)} but has no name; name it in one header row"
            )


def _reject_totals_row(last_block: TableBlock) -> None:
    fields = last_block.get_row(-1)
    index = next((index for index, field in enumerate(fields) if field.strip()), 0)
    if normalise_text(fields[index]).rstrip(":") in _TOTAL_ROW_NAMES:
        raise last_block.table.make_error(
            last_block.line_numbers[-1], index, "the last row holds totals; remove it, or move it up if it is data"
        )


@contextmanager
def open_table_reader(
    source: DataSource, format: str, model_labels: Sequence[str] | None, own_labels: bool
) -> Iterator[TableReader]:
    """The arguments are those of `open_data`."""
    label_source = resolve_label_source(source, model_labels, own_labels)
    options = source.table_options
    is_header = label_source.make_header_predicate()
    with (
        open_table(source.path, is_header, options.encoding or "utf-8", format=format, sheet=options.sheet) as table,
        closing(TableReader(table, source, label_source)) as reader,
    ):
        yield reader


def read_table(table: Table, source: DataSource, model_labels: Sequence[str] | None = None) -> Dataset:
    """Read a table that is already in memory, with the options of `source`."""
    with closing(TableReader(table, source, resolve_label_source(source, model_labels, False))) as reader:
        return reader.read().trust_imputed() if source.trust_imputed else reader.read()
