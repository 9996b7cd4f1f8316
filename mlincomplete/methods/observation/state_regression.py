"""Quick leave-one-out predictions of each cell's state from the features: ridge regression on RBF landmarks."""

from typing import NamedTuple

import numpy as np

from mlincomplete.dataset.duplicates import group_duplicate_inputs
from mlincomplete.numerics.arrays import (
    NEGATIVE,
    POSITIVE,
    Array,
    Matrix,
    compute_squared_norms,
    is_sparse,
    replace_sparse_values,
    to_dense,
)
from mlincomplete.numerics.logistic import compute_soft_logit

LANDMARK_COUNT = 256
RIDGE_ALPHA = 1.0
MAX_STANDARD_SCORE = 3.0
MAX_DENSE_INPUTS = 2_000
SOFTNESS = 0.6


class StatePredictions(NamedTuple):
    """How much the features raise the log odds that a cell is positive, negative or observed, each (rows, labels)."""

    positive: Array
    negative: Array
    observed: Array


def predict_states(inputs: Matrix, labels: Array) -> StatePredictions:
    """inputs: (rows, inputs), a few thousand rows. labels: int8 (rows, labels). Equal rows are left out together."""
    _, first_indices, groups, group_sizes = np.unique(
        group_duplicate_inputs(inputs, labels), return_index=True, return_inverse=True, return_counts=True
    )
    # Each group of equal rows is one row of the regression, with the group's mean state.
    basis = _compute_basis(inputs[first_indices])
    leverages = np.minimum(compute_squared_norms(basis) + 1 / len(basis), 0.99)[:, None]
    order = np.argsort(groups, kind="stable")
    group_starts = group_sizes.cumsum() - group_sizes

    def predict_state(is_in_state: Array) -> Array:
        means = np.add.reduceat(is_in_state[order], group_starts, dtype=np.float32) / group_sizes[:, None]
        rates = ((means.sum(axis=0) + 0.5) / (len(means) + 1)).astype(np.float32)
        targets = (means - rates).astype(np.float32)
        held_out = targets - (targets - basis @ (basis.T @ targets)) / (1 - leverages)
        # Leaving a row out also moves the mean against its own state; undo that.
        held_out += targets / len(basis) / (1 - leverages)
        width = SOFTNESS * np.sqrt(rates * (1 - rates))
        return (compute_soft_logit(rates + held_out, width) - compute_soft_logit(rates, width))[groups]

    return StatePredictions(*map(predict_state, (labels == POSITIVE, labels == NEGATIVE, labels >= NEGATIVE)))


def _compute_basis(inputs: Matrix) -> Array:
    """Return B, (rows, landmarks), such that B B' is the hat matrix of the ridge regression on centred targets."""
    landmarks = np.random.default_rng(0).permutation(inputs.shape[0])[:LANDMARK_COUNT]
    distances = np.zeros((inputs.shape[0], len(landmarks)), np.float32)
    for block in _scale_inputs(inputs):
        norms = compute_squared_norms(block)
        products = (block @ block[landmarks].T).toarray() if is_sparse(block) else block @ block[landmarks].T
        block_distances = np.maximum(norms[:, None] + norms[landmarks] - 2 * products, 0)
        distances += block_distances / max(float(block_distances.mean()), 1e-9)
    kernel = np.exp(-distances / max(float(distances.mean()), 1e-9)).astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel[landmarks])
    features = kernel @ (eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-4)))
    features -= features.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
    return (features @ (eigenvectors / np.sqrt(np.maximum(eigenvalues, 0) + RIDGE_ALPHA))).astype(np.float32)


def _scale_inputs(inputs: Matrix) -> list[Matrix]:
    """Return the standardised dense inputs, and the sparse inputs as unit-length indicator rows."""
    if not is_sparse(inputs):
        return [_standardise(inputs)]
    counts = np.bincount(inputs.indices, minlength=inputs.shape[1])
    dense_indices = np.flatnonzero(2 * counts > inputs.shape[0])[:MAX_DENSE_INPUTS]
    row_sizes = np.diff(inputs.indptr)
    indicators = replace_sparse_values(inputs, np.repeat(np.maximum(row_sizes, 1) ** -0.5, row_sizes))
    return [indicators, _standardise(to_dense(inputs[:, dense_indices]))] if len(dense_indices) else [indicators]


def _standardise(inputs: Array) -> Array:
    is_present = ~np.isnan(inputs)
    counts = np.maximum(is_present.sum(axis=0), 1)
    centred = np.where(is_present, inputs - np.nansum(inputs, axis=0, dtype=np.float64) / counts, 0)
    deviations = np.sqrt(np.square(centred).sum(axis=0) / counts)
    return np.clip(centred / np.maximum(deviations, 1e-30), -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE).astype(np.float32)
