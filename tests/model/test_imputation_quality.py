"""Stated accuracy against the truth of the imputed cells."""

import json
import re

import numpy as np
import pytest
from observed_data import make_partial_dataset, make_truth, observe_cells

import mlincomplete as ml
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.imputation import format_accuracy_report, impute_labels
from mlincomplete.model.imputation_quality import QualityEstimate


def impute_cells(features, labels, method="auto", **options):
    return impute_labels(make_partial_dataset(features, labels), TrainingConfig(method), **options)


def assert_estimate_matches_truth(result, labels, y_true, tolerance):
    predicted = result.labels[labels < 0] == 1
    actual = y_true[labels < 0]
    expected = {
        "accuracy": np.mean(predicted == actual),
        "precision": actual[predicted].mean(),
        "recall": predicted[actual].mean(),
    }
    estimate = json.loads(json.dumps(result.summarise(), allow_nan=False))["estimate"]
    assert {name: estimate[name] for name in expected} == pytest.approx(expected, abs=tolerance)
    for name, value in expected.items():
        low, high = estimate["intervals"][name]
        assert low - 0.02 < value < high + 0.02 and high - low < 0.4


@pytest.mark.parametrize("method", ["auto", "maxent"])
@pytest.mark.parametrize("rates", [(0.4, 0.4), (0.8, 0.2), (0.15, 0.5)])
def test_estimate_is_about_the_imputed_cells(rates, method):
    features, y_true = make_truth(2000)
    labels = observe_cells(y_true, *rates)
    assert_estimate_matches_truth(impute_cells(features, labels, method), labels, y_true, 0.1)


def test_blank_rows_are_estimated_without_label_context():
    features, y_true = make_truth(1500, 3, noise=1)
    y_true = np.tile(y_true, 2)  # another label of the row gives the answer away
    labels = y_true.astype(np.int8)
    labels[600:] = -1
    for method in ("auto", "maxent"):
        assert_estimate_matches_truth(impute_cells(features, labels, method), labels, y_true, 0.1)


def test_labels_that_are_only_known_together_keep_their_prevalence_and_coverage():
    features, y_true = make_truth(3000, 4, noise=1.5)
    y_true = np.column_stack([y_true, y_true[:, :2] ^ y_true[:, 2:], make_truth(3000, 2, noise=1.5)[1]])
    is_covered = (np.arange(3000)[:, None] < 2000) == (np.arange(8) < 6)
    labels = observe_cells(y_true, is_covered, is_covered)
    result = impute_cells(features, labels)
    np.testing.assert_allclose(result.scores[2000:, :6].mean(axis=0), y_true[2000:, :6].mean(axis=0), atol=0.05)
    assert_estimate_matches_truth(result, labels, y_true, 0.15)


def test_interval_extends_above_an_estimate_at_the_top_of_its_draws():
    """The draws of precision are uniform on [0.84, 0.94], so 95% lie within 0.0475 of 0.89. The estimate is 0.94."""
    true_positives = np.zeros((201, 1, 3))
    true_positives[:, 0, 2] = np.linspace(94, 84, 201)
    summary = QualityEstimate(np.array([[0, 0, 100]]), true_positives, (None,)).summarise(np.array([0]))
    assert summary["intervals"]["precision"] == pytest.approx([0.89 - 0.0475, 0.94 + 0.0475])


def test_label_with_few_known_cells_has_a_wide_interval():
    features, y_true = make_truth(3000, 4)
    rates = np.array([0.01, 0.6, 0.6, 0.6])
    per_label = impute_cells(features, observe_cells(y_true, rates, rates)).summarise()["per_label"].values()
    sparse_width, *other_widths = (np.ptp(estimate["intervals"]["accuracy"]) for estimate in per_label)
    assert sparse_width > 2 * max(other_widths)


@pytest.mark.parametrize("method", ["auto", "mlknn"])
def test_duplicate_rows_do_not_inflate_the_estimate(method):
    features, y_true = make_truth(600, noise=1.2)
    labels = observe_cells(y_true, 0.6, 0.6)
    features, labels, y_true = (np.tile(array, (3, 1)) for array in (features, labels, y_true))
    result = impute_cells(features, labels, method)
    actual = (result.labels == y_true)[labels < 0].mean()
    assert result.summarise()["estimate"]["accuracy"] == pytest.approx(actual, abs=0.05)


def test_no_estimate_for_labels_whose_blanks_are_not_covered():
    features, y_true = make_truth(label_count=6)
    rates = np.full(y_true.shape, 0.5)
    rates[:, 1] = 0.8 * (features[:, 0] > 0.5)
    labels = observe_cells(y_true, rates, rates * (np.arange(6) > 0))
    result = impute_cells(features, labels)
    positive_only, uncovered, ordinary, *_ = result.summarise()["per_label"].values()
    assert positive_only["precision"] is None and "only positives" in positive_only["reason"]
    assert uncovered["precision"] is None and "unlike" in uncovered["reason"]
    assert 0.7 < ordinary["precision"] < 1 and "No estimate is possible for" in format_accuracy_report(result)


def test_no_estimate_without_negatives():
    features, y_true = make_truth(400)
    result = impute_cells(features, observe_cells(y_true, 0.5, 0))
    assert result.summarise()["estimate"]["accuracy"] is None
    assert format_accuracy_report(result).startswith("No estimate of accuracy is possible")


def test_summary_counts_positives_and_negatives_separately():
    features, y_true = make_truth(300)
    labels = observe_cells(y_true, 0.5, 0.5)
    result = impute_cells(features, labels, min_confidence=0.8)
    states = {"positive": 1, "negative": 0, "left_unknown": -1}
    expected = {name: np.sum(result.labels[labels < 0] == state) for name, state in states.items()}
    assert result.summarise()["imputed"] == expected and min(expected.values()) > 0


@pytest.mark.parametrize("rates", [(0.3, 0.3), (0.7, 0.2)])
def test_precision_target_is_met_with_most_attainable_positives(rates):
    features, y_true = make_truth(2500, noise=0.4)
    labels = observe_cells(y_true, *rates)
    result = impute_cells(features, labels, precision=0.9)
    imputed = result.labels[labels < 0]
    actual = y_true[labels < 0]
    true_positives = actual[np.argsort(-result.scores[labels < 0])].cumsum()
    attainable = true_positives[true_positives >= 0.9 * np.arange(1, len(actual) + 1)].max()
    assert actual[imputed == 1].mean() > 0.885 and actual[imputed == 1].sum() > 0.5 * attainable
    assert actual[imputed == 0].mean() < 0.1 and (imputed == -1).any()


def test_unreachable_precision_imputes_no_positive(caplog):
    features, y_true = make_truth(400, noise=5)
    labels = observe_cells(y_true, 0.5, 0.5)
    assert not (impute_cells(features, labels, precision=0.95).labels[labels < 0] == 1).any()
    advised = float(re.search(r"cannot be reached.*about ([0-9.]+),", caplog.text)[1])
    assert (impute_cells(features, labels, precision=advised - 0.01).labels[labels < 0] == 1).any()


@pytest.mark.parametrize(
    "options",
    [{"precision": 1.0}, {"precision": 0.9, "min_confidence": 0.8}, {"precision": 0.9, "decision": Decision("f1")}],
)
def test_invalid_precision_is_a_usage_error(options):
    features, y_true = make_truth(50)
    with pytest.raises(ml.UsageError, match="precision"):
        impute_cells(features, observe_cells(y_true, 0.5, 0.5), **options)
