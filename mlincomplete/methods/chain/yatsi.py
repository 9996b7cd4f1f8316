"""YATSI (Driessens et al.): a base learner pseudo-labels the unlabelled rows for a weighted k-NN classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryLearner, BinaryTask, is_positive
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, to_dense
from mlincomplete.numerics.neighbours import find_nearest_neighbours


@dataclass(frozen=True)
class NeighbourSearch:
    """Finds each row's nearest reference rows, int (rows, neighbour_count). A row is not its own neighbour."""

    neighbour_count: int

    def __call__(self, table: FeatureTable, previous: Array | None) -> Array:
        queries = table.scaled
        reference_rows = queries if table.reference_rows is None else table.reference_rows[:, : queries.shape[1]]
        if previous is None:
            return find_nearest_neighbours(
                reference_rows, self.neighbour_count, None if table.reference_rows is None else queries, table.jobs
            )[0]
        # A new column cannot shorten a distance, so a row keeps its neighbours if they all have its value.
        stale_rows = np.flatnonzero(
            (to_dense(reference_rows[:, -1:])[previous, 0] != to_dense(queries[:, -1:])).any(axis=1)
        )
        nearest = previous.copy()
        if len(stale_rows):
            excluded_rows = stale_rows if table.reference_rows is None else None
            nearest[stale_rows] = find_nearest_neighbours(
                reference_rows, self.neighbour_count, queries[stale_rows], table.jobs, excluded_rows
            )[0]
        return nearest


@dataclass(frozen=True, eq=False)
class WeightedKnn:
    """votes: float32 (reference rows,), each row's weight, negated if its class is negative."""

    votes: Array
    neighbour_search: NeighbourSearch

    def predict_proba(self, table: FeatureTable) -> Array:
        row_count = (table.scaled if table.reference_rows is None else table.reference_rows).shape[0]
        if len(self.votes) != row_count:
            raise ValueError(f"votes has length {len(self.votes)}; expected {row_count}, one per stored row")
        votes = self.votes[table.get_cached(self.neighbour_search)]
        return (1 + votes.sum(axis=1, dtype=float) / np.maximum(np.abs(votes).sum(axis=1, dtype=float), 1e-300)) / 2

    def to_arrays(self) -> dict[str, Array]:
        return {"votes": self.votes}


class Yatsi(BinaryLearner):
    uses_held_out_as_unlabelled = True

    def __init__(self, base: BinaryLearner, neighbour_count: int) -> None:
        self.base = base
        self.task_batch_size = base.task_batch_size
        self.neighbour_search = NeighbourSearch(neighbour_count)

    def prepare_cache(self, table: FeatureTable) -> None:
        self.base.prepare_cache(table)
        table.get_cached(self.neighbour_search)

    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> list[WeightedKnn]:
        partly_labelled_tasks = [task for task in tasks if task.unlabelled_weights.any()]
        base_classifiers = (
            dict(zip(partly_labelled_tasks, self.base.fit(table, partly_labelled_tasks)))
            if partly_labelled_tasks
            else {}
        )
        classifiers = []
        for task in tasks:
            weights = task.labelled_weights
            is_positive_row = task.targets == POSITIVE
            unlabelled_weights = task.unlabelled_weights
            if task in base_classifiers:
                weights = weights + unlabelled_weights * (weights.sum() / unlabelled_weights.sum())
                is_positive_row |= (task.targets == UNKNOWN) & is_positive(base_classifiers[task].predict_proba(table))
            classifiers.append(
                WeightedKnn(np.where(is_positive_row, weights, -weights).astype(np.float32), self.neighbour_search)
            )
        return classifiers

    def load_classifier(self, arrays: Mapping[str, Array]) -> WeightedKnn:
        return WeightedKnn(arrays["votes"], self.neighbour_search)
