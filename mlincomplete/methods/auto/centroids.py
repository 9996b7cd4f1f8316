"""Microaggregation: groups of similar rows, and their means, which replace the rows as RBF centres."""

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.methods.auto.block_ensemble import BlockScorer
from mlincomplete.methods.auto.ensemble import StackedEnsemble
from mlincomplete.nn.rbf import RadialBasis
from mlincomplete.numerics.arrays import (
    Array,
    Matrix,
    SparseMatrix,
    compute_squared_norms,
    is_sparse,
    iter_row_blocks,
    replace_sparse_values,
    to_dense,
    to_sparse,
)

MIN_GROUP_SIZE = 4
MAX_DENSE_GROUPS = 600  # a dense block has two features per group
MAX_WIDE_GROUPS = 450
MIN_WIDE_BLOCK_SIZE = 200  # dense inputs
MAX_SPARSE_GROUPS = 1_200
MAX_REPARTITIONED_ROWS = 2_000
COEFFICIENT_WEIGHT = 0.5  # of a row's dual coefficients in the distance, beside its unit-norm inputs
MIN_SHARED_COUNT = 2  # rows of a group in which a sparse input must be non-zero to appear in its centroid


def get_max_group_count(ensemble: StackedEnsemble) -> int:
    if not all(member.block.is_dense for member in ensemble.members):
        return MAX_SPARSE_GROUPS
    is_wide = len(ensemble.members[0].scaler.quantiles) >= MIN_WIDE_BLOCK_SIZE
    return MAX_WIDE_GROUPS if is_wide else MAX_DENSE_GROUPS


def group_rows(ensemble: StackedEnsemble, row_count: int) -> Array:
    """Return int (groups, group size), indices among the first `row_count` buffered rows. Too few give no group.

    Rows with similar dual coefficients are grouped together, since an RBF at their mean can replace their sum.
    If the maximum count allows, a second partition by inputs alone adds groups, so a row is in at most two.
    """
    member_weights = np.maximum(ensemble.member_weights, 1e-3)
    member_weights /= member_weights.sum()
    coefficients = ensemble.members[member_weights.argmax()].kernel_models.coefficients[1, :row_count]
    squared_norms = compute_squared_norms(coefficients)
    norms = np.sqrt(squared_norms + 0.3 * squared_norms.mean() + 1e-12)
    spaces: list[Matrix] = [COEFFICIENT_WEIGHT * coefficients / norms[:, None]]
    for scorer, weight in zip(ensemble.scorers, member_weights.tolist()):
        spaces.append(weight**0.5 * scorer.ensemble.kernel_models.global_projection(scorer.landmarks[:row_count]))
    max_group_count = get_max_group_count(ensemble)
    group_size = max(MIN_GROUP_SIZE, -(-row_count // max_group_count))
    seed_order = np.argsort(-squared_norms, kind="stable")
    groups = _partition_rows(spaces, seed_order, group_size)
    if row_count > MAX_REPARTITIONED_ROWS or not len(groups):
        return groups
    groups = np.sort(np.vstack([groups, _partition_rows(spaces[1:], seed_order, group_size)]), axis=1)
    return groups[np.sort(np.unique(groups, axis=0, return_index=True)[1])[:max_group_count]]


def _partition_rows(spaces: list[Matrix], seed_order: Array, group_size: int) -> Array:
    """Greedily group each seed row with its nearest free rows, by the sum of squared distances in `spaces`."""
    row_count = len(seed_order)
    bases = [RadialBasis(rows, np.ones(1)) for rows in spaces]
    groups = np.empty((row_count // group_size, group_size), np.intp)
    group_count = 0
    penalties = np.zeros(row_count, np.float32)  # infinite once a row is in a group
    for block in iter_row_blocks(row_count, row_count, 1 << 19):
        seeds = seed_order[block][penalties[seed_order[block]] == 0]
        terms = [basis.compute_negative_squared_distances(rows[seeds]) for basis, rows in zip(bases, spaces)]
        distances = -np.sum(terms, axis=0)
        for seed, seed_distances in zip(seeds, distances):
            if group_count < len(groups) and not penalties[seed]:
                groups[group_count] = np.argpartition(seed_distances + penalties, group_size - 1)[:group_size]
                penalties[groups[group_count]] = np.inf
                group_count += 1
    return groups[:group_count]


def compute_centroids(inputs: Matrix, groups: Array, scorers: list[BlockScorer]) -> Matrix:
    """Return (groups, inputs) in the units of `inputs`, or one row of zeros if there is no group.

    A dense input is averaged as a rank, so that no outlier dominates. A sparse input is its mean non-zero value over
    all rows times its squared frequency in the group, which shows neither one row's values nor what only one row has.
    """
    shape = max(len(groups), 1), inputs.shape[1]
    dense_indices = [np.empty(0, np.intp)]
    dense_values = [np.empty((shape[0], 0), np.float32)]
    for scorer in scorers:
        block = scorer.ensemble.block
        if block.is_dense and len(groups):
            dense_indices.append(block.list_indices(shape[1]))
            dense_values.append(scorer.ensemble.scaler.invert_ranks(to_dense(scorer.landmarks)[groups].mean(axis=1)))
    indices = np.concatenate(dense_indices)
    values = np.hstack(dense_values)
    has_sparse_inputs = len(groups) and not all(scorer.ensemble.block.is_dense for scorer in scorers)
    if not (is_sparse(inputs) or has_sparse_inputs):
        centroids = np.zeros(shape, np.float32)
        centroids[:, indices] = values
        return centroids
    indptr = np.arange(shape[0] + 1) * len(indices)
    sparse_centroids = csr_array((values.ravel(), np.tile(indices, shape[0]), indptr), shape=shape)
    if has_sparse_inputs:
        sparse_centroids = sparse_centroids + _compute_sparse_centroids(to_sparse(inputs), groups, indices)
    sparse_centroids.sort_indices()
    sparse_centroids.eliminate_zeros()
    return sparse_centroids if is_sparse(inputs) else sparse_centroids.toarray()


def _compute_sparse_centroids(inputs: SparseMatrix, groups: Array, excluded_indices: Array) -> SparseMatrix:
    values = np.nan_to_num(inputs.data)
    is_present = (values != 0).astype(np.float32)
    totals, counts = (np.bincount(inputs.indices, terms, inputs.shape[1]) for terms in (values, is_present))
    mean_values = (totals / np.maximum(counts, 1)).astype(np.float32)
    mean_values[excluded_indices] = 0
    group_count, group_size = groups.shape
    membership = csr_array(
        (np.ones(groups.size, np.float32), groups.ravel(), np.arange(group_count + 1) * group_size),
        shape=(group_count, inputs.shape[0]),
    )
    shared = membership @ replace_sparse_values(inputs, is_present)
    frequencies = (shared.data >= MIN_SHARED_COUNT) * shared.data / group_size
    # The scaler takes the square root of a sparse value, which restores the frequency.
    return replace_sparse_values(shared, frequencies**2 * mean_values[shared.indices])
