from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, roc_auc_score
from text_data import TOPICS, build_dataset, make_text_dataset, make_texts

import mlincomplete as ml
from mlincomplete.methods.auto import text_ridge, training_buffer
from mlincomplete.methods.auto.label_adjustment import LabelAdjustment

TEST_DATA = make_text_dataset(200, seed=9)


def compute_auc(model, data=TEST_DATA):
    return roc_auc_score(data.labels, model.score(data), average=None)


def test_compact_model_scores_like_the_full_ensemble():
    data = make_text_dataset(150)
    compact, full = ml.train(data), ml.train(data, keep_rows=True)
    assert (compact.stored_row_count, full.stored_row_count) == (0, 150)
    np.testing.assert_allclose(compact.score(TEST_DATA), full.score(TEST_DATA), atol=1e-4)


@pytest.mark.parametrize("has_table", [False, True])
def test_update_keeps_old_terms_and_learns_a_new_label(has_table, tmp_path):
    def make_data(row_count, seed):
        texts, labels = make_texts(row_count, seed)
        table = {"size": np.random.default_rng(seed).random(row_count)} if has_table else {}
        return build_dataset(labels, text=texts, **table)

    model = ml.train(make_data(300, 0).with_label_names(["billing", "delivery"]))
    for seed in range(1, 4):
        model = ml.update(model, make_data(100, seed).with_label_names(["delivery", "login"]))
        model.save(tmp_path / "model.npz")
        model = ml.load(tmp_path / "model.npz")
    assert compute_auc(model, make_data(200, 9)).min() > 0.98
    assert len(model.method.state.compact.text_terms) == 1


def test_rows_outside_the_buffer_are_learnt(monkeypatch):
    monkeypatch.setattr(training_buffer, "MAX_BUFFER_ROWS", 30)
    data = make_text_dataset(600)
    losses = [
        log_loss(TEST_DATA.labels.ravel(), ml.train(rows).score(TEST_DATA).ravel())
        for rows in (data, data.take(slice(30)))
    ]
    assert losses[0] < 0.5 * losses[1]


def test_label_without_a_known_positive_is_ranked_by_its_name():
    topics = {name: [name, *words[:1]] for name, words in TOPICS.items()}
    data, test_data = (make_text_dataset(300, seed, topics=topics) for seed in (0, 1))
    data = data.with_labels(np.where([True, True, False], data.labels, -1).astype(np.int8))
    assert compute_auc(ml.train(data), test_data)[2] > 0.7
    unnamed, unnamed_test = (replace(rows, label_names=("y0", "y1", "y2")) for rows in (data, test_data))
    assert compute_auc(ml.train(unnamed), unnamed_test)[2] < 0.62


def test_primal_solver_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs = sparse.random_array((60, 8), density=0.4, format="csr", dtype=np.float32, rng=rng)
    targets, cell_weights = rng.random((2, 60, 2), np.float32)
    alphas = np.array([0.5, 2], np.float32)
    actual = text_ridge._solve_primal(inputs, targets, cell_weights, alphas)
    for label, alpha in enumerate(alphas.tolist()):
        expected = Ridge(alpha, fit_intercept=False).fit(inputs.toarray(), targets[:, label], cell_weights[:, label])
        np.testing.assert_allclose(actual[:, label], expected.coef_, atol=1e-4)


def test_label_adjustment_approximates_exact_leave_one_out():
    rng = np.random.default_rng(0)
    logits, feature = rng.standard_normal((2, 80, 2), np.float32)
    labels = (logits + feature > rng.logistic(size=logits.shape)).astype(np.int8)

    def fit_adjustment(cells):
        return LabelAdjustment.fit(logits, [feature], cells, np.ones(80, np.float32), None, np.ones(2, np.float32))

    adjustment, held_out = fit_adjustment(labels)
    expected = [fit_adjustment(np.where(np.arange(80)[:, None] == row, -1, labels))[1][row] for row in range(10)]
    np.testing.assert_allclose(held_out[:10], expected, atol=0.01)
    assert np.abs(adjustment.predict_changes(logits, [feature])[:10] - expected).max() > 0.05
    assert adjustment.weights[1].min() > 0.2
