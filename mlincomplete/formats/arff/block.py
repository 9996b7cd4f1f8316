"""Consecutive rows of an ARFF file."""

from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.arff.header import ArffHeader
from mlincomplete.formats.arff.provenance import IMPUTED_OFFSET, Provenance, get_states, mark_imputed
from mlincomplete.formats.arff.rows import find_row_spans
from mlincomplete.formats.arff.values import STRING
from mlincomplete.formats.text.buffers import ByteBuffer
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, stack_rows

type _CellSpans = tuple[Array, Array, Array]  # starts, ends and attribute indices, as ValueDecoder takes them


class ArffBlock:
    """Complete lines of text. `labels` and `data` are decoded on first use."""

    def __init__(self, header: ArffHeader, text: bytes) -> None:
        self.header = header
        self.buffer = ByteBuffer(text)
        self.row_spans = find_row_spans(self.buffer, header.attribute_count)

    def __len__(self) -> int:
        return len(self.row_spans.line_ends)

    def validate_cells(self) -> None:
        """Decode every cell, without importing scipy. Raise ArffSyntaxError if one is invalid."""
        _ = self._dense_features, self._sparse_features, self.text_codes, self._texts

    def get_lines(self) -> list[bytes]:
        """Return each row's line verbatim, with its line terminator."""
        return self.buffer.get_slices(self.row_spans.line_starts, self.row_spans.line_ends)

    def count_missing_features(self) -> int:
        """Return the number of feature cells that are `?`."""
        nan_count = np.count_nonzero(np.isnan(self._dense_features)) + np.isnan(self._sparse_features[0]).sum()
        return int(nan_count) + sum(strings.tolist().count(None) for strings in self._texts.values())

    @cached_property
    def data(self) -> Dataset:
        header = self.header
        return Dataset(
            header.columns,
            self._build_features(),
            header.label_names,
            self.labels,
            self.row_spans.weights,
            self._texts,
            header.parents,
            header.relation,
            header.source,
            imputed_labels=self.imputed_labels,
        )

    @cached_property
    def labels(self) -> Array:
        """int8 (rows, labels): the observed cells, as in Dataset."""
        codes = self.cell_codes
        if self.header.trust_imputed:
            return get_states(codes)
        return np.where(codes >= IMPUTED_OFFSET, np.int8(UNKNOWN), codes) if self.header.has_imputed else codes

    @cached_property
    def imputed_labels(self) -> Array | None:
        """As in Dataset. It is None for all blocks of a file or for none."""
        if self.header.trust_imputed or not self.header.has_imputed:
            return None
        return np.maximum(self.cell_codes - IMPUTED_OFFSET, UNKNOWN)

    @cached_property
    def cell_codes(self) -> Array:
        """int8 (rows, labels): each cell's state and provenance, as defined in `provenance`."""
        if self.header.provenance is Provenance.NONE:
            return get_states(self.text_codes)
        return mark_imputed(self.text_codes) if self.header.provenance is Provenance.ALL else self.text_codes

    @cached_property
    def text_codes(self) -> Array:
        """int8 (rows, labels): the cell codes if double quotes mark imputed cells, whether or not they do."""
        header = self.header
        sparse = self.row_spans.sparse
        decode_cells = header.label_codec.decode_cells
        dense_codes = decode_cells(self.buffer, *self._get_dense_spans(header.label_attribute_indices))
        if not len(sparse.row_indices):
            return np.ascontiguousarray(dense_codes)
        is_omitted_imputed = header.provenance is Provenance.QUOTED_OR_OMITTED
        default_codes = mark_imputed(header.default_labels) if is_omitted_imputed else header.default_labels
        codes = np.tile(default_codes, (len(self), 1))
        codes[self.row_spans.dense.row_indices] = dense_codes
        cell_indices = np.flatnonzero(header.is_label.take(sparse.attribute_indices))
        row_indices = sparse.row_indices[sparse.cell_row_indices[cell_indices]]
        label_indices = header.column_indices[sparse.attribute_indices[cell_indices]]
        codes[row_indices, label_indices] = decode_cells(self.buffer, *self._get_sparse_spans(cell_indices))
        return codes

    def _get_dense_spans(self, attribute_indices: Array) -> _CellSpans:
        dense = self.row_spans.dense
        column_count = len(attribute_indices)
        if not len(dense.row_indices):
            no_offsets = np.empty((0, column_count), np.intp)
            return no_offsets, no_offsets, attribute_indices
        is_contiguous = column_count and attribute_indices[-1] - attribute_indices[0] == column_count - 1
        selection = slice(attribute_indices[0], attribute_indices[-1] + 1) if is_contiguous else attribute_indices
        starts = np.ascontiguousarray(dense.starts[:, selection])
        ends = np.ascontiguousarray(dense.ends[:, selection])
        return starts, ends, attribute_indices

    def _get_sparse_spans(self, cell_indices: Array) -> _CellSpans:
        sparse = self.row_spans.sparse
        return (
            sparse.starts.take(cell_indices),
            sparse.ends.take(cell_indices),
            sparse.attribute_indices.take(cell_indices),
        )

    @cached_property
    def _dense_features(self) -> Array:
        if not len(self.row_spans.dense.row_indices):
            return np.empty((0, len(self.header.columns)))
        return self.header.decoder.decode_numbers(
            self.buffer, *self._get_dense_spans(self.header.feature_attribute_indices)
        )

    @cached_property
    def _sparse_features(self) -> tuple[Array, Array]:
        """The feature values of the sparse rows, and their indices among the sparse cells."""
        cell_indices = np.flatnonzero(~self.header.is_label.take(self.row_spans.sparse.attribute_indices))
        return self.header.decoder.decode_numbers(self.buffer, *self._get_sparse_spans(cell_indices)), cell_indices

    @cached_property
    def _texts(self) -> dict[str, Array]:
        decoder = self.header.decoder
        sparse = self.row_spans.sparse
        is_string = decoder.kinds == STRING
        if not len(string_indices := np.flatnonzero(is_string)):
            return {}
        cells = np.full((len(self), len(string_indices)), "", object)
        starts, ends, _ = self._get_dense_spans(string_indices)
        strings = decoder.decode_strings(self.buffer, starts.ravel(), ends.ravel())
        cells[self.row_spans.dense.row_indices] = np.array(strings, object).reshape(starts.shape)
        cell_indices = np.flatnonzero(is_string[sparse.attribute_indices])
        starts, ends, attribute_indices = self._get_sparse_spans(cell_indices)
        strings = decoder.decode_strings(self.buffer, starts, ends)
        row_indices = sparse.row_indices[sparse.cell_row_indices[cell_indices]]
        cells[row_indices, string_indices.searchsorted(attribute_indices)] = np.array(strings, object)
        return {decoder.attributes[index].name: column for index, column in zip(string_indices.tolist(), cells.T)}

    def _build_features(self) -> Matrix:
        dense = self.row_spans.dense
        sparse = self.row_spans.sparse
        if not len(sparse.row_indices):
            return self._dense_features
        values, cell_indices = self._sparse_features
        if not values.all():
            cell_indices = cell_indices[values != 0]
            values = values[values != 0]
        column_indices = self.header.column_indices.take(sparse.attribute_indices.take(cell_indices)).astype(np.int32)
        indptr = sparse.cell_row_indices.take(cell_indices).searchsorted(np.arange(len(sparse.row_indices) + 1))
        shape = len(sparse.row_indices), len(self.header.columns)
        features = csr_array((values, column_indices, indptr.astype(np.int32)), shape=shape)
        if not len(dense.row_indices):
            return features
        return stack_rows([features, self._dense_features])[
            np.concatenate([sparse.row_indices, dense.row_indices]).argsort()
        ]
