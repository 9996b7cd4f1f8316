"""`auto` under each missingness mechanism."""

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import log_loss, roc_auc_score

import mlincomplete as ml
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.methods.auto import training_buffer
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation import score_unknown_cells
from mlincomplete.support.errors import UsageError


def make_logistic_dataset(row_count, seed=0, label_count=10):
    """Return features, each cell's true probability, and labels sampled from those."""
    rng = np.random.default_rng(seed)
    coefficients = np.random.default_rng(99).normal(size=(6, label_count))
    X = rng.normal(size=(row_count, 6))
    probabilities = special.expit(2 * X @ coefficients - 3)
    return X, probabilities, (rng.random(probabilities.shape) < probabilities).astype(float)


def mask_at_random(y_true, rate, seed=1):
    return np.where(np.random.default_rng(seed).random(y_true.shape) < rate, np.nan, y_true)


def keep_one_per_state(y_true, states, seed=1):
    random_values = np.random.default_rng(seed).random(y_true.shape)
    is_observed = np.any(
        [random_values == (random_values * (y_true == state)).max(axis=1, keepdims=True) for state in states], axis=0
    )
    return np.where(is_observed, y_true, np.nan)


def train_auto(X, Y, **options):
    return ml.train(dataset_from_arrays(X, Y), **options)


TEST_X, TEST_PROBABILITIES, TEST_Y = make_logistic_dataset(1000, seed=5)
TEST_DATA = dataset_from_arrays(TEST_X, TEST_Y)


def evaluate_overall(model):
    return ml.evaluate(model, TEST_DATA).metrics["overall"]


def test_probabilities_are_calibrated_with_most_cells_masked(caplog):
    X, _, y_true = make_logistic_dataset(1000)
    scores = train_auto(X, mask_at_random(y_true, 0.8)).score(TEST_DATA)
    assert "missing at random" in caplog.text
    for lower_bound in np.arange(0, 1, 0.2):
        in_bin = (lower_bound <= scores) & (scores < lower_bound + 0.2)
        assert scores[in_bin].mean() == pytest.approx(TEST_PROBABILITIES[in_bin].mean(), abs=0.06)


def test_unlabelled_rows_help_where_rows_form_clusters(caplog):
    rng = np.random.default_rng(0)
    clusters = np.arange(1200) % 12
    X = 0.6 * rng.normal(size=(12, 60))[clusters] + rng.normal(size=(1200, 60))
    y_true = np.eye(12)[clusters]
    Y = np.where(np.arange(1200)[:, None] < 24, y_true, np.nan)
    test_data = dataset_from_arrays(X[900:], y_true[900:])
    supervised_error, semi_supervised_error = (
        ml.evaluate(train_auto(X[:row_count], Y[:row_count]), test_data).metrics["one_error"] for row_count in (24, 900)
    )
    assert "Whole rows are unlabelled (876 of 900)" in caplog.text and semi_supervised_error < supervised_error - 0.05


def test_scores_sum_to_the_specified_cardinality():
    X, _, y_true = make_logistic_dataset(500)
    Y = keep_one_per_state(y_true, [1])
    assert train_auto(X, Y, cardinality=4).score(TEST_DATA).sum(axis=1).mean() == pytest.approx(4, abs=0.25)
    with pytest.raises(UsageError, match="more than the 10 labels"):
        train_auto(X, Y, cardinality=11)


def test_labels_with_no_known_positive_or_no_known_cell_are_not_predicted(caplog):
    X, _, y_true = make_logistic_dataset(400)
    Y = mask_at_random(y_true, 0.5)
    Y[:, 0] = np.nan
    Y[Y[:, 1] == 1, 1] = np.nan
    predicted = train_auto(X, Y).predict(TEST_DATA).chosen
    assert "No positive is known for 2 labels" in caplog.text and predicted[:, 1].mean() < 0.01
    assert predicted[:, 0].mean() < 0.05


@pytest.mark.parametrize("empty_fraction", [0, 0.5])
def test_empty_sets_are_predicted_only_if_training_data_has_them(empty_fraction):
    X = np.random.default_rng(0).uniform(size=(1200, 4))
    y_true = np.eye(3)[X[:, 1:].argmax(axis=1)] * (X[:, :1] >= empty_fraction)
    predicted = train_auto(X[:800], mask_at_random(y_true[:800], 0.5)).predict(dataset_from_arrays(X[800:])).chosen
    assert np.mean(predicted.any(axis=1) == y_true[800:].any(axis=1)) > (0.9 if empty_fraction else 0.999)


def test_imputation_uses_the_known_labels_of_the_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y_true = (rng.random((600, 2)) < 0.4).repeat(2, axis=1).astype(float)
    Y = mask_at_random(y_true, 0.4)
    scores = score_unknown_cells(TrainingConfig(), dataset_from_arrays(X, Y))
    duplicate_is_known = np.isnan(Y[:, 0]) & ~np.isnan(Y[:, 1])
    assert roc_auc_score(y_true[duplicate_is_known, 0], scores[duplicate_is_known, 0]) > 0.99


def test_imputation_is_not_overconfident_on_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 30))
    y_true = (rng.random((500, 6)) < 0.3).astype(float)
    Y = mask_at_random(y_true, 0.5)
    scores = score_unknown_cells(TrainingConfig(), dataset_from_arrays(X, Y))[np.isnan(Y)]
    assert log_loss(y_true[np.isnan(Y)], scores) < special.entr([0.3, 0.7]).sum() + 0.02 and scores.max() < 0.6


@pytest.mark.parametrize("max_rows", [6000, 200], ids=["all rows buffered", "most rows evicted"])
def test_update_with_only_new_labels_preserves_auc_of_old_labels(max_rows, monkeypatch):
    monkeypatch.setattr(training_buffer, "MAX_BUFFER_ROWS", max_rows)
    X, _, y_true = make_logistic_dataset(1500)
    model = train_auto(X, y_true[:, :6], keep_rows=True)
    updated = ml.update(model, dataset_from_arrays(X, y_true[:, 6:], label_names=TEST_DATA.label_names[6:]))
    before, after = (roc_auc_score(TEST_Y[:, :6], version.score(TEST_DATA)[:, :6]) for version in (model, updated))
    assert after > before - 0.005 and roc_auc_score(TEST_Y[:, 6:], updated.score(TEST_DATA)[:, 6:]) > 0.9
    assert updated.describe()["fitted"]["stored_rows"] == min(max_rows, 1500)


def test_evicted_rows_contribute_to_training(monkeypatch):
    monkeypatch.setattr(training_buffer, "MAX_BUFFER_ROWS", 100)
    X, _, y_true = make_logistic_dataset(4000)
    Y = mask_at_random(y_true, 0.7)
    assert evaluate_overall(train_auto(X, Y)) > evaluate_overall(train_auto(X[:100], Y[:100])) + 0.03


def test_overall_metric_on_half_masked_yeast(real_data):
    training, test = (ml.read(real_data / f"yeast-{part}.arff") for part in ("train", "test"))
    model = train_auto(training.X, mask_at_random(training.Y, 0.5))
    assert ml.evaluate(model, dataset_from_arrays(test.X, test.Y)).metrics["overall"] > 0.71
    assert not model.describe()["fitted"]["predicts_empty_rows"]
