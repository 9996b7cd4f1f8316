"""Seeded, stratified splits that keep duplicate rows together. Files are often ordered, so every split shuffles.

In each function, `excluded_columns` names the columns that are not learnt from, and so do not tell rows apart.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.duplicates import group_duplicate_rows
from mlincomplete.dataset.stratification import assign_partitions
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count
from mlincomplete.support.parameters import format_parameter

SPLIT_VERSION = 2  # part of a stored run's key: increment it whenever a seed gives other splits


def split_rows(
    data: Dataset, sizes: Sequence[int], rng: np.random.Generator, excluded_columns: Collection[str] = ()
) -> list[Array]:
    """Return the shuffled row indices of each partition. `sizes` sum to len(data); duplicates can alter them."""
    groups = group_duplicate_rows(data, excluded_columns)
    nonempty = np.flatnonzero(sizes)
    if (group_count := int(groups.max(initial=-1)) + 1) < len(nonempty):
        raise DataError(
            f"{data.source} has {format_count(group_count, 'distinct row')}, too few to split into {len(nonempty)} "
            "parts, since duplicate rows stay together; add rows or use fewer parts"
        )
    partitions = nonempty[assign_partitions(data.labels, groups, np.array(sizes)[nonempty], rng)]
    order = rng.permutation(len(data))
    order = order[np.argsort(partitions[order], kind="stable")]
    return np.split(order, np.bincount(partitions, minlength=len(sizes)).cumsum()[:-1])


def split_train_test(
    data: Dataset, test_rate: float, rng: np.random.Generator, excluded_columns: Collection[str] = ()
) -> tuple[Array, Array]:
    """Return the shuffled indices of the training rows and of the test rows."""
    test_row_count = round(test_rate * len(data))
    if not 0 < test_row_count < len(data):
        raise DataError(
            f"{format_parameter('test_rate', test_rate)} leaves one side of {len(data)} rows empty; "
            f"change it or add rows"
        )
    training_rows, test_rows = split_rows(data, (len(data) - test_row_count, test_row_count), rng, excluded_columns)
    return training_rows, test_rows


def split_folds(
    data: Dataset, fold_count: int, rng: np.random.Generator, excluded_columns: Collection[str] = ()
) -> Iterator[tuple[Array, Array]]:
    """Yield the shuffled indices of each fold's training rows and test rows."""
    if len(data) < fold_count:
        raise DataError(f"{len(data)} rows cannot make {fold_count} folds; lower {format_parameter('folds')}")
    sizes = np.bincount(np.arange(len(data)) % fold_count).tolist()
    partitions = split_rows(data, sizes, rng, excluded_columns)
    order = rng.permutation(len(data))
    for test_rows in partitions:
        yield order[~np.isin(order, test_rows)], test_rows
