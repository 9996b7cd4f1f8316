import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mlincomplete.active_learning import selection, similarity
from mlincomplete.active_learning.selection import NOISE_VARIANCE, select_cells, select_rows
from mlincomplete.active_learning.similarity import RbfKernel
from mlincomplete.methods.thresholding import compute_decision_uncertainty


def make_cluster_kernel(count=5, size=20):
    rng = np.random.default_rng(0)
    points = np.repeat(np.eye(count), size, axis=0) + rng.normal(0, 0.02, (count * size, count))
    return RbfKernel(points.astype(np.float32))


def run_selector(selector, scores, labels, count, rbf_kernel=None):
    return selector(
        scores, labels.astype(np.int8), rbf_kernel or make_cluster_kernel(), count, np.random.default_rng(0)
    )


def test_uncertainty_peaks_at_f1_threshold():
    # The best set is the first label: F1 is 2 * 0.6 / (1 + 0.8), so the threshold is 1/3, and the odds double.
    np.testing.assert_allclose(
        compute_decision_uncertainty(np.array([[0.6, 0.2]])), [[3 / 4**2, 0.5 / 1.5**2]], rtol=1e-6
    )


@pytest.mark.parametrize("max_precomputed_rows", [0, 100])
def test_rbf_kernel_matches_scipy(monkeypatch, max_precomputed_rows):
    monkeypatch.setattr(similarity, "MAX_PRECOMPUTED_ROWS", max_precomputed_rows)
    points = np.random.default_rng(0).random((30, 4), np.float32)
    rows = np.array([7, 2, 9])
    points[points < 0.3] = 0
    unit = points / points.max(axis=0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    for inputs, scaled in ((points, points / points.std(axis=0)), (sparse.csr_array(points), unit)):
        distances = cdist(scaled, scaled, "sqeuclidean")
        distances = (distances / distances.mean())[np.ix_(rows, rows)]
        expected = np.exp(-4 * distances)
        np.testing.assert_allclose(RbfKernel(inputs).compute_gram_matrix(rows), expected, atol=1e-5)


def test_greedy_selection_matches_brute_force_variance_reduction():
    rng = np.random.default_rng(1)
    rbf_kernel = RbfKernel(rng.normal(size=(25, 3)).astype(np.float32))
    scores = rng.random((25, 2))
    labels = np.zeros((25, 2))
    labels[5:, 0] = -1
    kernel = rbf_kernel.compute_gram_matrix(np.arange(25)).astype(float)
    uncertainty = compute_decision_uncertainty(scores)[:, 0] * (labels[:, 0] < 0)

    def compute_remaining_variance(queried):
        solved = np.linalg.solve(
            kernel[np.ix_(queried, queried)] + NOISE_VARIANCE * np.eye(len(queried)), kernel[queried]
        )
        return uncertainty @ np.diag(kernel - kernel[:, queried] @ solved)

    queried = list(range(5))
    for _ in range(6):
        queried.append(min(set(range(25)) - set(queried), key=lambda row: compute_remaining_variance([*queried, row])))
    assert run_selector(select_cells, scores, labels, 6, rbf_kernel)[0].tolist() == queried[5:]


@pytest.mark.parametrize("selector", [select_cells, select_rows])
def test_batch_covers_unlabelled_clusters(selector):
    labels = np.full((100, 1), -1)
    labels[:3] = 1
    assert sorted(run_selector(selector, np.full((100, 1), 0.5), labels, 4)[0] // 20) == [1, 2, 3, 4]


def test_low_probability_label_receives_its_quota():
    scores = np.tile([0.5, 0.4, 1e-5], (100, 1))
    assert np.bincount(run_selector(select_cells, scores, np.full((100, 3), -1), 60)[1])[2] == 3


def test_small_pool_selects_every_unknown_cell_once(monkeypatch):
    monkeypatch.setattr(selection, "POOL_SIZE", 12)
    rng = np.random.default_rng(2)
    labels = rng.integers(-1, 2, (100, 3))
    cells = run_selector(select_cells, rng.random((100, 3)), labels, 300)
    assert sorted(zip(*cells)) == sorted(zip(*np.nonzero(labels < 0)))
