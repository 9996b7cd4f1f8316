"""ML-kNN (Zhang and Zhou): Bayes' rule on the number of positives among a row's nearest training rows.

The masked form is ours: each label is learnt from the rows where it is known, and finds its neighbours among them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlincomplete.methods.base import Method, TrainingSet
from mlincomplete.methods.options import NEIGHBOURS_OPTION, UNKNOWN_OPTION, declare_option
from mlincomplete.methods.serialization import MatrixKeys, deserialise_matrix, serialise_matrix, validate_shape
from mlincomplete.numerics.arrays import (
    NEGATIVE,
    POSITIVE,
    UNKNOWN,
    Array,
    Matrix,
    is_sparse,
    iter_row_blocks,
    to_dense,
)
from mlincomplete.numerics.neighbours import NeighbourIndex
from mlincomplete.numerics.scaling import Scaler
from mlincomplete.support.progress import track_progress

SMOOTHING = 1
MAX_SEARCH_WIDTH = 1_000
BLOCK_CELL_COUNT = 1 << 21
ROW_KEYS = MatrixKeys("rows", "row_values", "row_columns", "row_starts")


@dataclass(frozen=True)
class MlKnnSettings:
    neighbours: int = declare_option(NEIGHBOURS_OPTION, 5)
    unknown: str = declare_option(UNKNOWN_OPTION, "negative")


class MlKnn(Method[MlKnnSettings]):
    """ML-kNN, a baseline that reads unknown as negative unless given --unknown mask."""

    settings_type = MlKnnSettings
    masks_unknown = False

    def fit(self, data: TrainingSet) -> None:
        self.scaler = Scaler.fit_unit_range(data.inputs, data.blocks)
        if data.groups is not None:  # distance 1 between two nominal values, as across a numeric range
            scale = np.where(data.groups < 0, self.scaler.scale, np.float32(0.5**0.5))
            self.scaler = replace(self.scaler, scale=scale)
        rows = self.scaler(data.inputs)
        labels = data.labels
        weights = data.weights
        if self.settings.unknown == "negative":
            labels = np.maximum(labels, NEGATIVE)
        elif not (has_known_label := (labels != UNKNOWN).any(axis=1)).all():
            rows = rows[has_known_label]
            labels = labels[has_known_label]
            weights = None if weights is None else weights[has_known_label]
        self._build_index(rows, labels)

        # counts[state, j, label]: the weight of the rows in that state with j positive neighbours
        counts = np.zeros((3, self.settings.neighbours + 1, labels.shape[1]))
        for block, votes in self._iter_votes(None):
            bins = (labels[block].astype(np.intp) % 3 * counts.shape[1] + votes) * counts.shape[2]
            bins += np.arange(counts.shape[2])
            cell_weights = None if weights is None else weights[block].repeat(counts.shape[2])
            counts += np.bincount(bins.ravel(), cell_weights, counts.size).reshape(counts.shape)
        totals = counts[:2].sum(axis=1, keepdims=True)
        likelihoods = (SMOOTHING + counts[:2]) / (SMOOTHING * counts.shape[1] + totals)
        negative, positive = (SMOOTHING + totals) * np.where(self._has_enough_rows, likelihoods, 1)
        self.posteriors = (positive / (positive + negative)).astype(np.float32)

    def predict_proba(self, inputs: Matrix) -> Array:
        queries = self.scaler(inputs if is_sparse(self.index.rows) else to_dense(inputs))
        scores = np.empty((queries.shape[0], self.labels.shape[1]), np.float32)
        for block, votes in self._iter_votes(queries):
            scores[block] = np.take_along_axis(self.posteriors, votes, axis=0)
        return scores

    def threshold_scores(self, scores: Array) -> Array:
        return scores > 0.5

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        return {"stored_rows": len(self.labels)}

    def _build_index(self, rows: Matrix, labels: Array) -> None:
        self.index = NeighbourIndex(rows)
        self.labels = labels
        neighbour_count = self.settings.neighbours
        known_counts = np.count_nonzero(labels != UNKNOWN, axis=0)
        self._has_enough_rows = known_counts > neighbour_count  # otherwise the label is scored by its prior
        self._search_width = neighbour_count
        if (known_counts[self._has_enough_rows] < len(labels)).any():
            # Wide enough that, for 90% of the labels, nearly every query finds `neighbour_count` known cells.
            known_fraction = np.sort(known_counts[self._has_enough_rows])[self._has_enough_rows.sum() // 10] / len(
                labels
            )
            self._search_width = max(
                neighbour_count,
                min(MAX_SEARCH_WIDTH, math.ceil((neighbour_count + 4 * neighbour_count**0.5 + 4) / known_fraction)),
            )

    def _iter_votes(self, queries: Matrix | None) -> Iterator[tuple[slice, Array]]:
        """Yield each block of `queries`, or of the training rows if None, with its positive neighbour counts."""
        rows = self.index.rows if queries is None else queries
        self_indices = np.arange(rows.shape[0]) if queries is None else np.full(rows.shape[0], -1)
        # One symmetric search halves the distance computations, but its result must fit in memory.
        is_single_search = queries is None and len(self_indices) * self._search_width <= 4 * BLOCK_CELL_COUNT
        all_nearest = self.index.search(self._search_width, jobs=self.jobs)[0] if is_single_search else None
        blocks = list(
            iter_row_blocks(len(self_indices), max(self._search_width, self.labels.shape[1], 256), BLOCK_CELL_COUNT)
        )
        for block in track_progress(blocks, "Counting neighbours", len(blocks)):
            if all_nearest is None:
                nearest = self.index.search(self._search_width, rows[block], self.jobs, self_indices[block])[0]
            else:
                nearest = all_nearest[block]
            yield block, self._count_votes(nearest, rows[block], self_indices[block])

    def _count_votes(self, nearest: Array, queries: Matrix, self_indices: Array) -> Array:
        """Return int (queries, labels): positives among the nearest rows with the label known, bar `self_indices`."""
        neighbour_count = self.settings.neighbours
        votes = np.zeros((len(self_indices), self.labels.shape[1]), np.int8 if neighbour_count < 128 else np.int16)
        remaining_counts = np.where(self._has_enough_rows, neighbour_count, votes).astype(votes.dtype)
        for neighbour in nearest.T:
            states = self.labels[neighbour]
            is_counted = (states != UNKNOWN) & (remaining_counts > 0)
            remaining_counts -= is_counted
            votes += is_counted & (states == POSITIVE)
        # Where too few neighbours have a label known, search again among the rows where it is known.
        for label in np.flatnonzero(remaining_counts.any(axis=0)):
            known_rows = np.flatnonzero(self.labels[:, label] != UNKNOWN)
            incomplete_queries = np.flatnonzero(remaining_counts[:, label])
            excluded_rows = np.where(
                np.isin(self_indices[incomplete_queries], known_rows),
                known_rows.searchsorted(self_indices[incomplete_queries]),
                -1,
            )
            nearest, _ = NeighbourIndex(self.index.rows[known_rows]).search(
                neighbour_count, queries[incomplete_queries], self.jobs, excluded_rows
            )
            votes[incomplete_queries, label] = self.labels[known_rows[nearest], label].sum(axis=1)
        return votes

    def to_arrays(self) -> dict[str, Array]:
        stored = serialise_matrix(self.index.rows, ROW_KEYS)
        return self.scaler.to_arrays() | stored | {"labels": self.labels, "posteriors": self.posteriors}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        self.scaler = Scaler.from_arrays(arrays)
        self.posteriors = arrays["posteriors"]
        states = arrays["labels"]
        rows = deserialise_matrix(arrays, ROW_KEYS, input_count)
        validate_shape("rows", rows, (len(states), input_count))
        validate_shape("labels", states, (len(states), label_count))
        validate_shape("posteriors", self.posteriors, (self.settings.neighbours + 1, label_count))
        if states.dtype != np.int8 or states.min() < UNKNOWN or states.max() > POSITIVE:
            raise ValueError("labels must be an int8 array of 1, 0 and -1")
        self._build_index(rows, states)
