import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.baselines import mlknn
from mlincomplete.methods.baselines.mlknn import MlKnn, MlKnnSettings


def fit_mlknn(inputs, labels, weights=None, groups=None, **settings):
    method = MlKnn(MlKnnSettings(**settings))
    method.fit(TrainingSet(inputs.astype(np.float32), np.array(labels, np.int8), weights, groups))
    return method


def make_column(*values):
    return np.array(values, np.float32)[:, None]


def compute_reference_scores(rows, states, weights, queries, neighbour_count):
    """One label's scores, from a full matrix of distances."""
    prior = (1 + weights[states == 1].sum()) / (2 + weights.sum())
    if len(rows) <= neighbour_count:
        return np.full(len(queries), prior)
    training_distances = cdist(rows, rows) + np.diag(np.full(len(rows), np.inf))
    training_votes, query_votes = (
        states[distances.argsort(axis=1, kind="stable")[:, :neighbour_count]].sum(axis=1)
        for distances in (training_distances, cdist(queries, rows))
    )
    counts = [
        1 + np.bincount(training_votes[states == state], weights[states == state], neighbour_count + 1)
        for state in (0, 1)
    ]
    negative, positive = (
        class_prior * class_counts[query_votes] / class_counts.sum()
        for class_prior, class_counts in zip((1 - prior, prior), counts)
    )
    return positive / (positive + negative)


def test_hand_worked_example():
    # With k = 2, the positives 0, 1 and 10 have 1, 1 and 0 positive neighbours; the negatives 3, 11, 13 and 14 have
    # 2, 1, 0 and 0. P1 = 4/9, L1 = (2, 3, 1)/6, P0 = 5/9 and L0 = (3, 2, 2)/7, so the scores of 0, 1 and 2 positive
    # neighbours are (8/6) / (8/6 + 15/7) = 28/73, 2 / (2 + 10/7) = 7/12 and (4/6) / (4/6 + 10/7) = 7/22.
    method = fit_mlknn(make_column(0, 1, 3, 10, 11, 13, 14), [[1], [1], [0], [1], [-1], [0], [-1]], neighbours=2)
    np.testing.assert_allclose(
        method.predict_proba(make_column(14, 10.2, 0.4)), make_column(28 / 73, 7 / 12, 7 / 22), rtol=1e-6
    )


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("unknown", "max_search_width"), [("negative", 1000), ("mask", 1000), ("mask", 6)])
def test_agrees_with_the_definition(matrix_type, unknown, max_search_width, monkeypatch):
    monkeypatch.setattr(mlknn, "MAX_SEARCH_WIDTH", max_search_width)
    monkeypatch.setattr(mlknn, "BLOCK_CELL_COUNT", 10_000)
    rng = np.random.default_rng(0)
    inputs = rng.integers(0, 9, (300, 4)) / 8
    weights = rng.uniform(0.5, 2, 240).astype(np.float32)
    rows = inputs[:240]
    queries = inputs[240:]
    labels = (rows @ rng.normal(size=(4, 6)) + rng.normal(0, 0.3, (240, 6)) > 0).astype(np.int8)
    labels[rng.random(labels.shape) > [0.9, 0.5, 0.2, 0.05, 0.01, 0]] = -1
    method = fit_mlknn(matrix_type(rows), labels, weights, neighbours=4, unknown=unknown)
    scores = method.predict_proba(matrix_type(queries.astype(np.float32)))
    for label, states in enumerate((labels if unknown == "mask" else labels.clip(0)).T):
        is_known = states >= 0
        expected = compute_reference_scores(rows[is_known], states[is_known], weights[is_known], queries, 4)
        np.testing.assert_allclose(scores[:, label], expected, rtol=1e-5)


def test_probability_of_one_half_is_negative():
    method = fit_mlknn(make_column(0, 1), [[1], [0]])
    scores = method.predict_proba(make_column(0))
    assert (scores.tolist(), method.threshold_scores(scores).tolist()) == ([[0.5]], [[False]])


def test_nominal_distance_equals_numeric_range():
    inputs = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 50]])
    method = fit_mlknn(inputs, [[1], [0], [1]], groups=np.array([0, 0, 0, -1]))
    np.testing.assert_allclose(method.index.search(2)[1][0], [1, 1], rtol=1e-6)


@pytest.mark.parametrize("name", ["row_columns", "labels"])
def test_corrupt_arrays_are_rejected(name):
    method = fit_mlknn(sparse.csr_array(np.eye(8)), np.eye(8, 2))
    arrays = method.to_arrays()
    with pytest.raises(ValueError):
        MlKnn(MlKnnSettings()).load_arrays(arrays | {name: arrays[name] + 9}, 8, 2)
