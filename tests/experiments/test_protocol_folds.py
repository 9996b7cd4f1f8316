from dataclasses import replace

import numpy as np
import pytest
from study_tools import make_small_dataset

from mlincomplete.evaluation.scoring import cross_validate
from mlincomplete.experiments import protocol_folds
from mlincomplete.experiments.protocol_folds import (
    Sampling,
    get_training_phases,
    make_protocol_folds,
    measure_protocol,
    select_late_labels,
)
from mlincomplete.model.config import DEFAULT_DECISION, Decision, TrainingConfig
from mlincomplete.support.errors import DataError

DATA = make_small_dataset(row_count=100)
SAMPLING = Sampling(fold_count=4)


def list_folds(protocol, rate=0.0):
    return list(make_protocol_folds(DATA, protocol, rate, SAMPLING))


def get_feature_rows(data):
    return set(map(tuple, data.features))


def test_cells_protocol_matches_cross_validate():
    config = TrainingConfig("mlknn")
    folds = measure_protocol(DATA, "cells", 0.5, SAMPLING, config, DEFAULT_DECISION)
    expected = cross_validate(DATA, config, DEFAULT_DECISION, 4, 0.5).metrics["overall"]
    assert np.mean([fold.metrics["overall"] for fold in folds]) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("protocol", ["cells", "one-positive", "one-positive-one-negative", "late-ignored"])
def test_test_folds_are_unmasked_disjoint_and_independent_of_protocol(protocol):
    for fold, native in zip(list_folds(protocol, 0.9), list_folds("native"), strict=True):
        assert np.array_equal(fold.test.labels, native.test.labels) and fold.test.labels.min() == 0
        assert not get_feature_rows(fold.test) & get_feature_rows(fold.training)


def test_cells_masks_the_exact_fraction():
    assert [(fold.training.labels == -1).sum() for fold in list_folds("cells", 0.9)] == [540] * 4  # of 75 x 8


def test_the_negative_is_added_to_the_same_positive():
    for positive_only, with_negative in zip(list_folds("one-positive"), list_folds("one-positive-one-negative")):
        assert np.array_equal(positive_only.training.labels == 1, with_negative.training.labels == 1)
        assert ((positive_only.training.labels == 1).sum(axis=1) == 1).all() and not (
            positive_only.training.labels == 0
        ).any()
        assert ((with_negative.training.labels == 0).sum(axis=1) == 1).all()


def test_inductive_and_transductive_splits():
    for inductive, transductive in zip(list_folds("inductive", 0.8), list_folds("transductive", 0.8)):
        labelled = inductive.training.labels.min(axis=1) >= 0
        assert (labelled.sum(), (inductive.training.labels.max(axis=1) < 0).sum(), len(inductive.test)) == (20, 65, 15)
        assert not get_feature_rows(inductive.test) & get_feature_rows(inductive.training)
        unlabelled = transductive.training.labels.max(axis=1) < 0
        assert get_feature_rows(transductive.training.take(unlabelled)) == get_feature_rows(transductive.test)
        assert get_feature_rows(transductive.training.take(~unlabelled)) == get_feature_rows(
            inductive.training.take(labelled)
        )


def test_a_split_with_no_labelled_row_is_an_error():
    with pytest.raises(DataError, match="no labelled row"):
        list_folds("transductive", 0.999)


@pytest.mark.parametrize(
    "config", [TrainingConfig("auto"), TrainingConfig("mlknn"), TrainingConfig("chain", {"wrapper": "yatsi"})]
)
def test_transductive_scores_belong_to_the_test_rows(config):
    (fold,) = measure_protocol(
        make_small_dataset(row_count=200), "transductive", 0.6, Sampling(fold_count=1), config, DEFAULT_DECISION
    )
    assert fold.metrics["macro_auc"] > 0.85


def test_every_cell_occurs_in_exactly_one_phase():
    is_late = select_late_labels(DATA, SAMPLING)
    first, second = get_training_phases(DATA, "late-incremental", SAMPLING)
    assert is_late.sum() == 5 and len(first.label_names) == 3
    earlier = np.pad(first.select_labels(DATA.label_names), ((0, 50), (0, 0)), constant_values=-1)
    assert np.array_equal(np.maximum(earlier, second.labels), DATA.labels)
    assert (np.minimum(earlier, second.labels) == -1).all()


def test_late_label_count_leaves_one_early_label():
    assert select_late_labels(DATA, Sampling(late_label_count=50)).sum() == 7


def test_ignored_labels_are_never_predicted_and_added_ones_are_matched_by_name():
    is_late = select_late_labels(DATA, SAMPLING)
    config = TrainingConfig("mlp", {"epochs": 60, "learning_rate": 0.02, "hidden": 32})
    ignored = measure_protocol(DATA, "late-ignored", 0, Sampling(fold_count=2), config, Decision(threshold=0))[0]
    assert np.array_equal(ignored.by_label["recall"], ~is_late)
    incremental = measure_protocol(DATA, "late-incremental", 0, Sampling(fold_count=2), config, DEFAULT_DECISION)[0]
    assert incremental.by_label["auc"].min() > 0.8


def test_late_ignored_trains_in_the_phases_of_late_incremental(monkeypatch):
    update_model = protocol_folds.update_model
    calls = []

    def record_update(model, data, **options):
        calls.append((model.training_row_count, model.label_names, data))
        return update_model(model, data, **options)

    monkeypatch.setattr(protocol_folds, "update_model", record_update)
    for protocol in ("late-ignored", "late-incremental"):
        measure_protocol(DATA, protocol, 0, SAMPLING, TrainingConfig("bain", {"epochs": 1}), DEFAULT_DECISION)
    for ignored, incremental in zip(calls[:4], calls[4:], strict=True):
        row_count, early_names, update_data = ignored
        assert (row_count, early_names) == incremental[:2] and update_data.label_names == early_names
        assert np.array_equal(update_data.labels, incremental[2].select_labels(early_names)[row_count:])


@pytest.mark.parametrize("protocol", ["cells", "mask:per-row", "late-ignored", "inductive", "transductive"])
def test_duplicate_rows_stay_on_one_side(protocol):
    doubled = DATA.take(np.arange(200) % 100)
    features = doubled.features.copy()
    features[:, 0] = np.arange(200)
    data = replace(doubled, features=features)
    for fold in make_protocol_folds(data, protocol, 0.5, SAMPLING, [data.columns[0].name]):
        labelled_rows = fold.training.features[fold.training.labels.max(axis=1) >= 0, 0]
        assert not set(labelled_rows % 100) & set(fold.test.features[:, 0] % 100)


def test_observation_mask_keeps_each_class_at_its_rate():
    pairs = list(zip(list_folds("mask:0.8/0.1"), list_folds("native")))
    masked, complete = (np.concatenate([fold.training.labels for fold in folds]) for folds in zip(*pairs))
    assert (masked[complete == 1] == 1).mean() == pytest.approx(0.8, abs=0.05)
    assert (masked[complete == 0] == 0).mean() == pytest.approx(0.1, abs=0.03)
    assert all(np.array_equal(fold.test.labels, native.test.labels) for fold, native in pairs)
