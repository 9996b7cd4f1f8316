from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.dataset.hashing import hash_rows
from mlincomplete.dataset.identifiers import find_unlearnable_columns

rng = np.random.default_rng(0)
WIDE_RANGE_INTEGERS = rng.choice(10**7, 300, replace=False)


@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "name, values, is_identifier",
    [
        ("n", np.arange(300), True),
        ("n", rng.permutation(400)[:300], True),  # a counter after `split`
        ("patientID", WIDE_RANGE_INTEGERS, True),
        ("photo_id", WIDE_RANGE_INTEGERS, True),
        ("price", WIDE_RANGE_INTEGERS, False),
        ("price", np.sort(WIDE_RANGE_INTEGERS), False),
        ("humid", WIDE_RANGE_INTEGERS, False),
        ("site_id", np.arange(300) % 30, False),
        ("site_id", np.arange(300) % 295, True),
        ("n", np.sort(np.arange(300) % 295), True),
        ("n", rng.permutation(np.arange(300) % 297), True),
        ("n", np.where(np.arange(300) == 7, np.nan, np.arange(300)), True),
        ("count", rng.integers(3000, size=300), False),
        ("id", np.arange(300) + 0.5, False),
    ],
)
def test_integer_identifier_detection(name, values, is_identifier, matrix_type):
    data = dataset_from_arrays(matrix_type(np.column_stack([values, rng.random(300)])), feature_names=[name, "other"])
    assert find_unlearnable_columns(replace(data, is_in_memory=False)) == [name] * is_identifier
    assert find_unlearnable_columns(data) == []


def test_rank_columns_are_not_identifiers():
    data = dataset_from_arrays(np.argsort(rng.random((100, 3)), axis=0))
    assert find_unlearnable_columns(replace(data, is_in_memory=False)) == []


def test_row_hashes_ignore_storage_and_column_order():
    X = np.array([[0, 1.5, np.nan], [1.5, 0, np.nan], [0, 0, 0], [-0.0, 1.5, -np.nan]])
    data = dataset_from_arrays(X)
    hashes = hash_rows(data)
    assert hashes[0] == hashes[3] and len(set(hashes)) == 3
    np.testing.assert_array_equal(hash_rows(dataset_from_arrays(sparse.csr_array(X))), hashes)
    np.testing.assert_array_equal(hash_rows(replace(data, columns=data.columns[::-1], features=X[:, ::-1])), hashes)
