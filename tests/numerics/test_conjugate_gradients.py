import numpy as np
import pytest

from mlincomplete.numerics.conjugate_gradients import solve_conjugate_gradients


@pytest.mark.parametrize("is_preconditioned", [False, True])
@pytest.mark.parametrize("is_warm_started", [False, True])
def test_solutions_match_numpy_and_leave_the_arguments(is_preconditioned, is_warm_started):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(30, 12))
    matrix = factor.T @ factor
    right_sides = rng.normal(size=(12, 3)) * [1, 0, 100]
    initial_solution = np.ones_like(right_sides) if is_warm_started else None
    expected = np.linalg.solve(matrix, right_sides)
    precondition = (lambda vectors: vectors / matrix.diagonal()[:, None]) if is_preconditioned else np.asarray
    actual = solve_conjugate_gradients(matrix.dot, precondition, right_sides, 14, 1e-10, initial_solution)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    np.testing.assert_allclose(matrix @ expected, right_sides, atol=1e-9)
    assert initial_solution is None or (initial_solution == 1).all()
