"""What the trees, the linear model, the input blocks and the handling of duplicates add to `auto`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, log_loss, roc_auc_score

from mlincomplete.methods.auto import kernels, linear, network, training_buffer, tree_sample
from mlincomplete.methods.auto.method import Auto, AutoSettings
from mlincomplete.methods.auto.training_buffer import TrainingBuffer
from mlincomplete.methods.base import TrainingSet


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_first_half(inputs, labels, jobs=1):
    """Return the method, and the labels and probabilities of the second half of the rows."""
    middle = len(labels) // 2
    inputs = inputs.astype(np.float32)
    method = Auto(AutoSettings(), jobs=jobs)
    method.fit(TrainingSet(inputs[:middle], labels[:middle].astype(np.int8)))
    return method, labels[middle:], method.predict_proba(inputs[middle:])


def test_rare_label_in_the_tail_of_a_column_is_found_among_smooth_labels(rng):
    inputs = rng.lognormal(2, 1, (2400, 6))
    labels = np.log(inputs) + rng.normal(size=inputs.shape) > 2
    labels[:, 0] = inputs[:, 0] > np.quantile(inputs[:, 0], 0.98)
    _, y_true, scores = fit_first_half(inputs, labels)
    assert average_precision_score(y_true[:, 0], scores[:, 0]) > 0.9


def test_interaction_among_irrelevant_columns_is_found_whatever_jobs_is(rng):
    inputs = rng.normal(size=(2000, 15))
    labels = inputs[:, [0, 2]] * inputs[:, [1, 3]] > 0.3
    _, y_true, scores = fit_first_half(inputs, labels)
    assert roc_auc_score(y_true, scores) > 0.97
    np.testing.assert_array_equal(fit_first_half(inputs, labels, jobs=2)[2], scores)


def test_interaction_of_flags_is_found_where_only_a_few_labels_can_be_tested(rng):
    inputs = rng.random((4000, 60)) < 0.3
    labels = inputs[:, :8] ^ inputs[:, 8:16] ^ (inputs[:, 16:24] & inputs[:, 24:32])
    method, y_true, scores = fit_first_half(inputs, labels)
    assert method.describe([*"abcdefgh"])["blend"]["trees"] > 0.5
    assert roc_auc_score(y_true, scores) > 0.97


def test_label_adjustment_lowers_the_loss_of_a_label_that_follows_two_others(rng):
    inputs = rng.normal(size=(1600, 40))
    labels = inputs @ rng.normal(size=(40, 3)) > 0
    labels[:, 2] = labels[:, 0] | labels[:, 1]
    method, y_true, scores = fit_first_half(inputs, labels)
    unadjusted = replace(method.state, adjustment=None).predict_proba(inputs[800:].astype(np.float32))
    assert log_loss(y_true[:, 2], scores[:, 2]) < 0.9 * log_loss(y_true[:, 2], unadjusted[:, 2])


def test_imputation_learns_a_dependence_whose_sign_an_input_decides(rng):
    inputs = rng.normal(size=(2000, 5)).astype(np.float32)
    y_true = rng.integers(2, size=(2000, 2), dtype=np.int8)
    y_true[:, 1] = y_true[:, 0] ^ (inputs[:, 0] > 0.5)
    labels = np.where(rng.random(y_true.shape) < 0.2, np.int8(-1), y_true)
    scores = Auto(AutoSettings()).fit_and_impute(TrainingSet(inputs, labels)).scores
    rows = (labels[:, 1] == -1) & (labels[:, 0] != -1)
    assert np.mean((scores[rows, 1] > 0.5) == y_true[rows, 1]) > 0.95


def test_skipped_wide_kernel_has_no_weight(rng, monkeypatch):
    monkeypatch.setattr(kernels, "MAX_WIDE_KERNEL_COST", 0)
    monkeypatch.setattr(kernels, "MAX_WIDE_KERNEL_LABELS", 1)
    inputs = rng.normal(size=(400, 4))
    method, y_true, scores = fit_first_half(inputs, inputs[:, :2] + inputs[:, 2:] > 0)
    assert {"wide kernel", "close kernel"} & set(method.describe(["a", "b"])["blend"]) == {"close kernel"}
    assert roc_auc_score(y_true, scores) > 0.98


@pytest.mark.parametrize("max_training_values", [10**7, 60_000])
def test_rare_label_whose_positives_lie_outside_the_buffer_is_found(max_training_values, rng, monkeypatch):
    monkeypatch.setattr(training_buffer, "MAX_BUFFER_ROWS", 600)
    monkeypatch.setattr(tree_sample, "MAX_TRAINING_VALUES", max_training_values)
    monkeypatch.setattr(network, "MAX_EPOCHS", 2)
    inputs = rng.lognormal(0, 1, (60_000, 4))
    labels = np.log(inputs[:, :2]) > [2.9, 0]
    _, y_true, scores = fit_first_half(inputs, labels)
    assert f1_score(y_true[:, 0], scores[:, 0] > 0.5) > 0.8
    assert scores[:, 0].sum() == pytest.approx(y_true[:, 0].sum(), rel=0.3)


def test_rare_conjunction_of_flags_outside_the_buffer_is_found(rng, monkeypatch):
    monkeypatch.setattr(training_buffer, "MAX_BUFFER_ROWS", 600)
    monkeypatch.setattr(network, "MAX_EPOCHS", 2)
    inputs = rng.random((40_000, 150)) < 0.06
    labels = np.column_stack([inputs[:, 0] & inputs[:, 1], rng.random((40_000, 4)) < 0.5])
    _, y_true, scores = fit_first_half(inputs, labels)
    assert f1_score(y_true[:, 0], scores[:, 0] > 0.5) > 0.9


def test_missing_value_is_information(rng):
    inputs = rng.normal(size=(800, 4))
    labels = rng.random((800, 1)) < 0.2
    inputs[labels[:, 0], 0] = np.nan
    _, y_true, scores = fit_first_half(inputs, labels)
    assert roc_auc_score(y_true, scores) > 0.995


def test_trees_get_no_weight_on_noise(rng):
    method, _, _ = fit_first_half(rng.normal(size=(800, 10)), rng.random((800, 5)) < 0.3)
    assert "trees" not in method.describe(list("abcde"))["blend"]


def test_noise_free_linear_labels_on_skewed_inputs_are_ranked_almost_perfectly(rng):
    inputs = rng.gamma(3, size=(1000, 12))
    margins = inputs @ rng.normal(size=(12, 3))
    _, y_true, scores = fit_first_half(inputs, margins > np.median(margins, axis=0))
    assert roc_auc_score(y_true, scores) > 0.99


def test_numeric_inputs_keep_their_accuracy_beside_a_wide_category(rng):
    numeric = rng.normal(size=(1000, 5))
    labels = numeric @ rng.normal(size=(5, 3)) > 0
    inputs = np.hstack(
        [numeric * [1, 9, 0.4, 15, 6] + [45, 170, 37, 120, 2005], np.eye(80)[rng.integers(80, size=1000)]]
    )
    _, y_true, scores = fit_first_half(sparse.csr_array(inputs), labels)
    assert roc_auc_score(y_true, scores) > 0.99


def test_linear_model_matches_scikit_learn_and_holds_out_each_row(rng):
    inputs = rng.normal(size=(800, 5)).astype(np.float32)
    labels = (rng.random((800, 2)) < special.expit(inputs[:, :2] - inputs[:, 2:4])).astype(np.int8)
    labels[::3, 0] = -1
    arguments = np.ones(800, np.float32), np.zeros(2, np.float32)
    model, held_out = linear.LinearModel.fit(inputs, labels, *arguments, np.random.default_rng(1))
    is_known = labels[:, 0] >= 0
    expected = LogisticRegression().fit(inputs[is_known], labels[is_known, 0]).coef_[0]
    np.testing.assert_allclose(model.weights[:, 0], expected, atol=0.05)
    labels[1] = 1 - labels[1]
    assert (linear.LinearModel.fit(inputs, labels, *arguments, np.random.default_rng(1))[1][1] == held_out[1]).all()


def test_imputation_learns_a_label_that_is_the_parity_of_two_others(rng):
    y_true = rng.integers(2, size=(900, 3), dtype=np.int8)
    y_true[:, 2] = y_true[:, 0] ^ y_true[:, 1]
    labels = np.where(rng.random(y_true.shape) < 0.15, np.int8(-1), y_true)
    data = TrainingSet(rng.normal(size=(900, 3)).astype(np.float32), labels)
    scores = Auto(AutoSettings()).fit_and_impute(data).scores
    is_determined = (labels == -1) & ((labels == -1).sum(axis=1, keepdims=True) == 1)
    assert np.mean((scores > 0.5)[is_determined] == y_true[is_determined]) > 0.95


def test_duplicate_rows_do_not_predict_each_other(rng):
    inputs = rng.normal(size=(300, 8)).astype(np.float32)
    labels = rng.integers(2, size=(300, 4), dtype=np.int8)

    def compute_loss(copy_count):
        data = TrainingSet(np.tile(inputs, (copy_count, 1)), np.tile(labels, (copy_count, 1)))
        return log_loss(data.labels.ravel(), Auto(AutoSettings()).fit_and_impute(data).held_out_scores.ravel())

    assert compute_loss(3) > compute_loss(1) - 0.005


def test_merged_duplicates_have_majority_labels_and_summed_weights():
    inputs = np.float32([[0.1, 0.2], [0.3, 0.4], [0.1, 0.2], [0.1, 0.2]])
    labels = np.int8([[1, -1, -1], [0, 0, 0], [0, 1, -1], [0, -1, -1]])
    distinct = TrainingBuffer.from_rows(inputs, labels, np.float32([1, 1, 1, 2])).merge_duplicates()
    assert distinct.rows.states.tolist() == [[0, 1, -1], [0, 0, 0]]
    assert distinct.rows.weights.tolist() == [4, 1] and distinct.group_indices.tolist() == [0, 1, 0, 0]


def test_update_keeps_distinct_rows_that_share_their_inputs_but_merges_repeated_rows(rng):
    old, new = (
        TrainingBuffer.from_rows(
            rng.integers(2, size=(500, 4)).astype(np.float32), rng.integers(2, size=(500, 3), dtype=np.int8), None
        )
        for _ in range(2)
    )
    assert len(old.merge_rows(new)) == 1000
    assert len(old.merge_rows(old)) == 500


def test_imputation_uses_a_cell_that_a_duplicate_row_has(rng):
    inputs = np.tile(rng.normal(size=(200, 8)).astype(np.float32), (2, 1))
    y_true = np.tile((inputs[:200, :3] + rng.normal(size=(200, 3)) > 0).astype(np.int8), (2, 1))
    labels = y_true.copy()
    labels[:200, 0] = -1
    imputation = Auto(AutoSettings()).fit_and_impute(TrainingSet(inputs, labels))
    assert log_loss(y_true[:200, 0], imputation.scores[:200, 0]) < 0.9 * log_loss(
        y_true[200:, 0], imputation.held_out_scores[200:, 0]
    )
