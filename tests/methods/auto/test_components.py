"""The components of `auto`, against scikit-learn, scipy and refitting."""

import numpy as np
import pytest
from scipy import sparse, special, stats
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from mlincomplete.methods.auto.format_1 import Rescaling
from mlincomplete.methods.auto.quantile_scaler import QuantileScaler
from mlincomplete.methods.auto.stumps import BayesianStumps, _compute_log_beta
from mlincomplete.numerics import kernel_ridge
from mlincomplete.numerics.logistic import count_labels, estimate_label_priors, fit_logistic_regression


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_ridge_problem(rng, row_count):
    points = rng.normal(size=(row_count, 4))
    targets = np.sin(points[:, :3]).astype(np.float32)
    known = rng.random((row_count, 3)) < 0.7
    return rbf_kernel(points, gamma=0.3).astype(np.float32), targets, known, np.full(row_count, 0.5, np.float32)


def compute_reference_scores(kernel, targets, rows):
    return (
        KernelRidge(0.5, kernel="precomputed").fit(kernel[np.ix_(rows, rows)], targets[rows]).predict(kernel[:, rows])
    )


def test_ridge_scores_equal_leave_one_out_refits(rng):
    kernel, targets, known, ridge_alpha = make_ridge_problem(rng, 80)
    scores = kernel_ridge.solve_ridge(kernel, targets, known, ridge_alpha).scores
    for row, label in np.ndindex(12, 3):
        training_rows = np.setdiff1d(np.flatnonzero(known[:, label]), row)
        assert scores[row, label] == pytest.approx(
            compute_reference_scores(kernel, targets[:, label], training_rows)[row], abs=1e-4
        )


def test_iterative_solver_approximates_exact_solution_without_leakage(rng, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "ITERATIVE_COST", 0)
    kernel, targets, known, ridge_alpha = make_ridge_problem(rng, 300)
    solution = kernel_ridge.solve_ridge(kernel, targets, known, ridge_alpha)
    exact = compute_reference_scores(kernel, targets[:, 0], np.flatnonzero(known[:, 0]))
    np.testing.assert_allclose(kernel @ solution.coefficients[:, 0], exact, atol=0.05)
    random_targets = rng.normal(size=targets.shape).astype(np.float32)
    assert (
        np.corrcoef(
            kernel_ridge.solve_ridge(kernel, random_targets, known, ridge_alpha).scores[known], random_targets[known]
        )[0, 1]
        < 0.1
    )


def test_iterative_held_out_scores_equal_refits_without_each_fold(rng, monkeypatch):
    for name, value in {"ITERATIVE_COST": 0, "RESIDUAL_TOLERANCE": 1e-5, "MAX_GROUP_LABELS": 2}.items():
        monkeypatch.setattr(kernel_ridge, name, value)
    kernel, targets, known, ridge_alpha = make_ridge_problem(rng, 101)
    scores = kernel_ridge.solve_ridge(kernel, targets, known, ridge_alpha).scores
    np.testing.assert_array_equal(kernel_ridge.solve_ridge(kernel, targets, known, ridge_alpha, jobs=3).scores, scores)
    fold_indices = np.random.default_rng(0).permutation(101) % kernel_ridge.FOLD_COUNT
    for label, fold in np.ndindex(targets.shape[1], kernel_ridge.FOLD_COUNT):
        training_rows = np.flatnonzero(known[:, label] & (fold_indices != fold))
        is_held_out = known[:, label] & (fold_indices == fold)
        expected = compute_reference_scores(kernel, targets[:, label], training_rows)
        np.testing.assert_allclose(scores[is_held_out, label], expected[is_held_out], atol=1e-3)


def test_inverse_cholesky_factor_matches_numpy(rng):
    matrix = rbf_kernel(rng.normal(size=(131, 3))) + np.eye(131)
    expected = np.linalg.inv(np.linalg.cholesky(matrix))
    kernel_ridge.invert_cholesky(matrix)
    np.testing.assert_allclose(matrix, expected, atol=1e-10)


def test_logistic_regression_matches_scikit_learn_on_known_cells(rng):
    features = rng.normal(size=(3, 200, 4))
    weights = rng.uniform(0.5, 2, 200)
    labels = (rng.random((200, 4)) < special.expit(features[0] - 2 * features[1])).astype(np.int8)
    labels[rng.random(labels.shape) < 0.5] = -1
    known = labels >= 0
    reference = LogisticRegression(alpha=2.0, fit_intercept=False, tol=1e-8)
    reference.fit(features[:, known].T, labels[known], weights[np.nonzero(known)[0]])
    actual = fit_logistic_regression(list(features), labels, weights, np.zeros(3), np.full(3, 2.0), np.zeros(()))
    np.testing.assert_allclose(actual, reference.coef_[0], atol=0.01)


def test_label_priors_match_hand_computed_values():
    labels = np.int8([[1, -1], [0, -1], [0, -1]])
    weights = np.ones(3, np.float32)
    priors, held_out = estimate_label_priors(count_labels(labels, weights), labels, weights)
    # The pooled rate is 1.5 / 4, so each label gets a pseudo-count of 0.5 positives in 4/3 cells.
    np.testing.assert_allclose(priors, [1.5 / (3 + 4 / 3), 0.375], rtol=1e-6)
    np.testing.assert_allclose(held_out[:2, 0], [0.5 / (2 + 4 / 3), 1.5 / (2 + 4 / 3)], rtol=1e-6)


def test_log_beta_matches_scipy_up_to_a_constant(rng):
    alpha, beta = rng.uniform(0.15, 500, (2, 100))
    assert np.ptp(_compute_log_beta(alpha, beta) - special.betaln(alpha, beta)) < 1e-3


def test_stumps_find_the_single_informative_feature(rng):
    indicators = rng.random((400, 300)) < 0.1
    labels = indicators[:, [7]].astype(np.int8)
    labels[100:] = -1
    rows = sparse.csr_array(indicators.astype(np.float32))
    np.testing.assert_array_equal(BayesianStumps.fit(rows, labels)[0](rows) > 0.5, indicators[:, [7]])


def test_stump_scores_approximate_leave_one_out_refits(rng):
    rows = sparse.csr_array((rng.random((200, 40)) < 0.2).astype(np.float32))
    labels = (rng.random((200, 1)) < 0.2 + 0.3 * rows[:, [0]].toarray()).astype(np.int8)
    held_out = BayesianStumps.fit(rows, labels)[1]
    for row in range(10):
        masked = labels.copy()
        masked[row] = -1
        assert held_out[row, 0] == pytest.approx(BayesianStumps.fit(rows, masked)[0](rows)[row, 0], abs=0.002)


def test_quantile_scaler_is_invariant_to_monotonic_transforms(rng):
    values = rng.normal(size=(500, 1))
    inputs = np.hstack([values, np.exp(values) * 1e4]).astype(np.float32)
    expected = stats.rankdata(inputs, axis=0) / 500 - 0.5
    np.testing.assert_allclose(QuantileScaler.fit(inputs)(inputs), expected, atol=0.016)
    assert QuantileScaler.fit(inputs)(np.float32([[np.nan, np.nan]])).tolist() == [[0, 0]]


def test_format_1_rescaling_multiplies_small_probabilities_and_preserves_order():
    probabilities = np.geomspace(1e-4, 1, 50, dtype=np.float32)
    rescaled = Rescaling(np.array(True), np.array(3.0)).rescale_probabilities(probabilities)
    np.testing.assert_allclose(rescaled[:20], 3 * probabilities[:20], rtol=1e-4)
    assert rescaled.max() <= 1 and (np.diff(rescaled) >= 0).all()
