"""Exact nearest-neighbour search by Euclidean distance, for dense and sparse rows.

Tiled float32 matrix products select candidates, with a margin for rounding error. Distances to the candidates are
then computed directly, so a query's result depends neither on BLAS nor on the other queries in its batch.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlincomplete.numerics.arrays import (
    Array,
    Matrix,
    SparseMatrix,
    compute_squared_norms,
    is_sparse,
    iter_row_blocks,
    multiply_sparse,
    to_dense,
    to_sparse,
)
from mlincomplete.numerics.hashing import count_earlier_duplicates, hash_matrix_rows
from mlincomplete.support.parallel import map_threads
from mlincomplete.support.progress import track_progress

MAX_TILE_SIZE = 768  # rows, and queries, in one matrix product
MAX_GROUP_SIZE = 16  # rows are filtered in groups, by the group's minimum distance
MIN_DENSE_COLUMN_DENSITY = 0.12  # from this density, a sparse column is faster in the dense product
SENTINEL_DISTANCE = np.float32(1e37)


def find_nearest_neighbours(
    rows: Matrix, neighbour_count: int, queries: Matrix | None = None, jobs: int = 1, exclude: Array | None = None
) -> tuple[Array, Array]:
    """Build an index and search it once. See `NeighbourIndex.search`."""
    return NeighbourIndex(rows).search(neighbour_count, queries, jobs, exclude)


@dataclass(frozen=True, eq=False)
class _Tile:
    """Rows prepared for matrix products, padded with sentinel rows to a multiple of MAX_GROUP_SIZE.

    dense: each row's dense columns, then 1 and its squared norm. sparse: its other columns, or None if all are zero.
    """

    span: slice
    dense: Array
    sparse: SparseMatrix | None

    def __len__(self) -> int:
        return int(self.span.stop - self.span.start)

    @cached_property
    def _right_factors(self) -> tuple[Array, SparseMatrix | None]:
        dense = -2 * self.dense
        dense[:, -2] = self.dense[:, -1]
        dense[:, -1] = 1
        return dense.T, None if self.sparse is None else (-2 * self.sparse).T.tocsr()

    def estimate_distances(self, queries: _Tile) -> Array:
        """Return approximate squared distances, (queries, rows), as |query|² - 2 query·row + |row|²."""
        dense, sparse = self._right_factors
        distances = queries.dense @ dense
        if queries.sparse is not None and sparse is not None:
            distances += multiply_sparse(queries.sparse, sparse)
        return distances


class NeighbourIndex:
    """A search index over finite, scaled rows (see `Scaler`), (rows, inputs), dense or CSR."""

    def __init__(self, rows: Matrix) -> None:
        self.rows = rows = rows.astype(np.float32, copy=False)
        self.has_exact_arithmetic = _has_exact_arithmetic(rows)
        if is_sparse(rows):
            nonzero_counts = np.bincount(rows.indices, minlength=rows.shape[1])
            self._is_dense_column = nonzero_counts >= MIN_DENSE_COLUMN_DENSITY * rows.shape[0]
        else:
            sample = np.sort(rows[:: len(rows) // 32 + 1], axis=0)
            self._centre = sample[len(sample) // 2]
        self._tiles = [self._build_tile(rows, span) for span in _split_rows(rows.shape[0])]

    def search(
        self, neighbour_count: int, queries: Matrix | None = None, jobs: int = 1, exclude: Array | None = None
    ) -> tuple[Array, Array]:
        """Return indices and float32 squared distances, (queries, neighbour_count), ordered by distance, then index.

        Without `queries`, each row is a query that excludes itself. `exclude`, int (queries,), gives a row index that
        each query must skip, or -1. There are fewer than `neighbour_count` columns if there are too few rows.
        """
        query_count = (self.rows if queries is None else queries).shape[0]
        if queries is None:
            excluded = np.arange(query_count)
        else:
            excluded = np.full(query_count, -1) if exclude is None else exclude
        neighbour_count = min(neighbour_count, self.rows.shape[0] - bool((excluded >= 0).any()))
        indices = np.empty((query_count, neighbour_count), np.intp)
        distances = np.empty((query_count, neighbour_count), np.float32)
        if not indices.size:
            return indices, distances
        spans = _split_rows(query_count)
        jobs = min(jobs, len(spans))
        if queries is None:
            candidate_sets = self._collect_pairwise_candidates(neighbour_count, excluded, jobs)
            results = map_threads(_CandidateSet.select_nearest, candidate_sets, jobs)
        else:
            rows = (to_sparse(queries) if is_sparse(self.rows) else to_dense(queries)).astype(np.float32, copy=False)
            results = map_threads(lambda span: self._search_tile(rows, span, neighbour_count, excluded), spans, jobs)
            results = track_progress(results, "Finding neighbours", len(spans))
        for result, span in zip(results, spans):
            indices[span], distances[span] = result
        return indices, distances

    @cached_property
    def earlier_duplicate_counts(self) -> Array:
        """int (rows,): the number of equal rows at lower indices."""
        return count_earlier_duplicates(hash_matrix_rows(self.rows))

    def _search_tile(self, queries: Matrix, span: slice, neighbour_count: int, excluded: Array) -> tuple[Array, Array]:
        query_tile = self._build_tile(queries, span)
        candidates = _CandidateSet(self, queries, query_tile, neighbour_count, excluded[span])
        for tile in self._tiles:
            candidates.add_candidates(tile.estimate_distances(query_tile), tile.span)
        return candidates.select_nearest()

    def _collect_pairwise_candidates(self, neighbour_count: int, excluded: Array, jobs: int) -> list[_CandidateSet]:
        """Distance is symmetric, so one product of two tiles gives candidates for both."""
        tiles = self._tiles
        candidate_sets = [_CandidateSet(self, self.rows, tile, neighbour_count, excluded[tile.span]) for tile in tiles]

        def process_pair(pair: tuple[int, int]) -> None:
            first, second = pair
            distances = tiles[second].estimate_distances(tiles[first])
            candidate_sets[first].add_candidates(distances, tiles[second].span)
            if first != second:
                candidate_sets[second].add_candidates(distances.T, tiles[first].span)

        # Pairs on one anti-diagonal share no tile, and each tile is paired with the others in index order.
        diagonal_count = 2 * len(tiles) - 1
        for diagonal in track_progress(range(diagonal_count), "Finding neighbours", diagonal_count):
            pairs = [(first, diagonal - first) for first in range(max(0, diagonal - len(tiles) + 1), diagonal // 2 + 1)]
            list(map_threads(process_pair, pairs, min(jobs, len(pairs))))
        return candidate_sets

    def _build_tile(self, matrix: Matrix, span: slice) -> _Tile:
        rows = matrix[span]
        row_count = rows.shape[0]
        column_count = self._is_dense_column.sum() if is_sparse(rows) else rows.shape[1]
        dense = np.zeros((row_count + -row_count % MAX_GROUP_SIZE, column_count + 2), np.float32)
        sparse = None
        if is_sparse(rows):
            dense[:row_count, :-2] = rows[:, self._is_dense_column].toarray()
            sparse = rows[:, ~self._is_dense_column]
            sparse.resize((len(dense), sparse.shape[1]))  # type: ignore[arg-type]  # the stubs reject every shape
        else:
            rows = np.subtract(rows, self._centre, out=dense[:row_count, :-2])
        dense[:, -2] = 1
        dense[:row_count, -1] = compute_squared_norms(rows)
        dense[row_count:, -1] = SENTINEL_DISTANCE
        return _Tile(span, dense, sparse if sparse is not None and sparse.nnz else None)


class _CandidateSet:
    """The rows that may be among the nearest neighbours of one tile of queries."""

    def __init__(
        self, index: NeighbourIndex, queries: Matrix, tile: _Tile, neighbour_count: int, excluded: Array
    ) -> None:
        self.index = index
        self.queries = queries
        self.tile = tile
        self.neighbour_count = neighbour_count
        self.excluded = excluded
        self.is_exact = index.has_exact_arithmetic and (
            queries is index.rows or _has_exact_arithmetic(queries[tile.span])
        )
        self.best_distances = np.full((len(tile), neighbour_count), SENTINEL_DISTANCE / 2)  # the largest is last
        self.candidates: list[tuple[Array, Array, Array]] = []  # query index, row index, approximate distance

    def add_candidates(self, distances: Array, span: slice) -> None:
        """distances: (queries, rows of `span`), with padding. Spans must be added in increasing order."""
        query_count = len(self.tile)
        neighbour_count = self.neighbour_count
        excluding_queries = np.flatnonzero((self.excluded >= span.start) & (self.excluded < span.stop))
        distances[excluding_queries, self.excluded[excluding_queries] - span.start] = SENTINEL_DISTANCE
        group_size = MAX_GROUP_SIZE
        while group_size > 1 and distances.shape[1] < 5 * neighbour_count * group_size:
            group_size //= 2
        grouped = distances[:query_count].reshape(query_count, group_size, -1)
        group_minima = grouped.min(axis=1)
        previous_bound = self.best_distances[:, -1]
        partitioned = np.partition(np.hstack([self.best_distances, group_minima]), neighbour_count - 1, axis=1)
        self.best_distances = partitioned[:, :neighbour_count].copy()
        bound = self._compute_distance_bound()
        if self.is_exact:  # a tie with a row of an earlier span cannot be selected
            bound = np.minimum(bound, previous_bound - 1)
        matches = np.flatnonzero(group_minima <= bound[:, None])
        has_many_matches = len(matches) > 3 * neighbour_count * query_count
        if has_many_matches and (redundant := self.index.earlier_duplicate_counts[span] > neighbour_count).any():
            redundant = np.pad(redundant, (0, distances.shape[1] - len(redundant)))
            floor = np.where(redundant, SENTINEL_DISTANCE, -SENTINEL_DISTANCE)
            grouped = np.maximum(grouped, floor.reshape(group_size, -1))
            matches = np.flatnonzero(grouped.min(axis=1) <= bound[:, None])
        query_indices, group_indices = np.divmod(matches, grouped.shape[2])
        member_distances = grouped[query_indices, :, group_indices]
        selected = np.flatnonzero(member_distances <= bound[query_indices, None])
        match_indices, member_indices = np.divmod(selected, group_size)
        row_indices = span.start + member_indices * grouped.shape[2] + group_indices[match_indices]
        self.candidates.append(
            (query_indices[match_indices].astype(np.uint16), row_indices, member_distances.ravel()[selected])
        )

    def select_nearest(self) -> tuple[Array, Array]:
        query_indices, row_indices, distances = map(np.concatenate, zip(*self.candidates))
        selected = np.flatnonzero(distances <= self._compute_distance_bound()[query_indices])
        selected = selected[np.argsort(query_indices[selected], kind="stable")]
        query_indices, row_indices, distances = (array[selected] for array in (query_indices, row_indices, distances))
        if not self.is_exact:
            queries = self.queries[self.tile.span]
            cells_per_row = queries.nnz // (8 * queries.shape[0]) if is_sparse(queries) else queries.shape[1]
            for block in iter_row_blocks(len(query_indices), cells_per_row, 1 << 16):
                differences = self.index.rows[row_indices[block]]
                differences -= queries[query_indices[block]]
                distances[block] = compute_squared_norms(differences)
        # Non-negative floats sort like their bit patterns, so one int64 holds a distance and its tie-breaking index.
        candidate_counts = np.bincount(query_indices)
        sort_keys = np.full((len(candidate_counts), candidate_counts.max()), np.iinfo(np.int64).max)
        is_candidate = np.arange(candidate_counts.max()) < candidate_counts[:, None]
        sort_keys[is_candidate] = distances.view(np.int32).astype(np.int64) << 32 | row_indices
        sort_keys.sort(axis=1)
        nearest = sort_keys[:, : self.neighbour_count]
        return nearest & 0xFFFFFFFF, (nearest >> 32).astype(np.int32).view(np.float32)

    def _compute_distance_bound(self) -> Array:
        """Return (queries,): a row with a larger approximate distance cannot be among the nearest."""
        relative_error = 0.0 if self.is_exact else (self.tile.dense.shape[1] ** 0.5 + 8) * 2.0**-21
        bound = self.best_distances[:, -1]
        return bound + relative_error * (bound + self.tile.dense[: len(self.tile), -1])


def _split_rows(row_count: int) -> list[slice]:
    """Return nearly equal spans of at most MAX_TILE_SIZE rows."""
    tile_count = -(-row_count // MAX_TILE_SIZE)
    return list(iter_row_blocks(row_count, 1, -(-row_count // tile_count)))


def _has_exact_arithmetic(rows: Matrix) -> bool:
    """Return whether the values are small integers, such as counts, for which float32 arithmetic is exact."""
    values = rows.data if is_sparse(rows) else rows
    if any((subset != np.rint(subset)).any() for subset in (values[:8], values)):
        return False
    return bool(compute_squared_norms(rows).max(initial=0) < 2**16)
