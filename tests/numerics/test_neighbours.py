import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mlincomplete.numerics import neighbours
from mlincomplete.numerics.arrays import multiply_sparse
from mlincomplete.numerics.neighbours import NeighbourIndex, find_nearest_neighbours


def generate_rows(kind, row_count, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, 40))
    is_nonzero = rng.random(values.shape) < np.geomspace(0.005, 0.5, 40)
    return {
        "normal": values,
        "far from zero": values + 1000,
        "far clusters": values / 100 + 1000 * (rng.random((row_count, 1)) < 0.5),
        "binary": is_nonzero,
        "eighths": is_nonzero * rng.integers(1, 3, values.shape) / 8,
        "duplicates": np.eye(40)[rng.integers(0, 3, row_count)] / 4,
        "text": is_nonzero * values,
    }[kind].astype(np.float32)


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_TILE_SIZE", 110)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["normal", "far from zero", "far clusters", "binary", "eighths", "duplicates", "text"])
@pytest.mark.parametrize("neighbour_count", [1, 5, 250])
@pytest.mark.parametrize("is_self_search", [False, True])
def test_agrees_with_scipy_and_ties_go_to_the_earlier_row(to_matrix, kind, neighbour_count, is_self_search):
    rows = generate_rows(kind, 410, 0)
    queries = rows if is_self_search else generate_rows(kind, 70, 1)
    expected = cdist(queries, rows, "sqeuclidean")
    if is_self_search:
        np.fill_diagonal(expected, np.inf)
    indices, distances = find_nearest_neighbours(
        to_matrix(rows), neighbour_count, None if is_self_search else to_matrix(queries)
    )
    np.testing.assert_allclose(distances, np.sort(expected, axis=1)[:, :neighbour_count], rtol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, axis=1), rtol=1e-5)
    if kind in ("binary", "eighths", "duplicates"):
        np.testing.assert_array_equal(indices, np.argsort(expected, axis=1, kind="stable")[:, :neighbour_count])


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_neither_threads_nor_other_queries_change_a_result(to_matrix):
    index = NeighbourIndex(to_matrix(generate_rows("text", 500, 0)))
    queries = to_matrix(generate_rows("text", 150, 1))
    np.testing.assert_array_equal(index.search(7, jobs=2), index.search(7, index.rows, exclude=np.arange(500)))
    expected = index.search(7, queries)
    np.testing.assert_array_equal(index.search(7, queries, jobs=2), expected)
    np.testing.assert_array_equal(np.hstack([index.search(7, queries[[row]]) for row in range(150)]), expected)


@pytest.mark.parametrize("max_terms", [0, 500, 10**9])
def test_sparse_product_matches_dense_product(max_terms):
    rows = generate_rows("text", 50, 0)
    actual = multiply_sparse(sparse.csr_array(rows), sparse.csr_array(rows.T), max_terms)
    np.testing.assert_allclose(actual, rows @ rows.T, atol=1e-4)


def test_exclusion_is_by_index_so_duplicates_are_returned():
    rows = np.array([[0.5], [0.5], [3]], np.float32)
    assert find_nearest_neighbours(rows, 9)[0].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert find_nearest_neighbours(rows, 1, rows[:2], exclude=np.array([0, -1]))[0].tolist() == [[1], [0]]


def test_too_few_rows_queries_or_inputs():
    assert find_nearest_neighbours(np.ones((1, 2)), 3)[0].shape == (1, 0)
    assert find_nearest_neighbours(np.ones((4, 2)), 3, np.ones((0, 2)))[0].shape == (0, 3)
    assert find_nearest_neighbours(np.ones((3, 0)), 1)[0].tolist() == [[1], [0], [0]]
