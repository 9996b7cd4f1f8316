from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mlincomplete.dataset.dataset import Column
from mlincomplete.dataset.duplicates import group_duplicate_inputs, group_duplicate_rows
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.dataset.splits import split_folds, split_rows, split_train_test
from mlincomplete.support.errors import DataError


def make_dataset(labels, seed=0):
    return dataset_from_arrays(np.random.default_rng(seed).normal(size=(len(labels), 3)), labels)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=5).filter(any), st.integers(0, 99))
def test_partitions_of_distinct_rows_have_exact_sizes(sizes, seed):
    rng = np.random.default_rng(seed)
    data = make_dataset(rng.choice([0, 1, np.nan], (sum(sizes), 4)))
    partitions = split_rows(data, sizes, rng)
    assert list(map(len, partitions)) == sizes
    assert sorted(np.concatenate(partitions)) == list(range(len(data)))


@given(st.lists(st.integers(1, 12), min_size=4, max_size=12), st.integers(0, 99))
def test_copies_share_a_fold_and_no_fold_is_empty(copy_counts, seed):
    rng = np.random.default_rng(seed)
    records = np.repeat(np.arange(len(copy_counts)), copy_counts)
    features = rng.normal(size=(len(copy_counts), 40))
    data = dataset_from_arrays(features[records], rng.integers(0, 2, (len(copy_counts), 3))[records])
    folds = list(split_folds(data, 4, rng))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(data)))
    for training, test in folds:
        assert len(test) and len(training) + len(test) == len(data)
        assert not set(records[training]) & set(records[test])


def test_rare_positives_are_spread_evenly_over_folds():
    labels = np.zeros((200, 8))
    labels[:80] = np.arange(80)[:, None] // 10 == np.arange(8)
    for _, test in split_folds(make_dataset(labels), 5, np.random.default_rng(0)):
        assert labels[test].sum(axis=0).tolist() == [2] * 8


def test_rare_negatives_and_labelled_rows_are_spread_evenly():
    labels = np.full((200, 1), np.nan)
    labels[:50] = np.arange(50)[:, None] >= 5
    for _, test in split_folds(make_dataset(labels), 5, np.random.default_rng(0)):
        assert [(labels[test] == value).sum() for value in (0, 1)] == [1, 9]


@pytest.mark.parametrize("test_rate", [0.1, 0.25, 0.33, 0.5])
@pytest.mark.parametrize("positive_count", [2, 3])
def test_training_side_has_a_positive_of_every_label(test_rate, positive_count):
    labels = np.arange(30 * positive_count)[:, None] // positive_count == np.arange(30)
    for seed in range(5):
        training, _ = split_train_test(make_dataset(labels), test_rate, np.random.default_rng(seed))
        assert labels[training].any(axis=0).all()


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
def test_rows_that_are_equal_by_chance_stay_independent(matrix_type):
    rng = np.random.default_rng(0)
    labels = np.zeros((1000, 2), np.int8)
    few_columns = matrix_type(rng.integers(0, 2, (1000, 4)).astype(float))
    assert group_duplicate_inputs(few_columns, labels).tolist() == list(range(1000))
    copies = matrix_type(np.tile(rng.integers(0, 2, (100, 40)), (10, 1)).astype(float))
    assert group_duplicate_inputs(copies, labels).tolist() == list(range(100)) * 10


def test_frequent_rows_with_conflicting_labels_stay_independent():
    rng = np.random.default_rng(0)
    correlated = np.repeat(rng.integers(0, 2, (200, 2)), 8, axis=1)
    assert group_duplicate_rows(dataset_from_arrays(correlated, rng.integers(0, 2, (200, 2)))).max() == 199


def test_excluded_columns_do_not_distinguish_rows():
    features = np.column_stack([np.arange(20), np.tile(np.random.default_rng(0).normal(size=10), 2)])
    data = dataset_from_arrays(features, np.ones((20, 1)))
    assert [group_duplicate_rows(data, names).max() for names in ((), ["x0"], ["x0", "x1"])] == [19, 9, 19]


def test_repeated_texts_are_copies():
    data = dataset_from_arrays(np.zeros((18, 1)), np.ones((18, 1)))
    data = replace(data, columns=(Column("text", "string"),), texts={"text": np.array(list("abc") * 6, object)})
    assert group_duplicate_rows(data).tolist() == [0, 1, 2] * 6
    with pytest.raises(DataError, match="3 distinct rows"):
        list(split_folds(data, 4, np.random.default_rng(0)))


def test_one_dominant_row_does_not_unbalance_the_folds():
    features = np.random.default_rng(0).normal(size=(300, 30)) * (np.arange(300) < 100)[:, None]
    folds = split_folds(dataset_from_arrays(features, features[:, :2] > 0), 5, np.random.default_rng(0))
    assert [len(test) for _, test in folds] == [60] * 5
