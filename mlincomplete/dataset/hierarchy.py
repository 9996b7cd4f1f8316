"""The label hierarchy: a child implies its parent. Arrays are (row_count, label_count) and are modified in place."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array

_CHILD_SCORE_FACTOR = 1 - 2e-5  # keeps a child below its parent after rounding to six digits


class Hierarchy:
    """`edges` holds (child index, parent index) pairs in breadth-first order from the roots."""

    def __init__(self, label_names: Sequence[str], parents: Mapping[str, str]) -> None:
        index_by_name = {name: index for index, name in enumerate(label_names)}
        children: dict[int, list[int]] = {}
        for child, parent in parents.items():
            if child in index_by_name and parent in index_by_name:
                children.setdefault(index_by_name[parent], []).append(index_by_name[child])
        non_roots = {child for group in children.values() for child in group}
        queue = [parent for parent in children if parent not in non_roots]
        self.edges: list[tuple[int, int]] = []
        for parent_index in queue:
            self.edges += [(child_index, parent_index) for child_index in children.get(parent_index, ())]
            queue += children.get(parent_index, ())

    def rank_parents_first(self, scores: Array) -> None:
        """Make each parent's score greater than those of its children."""
        for child, parent in reversed(self.edges):
            scores[:, parent] = np.maximum(scores[:, parent], scores[:, child])
        for child, parent in self.edges:
            scores[:, child] = np.minimum(scores[:, child], scores[:, parent] * _CHILD_SCORE_FACTOR)

    def drop_orphans(self, predicted: Array) -> None:
        """Clear each predicted label whose parent is not predicted."""
        for child, parent in self.edges:
            predicted[:, child] &= predicted[:, parent]

    def add_implied_labels(self, labels: Array) -> None:
        """Set the unknown cells that known cells imply."""
        for child, parent in reversed(self.edges):
            labels[(labels[:, child] == POSITIVE) & (labels[:, parent] == UNKNOWN), parent] = POSITIVE
        for child, parent in self.edges:
            labels[(labels[:, parent] == NEGATIVE) & (labels[:, child] == UNKNOWN), child] = NEGATIVE
