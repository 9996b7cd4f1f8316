"""Batch selection of cells or rows by uncertainty-weighted variance reduction.

A cell is uncertain when its score is near its row's decision threshold. Each label is modelled as a Gaussian
process over the rows, and the next query is the one that most reduces the posterior variance of the uncertain
cells. That favours representative rows over outliers, and each query lowers the acquisition value of similar
rows, so batches are diverse.
"""

import heapq
from collections.abc import Iterator
from itertools import islice

import numpy as np

from mlincomplete.active_learning.similarity import RbfKernel
from mlincomplete.methods.thresholding import compute_decision_uncertainty
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.support.progress import track_progress

NOISE_VARIANCE = 0.3  # observation noise, relative to a prior variance of 1
POOL_SIZE = 600  # candidate rows per batch; reduced when there are many labels
QUOTA_FRACTION = 0.15  # fraction of a batch that is divided evenly among the labels

type CellIndices = tuple[Array, Array]  # row indices and label indices, int (cell_count,)
type RankedQuery = tuple[float, int, int]  # negated acquisition value, label, row: sorts best first


def select_cells(scores: Array, labels: Array, kernel: RbfKernel, count: int, rng: np.random.Generator) -> CellIndices:
    """Return at most `count` unknown cells, best first. `scores` and `labels` are (row_count, label_count)."""
    label_count = labels.shape[1]
    uncertainty = compute_decision_uncertainty(scores)
    pool_size = int(np.clip(POOL_SIZE * (50 / label_count) ** 0.5, POOL_SIZE // 3, POOL_SIZE))
    queues = [
        _iter_queries(
            label,
            uncertainty[:, label],
            labels[:, label] != UNKNOWN,
            kernel,
            pool_size,
            3 * count // label_count + 1,
            rng,
        )
        for label in range(label_count)
    ]
    quotas = _allocate_quotas(labels, int(QUOTA_FRACTION * count))
    selected = [query for queue, quota in zip(queues, quotas) for query in islice(queue, quota)]
    selected += track_progress(islice(heapq.merge(*queues), count - len(selected)), "Selecting", count - len(selected))
    cells = np.array([(row, label) for _, label, row in sorted(selected)], int).reshape(-1, 2)
    return cells[:, 0], cells[:, 1]


def select_rows(scores: Array, labels: Array, kernel: RbfKernel, count: int, rng: np.random.Generator) -> CellIndices:
    """Return every unknown cell of at most `count` rows, best row first."""
    unknown = labels == UNKNOWN
    uncertainty = (compute_decision_uncertainty(scores) * unknown).sum(axis=1)
    queries = _iter_queries(0, uncertainty, ~unknown.any(axis=1), kernel, 2 * POOL_SIZE, count, rng)
    rows = np.array([row for _, _, row in track_progress(islice(queries, count), "Selecting", count)], int)
    row_offsets, label_indices = unknown[rows].nonzero()
    return rows[row_offsets], label_indices


def _allocate_quotas(labels: Array, count: int) -> Array:
    """Split `count` evenly, int (label_count,). The remainder goes to the labels with the fewest known positives."""
    label_count = labels.shape[1]
    rarest_labels = np.lexsort(((labels != UNKNOWN).sum(axis=0), (labels == POSITIVE).sum(axis=0)))
    quotas = np.full(label_count, count // label_count)
    quotas[rarest_labels[: count % label_count]] += 1
    return quotas


def _iter_queries(
    label: int,
    uncertainty: Array,
    known: Array,
    kernel: RbfKernel,
    pool_size: int,
    expected_count: int,
    rng: np.random.Generator,
) -> Iterator[RankedQuery]:
    """Yield every row that is not `known`, best first. Batches are computed lazily, and no matrix is retained."""
    queried = np.flatnonzero(known)
    batch_size = min(expected_count + 4, pool_size // 3)
    max_value = np.inf
    while len(queried) < len(uncertainty):
        candidates = _sample_uncertain_rows(
            uncertainty, np.delete(np.arange(len(uncertainty)), queried), pool_size, rng
        )
        observed = (
            queried if len(queried) <= pool_size else _sample_uncertain_rows(uncertainty, queried, pool_size, rng)
        )
        selections = _select_greedily(
            _compute_posterior_covariance(kernel, candidates, observed), uncertainty[candidates], batch_size
        )
        rows = candidates[[index for index, _ in selections]]
        for row, (_, acquisition_value) in zip(rows.tolist(), selections):
            max_value = min(max_value, acquisition_value)
            yield -max_value, label, row
        queried = np.concatenate([queried, rows])
        batch_size = min(4 * batch_size, pool_size // 3)


def _sample_uncertain_rows(uncertainty: Array, rows: Array, max_count: int, rng: np.random.Generator) -> Array:
    """Sample at most `max_count` of `rows`, favouring high `uncertainty`."""
    if len(rows) <= max_count:
        return rng.permutation(rows)
    return rows[np.argpartition(-uncertainty[rows] * np.sqrt(rng.random(len(rows))), max_count)[:max_count]]


def _compute_posterior_covariance(kernel: RbfKernel, candidates: Array, observed: Array) -> Array:
    """Return the posterior covariance of `candidates` given the `observed` rows."""
    candidate_count = len(candidates)
    gram = kernel.compute_gram_matrix(np.concatenate([candidates, observed]))
    cross_covariance = gram[:candidate_count, candidate_count:]
    observed_covariance = gram[candidate_count:, candidate_count:] + NOISE_VARIANCE * np.eye(
        len(observed), dtype=np.float32
    )
    return (
        gram[:candidate_count, :candidate_count]
        - cross_covariance @ np.linalg.inv(observed_covariance) @ cross_covariance.T
    )


def _select_greedily(covariance: Array, uncertainty: Array, count: int) -> list[tuple[int, float]]:
    """Return (index, acquisition value) pairs. The value is the uncertainty-weighted sum of variance reductions.

    With covariance C, querying b has the value Σ_t uncertainty[t] C[t, b]² / (C[b, b] + NOISE_VARIANCE), and
    subtracts c cᵀ from C, where c = C[b] / √(C[b, b] + NOISE_VARIANCE). Only the vectors c are stored, so a step
    costs one product with C.
    """
    factors = np.zeros((min(count, len(uncertainty)), len(uncertainty)), np.float32)
    variance_reduction = np.square(covariance) @ uncertainty
    variance = covariance.diagonal() + NOISE_VARIANCE
    selections = []
    for step in range(len(factors)):
        best = int(np.argmax(variance_reduction / variance))
        selections.append((best, float(variance_reduction[best] / variance[best])))
        previous_factors = factors[:step]
        column = factors[step] = (covariance[best] - previous_factors[:, best] @ previous_factors) / np.sqrt(
            variance[best]
        )
        weighted = column * uncertainty
        overlap = covariance @ weighted - (previous_factors @ weighted) @ previous_factors
        variance_reduction += column * (column * (column @ weighted) - 2 * overlap)
        variance = np.maximum(variance - column**2, NOISE_VARIANCE)
        variance_reduction[best] = -np.inf
    return selections
