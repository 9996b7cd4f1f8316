"""Conversion between fitted state and named arrays. Storage keys are the model format and must never change."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.numerics.arrays import Array, Matrix, is_sparse

NAN_MASK_SUFFIX = "_missing"  # model files contain no NaN, so NaN positions are stored as a mask


class MatrixKeys(NamedTuple):
    """The storage key of a dense matrix, and the keys of the three arrays of a CSR matrix."""

    dense: str
    data: str
    indices: str
    indptr: str


class TrackedArrays(Mapping[str, Array]):
    """Named arrays that record which keys were read. Membership tests and iteration over keys are not reads."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self._unread_keys = set(arrays)

    def __getitem__(self, key: str) -> Array:
        self._unread_keys.discard(key)
        return self._arrays[key]

    def __contains__(self, key: object) -> bool:
        return key in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def require_all_read(self) -> None:
        """Raise ValueError if an array was not read, since ignoring fitted state would change the scores."""
        if self._unread_keys:
            raise ValueError(f"unexpected array {min(self._unread_keys)!r}")


def validate_shape(name: str, array: Matrix, expected_shape: tuple[int, ...]) -> None:
    if array.shape != expected_shape:
        raise ValueError(f"{name} has shape {array.shape}; expected {expected_shape}")


def serialise_matrix(matrix: Matrix, keys: MatrixKeys) -> dict[str, Array]:
    if is_sparse(matrix):
        return {keys.data: matrix.data, keys.indices: matrix.indices, keys.indptr: matrix.indptr}
    return {keys.dense: matrix}


def deserialise_matrix(arrays: Mapping[str, Array], keys: MatrixKeys, column_count: int) -> Matrix:
    """Return the dense or CSR matrix, (rows, column_count), that `serialise_matrix` stored."""
    if keys.indptr not in arrays:
        dense = arrays[keys.dense]
        validate_shape(keys.dense, dense, (len(dense), column_count))
        return dense
    indptr = arrays[keys.indptr]
    matrix = csr_array((arrays[keys.data], arrays[keys.indices], indptr), shape=(len(indptr) - 1, column_count))
    matrix.check_format()
    return matrix


def serialise_dataclass(instance: Any, prefix: str = "") -> dict[str, Array]:
    """Return the fields of `instance` by `metadata["storage_key"]`, with nested keys joined by dots.

    Each field is an array, a CSR matrix, another such dataclass, a tuple of such dataclasses, or None.
    """
    arrays: dict[str, Array] = {}
    for stored_field in fields(instance):
        key = prefix + _get_storage_key(stored_field)
        value = getattr(instance, stored_field.name)
        if is_dataclass(value):
            arrays |= serialise_dataclass(value, key + ".")
        elif isinstance(value, tuple):
            for index, item in enumerate(value):
                arrays |= serialise_dataclass(item, f"{key}.{index}.")
        elif value is not None:
            arrays |= serialise_matrix(value, _make_matrix_keys(key))
            if arrays[key].dtype.kind == "f" and (nan_mask := np.isnan(arrays[key])).any():
                arrays[key + NAN_MASK_SUFFIX] = nan_mask
                arrays[key] = np.where(nan_mask, 0, arrays[key])
    return arrays


def deserialise_dataclass[T](
    dataclass_type: type[T], arrays: Mapping[str, Array], column_count: int = 0, prefix: str = ""
) -> T:
    """Invert `serialise_dataclass`. CSR fields have `column_count` columns."""
    assert is_dataclass(dataclass_type)
    type_hints = get_type_hints(dataclass_type)
    values: dict[str, Any] = {}
    for stored_field in fields(dataclass_type):
        name = stored_field.name
        key = prefix + _get_storage_key(stored_field)
        field_types = (type_hints[name], *get_args(type_hints[name]))
        nested_types = [option for option in field_types if isinstance(option, type) and is_dataclass(option)]
        if get_origin(type_hints[name]) is tuple:
            item_keys = takewhile(partial(_is_stored, arrays), (f"{key}.{index}" for index in count()))
            values[name] = tuple(
                deserialise_dataclass(nested_types[0], arrays, column_count, item_key + ".") for item_key in item_keys
            )
        elif type(None) in field_types and not _is_stored(arrays, key):
            values[name] = None
        elif nested_types:
            values[name] = deserialise_dataclass(nested_types[0], arrays, column_count, key + ".")
        else:
            values[name] = _deserialise_field(arrays, key, column_count)
    return dataclass_type(**values)


def _is_stored(arrays: Mapping[str, Array], key: str) -> bool:
    return any(stored == key or stored.startswith(key + ".") for stored in arrays)


def _get_storage_key(stored_field: Field[Any]) -> str:
    if "storage_key" not in stored_field.metadata:
        raise TypeError(f"stored field {stored_field.name!r} has no storage_key in its metadata")
    return str(stored_field.metadata["storage_key"])


def _make_matrix_keys(key: str) -> MatrixKeys:
    return MatrixKeys(key, key, key + "_columns", key + "_starts")


def _deserialise_field(arrays: Mapping[str, Array], key: str, column_count: int) -> Matrix:
    values = arrays[key]
    if key + NAN_MASK_SUFFIX in arrays:
        values = values.copy()
        values[arrays[key + NAN_MASK_SUFFIX]] = np.nan
    keys = _make_matrix_keys(key)
    if keys.indptr not in arrays:
        return values
    csr_arrays = {keys.data: values, keys.indices: arrays[keys.indices], keys.indptr: arrays[keys.indptr]}
    return deserialise_matrix(csr_arrays, keys, column_count)
