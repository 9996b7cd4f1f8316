"""Join the blocks of a file into one Dataset without holding two copies in memory."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy.sparse import csr_array

from mlincomplete.dataset.dataset import Dataset, concatenate_datasets
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, SparseMatrix, is_sparse, to_dense, to_sparse


class _GrowableArray:
    """A flat array that grows in place."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._buffer = bytearray()
        self._dtype = dtype

    def append_values(self, values: Array) -> None:
        self._buffer += np.ascontiguousarray(values, self._dtype).ravel().data

    def to_array(self) -> Array:
        return np.frombuffer(self._buffer, self._dtype)


class _FeatureBuilder:
    """Accumulates feature rows, which are stored dense until the first sparse block."""

    def __init__(self) -> None:
        self._values = _GrowableArray(np.float64)
        self._column_indices = _GrowableArray(np.int32)
        self._row_lengths = _GrowableArray(np.int64)
        self._is_sparse = False
        self._shape = (0, 0)

    def append_block(self, block: Matrix) -> None:
        if is_sparse(block) and not self._is_sparse:
            dense_rows = self.to_matrix()
            self._is_sparse = True
            self._values = _GrowableArray(np.float64)
            self._append_sparse_block(to_sparse(dense_rows))
        if self._is_sparse:
            self._append_sparse_block(to_sparse(block))
        else:
            self._values.append_values(to_dense(block))
        self._shape = self._shape[0] + block.shape[0], block.shape[1]

    def _append_sparse_block(self, block: SparseMatrix) -> None:
        self._values.append_values(block.data)
        self._column_indices.append_values(block.indices)
        self._row_lengths.append_values(np.diff(block.indptr))

    def to_matrix(self) -> Matrix:
        if not self._is_sparse:
            return self._values.to_array().reshape(self._shape)
        row_pointers = np.concatenate([[0], self._row_lengths.to_array().cumsum()])
        row_pointers = row_pointers.astype(np.int32) if row_pointers[-1] < 2**31 else row_pointers
        return csr_array((self._values.to_array(), self._column_indices.to_array(), row_pointers), shape=self._shape)


def collect_blocks(blocks: Iterable[Dataset]) -> Dataset:
    """Concatenate one or more blocks. The features are sparse if those of any block are."""
    features = _FeatureBuilder()
    labels = _GrowableArray(np.int8)
    imputed_labels = _GrowableArray(np.int8)
    imputed_cell_count = cell_count = 0
    metadata_blocks = []
    for block in blocks:
        features.append_block(block.features)
        labels.append_values(block.labels)
        if block.imputed_labels is not None:
            imputed_labels.append_values(np.full(cell_count - imputed_cell_count, UNKNOWN, np.int8))
            imputed_labels.append_values(block.imputed_labels)
            imputed_cell_count = cell_count + block.labels.size
        cell_count += block.labels.size
        placeholder = np.empty((len(block), 0))
        metadata_blocks.append(replace(block, features=placeholder, labels=placeholder, imputed_labels=None))
    dataset = concatenate_datasets(metadata_blocks)
    shape = len(dataset), len(dataset.label_names)
    if imputed_cell_count:
        imputed_labels.append_values(np.full(cell_count - imputed_cell_count, UNKNOWN, np.int8))
        dataset = replace(dataset, imputed_labels=imputed_labels.to_array().reshape(shape))
    return replace(dataset, features=features.to_matrix(), labels=labels.to_array().reshape(shape))
