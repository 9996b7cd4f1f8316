"""Kernel ridge regression of each label on its known cells, with a held-out prediction for every known cell."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mlincomplete.numerics.arrays import Array, iter_row_blocks
from mlincomplete.numerics.conjugate_gradients import LinearMap, solve_conjugate_gradients
from mlincomplete.support.parallel import map_threads

FOLD_COUNT = 4
RESIDUAL_TOLERANCE = 0.03  # relative residual norm; stacking gains nothing from a more exact solution
MAX_ITERATIONS = 50
PRECONDITIONER_RANK = 32  # leading eigenvectors of the kernel that the preconditioner handles exactly
ITERATIVE_COST = 60  # operations per kernel entry and label, over all folds and iterations
MAX_GROUP_LABELS = 96  # solved together; it bounds the memory of the folds
MAX_LAPACK_BLOCK_SIZE = 48


class RidgeSolution(NamedTuple):
    """All arrays are (rows, labels).

    coefficients: dual coefficients, 0 at unknown cells.
    scores: predictions, held out at known cells.
    offset_gains: the increase in a known cell's score if all targets increased by 1; the iterative solver gives 1.
    """

    coefficients: Array
    scores: Array
    offset_gains: Array


def solve_ridge(kernel: Array, targets: Array, known: Array, ridge_alpha: Array, jobs: int = 1) -> RidgeSolution:
    """kernel: (rows, rows). targets, known: (rows, labels). ridge_alpha: (rows,), added to the kernel's diagonal."""
    labels_by_mask: dict[bytes, list[int]] = {}
    for label, mask in enumerate(known.T):
        labels_by_mask.setdefault(mask.tobytes(), []).append(label)
    label_groups = list(labels_by_mask.values())
    direct_cost = sum(float(known[:, group[0]].sum()) ** 3 for group in label_groups)
    if direct_cost <= ITERATIVE_COST * kernel.size * known.shape[1]:
        solution = _solve_leave_one_out(kernel, targets, known, ridge_alpha, label_groups, jobs)
    else:
        solution = _solve_cross_validated(kernel, targets, known, ridge_alpha, jobs)
    return solution._replace(scores=np.where(known, solution.scores, kernel @ solution.coefficients))


def _solve_leave_one_out(
    kernel: Array, targets: Array, known: Array, ridge_alpha: Array, label_groups: list[list[int]], jobs: int
) -> RidgeSolution:
    """Solve exactly. The labels of a group are known on the same rows, so they share one factorisation."""
    coefficients, held_out_scores, offset_gains = np.zeros((3, *targets.shape), np.float32)

    def solve_group(group: list[int]) -> None:
        row_indices = np.flatnonzero(known[:, group[0]])
        cells = np.ix_(row_indices, np.array(group))
        factor = kernel.take(row_indices, axis=0).take(row_indices, axis=1)
        factor[np.diag_indices(len(row_indices))] += ridge_alpha[row_indices]
        invert_cholesky(factor)
        coefficients[cells] = solution = factor.T @ (factor @ targets[cells])
        # A row's leave-one-out residual is its coefficient divided by its diagonal entry of the inverse.
        diagonal = np.einsum("ij,ij->j", factor, factor)
        held_out_scores[cells] = targets[cells] - solution / diagonal[:, None]
        offset_gains[cells] = (1 - (factor @ np.ones_like(diagonal)) @ factor / diagonal)[:, None]

    list(map_threads(solve_group, label_groups, jobs))
    return RidgeSolution(coefficients, held_out_scores, offset_gains)


def invert_cholesky(matrix: Array) -> None:
    """Overwrite a positive definite matrix with the inverse of its lower Cholesky factor.

    Block recursion turns nearly all the work into float32 products, which are faster than numpy's float64 LAPACK calls.
    """
    if len(matrix) <= MAX_LAPACK_BLOCK_SIZE:
        matrix[:] = np.linalg.inv(np.linalg.cholesky(matrix))
        return
    half = len(matrix) // 2
    upper_left = matrix[:half, :half]
    lower_right = matrix[half:, half:]
    invert_cholesky(upper_left)
    lower_left = matrix[half:, :half] @ upper_left.T
    lower_right -= lower_left @ lower_left.T
    invert_cholesky(lower_right)
    matrix[half:, :half] = lower_right @ -(lower_left @ upper_left)
    matrix[:half, half:] = 0


class _FoldedKernel:
    """A symmetric kernel whose rows are in `order`, which puts the rows of each fold in one of `spans`."""

    def __init__(self, kernel: Array, jobs: int) -> None:
        fold_indices = np.random.default_rng(0).permutation(len(kernel)) % FOLD_COUNT
        folds = [np.flatnonzero(fold_indices == fold) for fold in range(FOLD_COUNT)]
        self.order = np.concatenate(folds)
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, folds))])]
        self._jobs = jobs
        self._blocks: dict[tuple[int, int], Array] = {}
        for row_fold, rows in enumerate(folds):
            band = kernel.take(rows, axis=0)
            for column_fold in range(row_fold, FOLD_COUNT):
                self._blocks[row_fold, column_fold] = block = band.take(folds[column_fold], axis=1)
                self._blocks[column_fold, row_fold] = block.T

    def multiply_training_rows(self, vectors: Array) -> Array:
        """Multiply each fold's columns of `vectors`, (rows, folds x labels), by the kernel of the other folds' rows.

        With few labels, reading the kernel takes longer than the arithmetic, so the folds share one pass over it.
        """
        factors = vectors.reshape(len(vectors), FOLD_COUNT, -1)
        products = np.zeros_like(factors)

        def multiply_band(row_fold: int) -> None:
            for column_fold, span in enumerate(self.spans):
                block = self._blocks[row_fold, column_fold]
                users = [fold for fold in range(FOLD_COUNT) if fold not in (row_fold, column_fold)]
                terms = block @ factors[span].take(users, axis=1).reshape(block.shape[1], -1)
                for fold, term in zip(users, np.hsplit(terms, len(users))):
                    products[self.spans[row_fold], fold] += term

        list(map_threads(multiply_band, range(FOLD_COUNT), self._jobs))
        return products.reshape(vectors.shape)

    def multiply_held_out_rows(self, vectors: Array) -> Array:
        """Return (rows, labels): each row's product with its own fold's `vectors`, (rows, folds, labels)."""
        bands = []
        for fold in range(FOLD_COUNT):
            others = (other for other in range(FOLD_COUNT) if other != fold)
            bands.append(np.sum([self._blocks[fold, other] @ vectors[self.spans[other], fold] for other in others], 0))
        return np.vstack(bands)


def _solve_cross_validated(kernel: Array, targets: Array, known: Array, ridge_alpha: Array, jobs: int) -> RidgeSolution:
    """Solve iteratively, for many labels with many known cells. The mean fold solution warm-starts the full solve."""
    folded = _FoldedKernel(kernel, jobs)
    order = folded.order
    factor = _compute_low_rank_factor(kernel)
    remainders = np.maximum(kernel.diagonal() - np.vecdot(factor, factor), 0)
    is_training = np.ones((len(kernel), FOLD_COUNT, 1), bool)
    for fold, span in enumerate(folded.spans):
        is_training[span, fold] = False
    coefficients, held_out_scores = np.empty((2, *targets.shape), np.float32)
    group_count = -(-targets.shape[1] // MAX_GROUP_LABELS)
    for group in iter_row_blocks(targets.shape[1], 1, -(-targets.shape[1] // group_count)):
        mask = (is_training & known[order, None, group]).reshape(len(order), -1)
        system = _RidgeSystem(folded.multiply_training_rows, factor[order], remainders[order], ridge_alpha[order], mask)
        solutions = system.solve(np.tile(targets[order, group], FOLD_COUNT)).reshape(len(order), FOLD_COUNT, -1)
        held_out_scores[order, group] = folded.multiply_held_out_rows(solutions)
        coefficients[order, group] = solutions.mean(axis=1)
    coefficients = _RidgeSystem(kernel.dot, factor, remainders, ridge_alpha, known).solve(targets, coefficients)
    return RidgeSolution(coefficients, held_out_scores, np.ones_like(targets))


def _compute_low_rank_factor(kernel: Array) -> Array:
    """Return F, (rows, at most PRECONDITIONER_RANK), such that F F' approximates `kernel`, by subspace iteration."""
    sample = np.random.default_rng(0).permutation(len(kernel))[: 8 * PRECONDITIONER_RANK]
    columns = kernel[sample].T
    basis = np.linalg.qr(columns @ np.linalg.eigh(columns.T @ columns)[1][:, -PRECONDITIONER_RANK:])[0]
    basis = np.linalg.qr(kernel @ basis)[0]
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ (kernel @ basis))
    return basis @ eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))


class _RidgeSystem:
    """One ridge regression for each column of `known`, (rows, systems), on the rows that it marks.

    The preconditioner inverts `factor` times its transpose, plus the diagonal, by the Woodbury identity.
    remainders: (rows,), the part of the kernel's diagonal that `factor` leaves.
    """

    def __init__(
        self, multiply_kernel: LinearMap, factor: Array, remainders: Array, ridge_alpha: Array, known: Array
    ) -> None:
        self._multiply_kernel = multiply_kernel
        self._factor = factor
        self._ridge_alpha = ridge_alpha[:, None]
        self._mask = known.astype(np.float32)
        self._inverse_diagonals = self._mask / (ridge_alpha + remainders)[:, None]
        rank = factor.shape[1]
        outer_products = (factor[:, :, None] * factor[:, None]).reshape(len(factor), -1)
        capacitances = (self._inverse_diagonals.T @ outer_products).reshape(-1, rank, rank)
        self._inverse_capacitances = np.linalg.inv(capacitances + np.eye(rank, dtype=np.float32))

    def solve(self, targets: Array, initial_solution: Array | None = None) -> Array:
        maps = self._multiply_system, self._apply_preconditioner
        return solve_conjugate_gradients(
            *maps, targets * self._mask, MAX_ITERATIONS, RESIDUAL_TOLERANCE, initial_solution
        )

    def _multiply_system(self, vectors: Array) -> Array:
        return (self._multiply_kernel(vectors) + self._ridge_alpha * vectors) * self._mask

    def _apply_preconditioner(self, vectors: Array) -> Array:
        scaled = self._inverse_diagonals * vectors
        correction = self._factor @ np.matvec(self._inverse_capacitances, scaled.T @ self._factor).T
        return scaled - self._inverse_diagonals * correction
