import numpy as np
import pytest
from sklearn import metrics as reference

from mlincomplete.evaluation.metrics import METRICS, compute_metrics


def make_predictions(seed, row_count=60, label_count=7):
    rng = np.random.default_rng(seed)
    y_true = (rng.random((row_count, label_count)) < 0.4).astype(np.int8)
    y_true[np.arange(row_count), np.arange(row_count) % label_count] = 1
    y_true[np.arange(row_count), (np.arange(row_count) + 1) % label_count] = 0
    scores = 0.05 + 0.7 * rng.random(y_true.shape) + 0.2 * y_true
    return y_true, scores >= 0.5, scores


def test_worked_example():
    scores = np.array([[0.9, 0.6, 0.4, 0.7, 0.1]])
    actual = compute_metrics(np.array([[1, 0, 1, 0, 0]], np.int8), scores >= 0.5, scores)
    expected = {
        "hamming_loss": 3 / 5,
        "accuracy": 1 / 4,
        "precision": 1 / 3,
        "recall": 1 / 2,
        "one_error": 0,
        "coverage": 2 / 3,
        "ranking_loss": 1 / 3,
        "overall": (1 / 4 + 1 / 3 + 1 / 2 + 2 / 5 + 1 + 1 / 3 + 2 / 3) / 7,
        "f1": 0.4,
        "average_precision": 0.75,
    }
    assert {name: actual.metrics[name] for name in expected} == pytest.approx(expected)
    assert actual.primary_metric == "overall"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(weighted, dtype):
    y_true, predicted, scores = make_predictions(1)
    scores = scores.astype(dtype)
    weights = np.random.default_rng(2).uniform(0.2, 3, len(y_true)) if weighted else None
    row_options = {"sample_weight": weights}
    cell_options = {"sample_weight": None if weights is None else np.repeat(weights, y_true.shape[1])}
    sample_options = {**row_options, "average": "samples", "zero_division": 0}
    expected = {
        "hamming_loss": reference.hamming_loss(y_true, predicted, **row_options),
        "accuracy": reference.jaccard_score(y_true, predicted, **sample_options),
        "precision": reference.precision_score(y_true, predicted, **sample_options),
        "recall": reference.recall_score(y_true, predicted, **sample_options),
        "example_f1": reference.f1_score(y_true, predicted, **sample_options),
        "micro_f1": reference.f1_score(y_true, predicted, average="micro", **row_options),
        "macro_f1": reference.f1_score(y_true, predicted, average="macro", **row_options),
        "ranking_loss": reference.label_ranking_loss(y_true, scores, **row_options),
        "average_precision": reference.label_ranking_average_precision_score(y_true, scores, **row_options),
        "macro_auc": reference.roc_auc_score(y_true, scores, **row_options),
        "cell_average_precision": reference.average_precision_score(y_true.ravel(), scores.ravel(), **cell_options),
        "log_loss": reference.log_loss(y_true.ravel(), scores.ravel(), **cell_options),
    }
    actual = compute_metrics(y_true, predicted, scores, weights).metrics
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_partly_known_rows_are_scored_on_their_known_cells():
    y_true, predicted, scores = make_predictions(3)
    y_true[np.random.default_rng(0).random(y_true.shape) < 0.6] = -1
    actual = compute_metrics(y_true, predicted, scores)
    known = y_true >= 0
    mixed = [
        (row_labels[row_mask], row_scores[row_mask])
        for row_labels, row_scores, row_mask in zip(y_true, scores, known)
        if len(set(row_labels[row_mask])) == 2
    ]
    assert actual.primary_metric == next(iter(actual.metrics)) == "cell_average_precision"
    assert actual.metrics["micro_f1"] == pytest.approx(reference.f1_score(y_true[known], predicted[known]))
    assert actual.metrics["ranking_loss"] == pytest.approx(
        np.mean([1 - reference.roc_auc_score(*row) for row in mixed])
    )
    assert actual.metrics["coverage"] == pytest.approx(
        np.mean(
            [
                (reference.coverage_error([row_labels], [row_scores]) - row_labels.sum())
                / (len(row_labels) - row_labels.sum())
                for row_labels, row_scores in mixed
            ]
        )
    )
    assert actual.counts["ranking_loss"]["rows"] == len(mixed)
    assert actual.counts["log_loss"]["cells"] == known.sum()
    assert compute_metrics(y_true, predicted ^ ~known, np.where(known, scores, 1 - scores)).metrics == actual.metrics


@pytest.mark.parametrize("y_true", [[1, 0, 0], [0, 0, 1]])
@pytest.mark.parametrize("score", [0.0, -0.0, 0.5, 1.0])
def test_tied_negatives_rank_above_positives(y_true, score):
    actual = compute_metrics(np.array([y_true], np.int8), np.zeros((1, 3), bool), np.full((1, 3), score)).metrics
    assert (actual["one_error"], actual["ranking_loss"], actual["coverage"]) == (1, 1, 1)
    assert actual["average_precision"] == actual["cell_average_precision"] == pytest.approx(1 / 3)


def test_correct_empty_row_scores_one_and_is_not_ranked():
    y_true = np.array([[0, 0], [1, 0]], np.int8)
    scores = np.array([[0.1, 0.2], [0.3, 0.4]])
    actual = compute_metrics(y_true, scores >= 0.5, scores)
    assert (actual.metrics["accuracy"], actual.metrics["precision"], actual.metrics["one_error"]) == (0.5, 0.5, 1)
    assert actual.metrics["overall"] == pytest.approx((0.5 * 3 + 0.75) / 7)


def test_without_a_known_negative_only_recall_is_given():
    actual = compute_metrics(np.array([[1, -1], [-1, 1]], np.int8), np.ones((2, 2), bool), np.ones((2, 2)))
    assert {name for name in METRICS if actual.metrics[name] is not None} == {"recall"} == {actual.primary_metric}
    assert "no negative is known" in actual.undefined_reasons["micro_f1"]


def test_without_scores_the_ranking_metrics_are_null():
    actual = compute_metrics(*make_predictions(0)[:2], None)
    assert actual.metrics["overall"] is actual.metrics["macro_auc"] is None
    assert actual.primary_metric == "f1"
