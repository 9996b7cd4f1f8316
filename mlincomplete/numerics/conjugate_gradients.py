"""Preconditioned conjugate gradients, for one positive definite system per column."""

from collections.abc import Callable

import numpy as np

from mlincomplete.numerics.arrays import Array

type LinearMap = Callable[[Array], Array]


def solve_conjugate_gradients(
    multiply_system: LinearMap,
    apply_preconditioner: LinearMap,
    right_sides: Array,
    max_iterations: int,
    tolerance: float = 0.0,
    initial_solution: Array | None = None,
) -> Array:
    """Return the solutions, shaped like `right_sides`, (unknowns, systems). Both maps act on each column separately.

    tolerance: of the preconditioned residual norm over all columns, relative to that of `right_sides`.
    """
    residual = right_sides.copy()
    direction = apply_preconditioner(residual)
    squared_norms = _compute_column_dots(residual, direction)
    max_squared_norm = tolerance**2 * squared_norms.sum()
    solution = np.zeros_like(residual)
    if initial_solution is not None:
        solution += initial_solution
        residual -= multiply_system(solution)
        direction = apply_preconditioner(residual)
        squared_norms = _compute_column_dots(residual, direction)
    for _ in range(max_iterations):
        if squared_norms.sum() <= max_squared_norm:
            break
        product = multiply_system(direction)
        step_sizes = squared_norms / _compute_column_dots(direction, product)
        solution += step_sizes * direction
        residual = residual - step_sizes * product  # not in place: the preconditioner may return its argument
        preconditioned = apply_preconditioner(residual)
        previous_squared_norms = squared_norms
        squared_norms = _compute_column_dots(residual, preconditioned)
        direction = preconditioned + squared_norms / previous_squared_norms * direction
    return solution


def _compute_column_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right) + 1e-20
