from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from toy import make_toy_arrays

import mlincomplete as ml
from mlincomplete.active_learning.audit_design import (
    Answers,
    draw_sample,
    estimate_label_metrics,
    estimate_overall_metrics,
)


@given(st.integers(0, 80), st.integers(0, 80), st.floats(0, 1), st.integers(0, 9))
def test_sample_has_distinct_cells_and_strata_that_partition_each_class(positive_count, other_count, fraction, seed):
    rng = np.random.default_rng(seed)
    is_predicted = np.arange(max(positive_count + other_count, 2)) < positive_count
    count = max(int(fraction * len(is_predicted)), 2)
    scores = rng.random(len(is_predicted)).round(1) ** 8
    sample = draw_sample(scores, is_predicted, rng.integers(3, size=len(scores)), count, rng)
    assert len(set(sample.indices)) == len(sample.indices) == count
    for value in (False, True):
        strata = set(zip(*(array[is_predicted[sample.indices] == value] for array in sample[1:])))
        assert sum(size for _, size in strata) == np.count_nonzero(is_predicted == value)


def test_sample_is_stratified_by_label():
    rng = np.random.default_rng(0)
    label_indices = np.arange(1000) % 10
    sample = draw_sample(np.full(1000, 0.9), np.ones(1000, bool), label_indices, 20, rng)
    assert np.bincount(label_indices[sample.indices]).tolist() == [2] * 10


def test_estimates_match_hand_arithmetic():
    # Imputed positives: 2 of 2 in a stratum of 30, and 1 of 2 in one of 10, so 35 of 40. Others: 1 of 4 in 60, so 15.
    answers = Answers(
        is_positive=np.array([1, 1, 1, 0, 1, 0, 0, 0], bool),
        is_predicted=np.arange(8) < 4,
        label_indices=np.zeros(8, int),
        strata=np.array([0, 0, 1, 1, 0, 0, 0, 0]),
        stratum_sizes=np.array([30, 30, 10, 10, 60, 60, 60, 60]),
    )
    class_sizes = np.array([60, 40])
    for summary in estimate_overall_metrics(answers, class_sizes), estimate_label_metrics(answers, 0, class_sizes):
        assert (summary["precision"], summary["recall"]) == (35 / 40, 35 / 50)
    unsampled = estimate_label_metrics(answers, 1, class_sizes)
    assert unsampled["precision"] is None and unsampled["intervals"]["precision"] == [0, 1]
    assert estimate_overall_metrics(answers, np.array([100, 40]))["recall"] is None  # a stratum has no answer


def test_intervals_cover_truth_and_beat_simple_sampling_with_miscalibrated_scores():
    rng = np.random.default_rng(0)
    logits = rng.normal(-3, 2.5, 5000)
    y_true = rng.logistic(size=5000) < 0.8 * logits - 0.5
    is_predicted = logits > 0
    label_indices = rng.integers(5, size=5000)
    expected = {"precision": y_true[is_predicted].mean(), "recall": is_predicted[y_true].mean()}
    intervals, simple_intervals = [], []
    for _ in range(400):
        indices, strata, sizes = draw_sample(1 / (1 + np.exp(-logits)), is_predicted, label_indices, 150, rng)
        answers = Answers(y_true[indices], is_predicted[indices], label_indices[indices], strata, sizes)
        intervals.append(list(estimate_overall_metrics(answers, np.bincount(is_predicted))["intervals"].values()))
    for _ in range(30):
        cells = rng.choice(5000, 150, replace=False)
        hit_count = int((y_true & is_predicted)[cells].sum())
        tests = (binomtest(hit_count, int(mask[cells].sum())) for mask in (is_predicted, y_true))
        simple_intervals.append([test.proportion_ci(method="wilson") for test in tests])
    low, high = np.moveaxis(intervals, 2, 0)
    assert (((low <= list(expected.values())) & (high >= list(expected.values()))).mean(axis=0) >= 0.93).all()
    assert ((high - low).mean(axis=0) < np.ptp(simple_intervals, axis=2).mean(axis=0)).all()


@pytest.fixture(scope="module")
def imputed():
    X, Y, y_true = make_toy_arrays(unknown_rate=0.7)
    return ml.infer(ml.dataset_from_arrays(X, Y), min_confidence=0.8), y_true == 1


def answer_audit(imputed, count):
    data, y_true = imputed
    return [
        line | {"answer": bool(y_true[line["row"] - 1, data.label_names.index(line["label"])])}
        for line in ml.audit(data, count, "mlknn")
    ]


def test_complete_audit_is_exact_and_counts_unknown_cells_as_missed(imputed):
    data, y_true = imputed
    assert (y_true & (data.completed_labels == -1)).any()
    report = ml.evaluate_audit(data, answer_audit(imputed, 10_000))
    is_predicted = data.imputed_labels == 1
    for summary, labels in (report["estimate"], slice(None)), (report["per_label"][data.label_names[1]], 1):
        hit_count = (y_true & is_predicted)[:, labels].sum()
        totals = {"precision": is_predicted, "recall": y_true & (data.labels == -1)}
        for name, cells in totals.items():
            expected = pytest.approx(hit_count / cells[:, labels].sum(), abs=1e-4)
            assert [summary[name], *summary["intervals"][name]] == [expected] * 3


def test_report_is_the_same_after_merging_the_sheet(imputed):
    answers = answer_audit(imputed, 60)
    merged = ml.merge(imputed[0], answers)
    assert np.count_nonzero(merged.labels != imputed[0].labels) == 60
    assert ml.evaluate_audit(merged, answers) == ml.evaluate_audit(imputed[0], answers)


def test_sheet_does_not_reveal_imputed_values(imputed):
    data = imputed[0]
    sheet = ml.audit(data, 100, "mlknn")
    assert list(sheet[0]) == ["row", "label", "answer", "audit_key", "hash"]
    assert len({line["audit_key"][-8:] for line in sheet}) == 100
    values = [data.imputed_labels[line["row"] - 1, data.label_names.index(line["label"])] == 1 for line in sheet]
    assert np.count_nonzero(np.diff(values)) > 25


def test_report_rejects_other_data_and_edited_sheets(imputed, caplog):
    data = imputed[0]
    answers = answer_audit(imputed, 40)
    with pytest.raises(ml.DataError, match="not those from which"):
        ml.evaluate_audit(replace(data, imputed_labels=np.abs(data.imputed_labels)), answers)
    with pytest.raises(ml.DataError, match="re-sorted or edited"):
        ml.evaluate_audit(data.take(np.arange(len(data))[::-1]), answers)
    for key in (answers[1]["audit_key"], "", "k12"):
        with pytest.raises(ml.DataError, match="audit_key is missing or is not that of row"):
            ml.evaluate_audit(data, [answers[0] | {"audit_key": key}, *answers[1:]])
    with pytest.raises(ml.DataError, match="no imputed cell"):
        ml.audit(data, 10, trust_imputed=True)
    assert ml.evaluate_audit(data, [answers[0] | {"answer": None}, *answers[1:]])["estimate"]["answers"] == 39
    assert "1 answer left blank" in caplog.text
