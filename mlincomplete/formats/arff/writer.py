"""Writing a Dataset as ARFF."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.formats.arff import metadata_comments
from mlincomplete.formats.arff.header_parser import format_declaration, make_label_column
from mlincomplete.formats.arff.meka import replace_label_count
from mlincomplete.formats.arff.mulan import MulanChecker
from mlincomplete.formats.arff.provenance import (
    IMPUTED_OFFSET,
    Provenance,
    add_relation_suffix,
    encode_cells,
    format_cell_tokens,
)
from mlincomplete.formats.arff.quoting import quote_value
from mlincomplete.formats.label_xml import LabelTree, prepare_sidecar_path, write_label_xml
from mlincomplete.formats.streams import FilePath, open_output
from mlincomplete.formats.text.buffers import COMMA, NEWLINE, SPACE, StringPool
from mlincomplete.formats.text.value_formatter import ValueFormatter, format_label_rows
from mlincomplete.numerics.arrays import UNKNOWN, Array, is_sparse, iter_row_blocks, to_dense
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import format_parameter

_MAX_BLOCK_CELLS = 1 << 16


@dataclass(frozen=True)
class ArffOutput:
    """An ARFF file whose header is written."""

    stream: BinaryIO
    provenance: Provenance
    mulan_checker: MulanChecker

    def add_labels(self, codes: Array) -> None:
        """Check the cell codes, int8 (rows, labels), of rows that are about to be written."""
        if self.provenance is Provenance.NONE and (codes >= IMPUTED_OFFSET).any():
            raise ValueError("rows have imputed cells, but the header was written without provenance")
        self.mulan_checker.add_rows(codes)


class ArffWriter:
    """Appends rows to an ARFF file. Create it with `create_arff`."""

    def __init__(self, output: ArffOutput, schema: Dataset, sparse: bool, labels_first: bool) -> None:
        self._output = output
        self._omitted_code = IMPUTED_OFFSET if output.provenance is Provenance.QUOTED_OR_OMITTED else 0
        self._sparse = sparse
        self._labels_first = labels_first
        self._formatter = ValueFormatter(schema.columns, quote_value)
        self._string_indices = np.flatnonzero([column.kind == "string" for column in schema.columns])
        attribute_count = len(schema.columns) + len(schema.label_names)
        self._pool = StringPool()
        self._token_spans = self._pool.add_strings(format_cell_tokens())
        self._index_spans = self._pool.add_strings([b"%d" % index for index in range(attribute_count if sparse else 0)])

    def write(self, dataset: Dataset) -> None:
        """Append the rows of `dataset`, which must have the columns and labels of the schema."""
        cells_per_row = len(dataset.columns) + len(dataset.label_names) // 8
        if self._sparse and is_sparse(dataset.features):
            cells_per_row = (
                dataset.features.nnz // max(1, len(dataset)) + len(dataset.label_names) // 8 + len(self._string_indices)
            )
        for row_indices in iter_row_blocks(len(dataset), cells_per_row + 1, _MAX_BLOCK_CELLS):
            block = dataset.take(row_indices)
            codes = encode_cells(block.labels, block.imputed_labels)
            self._output.add_labels(codes)
            lines = self._format_sparse_lines(block, codes) if self._sparse else self._format_dense_lines(block, codes)
            if block.weights is not None:
                weights = block.weights.tolist()
                lines = [line if weight == 1 else b"%s,{%r}" % (line, weight) for line, weight in zip(lines, weights)]
            self._output.stream.write(b"\n".join([*lines, b""]))

    def _format_dense_lines(self, block: Dataset, codes: Array) -> list[bytes]:
        if block.imputed_labels is None:
            labels = format_label_rows(codes)
        else:
            labels = self._pool.join_rows(*(part.take(codes + 1) for part in self._token_spans))
        if not block.columns:
            return labels
        values = to_dense(block.features)
        pool = StringPool()
        row_indices, column_indices = np.indices(values.shape).reshape(2, -1)
        starts, lengths = self._formatter.format_values(pool, block, row_indices, column_indices, values.ravel())
        features = pool.join_rows(starts.reshape(values.shape), lengths.reshape(values.shape))
        return list(map(b",".join, zip(labels, features) if self._labels_first else zip(features, labels)))

    def _format_sparse_lines(self, block: Dataset, codes: Array) -> list[bytes]:
        row_indices, column_indices, values = self._find_feature_cells(block)
        feature_count = len(block.columns)
        label_count = len(block.label_names)
        label_row_indices, label_indices = np.divmod(np.flatnonzero(codes != self._omitted_code), label_count)
        token_indices = codes[label_row_indices, label_indices] + 1
        pool = self._pool.copy()
        feature_spans = self._formatter.format_values(pool, block, row_indices, column_indices, values)
        cell_spans = [np.append(part, tokens[token_indices]) for part, tokens in zip(feature_spans, self._token_spans)]
        row_indices = np.concatenate([row_indices, label_row_indices])
        attribute_indices = np.concatenate([column_indices, feature_count + label_indices])
        if self._labels_first:
            attribute_indices = (attribute_indices + label_count) % (feature_count + label_count)
        order = (row_indices << 32 | attribute_indices).argsort(stable=True)
        starts, lengths = (
            np.column_stack([index_part[attribute_indices[order]], value_part[order]]).ravel()
            for index_part, value_part in zip(self._index_spans, cell_spans)
        )
        cell_counts = np.bincount(row_indices, minlength=len(block))
        separators = np.tile(np.array([SPACE, COMMA], np.uint8), len(order))
        separators[2 * cell_counts.cumsum()[cell_counts > 0] - 1] = NEWLINE
        bodies = iter(pool.join_spans(starts, lengths, separators).split(b"\n"))
        return [b"{%s}" % next(bodies) if count else b"{}" for count in cell_counts.tolist()]

    def _find_feature_cells(self, block: Dataset) -> tuple[Array, Array, Array]:
        """Return the row index, column index and value of every nonzero cell and every string cell."""
        features = block.features
        if is_sparse(features):
            if not features.has_canonical_format:
                features = features.copy()
                features.sum_duplicates()
            is_nonzero = features.data != 0
            row_indices: Array = np.repeat(np.arange(len(block)), np.diff(features.indptr))[is_nonzero]
            column_indices: Array = features.indices[is_nonzero]
            values = features.data[is_nonzero]
        else:
            row_indices, column_indices = np.divmod(np.flatnonzero(features != 0), max(1, features.shape[1]))
            values = features[row_indices, column_indices]
        string_row_indices = np.repeat(np.arange(len(block)), len(self._string_indices))
        return (
            np.concatenate([row_indices, string_row_indices]),
            np.concatenate([column_indices, np.tile(self._string_indices, len(block))]),
            np.concatenate([values, np.zeros(len(string_row_indices))]),
        )


@contextmanager
def open_arff_output(
    path: FilePath, metadata: metadata_comments.FileMetadata, header: bytes, label_columns: Sequence[Column]
) -> Iterator[ArffOutput]:
    """Write the metadata comment and `header`, yield for the rows, then write the end marker and the XML.

    An exception omits the end marker, so that the reader of a pipe fails too.
    """
    if not metadata.labels.names:
        raise DataError(
            "there is no label column to write; "
            f"name the labels with {format_parameter('xml')} or {format_parameter('labels')}"
        )
    newline = b"\r\n" if header.endswith(b"\r\n") else b"\n"
    xml_path = prepare_sidecar_path(path, metadata.labels)
    mulan_checker = MulanChecker(path, metadata.labels, label_columns)
    with open_output(path) as stream:
        stream.write(metadata.format_comment() + newline + header)
        yield ArffOutput(stream, metadata.provenance, mulan_checker)
        stream.write(metadata_comments.END_MARKER + newline)
        if xml_path:
            write_label_xml(metadata.labels, xml_path)
    mulan_checker.log_notes()


@contextmanager
def create_arff(
    path: FilePath,
    schema: Dataset,
    sparse: bool | None = None,
    meka: bool = False,
    comments: Sequence[bytes] = (),
) -> Iterator[ArffWriter]:
    """Create a file with the columns and labels of `schema`. The rows of `schema` are not written.

    Rows may have imputed cells only if `schema.imputed_labels` is not None.

    sparse: write sparse rows; by default, if the features of `schema` are sparse.
    meka: put the labels first, and `-C` in the relation name.
    comments: complete lines to write before `@relation`.
    """
    labels = [make_label_column(name) for name in schema.label_names]
    columns = [*labels, *schema.columns] if meka else [*schema.columns, *labels]
    for name, count in Counter(column.name for column in columns).most_common(1):
        if count > 1:
            raise DataError(f"{schema.source} has two columns named {name!r}; rename one")
    provenance = Provenance.NONE if schema.imputed_labels is None else Provenance.QUOTED
    if provenance is Provenance.QUOTED and len(schema) and (schema.labels == UNKNOWN).all():
        provenance = Provenance.QUOTED_OR_OMITTED
    relation = add_relation_suffix(replace_label_count(schema.relation, len(labels) if meka else None), provenance)
    header = "\n".join([f"@relation {quote_value(relation)}", "", *map(format_declaration, columns), "", "@data\n"])
    metadata = metadata_comments.FileMetadata(
        LabelTree(schema.label_names, schema.parents).select_labels(schema.label_names), provenance
    )
    with open_arff_output(path, metadata, b"".join(comments) + header.encode(errors="replace"), labels) as output:
        yield ArffWriter(output, schema, is_sparse(schema.features) if sparse is None else sparse, meka)


def write_arff(dataset: Dataset, path: FilePath, sparse: bool | None = None, meka: bool = False) -> None:
    """Write the whole data set. The arguments are those of `create_arff`."""
    with create_arff(path, dataset, sparse, meka) as writer:
        writer.write(dataset)
