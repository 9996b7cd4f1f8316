"""One interface for writing a data set in any format, and for writing a file back with new labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import filterfalse
from typing import Literal

import numpy as np

from mlincomplete.dataset.builder import collect_blocks
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.arff import ArffBlock, ArffReader, create_arff, rewrite_arff
from mlincomplete.formats.extensions import TABLE_FORMATS, get_output_format
from mlincomplete.formats.readers import DataBlock, DataReader
from mlincomplete.formats.streams import FilePath, check_writable, defer_replacements
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_list
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.formats.table.dataset_writer import write_table_dataset
lazy from mlincomplete.formats.table.files import require_extra
lazy from mlincomplete.formats.table.reader import TableReader
lazy from mlincomplete.formats.table.rewriter import build_edits, rewrite_table, write_table_subset

_BLOCK_LINES = 4096
_DEFAULT_FORMATS = {"csv": "csv", "tsv": "tsv", "xlsx": "csv", "parquet": "csv"}  # by input format; otherwise ARFF

type _BlockWriter = Callable[[DataBlock, Array, Array | None, Array | None], None]


def write_data(data: Dataset, path: FilePath, format: str | None = None, sparse: bool | None = None) -> None:
    """Write `data` with its provenance. format: one of `extensions.OUTPUT_FORMATS`; by default, by extension."""
    write_blocks(data, [data], path, format, sparse)


def write_blocks(
    schema: Dataset,
    blocks: Iterable[Dataset],
    path: FilePath,
    format: str | None = None,
    sparse: bool | None = None,
    comments: Sequence[bytes] = (),
) -> None:
    """As `write_data`. `schema` has `weights` and `imputed_labels` if any of the `blocks` has.

    comments: complete lines for the header of an ARFF file.
    """
    output_format = get_output_format(path, format)
    check_sparse_output(output_format, sparse)
    if output_format in TABLE_FORMATS:
        write_table_dataset(path, output_format, schema, blocks)
        return
    with create_arff(path, schema, sparse, output_format == "meka", comments) as writer:
        for block in blocks:
            writer.write(block)


def check_sparse_output(output_format: str, sparse: bool | None) -> None:
    if sparse and output_format in TABLE_FORMATS:
        raise UsageError(f"a table cannot be sparse; remove {format_parameter('sparse')}, or write ARFF")


class DataRewriter:
    """Create it with `rewrite_data`."""

    def __init__(self, reader: DataReader, write_block: _BlockWriter) -> None:
        self._reader = reader
        self._write_block = write_block

    def write(
        self, block: DataBlock, labels: Array, imputed_labels: Array | None = None, scores: Array | None = None
    ) -> None:
        """Write the reader's next block. Every array is (row_count, label_count), in the order of `label_names`.

        labels: int8, the observed cells.
        imputed_labels: int8, a model's output for cells that are unknown in `labels`. By default, the file's.
        scores: probabilities, which a table stores as `score:` columns.
        """
        self._write_block(block, labels, imputed_labels, scores)

    def write_all_rows(self, labels: Array, imputed_labels: Array | None = None, scores: Array | None = None) -> None:
        """As `write`, for all rows of a replayable reader."""
        start = 0
        for block in self._reader.iter_blocks():
            rows = slice(start, start := start + len(block))
            self.write(
                block, labels[rows], *(None if part is None else part[rows] for part in (imputed_labels, scores))
            )


class _BlockCollector:
    """Collects the blocks with their new labels: the file's own labels, then those that it lacks."""

    def __init__(self, reader: DataReader, label_names: Sequence[str], keeps_features: bool) -> None:
        schema = reader.schema
        added_names = list(filterfalse(set(schema.label_names).__contains__, label_names))
        if conflicts := sorted(set(added_names).intersection(column.name for column in schema.columns)):
            raise DataError(
                f"{reader.name} has {format_list(conflicts)} as a feature; add it to the labels, or rename it"
            )
        self._names = (*schema.label_names, *added_names)
        index_by_name = {name: index for index, name in enumerate(self._names)}
        self._indices = [index_by_name[name] for name in label_names]
        self._trust_imputed = reader.source.trust_imputed
        self._keeps_features = keeps_features
        self.blocks: list[Dataset] = []
        self.scores: list[Array] = []

    def add_block(self, block: DataBlock, labels: Array, imputed_labels: Array | None, scores: Array | None) -> None:
        data = block.stored_data
        observed = data.select_labels(self._names).copy()
        imputed = np.where(observed == UNKNOWN, data.trust_imputed().select_labels(self._names), np.int8(UNKNOWN))
        old_imputed = imputed[:, self._indices]
        if imputed_labels is None:
            imputed_labels = np.full_like(old_imputed, UNKNOWN) if self._trust_imputed else old_imputed
        if self._trust_imputed:  # trust lasts for one command, so an unchanged cell keeps its provenance
            is_unchanged = (labels == old_imputed) & (labels != UNKNOWN)
            imputed_labels = np.where(is_unchanged, old_imputed, imputed_labels)
            labels = np.where(is_unchanged, UNKNOWN, labels)
        observed[:, self._indices] = labels
        imputed[:, self._indices] = np.where(labels == UNKNOWN, imputed_labels, UNKNOWN)
        if not self._keeps_features:
            data = replace(data, columns=(), features=np.empty((len(data), 0)), texts={})
        self.blocks.append(replace(data, label_names=self._names, labels=observed, imputed_labels=imputed))
        if scores is not None:
            self.scores.append(scores)


def get_rewrite_format(reader: DataReader, path: FilePath, format: str | None = None) -> str:
    """Return the output format. Without an extension it is that of text input, and CSV for a binary table."""
    return get_output_format(path, format, _DEFAULT_FORMATS.get(reader.format, "arff"))


@contextmanager
def rewrite_data(
    reader: DataReader,
    path: FilePath,
    label_names: Sequence[str] | None = None,
    parents: Mapping[str, str] | None = None,
    format: str | None = None,
    imputed: bool | Literal["all"] = False,
) -> Iterator[DataRewriter]:
    """Write the file of `reader` with new labels, and everything else unchanged. Every block must be written.

    label_names: the labels that will be given, by default the file's. Those that the file lacks are appended,
        and its other labels stay as they are.
    parents: a label hierarchy to merge into the file's.
    imputed: whether new imputed cells will be given; "all" if none of the cells given is observed.
    """
    output_format = get_rewrite_format(reader, path, format)
    native = reader.native
    if isinstance(native, ArffReader) and output_format == "arff":

        def write_arff_block(block: DataBlock, labels: Array, imputed_labels: Array | None, _: Array | None) -> None:
            assert isinstance(block.native, ArffBlock)
            rewriter.write(block.native, labels, imputed_labels)

        extent: Literal["some", "all"] | None = "all" if imputed == "all" else "some" if imputed else None
        with rewrite_arff(path, native.header, label_names, parents, extent) as rewriter:
            yield DataRewriter(reader, write_arff_block)
        return
    _check_output(path, output_format)
    label_names = reader.schema.label_names if label_names is None else label_names
    table_reader = _get_table_reader(reader, output_format)
    collector = _BlockCollector(reader, label_names, keeps_features=table_reader is None)
    yield DataRewriter(reader, collector.add_block)
    data = collect_blocks(collector.blocks)
    scores = np.concatenate(collector.scores) if collector.scores else None
    if table_reader:
        rewrite_table(table_reader, path, output_format, build_edits(table_reader, data, label_names, scores))
        return
    data = replace(data, parents={**data.parents, **(parents or {})})
    if not imputed and (data.completed_labels == data.labels).all():
        data = replace(data, imputed_labels=None)
    if output_format in TABLE_FORMATS:
        write_table_dataset(path, output_format, data, [data], label_names, scores)
    else:
        write_data(data, path, output_format)


def write_row_subsets(reader: DataReader, subsets: Sequence[tuple[FilePath, Array]]) -> None:
    """For each (path, row_indices), write those rows of a replayable `reader` unchanged, in that order.

    No file is replaced until all are written.
    """
    formats = [get_rewrite_format(reader, path) for path, _ in subsets]
    for (path, _), output_format in zip(subsets, formats):
        _check_output(path, output_format)
    with defer_replacements():
        for (path, row_indices), output_format in zip(subsets, formats):
            if isinstance(reader.native, ArffReader) and output_format == "arff":
                _write_arff_subset(reader.native, path, row_indices)
            elif table_reader := _get_table_reader(reader, output_format):
                write_table_subset(table_reader, path, output_format, row_indices)
            else:
                data = reader.read_stored()
                write_data(data.take(row_indices), path, output_format)


def _write_arff_subset(reader: ArffReader, path: FilePath, row_indices: Array) -> None:
    lines = [line for block in reader.iter_blocks() for line in block.get_lines()]
    with rewrite_arff(path, reader.header) as rewriter:
        for start in range(0, len(row_indices), _BLOCK_LINES):
            rewriter.write_lines(lines[row] for row in row_indices[start : start + _BLOCK_LINES].tolist())


def _get_table_reader(reader: DataReader, output_format: str) -> TableReader | None:
    """Return the reader of the table, if both the input and the output are tables."""
    return reader.native if output_format in TABLE_FORMATS and isinstance(reader.native, TableReader) else None


def _check_output(path: FilePath, output_format: str) -> None:
    check_writable(path)
    if output_format in TABLE_FORMATS:
        require_extra(output_format)
