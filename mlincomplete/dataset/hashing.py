"""Row hashes that are independent of dense or sparse storage and of column order.

They are stored in models, results and annotation files, so their values must never change.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.numerics.arrays import Array, is_sparse, to_dense
from mlincomplete.numerics.hashing import hash_matrix_rows, mix_bits


def hash_rows(data: Dataset, column_names: Collection[str] | None = None) -> Array:
    """Hash each row's features, or only those in `column_names`. Returns uint64 (row_count,)."""
    names = [column.name for column in data.columns]
    keys = _hash_texts(names) | np.uint64(1)
    if column_names is not None:
        selected_names = set(column_names)
        keys *= np.array([name in selected_names for name in names], dtype=bool)
    hashes = hash_matrix_rows(data.features, keys)
    for name, cells in data.texts.items():
        hashes += _hash_texts("" if cell is None else "'" + cell for cell in cells) * keys[names.index(name)]
    return hashes


def hash_recoded_rows(data: Dataset, columns: Sequence[Column], precision: type[np.floating] | None = None) -> Array:
    """Return `hash_rows` over `columns`, as if `data` declared their kinds and nominal values. Absent ones add 0.

    precision: the type to which numbers are rounded first, if any.
    """

    def hash_rounded_rows(rows: Dataset, names: Collection[str] | None = None) -> Array:
        with np.errstate(over="ignore"):
            return hash_rows(replace(rows, features=rows.features.astype(precision)) if precision else rows, names)

    targets = {column.name: column for column in columns}
    recoded = {
        index: target
        for index, column in enumerate(data.columns)
        if (target := targets.get(column.name)) and _get_coding(target) != _get_coding(column)
    }
    hashes = hash_rounded_rows(data, targets.keys() - {target.name for target in recoded.values()})
    features = data.features.tocsc() if recoded and is_sparse(data.features) else data.features
    for index, target in recoded.items():  # a row's hash is the sum of those of its cells
        values, codes = _factorise_column(data, data.columns[index], to_dense(features[:, index : index + 1]).ravel())
        if target.kind == "string":
            texts = {target.name: np.array(values, object)[codes]}
            hashes += hash_rows(Dataset((target,), np.zeros((len(data), 1)), (), data.labels, texts=texts))
        else:
            hashes += hash_rounded_rows(
                Dataset((target,), _encode_values(values, target)[codes, None], (), data.labels)
            )
    return hashes


def _get_coding(column: Column) -> tuple[bool, tuple[str, ...]]:
    return column.kind == "string", column.values


def _factorise_column(data: Dataset, column: Column, cells: Array) -> tuple[Sequence[str | None], Array]:
    """Return the column's values as text, with None for missing, and each row's index into them."""
    if column.kind == "string":
        return data.texts[column.name].tolist(), np.arange(len(data))
    if column.kind == "nominal":
        return (*column.values, None), np.where(np.isnan(cells), -1, cells).astype(np.intp)
    numbers, codes = np.unique(cells, return_inverse=True)
    return [None if np.isnan(number) else repr(number).removesuffix(".0") for number in numbers.tolist()], codes


def _encode_values(values: Sequence[str | None], column: Column) -> Array:
    """Return the feature value of each text in `column`: NaN if missing, and infinity if not valid there."""
    index_by_value = {value: index for index, value in enumerate(column.values)}

    def encode_value(value: str) -> float:
        try:
            return index_by_value[value] if column.values else float(value)
        except KeyError, ValueError:
            return np.inf

    return np.array([np.nan if value is None else encode_value(value) for value in values], np.float64)


def compute_content_digest(data: Dataset) -> str:
    """Hexadecimal digest of the rows in order, with their labels and weights."""
    names = sorted(data.label_names)
    digest = hashlib.sha256("\0".join(names).encode())
    for part in (hash_rows(data), data.select_labels(names), data.weights):
        if part is not None:
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _hash_texts(texts: Iterable[str]) -> Array:
    return mix_bits(np.fromiter((crc32(text.encode()) for text in texts), np.uint64))
