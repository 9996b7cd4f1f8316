"""The contract that every registered method must satisfy."""

from dataclasses import replace

import numpy as np
import pytest
from toy import get_fast_options, make_toy_arrays, make_toy_dataset

from mlincomplete.dataset.dataset import concatenate_datasets
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.dataset.masking import mask_labels
from mlincomplete.evaluation import cross_validation
from mlincomplete.evaluation.cross_validation import make_folds, predict_folds
from mlincomplete.methods.registry import METHODS, get_method_class
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.imputation import impute_labels
from mlincomplete.model.model import load_model
from mlincomplete.model.training import prepare_training, train_model, update_model
from mlincomplete.support.errors import DataError, UsageError

pytestmark = pytest.mark.parametrize("method", METHODS)
parametrize_layouts = pytest.mark.parametrize(
    "layout", [{}, {"is_sparse": True, "feature_count": 40}], ids=["dense", "sparse"]
)


def make_config(method, **settings):
    return TrainingConfig(method, get_fast_options(method), **settings)


@parametrize_layouts
def test_model_bytes_are_independent_of_jobs(method, layout, tmp_path):
    for jobs in (1, 2):
        train_model(make_toy_dataset(**layout), make_config(method, seed=3, jobs=jobs)).save(tmp_path / f"{jobs}.npz")
    assert (tmp_path / "1.npz").read_bytes() == (tmp_path / "2.npz").read_bytes()


@parametrize_layouts
def test_save_and_load_preserve_predictions(method, layout, tmp_path):
    model = train_model(make_toy_dataset(**layout), make_config(method))
    test_data = make_toy_dataset(seed=1, **layout)
    model.save(tmp_path / "m.npz")
    loaded = load_model(tmp_path / "m.npz")
    np.testing.assert_array_equal(loaded.score(test_data), model.score(test_data))
    np.testing.assert_array_equal(loaded.predict(test_data).chosen, model.predict(test_data).chosen)
    np.testing.assert_array_equal(impute_labels(test_data, loaded).scores, impute_labels(test_data, model).scores)
    assert loaded.describe() == model.describe()


def test_masked_and_test_labels_do_not_leak_into_scores(method, monkeypatch):
    """Cross-validation receives the true value of every cell; only unmasked training cells may affect its scores."""

    def make_masked_folds(data):
        return make_folds(data, 2, 0, lambda labels, rng: mask_labels(labels, 0.5, rng))

    def predict_first_fold(data):
        [(_, _, prediction)] = predict_folds([next(make_masked_folds(data))], 1, make_config(method), Decision())
        return prediction.scores

    def flip_labels(data, mask):
        return replace(data, labels=np.where(mask, 1 - data.labels, data.labels))

    data = make_toy_dataset(unknown_rate=0)
    splits = list(cross_validation.split_folds(data, 2, np.random.default_rng(0)))
    monkeypatch.setattr(cross_validation, "split_folds", lambda *arguments: splits)  # stratification reads the labels
    training = next(make_masked_folds(data)).training
    is_visible = np.zeros(data.labels.shape, bool)
    row_indices = [data.X.tolist().index(row) for row in training.X.tolist()]
    is_visible[row_indices] = training.labels >= 0
    assert is_visible.mean() == 0.25

    expected = predict_first_fold(data)
    np.testing.assert_array_equal(predict_first_fold(flip_labels(data, ~is_visible)), expected)
    # Control: the same change to the visible cells is detected, except by the method that ignores labels.
    assert np.array_equal(predict_first_fold(flip_labels(data, is_visible)), expected) == (method == "random")


def test_masks_unknown_attribute_matches_behaviour(method):
    X, Y, _ = make_toy_arrays(unknown_rate=0.6)
    masked_model, zero_filled_model = (
        train_model(dataset_from_arrays(X, labels), make_config(method)) for labels in (Y, np.nan_to_num(Y))
    )
    scores_are_equal = np.array_equal(
        masked_model.score(make_toy_dataset(seed=1)), zero_filled_model.score(make_toy_dataset(seed=1))
    )
    if method not in ("random", "win"):  # random ignores labels; win initialises unknown cells to 0, then updates them
        assert scores_are_equal != get_method_class(method).masks_unknown


@parametrize_layouts
def test_scores_are_independent_of_batch(method, layout):
    model = train_model(make_toy_dataset(**layout), make_config(method))
    test_data = make_toy_dataset(seed=1, **layout)
    batched_scores = np.concatenate(
        [model.score(test_data.take(slice(*bounds))) for bounds in ((0, 1), (1, 50), (50, None))]
    )
    np.testing.assert_allclose(batched_scores, model.score(test_data), atol=1e-4)


def test_fit_does_not_modify_training_set(method):
    model, training = prepare_training(make_toy_dataset(), make_config(method))
    expected_inputs = training.inputs.copy()
    expected_labels = training.labels.copy()
    model.method.fit(training)
    np.testing.assert_array_equal(training.inputs, expected_inputs)
    np.testing.assert_array_equal(training.labels, expected_labels)


def test_zero_weight_rows_have_no_effect(method):
    data = make_toy_dataset()
    padded = concatenate_datasets([data, replace(make_toy_dataset(seed=5), weights=np.zeros(len(data)))])
    models = [train_model(variant, make_config(method)) for variant in (data, padded)]
    np.testing.assert_array_equal(models[0].score(data), models[1].score(data))


def test_upweighting_positives_raises_scores(method):
    data = make_toy_dataset(unknown_rate=0)
    positive = data.labels[:, 0] == 1
    weighted = [replace(data, weights=np.where(is_upweighted, 3.0, 0.3)) for is_upweighted in (positive, ~positive)]
    upweighted_mean, downweighted_mean = (
        train_model(variant, make_config(method)).score(make_toy_dataset(seed=1))[:, 0].mean() for variant in weighted
    )
    assert upweighted_mean > downweighted_mean or method == "random"


def test_extreme_features_give_finite_scores(method):
    X, Y, _ = make_toy_arrays(feature_count=8)
    X[:, 0] = 7.0
    X[:, 1] *= 1e300
    X[:, 2] = np.nan
    X[:, 3] *= 1e-300
    X[::5, 4] = np.nan
    X[1:3, 5] = np.inf, -np.inf
    X[3, 6] = -1e308
    model = train_model(dataset_from_arrays(X, Y), make_config(method))
    scores = model.score(dataset_from_arrays(np.vstack([X, np.full((2, 8), [[1e308], [np.nan]])])))
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize(
    "labels",
    [[[1, 0]], [[1], [0], [np.nan]], [[1, np.nan, 0]] * 4, [[1, np.nan], [np.nan, 1]], [[0, 0], [0, np.nan]]],
    ids=["one row", "one label", "one-sided labels", "positives only", "negatives only"],
)
def test_degenerate_label_matrices_are_supported(method, labels):
    data = dataset_from_arrays(make_toy_arrays(row_count=len(labels))[0], labels)
    if method == "bpmll" and not any(1 in row and set(row) != {1} for row in labels):
        with pytest.raises(DataError, match="no row has both"):  # it has no pair of labels to rank
            train_model(data, make_config(method))
        return
    assert train_model(data, make_config(method)).predict(data).chosen.shape == data.labels.shape
    imputed = impute_labels(data, make_config(method)).labels
    assert (imputed >= 0).all() and (imputed == data.labels)[data.labels >= 0].all()


def test_update_adds_labels_or_is_rejected(method, tmp_path):
    data = make_toy_dataset()
    model = train_model(replace(data, label_names=data.label_names[:3], labels=data.labels[:, :3]), make_config(method))
    new_data = replace(data, label_names=data.label_names[2:], labels=data.labels[:, 2:])
    if not model.method.supports_update:
        with pytest.raises(UsageError, match="cannot be updated"):
            update_model(model, new_data)
        return
    before = model.score(data)
    model.save(tmp_path / "old.npz")
    updated = update_model(model, new_data)
    assert updated.label_names == data.label_names
    np.testing.assert_array_equal(model.score(data), before)
    np.testing.assert_array_equal(
        update_model(load_model(tmp_path / "old.npz"), new_data).score(data), updated.score(data)
    )
