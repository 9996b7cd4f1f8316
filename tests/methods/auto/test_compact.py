"""The default model of `auto` holds no training row, scores as the ensemble does, and can be updated."""

import copy

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.metrics import log_loss, roc_auc_score

from mlincomplete.methods.auto import distillation
from mlincomplete.methods.auto.cell_sketch import CellSketch
from mlincomplete.methods.auto.method import Auto, AutoSettings
from mlincomplete.methods.base import TrainingSet
from mlincomplete.numerics.arrays import to_dense

LAYOUTS = ["dense", "sparse", "mixed"]
LABEL_NAMES = list("abcd")


def make_rows(layout, row_count, seed=0):
    rng = np.random.default_rng(seed)
    numeric = rng.normal(size=(row_count, 6))
    counts = (rng.random((row_count, 120)) < np.geomspace(0.3, 0.01, 120)) * rng.uniform(1, 3, (row_count, 120))
    inputs = {"dense": numeric, "sparse": counts, "mixed": np.hstack([numeric, counts])}[layout].astype(np.float32)
    logits = 1.5 * inputs[:, :12] @ np.random.default_rng(99).normal(size=(12, 4))[: inputs.shape[1]]
    labels = (rng.random(logits.shape) < special.expit(logits - logits.mean(axis=0) - 1)).astype(np.int8)
    return inputs if layout == "dense" else sparse.csr_array(inputs), labels


def fit_auto(inputs, labels, **settings):
    method = Auto(AutoSettings(**settings))
    method.fit(TrainingSet(inputs, labels))
    return method


def reload_method(method, input_count, label_count):
    loaded = Auto(method.settings)
    loaded.load_arrays(method.to_arrays(), input_count, label_count)
    return loaded


def update_method(method, inputs, labels, **settings):
    updated = copy.deepcopy(method)
    updated.settings = AutoSettings(**settings)
    updated.update(TrainingSet(inputs, labels))
    return reload_method(updated, inputs.shape[1], labels.shape[1])


def compute_test_loss(method, layout, columns=slice(None)):
    inputs, labels = make_rows(layout, 2000, seed=7)
    return log_loss(labels[:, columns].ravel(), method.predict_proba(inputs)[:, columns].ravel())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_compact_model_is_as_accurate_as_the_ensemble_and_holds_no_row(layout):
    inputs, labels = make_rows(layout, 317)
    compact, full = (fit_auto(inputs, labels, keep_rows=keep_rows) for keep_rows in (False, True))
    assert [method.describe(LABEL_NAMES)["stored_rows"] for method in (compact, full)] == [0, 317]
    assert compute_test_loss(compact, layout) < compute_test_loss(full, layout) + 0.01
    arrays = compact.to_arrays()
    assert not [key for key, array in arrays.items() if 317 in array.shape]
    rows, centroids = to_dense(inputs), to_dense(compact.state.compact.stack_centroids())
    assert len(centroids) <= 317 // 2 and np.abs(rows[:, None] - centroids).max(axis=2).min() > 0.05


@pytest.mark.parametrize("layout", LAYOUTS)
def test_value_of_a_single_row_is_in_no_array(layout):
    inputs, labels = make_rows(layout, 200)
    values = to_dense(inputs)
    values[:, -1] = 0
    values[5, [0, -1]] = 98765.0
    method = fit_auto(values if layout == "dense" else sparse.csr_array(values), labels)
    holders = [key for key, array in method.to_arrays().items() if (array == 98765.0).any()]
    assert not holders


@pytest.mark.parametrize(
    "constants",
    [{"MAX_JOINT_SPARSE_FEATURES": 10}, {"_needs_student_network": lambda scorer: True}],
    ids=lambda overrides: ",".join(overrides),
)
def test_students_for_wide_and_for_large_sparse_blocks_are_accurate(constants, monkeypatch):
    inputs, labels = make_rows("sparse", 300)
    for name, value in constants.items():
        monkeypatch.setattr(distillation, name, value)
    expected = compute_test_loss(fit_auto(inputs, labels, keep_rows=True), "sparse")
    assert compute_test_loss(fit_auto(inputs, labels), "sparse") < expected + 0.015


@pytest.mark.parametrize("row_count", [1, 2, 3, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tiny_data_can_be_fitted_and_updated(layout, row_count):
    inputs, labels = make_rows(layout, 2 * row_count)
    method = update_method(fit_auto(inputs[:row_count], labels[:row_count]), inputs[row_count:], labels[row_count:])
    assert np.isfinite(method.predict_proba(inputs)).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("keep_rows", [False, True])
def test_update_without_old_rows_beats_either_half(layout, keep_rows):
    inputs, labels = make_rows(layout, 300)
    first, second = (fit_auto(inputs[rows], labels[rows]) for rows in (slice(150), slice(150, None)))
    updated = update_method(first, inputs[150:], labels[150:], keep_rows=keep_rows)
    assert updated.describe(LABEL_NAMES)["stored_rows"] == 150 * keep_rows
    assert compute_test_loss(updated, layout) < min(compute_test_loss(half, layout) for half in (first, second))


def test_many_small_updates_keep_the_model_small_and_accurate():
    inputs, labels = make_rows("dense", 500)
    method = fit_auto(inputs[:300], labels[:300])
    initial_loss = compute_test_loss(method, "dense")
    for rows in np.split(np.arange(300, 500), 8):
        method = update_method(method, inputs[rows], labels[rows])
    assert len(method.state.compact.stages) <= distillation.MAX_STAGES
    assert compute_test_loss(method, "dense") < initial_loss + 0.005


@pytest.mark.parametrize("batch", ["one class", "positives only"])
def test_skewed_update_does_not_override_what_was_learnt(batch):
    inputs, labels = make_rows("dense", 800)
    method = fit_auto(inputs[:500], labels[:500])
    rows = 500 + np.flatnonzero(labels[500:, 0] == 1)
    new_labels = labels[rows] if batch == "one class" else np.where(labels[rows] == 1, np.int8(1), np.int8(-1))
    updated = update_method(method, inputs[rows], new_labels)
    assert compute_test_loss(updated, "dense") < compute_test_loss(method, "dense") + 0.04


def test_update_that_repeats_the_old_cells_equals_training_at_once():
    inputs, labels = make_rows("dense", 300)
    partial = np.where(np.random.default_rng(0).random(labels.shape) < 0.3, np.int8(-1), labels)
    updated = update_method(fit_auto(inputs, partial), inputs, labels)
    np.testing.assert_array_equal(updated.predict_proba(inputs), fit_auto(inputs, labels).predict_proba(inputs))


def test_update_with_only_new_labels_leaves_the_old_scores():
    inputs, labels = make_rows("dense", 300)
    method = fit_auto(inputs, labels[:, :2])
    updated = update_method(method, inputs, np.where(np.arange(4) < 2, np.int8(-1), labels))
    test_inputs, test_labels = make_rows("dense", 500, seed=7)
    scores = updated.predict_proba(test_inputs)
    np.testing.assert_allclose(scores[:, :2], method.predict_proba(test_inputs), atol=1e-4)
    expected_auc = roc_auc_score(test_labels[:, 2:], fit_auto(inputs, labels).predict_proba(test_inputs)[:, 2:])
    assert roc_auc_score(test_labels[:, 2:], scores[:, 2:]) > expected_auc - 0.01


def test_nearly_collinear_inputs_are_distilled():
    rng = np.random.default_rng(0)
    inputs = (rng.normal(size=(600, 1)) + 1e-3 * rng.normal(size=(600, 60))).astype(np.float32)
    labels = (inputs[:, :2] > [0, 1]).astype(np.int8)
    assert np.mean((fit_auto(inputs[:400], labels[:400]).predict_proba(inputs[400:]) > 0.5) == labels[400:]) > 0.97


def test_sketch_does_not_take_other_cells_for_repeats():
    inputs, labels = make_rows("dense", 600)
    is_first = np.random.default_rng(0).random(labels.shape) < 0.4
    old_labels, other_labels = (np.where(mask, labels, np.int8(-1)) for mask in (is_first, ~is_first))
    sketch = CellSketch.from_cells(inputs, old_labels)
    assert not sketch.add_cells(inputs, labels)[1].any()
    assert sketch.add_cells(inputs, other_labels)[1].all() and sketch.add_cells(inputs + 1, labels)[1].all()
    flags = (inputs[:, :4] > 0).astype(np.float32)  # 16 distinct rows, which recur by chance
    assert CellSketch.from_cells(flags[:300], labels[:300]).add_cells(flags[300:], labels[300:])[1].all()
