from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import check_grad
from toy import make_toy_arrays

import mlincomplete as ml
from mlincomplete.active_learning.label_noise import NoiseModel, RecordedCells, compute_loss_and_gradient
from mlincomplete.methods.auto import training_buffer


def make_noisy_dataset(row_count=300, flip_rates=0.04):
    X, Y, _ = make_toy_arrays(row_count=row_count, unknown_rate=0.2)
    is_flipped = (np.random.default_rng(1).random(Y.shape) < flip_rates) & ~np.isnan(Y)
    return ml.dataset_from_arrays(X, np.where(is_flipped, 1 - Y, Y)), is_flipped


def list_cells(data, suspects):
    return [(line["row"] - 1, data.label_names.index(line["label"])) for line in suspects.cells]


@pytest.mark.parametrize("prevalence_logit", [-1.0, 1.0])
def test_gradient_matches_finite_differences(prevalence_logit):
    rng = np.random.default_rng(0)
    cells = RecordedCells(rng.integers(3, size=50), rng.random(50) < 0.4, rng.normal(size=50), rng.normal(size=(50, 2)))
    functions = (lambda x, i=i: compute_loss_and_gradient(x, cells, 3, prevalence_logit, 0.5)[i] for i in (0, 1))
    assert check_grad(*functions, rng.normal(size=16)) < 1e-4


def test_error_probability_follows_bayes_rule():
    # Both flip rates are 0.45 * sigmoid(ln(2 / 7)) = 0.1, and p = 0.8.
    model = NoiseModel(np.log([2 / 7, 2 / 7]), np.zeros((2, 1)), np.zeros(1), np.zeros(1), np.zeros(0))
    cells = RecordedCells(np.zeros(2, int), np.array([True, False]), np.log([4, 4]), np.zeros((2, 0)))
    assert model.compute_error_probabilities(cells) == pytest.approx([0.02 / 0.74, 0.08 / 0.26])


@pytest.mark.parametrize(("method", "min_precision"), [("auto", 0.7), ("mlknn", 0.2)])  # chance gives 0.04
def test_flipped_cells_rank_first(method, min_precision):
    data, is_flipped = make_noisy_dataset()
    suspects = ml.find_errors(data, int(is_flipped.sum()), method)
    assert np.mean([is_flipped[cell] for cell in list_cells(data, suspects)]) >= min_precision
    probabilities = [line["error_probability"] for line in suspects.cells]
    assert probabilities == sorted(probabilities, reverse=True)


def test_error_rates_single_out_noisy_label():
    data, _ = make_noisy_dataset(800, np.array([0.15, 0, 0, 0]))
    rates = [entry["error_rate"] for entry in ml.find_errors(data, 5).summary["per_label"].values()]
    assert 0.08 < rates[0] < 0.2 and max(rates[1:]) < 0.03


def test_rows_beyond_cross_validated_buffer_are_ranked(monkeypatch):
    monkeypatch.setattr(training_buffer, "MAX_BUFFER_ROWS", 200)
    data, is_flipped = make_noisy_dataset(1000)
    suspects = ml.find_errors(data, int(is_flipped.sum()))
    assert suspects.summary["observed"] == np.count_nonzero(data.labels != -1)
    assert np.mean([is_flipped[cell] for cell in list_cells(data, suspects)]) >= 0.7


def test_contradicting_duplicates_keep_their_row_numbers_past_zero_weights():
    data, _ = make_noisy_dataset(100, 0)
    data = data.take(np.r_[:100, 7])
    data.labels[[7, 100], 2] = 1, 0
    suspects = ml.find_errors(replace(data, weights=np.r_[0, np.ones(100)]), 1000)
    label = data.label_names[2]
    assert suspects.summary["contradictions"] == [{"label": label, "positive_rows": [8], "negative_rows": [101]}]
    listed = {line["row"]: line["contradicted_by"] for line in suspects.cells if line["contradicted_by"]}
    assert listed == {8: "row 101", 101: "row 8"}


def test_merge_applies_correction_only_to_the_value_that_was_shown():
    data, _ = make_noisy_dataset(100)
    suspects = ml.find_errors(data, 1, "mlknn")
    (line,), (cell,) = suspects.cells, list_cells(data, suspects)
    correction = line | {"answer": line["recorded_value"] == "no"}
    corrected = ml.merge(data, [correction])
    assert corrected.labels[cell] == 1 - data.labels[cell]
    with pytest.raises(ml.DataError, match="contradicts known cells"):  # a stale confirmation must not undo it
        ml.merge(corrected, [line | {"answer": line["recorded_value"]}])


def test_model_must_not_have_learnt_the_rows():
    data, is_flipped = make_noisy_dataset(400)
    model = ml.train(data.take(slice(200, None)))
    with pytest.raises(ml.DataError, match="has learnt their errors"):
        ml.find_errors(data.take(slice(200, None)), 5, model)
    suspects = ml.find_errors(data.take(slice(200)), 10, model)
    assert sum(is_flipped[cell] for cell in list_cells(data, suspects)) >= 8


def test_positive_only_labels_have_no_error_rate():
    data, _ = make_noisy_dataset(100)
    suspects = ml.find_errors(data.with_labels(np.where(data.labels == 1, data.labels, np.int8(-1))), 5)
    assert len(suspects.cells) == 5 and suspects.summary["error_rate"] is None
