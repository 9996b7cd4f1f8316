"""A linear SVM with the squared hinge loss. The solver is vectorised over several tasks on one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryLearner, BinaryTask
from mlincomplete.methods.chain.table import FeatureTable, append_matrix_column
from mlincomplete.numerics.arrays import POSITIVE, Array, Matrix, is_sparse

TOLERANCE = 1e-7  # the expected decrease of a further iteration, as a fraction of the objective
MAX_ITERATIONS = 1000
DENSE_AXIS_COUNT = 24
SPARSE_AXIS_COUNT = 2  # in text data, the few support vectors share only the leading principal axes with the other rows
SAMPLE_ROW_COUNT = 4096


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """weights: float32 (columns + 1,), the bias last."""

    weights: Array

    def predict_proba(self, table: FeatureTable) -> Array:
        # Near 0, the squared hinge loss estimates the probability as (1 + output) / 2; tanh bounds it to [0, 1].
        return (1 + np.tanh(table.scaled @ self.weights[:-1] + self.weights[-1], dtype=float)) / 2

    def to_arrays(self) -> dict[str, Array]:
        return {"weights": self.weights}


class DesignMatrix:
    """The scaled rows with a final column of ones, and their leading principal axes.

    axes: (k, columns), orthonormal. variances: (k,), the mean squared projection on each axis, ascending.
    """

    def __init__(self, table: FeatureTable, previous: DesignMatrix | None = None) -> None:
        self.rows = append_matrix_column(table.scaled, np.ones(table.scaled.shape[0]))
        sample = self.rows[:: self.rows.shape[0] // SAMPLE_ROW_COUNT + 1].astype(float)
        axis_count = min(SPARSE_AXIS_COUNT if is_sparse(sample) else DENSE_AXIS_COUNT, sample.shape[1])
        basis = np.random.default_rng(0).standard_normal((sample.shape[1], axis_count))
        for _ in range(2):
            basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
        projected = sample @ basis
        variances, eigenvectors = np.linalg.eigh(projected.T @ projected / sample.shape[0])
        self.axes = (basis @ eigenvectors).T.astype(np.float32)
        self.variances = variances.clip(0).astype(np.float32)


class SvmSolver:
    """Minimises (penalty ‖w‖² + Σ cost · max(0, 1 − sign · w·x)²) / 2 by preconditioned conjugate gradients."""

    def __init__(self, design: DesignMatrix, rows: Array) -> None:
        self._design = design
        self._rows = design.rows[rows]
        self._columns = self._rows.T.tocsr() if is_sparse(self._rows) else np.ascontiguousarray(self._rows.T)

    def compute_outputs(self, weights: Array) -> Array:
        """Return the decision values, (tasks, rows), for weights (tasks, columns)."""
        return _multiply_vectors(weights, self._columns, self._rows)

    def minimise_objective(
        self, weights: Array, signs: Array, costs: Array, penalty: Array, tolerance: float = TOLERANCE
    ) -> tuple[Array, Array]:
        """Return the optimal weights, starting from `weights`, and their decision values.

        All float32. signs, costs: (tasks, rows). penalty: (tasks,).
        """
        weights = weights.copy()
        signed_costs = signs * costs
        margin_violation = 1 - signs * self.compute_outputs(weights)  # positive inside the margin
        slack = np.maximum(margin_violation, 0)
        direction = np.zeros_like(weights)
        previous_gradient = np.zeros_like(weights)
        previous_decrement = np.ones_like(penalty)
        for _ in range(MAX_ITERATIONS):
            loss_gradient = signed_costs * slack
            gradient = penalty[:, None] * weights - _multiply_vectors(loss_gradient, self._rows, self._columns)
            active_costs = costs * (slack > 0)
            descent_direction = -self._precondition_gradient(gradient, active_costs.sum(axis=1), penalty)
            decrement = -np.vecdot(gradient, descent_direction)
            objective = penalty * np.vecdot(weights, weights) + np.vecdot(costs * slack, slack)
            if (decrement <= tolerance * objective + 1e-12).all():
                break
            beta = np.maximum(decrement + np.vecdot(previous_gradient, descent_direction), 0) / np.maximum(
                previous_decrement, 1e-30
            )
            direction = descent_direction + beta[:, None] * direction  # Polak-Ribière
            is_ascent = np.vecdot(gradient, direction) >= 0
            direction[is_ascent] = descent_direction[is_ascent]
            previous_gradient = gradient
            previous_decrement = decrement
            line_search = _LineSearch(
                margin_violation, signs * self.compute_outputs(direction), costs, penalty, weights, direction
            )
            step, margin_violation, slack = line_search.find_step(np.vecdot(gradient, direction), active_costs)
            weights += step[:, None] * direction
        return weights, signs * (1 - margin_violation)

    def _precondition_gradient(self, gradient: Array, total_active_cost: Array, penalty: Array) -> Array:
        """Multiply by an inverse Hessian that assumes the support vectors are distributed like all the rows."""
        axes = self._design.axes
        inverse_curvature = 1 / (
            penalty[:, None] + np.maximum(total_active_cost, 1e-2)[:, None] * (self._design.variances + 1e-5)
        )
        residual_inverse = inverse_curvature[:, :1]
        return gradient * residual_inverse + (gradient @ axes.T * (inverse_curvature - residual_inverse)) @ axes


class _LineSearch:
    """The objective along one direction, which is convex and piecewise quadratic."""

    def __init__(
        self,
        margin_violation: Array,
        margin_derivative: Array,
        costs: Array,
        penalty: Array,
        start: Array,
        direction: Array,
    ):
        self.margin_violation = margin_violation
        self.margin_derivative = margin_derivative
        self.weighted_derivative = costs * margin_derivative
        self.squared_derivative = margin_derivative * margin_derivative
        self.slope, self.curvature = (penalty * np.vecdot(direction, other) for other in (start, direction))

    def find_step(self, initial_slope: Array, active_costs: Array) -> tuple[Array, Array, Array]:
        """Return a near-optimal step, by bracketed Newton iteration, with its margin violation and slack."""
        step = -initial_slope / (self.curvature + np.vecdot(active_costs, self.squared_derivative) + 1e-30)
        low = np.zeros_like(step)
        high = np.full_like(step, np.inf)
        for remaining_count in reversed(range(20)):
            margin_violation = self.margin_violation - step[:, None] * self.margin_derivative
            slack = np.maximum(margin_violation, 0)
            slope = self.slope + step * self.curvature - np.vecdot(self.weighted_derivative, slack)
            is_converged = np.abs(slope) <= 1e-9 - 0.2 * initial_slope
            if is_converged.all() or not remaining_count:
                break
            low = np.where(slope < 0, step, low)
            high = np.where(slope < 0, high, step)
            newton_step = step - slope / (
                self.curvature + np.vecdot(self.weighted_derivative * (slack > 0), self.margin_derivative) + 1e-30
            )
            step = np.where(
                is_converged, step, np.where((low <= newton_step) & (newton_step < high), newton_step, (low + high) / 2)
            )
        return step, margin_violation, slack


def _multiply_vectors(vectors: Array, matrix: Matrix, transposed: Matrix) -> Array:
    return np.ascontiguousarray((transposed @ vectors.T).T) if is_sparse(matrix) else vectors @ matrix


class Svm(BinaryLearner):
    """Minimises (penalty ‖w‖² + mean loss) / 2. `penalty=None` means 1 / (2 · labelled weight), that is C = 1."""

    task_batch_size = 10

    def __init__(self, penalty: float | None) -> None:
        self.penalty = penalty

    def prepare_cache(self, table: FeatureTable) -> None:
        table.get_cached(DesignMatrix)

    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> list[Hyperplane]:
        design = table.get_cached(DesignMatrix)
        signs, costs, penalty = self.build_objective_terms(tasks)
        rows = np.flatnonzero(costs.any(axis=0))
        weights = np.zeros((len(tasks), design.rows.shape[1]), np.float32)
        for initial_weights, warm_start in zip(weights, warm_starts):
            initial_weights[:] = warm_start.to_arrays()["weights"]
        weights, _ = SvmSolver(design, rows).minimise_objective(
            weights, signs.take(rows, 1), costs.take(rows, 1), penalty
        )
        return list(map(Hyperplane, weights))

    def build_objective_terms(self, tasks: Sequence[BinaryTask]) -> tuple[Array, Array, Array]:
        """Return the signs, costs and penalty of `SvmSolver.minimise_objective`, for the labelled rows."""
        signs = np.where(np.array([task.targets for task in tasks]) == POSITIVE, 1, -1)
        weights = np.array([task.labelled_weights for task in tasks])
        total_weights = weights.sum(axis=1)
        penalty = np.clip(np.full(len(tasks), self.penalty or 0.5 / total_weights), 1e-12, 1e12)
        return (
            signs.astype(np.float32),
            (weights / total_weights[:, None]).astype(np.float32),
            penalty.astype(np.float32),
        )

    def load_classifier(self, arrays: Mapping[str, Array]) -> Hyperplane:
        return Hyperplane(arrays["weights"])
