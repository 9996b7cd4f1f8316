from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.baselines.maxent import MaxEnt, MaxEntSettings
from mlincomplete.methods.baselines.pairwise_mrf import PairwiseMrf
from mlincomplete.support.errors import DataError


def fit_maxent(inputs, labels, weights=None, **settings):
    method = MaxEnt(MaxEntSettings(**settings))
    method.fit(TrainingSet(inputs, labels.astype(np.int8), weights))
    return method


def make_logistic_dataset(row_count=400, label_count=3, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(row_count, 4)).astype(np.float32)
    return inputs, (rng.random((row_count, label_count)) < expit(3 * inputs[:, :label_count])).astype(np.int8)


def make_random_mrf(label_count):
    rng = np.random.default_rng(label_count)
    upper = np.triu(rng.normal(size=(label_count, label_count)), 1)
    return rng.normal(size=(6, label_count)), upper + upper.T, rng.integers(-1, 2, (6, label_count))


def enumerate_label_vectors(unary_potentials, couplings, labels):
    """Every label vector, and its probability in each row, or 0 if it contradicts a known cell."""
    vectors = np.array(list(product([0, 1], repeat=labels.shape[1])))
    probabilities = softmax(
        unary_potentials @ vectors.T + np.einsum("vk,kl,vl->v", vectors, np.triu(couplings), vectors), axis=1
    )
    return vectors, probabilities * ((labels[:, None] == vectors) | (labels[:, None] < 0)).all(axis=2)


@pytest.mark.parametrize("label_count", [1, 2, 5, 8])
def test_marginals_match_exhaustive_enumeration(label_count):
    unary_potentials, couplings, labels = make_random_mrf(label_count)
    vectors, probabilities = enumerate_label_vectors(unary_potentials, couplings, labels)
    mrf = PairwiseMrf(label_count)
    expected = probabilities @ vectors / probabilities.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        mrf.compute_marginals(unary_potentials, couplings, mrf.compute_constraint_penalties(labels)), expected
    )


@pytest.mark.parametrize("label_count", [1, 2, 5, 8])
def test_gradients_agree_with_central_differences(label_count):
    unary_potentials, couplings, labels = make_random_mrf(label_count)
    rng = np.random.default_rng(0)
    mrf = PairwiseMrf(label_count)
    weights = rng.random(6)
    unary_direction = rng.normal(size=unary_potentials.shape)
    upper = np.triu(rng.normal(size=couplings.shape), 1)

    def compute_log_likelihood(step):
        return weights @ np.log(
            enumerate_label_vectors(unary_potentials + step * unary_direction, couplings + step * upper, labels)[1].sum(
                axis=1
            )
        )

    unary_gradient, coupling_gradient = mrf.compute_gradients(
        unary_potentials, couplings, mrf.compute_constraint_penalties(labels), weights
    )
    slope = (unary_gradient * unary_direction).sum() + (coupling_gradient * upper).sum()
    assert slope == pytest.approx((compute_log_likelihood(1e-6) - compute_log_likelihood(-1e-6)) / 2e-6, rel=1e-6)
    np.testing.assert_allclose(coupling_gradient, coupling_gradient.T, atol=1e-12)


def test_one_label_is_weighted_logistic_regression():
    inputs, labels = make_logistic_dataset(label_count=1)
    weights = np.where(labels[:, 0], 5, 1).astype(np.float32)
    method = fit_maxent(inputs, labels, weights, epochs=60, penalty=1)
    scaled = method.scaler(inputs)
    reference = LogisticRegression().fit(scaled, labels[:, 0], weights / weights.mean())
    np.testing.assert_allclose(method.predict_proba(inputs)[:, 0], reference.predict_proba(scaled)[:, 1], atol=0.02)


def test_imputation_uses_known_duplicate_label():
    inputs, _ = make_logistic_dataset()
    method = fit_maxent(inputs, np.random.default_rng(1).integers(0, 2, (400, 1)).repeat(2, axis=1))
    scores = method.predict_proba_given_labels(
        np.zeros((3, 4), np.float32), np.array([[1, -1], [0, -1], [-1, -1]], np.int8)
    )
    np.testing.assert_allclose(scores, [[1, 1], [0, 0], [0.5, 0.5]], atol=0.08)


def test_update_learns_a_new_label_and_keeps_the_old_ones():
    inputs, labels = make_logistic_dataset()
    method = fit_maxent(inputs, labels[:, :2])
    before = method.predict_proba(inputs)
    method.update(TrainingSet(inputs, np.where([0, 0, 1], labels, -1).astype(np.int8)))
    after = method.predict_proba(inputs)
    assert np.abs(after[:, :2] - before).mean() < 0.02
    assert ((after[:, 2] > 0.5) == (inputs[:, 2] > 0)).mean() > 0.9


def test_learns_from_sparse_rows_and_scores_either_form():
    inputs, labels = make_logistic_dataset()
    inputs = np.hstack([inputs > 0, np.eye(400, 30)]).astype(np.float32)
    method = fit_maxent(sparse.csr_array(inputs), labels)
    np.testing.assert_array_equal(method.predict_proba(inputs) > 0.5, inputs[:, :3])
    np.testing.assert_allclose(method.predict_proba(sparse.csr_array(inputs)), method.predict_proba(inputs), rtol=1e-5)


def test_rejects_more_than_16_labels():
    inputs, labels = make_logistic_dataset(row_count=5)
    too_many_labels = np.ones((5, 17), np.int8)
    with pytest.raises(DataError, match="at most 16 labels, not 17"):
        fit_maxent(inputs, too_many_labels)
    with pytest.raises(DataError, match="at most 16 labels, not 17"):
        fit_maxent(inputs, labels).update(TrainingSet(inputs, too_many_labels))


def test_divergence_is_an_error():
    with pytest.raises(DataError, match="diverged.*lower learning_rate"):
        fit_maxent(*make_logistic_dataset(), learning_rate=1e9, penalty=1e-12)
