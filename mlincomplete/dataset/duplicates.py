"""Group the rows that are copies of one record, so that no split trains on one copy and tests on another.

Equal features do not always mean a copy: four binary columns have only 16 distinct rows. New rows repeat such common
feature vectors too, so holding them out together would understate every metric. Their rows stay independent.
"""

from collections.abc import Collection

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hashing import hash_rows
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array, Matrix, is_sparse, to_dense
from mlincomplete.numerics.hashing import hash_matrix_rows

MIN_CHANCE_COUNT = 5  # a feature vector is common if independent columns would give this many rows with it
MIN_CONFLICTING_COUNT = 10  # or if this many rows have it and their labels conflict
MIN_RELATIVE_COUNT = 50  # or if it occurs this many times as often as the median vector, as an empty row may


def group_duplicate_rows(data: Dataset, excluded_columns: Collection[str] = ()) -> Array:
    """Return int (row_count,): each row's group index, from 0 in order of first occurrence."""
    excluded = set(excluded_columns)
    indices = [index for index, column in enumerate(data.columns) if column.name not in excluded]
    if not indices:
        return np.arange(len(data))
    hashes = hash_rows(data, [data.columns[index].name for index in indices])
    has_text = not excluded.issuperset(data.texts)
    return _group_hashes(hashes, None if has_text else data.features, np.array(indices), data.labels)


def group_duplicate_inputs(inputs: Matrix, labels: Array) -> Array:
    """As `group_duplicate_rows`, for `inputs` (row_count, input_count) and int8 `labels` (row_count, label_count)."""
    return _group_hashes(hash_matrix_rows(inputs), inputs, np.arange(inputs.shape[1]), labels)


def _group_hashes(hashes: Array, features: Matrix | None, column_indices: Array, labels: Array) -> Array:
    """`features` is None if rows cannot be equal by chance."""
    _, first_rows, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    is_common = sizes >= MIN_RELATIVE_COUNT * (np.median(sizes) if len(sizes) else 1)
    if features is not None and len(candidates := np.flatnonzero(sizes >= MIN_CHANCE_COUNT)):
        is_common[candidates] |= _find_probable_rows(features, column_indices, first_rows[candidates])
    if (is_large := (sizes >= MIN_CONFLICTING_COUNT) & ~is_common).any():
        rows = np.flatnonzero(is_large[groups])
        rows = rows[np.argsort(groups[rows], kind="stable")]
        starts = np.cumsum(sizes[is_large]) - sizes[is_large]
        has_positive, has_negative = (
            np.logical_or.reduceat(labels[rows] == state, starts) for state in (POSITIVE, NEGATIVE)
        )
        is_common[is_large] = (has_positive & has_negative).any(axis=1)
    representatives = np.where(is_common[groups], np.arange(len(groups)), first_rows[groups])
    return np.unique(representatives, return_inverse=True)[1]


def _find_probable_rows(features: Matrix, column_indices: Array, rows: Array) -> Array:
    """Return bool (len(rows),): whether independent columns would give MIN_CHANCE_COUNT rows equal to each row."""
    row_count = features.shape[0]
    columns = features.tocsc() if is_sparse(features) else features
    if is_sparse(features):  # the densest columns first, since they end the loop soonest
        value_counts = np.bincount(features.indices, minlength=features.shape[1])[column_indices]
        column_indices = column_indices[np.argsort(-value_counts, kind="stable")[: np.count_nonzero(value_counts)]]
    expected_counts = np.full(len(rows), float(row_count))
    for index in column_indices:
        values = to_dense(columns[:, index : index + 1]).ravel()
        ordered = np.sort(values)
        expected_counts *= (
            ordered.searchsorted(values[rows], "right") - ordered.searchsorted(values[rows])
        ) / row_count
        if expected_counts.max() < MIN_CHANCE_COUNT:
            break
    return expected_counts >= MIN_CHANCE_COUNT
