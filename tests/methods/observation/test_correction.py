"""The default method under each observation mechanism."""

import numpy as np
import pytest
from observed_data import make_partial_dataset, make_truth, observe_cells

import mlincomplete as ml
from mlincomplete.active_learning.selection import select_cells
from mlincomplete.active_learning.similarity import RbfKernel
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation import impute_labels


def train_model(features, labels, **options):
    return ml.train(make_partial_dataset(features, labels), **options)


def impute_cells(features, labels):
    return impute_labels(make_partial_dataset(features, labels), TrainingConfig())


@pytest.mark.parametrize("rates", [(0.75, 0.25), (0.8, 0.04), (0.15, 0.5)])
def test_predictions_and_imputations_have_the_true_prevalence(rates):
    features, y_true = make_truth(1500)
    labels = observe_cells(y_true, *rates)
    model = train_model(features, labels)
    assert model.score(ml.dataset_from_arrays(make_truth(seed=5)[0])).mean() == pytest.approx(0.3, abs=0.04)
    reported = model.describe()["fitted"]["observation_rates"].values()
    assert np.mean([[rate["positive"], rate["negative"]] for rate in reported], axis=0) == pytest.approx(
        rates, abs=0.08
    )
    scores = impute_cells(features, labels).scores
    assert scores[labels < 0].mean() == pytest.approx(y_true[labels < 0].mean(), abs=0.04)


def test_mostly_positive_labels_are_not_taken_for_biased():
    features, y_true = make_truth(400, prevalence=0.87)
    labels = observe_cells(y_true, 0.5, 0.5)
    result = impute_cells(features, labels)
    assert result.observation.is_random and (result.labels == y_true)[labels < 0].mean() > 0.86


@pytest.mark.parametrize("stray_negative_count", [0, 1])
def test_one_column_with_only_positives(stray_negative_count):
    features, y_true = make_truth(600)
    labels = observe_cells(y_true, np.array([0.7, 0.5, 0.5, 0.5, 0.5]), np.array([0, 0.5, 0.5, 0.5, 0.5]))
    labels[np.flatnonzero(~y_true[:, 0])[:stray_negative_count], 0] = 0
    result = impute_cells(features, labels)
    assert (result.labels == y_true)[labels[:, 0] < 0, 0].mean() > 0.85
    assert not result.observation.log_ratios[1:].any()


def test_fully_tagged_rows_beside_blank_rows():
    features, y_true = make_truth(1000, 8)
    labels = observe_cells(y_true, 1, 0)
    labels[300:] = -1
    is_new_positive = (impute_cells(features, labels).labels == 1) & (labels < 0)
    assert is_new_positive[:300].sum() < 0.02 * y_true[:300].sum()
    assert y_true[300:][is_new_positive[300:]].mean() > 0.75 and is_new_positive[300:][y_true[300:]].mean() > 0.65


def test_row_effort_changes_what_a_blank_means():
    features, y_true = make_truth(1000, 12)
    efforts = np.where(np.arange(1000) < 500, 1, 0.15)[:, None]
    labels = observe_cells(y_true, efforts, 0.3 * efforts)
    scores = impute_cells(features, labels).scores
    for rows in (slice(500), slice(500, None)):
        is_blank = labels[rows] < 0
        assert scores[rows][is_blank].mean() == pytest.approx(y_true[rows][is_blank].mean(), abs=0.06)


@pytest.mark.parametrize("mechanism", ["annotators", "features", "suggest"])
def test_blanks_that_do_not_depend_on_the_value_are_not_corrected(mechanism):
    features, y_true = make_truth(prevalence=0.1, label_count=6)
    rates = {
        "annotators": np.arange(900)[:, None] % 3 == np.arange(6) % 3,
        "features": np.where(features[:, :1] > 0, 0.8, 0.15),
        "suggest": 0.1,
    }[mechanism]
    labels = observe_cells(y_true, rates, rates)
    if mechanism == "suggest":
        scores = impute_cells(features, labels).scores
        cells = select_cells(scores, labels, RbfKernel(features.astype(np.float32)), 400, np.random.default_rng(0))
        labels[cells] = y_true[cells]
        assert y_true[cells].mean() > 0.15  # so the answers alone look like favoured positives
    assert train_model(features, labels).describe()["fitted"]["missing"] == "random"


@pytest.mark.parametrize("rates", [(0.9, 0.3), (0.2, 0.6)])
def test_blanks_that_depend_on_the_features_and_the_value_are_corrected(rates):
    features, y_true = make_truth(2000, 8)
    factors = np.where(features[:, :1] > 0, 1, 0.2)
    labels = observe_cells(y_true, rates[0] * factors, rates[1] * factors)
    result = impute_cells(features, labels)
    np.testing.assert_allclose(result.observation.log_ratios, np.log(rates[0] / rates[1]), atol=0.2)
    for is_selected in (factors == 1, factors < 1):
        is_blank = (labels < 0) & is_selected
        assert result.scores[is_blank].mean() == pytest.approx(y_true[is_blank].mean(), abs=0.035)


def test_overrides_replace_the_estimates(caplog):
    features, y_true = make_truth(label_count=8)
    labels = observe_cells(y_true, 0.5, 0)
    train_model(features, labels)
    assert "cannot identify" in caplog.text
    model = train_model(features, labels, cardinality=3.5)
    assert model.score(ml.dataset_from_arrays(features)).sum(axis=1).mean() == pytest.approx(3.5, abs=0.25)
    labels = observe_cells(y_true, 0.7, 0.2)
    for missing in ("random", "positive"):
        assert train_model(features, labels, missing=missing).describe()["fitted"]["missing"] == missing


def test_one_recorded_positive_per_row_gives_the_cardinality():
    features, y_true = make_truth(1500, 8, noise=0.2)
    draws = np.random.default_rng(0).random(y_true.shape) * y_true
    labels = np.where(y_true & (draws == draws.max(axis=1, keepdims=True)), 1, -1).astype(np.int8)
    estimate = train_model(features, labels).describe()["fitted"]["labels_per_row"]
    assert estimate == pytest.approx(y_true.sum(axis=1).mean(), rel=0.3)


def test_stored_model_adapts_to_the_blanks_of_another_table():
    features, y_true = make_truth()
    model = train_model(features, observe_cells(y_true, 0.95, 0.1))
    features, y_true = make_truth(seed=3)
    for labels in (observe_cells(y_true, 0, 0), observe_cells(y_true, 0.4, 0.4)):
        scores = impute_labels(make_partial_dataset(features, labels), model).scores
        assert scores[labels < 0].mean() == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("rates", [(1, 0), (0.9, 0.55)])
def test_skipped_rows_keep_the_true_prevalence(rates):
    features, y_true = make_truth(2000, noise=0.2)
    labels = observe_cells(y_true, *rates)
    labels[700:] = -1
    result = impute_cells(features, labels)
    assert result.observation.effort_weights[0] == pytest.approx(0.65, abs=0.06)
    assert result.scores[700:].mean() == pytest.approx(0.3, abs=0.05)


def test_rarely_recorded_positives_do_not_pass_for_empty_rows():
    features, y_true = make_truth(1500, noise=0.8)
    is_kept = y_true.any(axis=1)
    model = train_model(features[is_kept], observe_cells(y_true[is_kept], 0.12, 0.4))
    assert model.describe()["fitted"]["missing"] == "biased"
    assert model.predict(ml.dataset_from_arrays(features[is_kept])).chosen.any(axis=1).all()
