"""A decision tree: linked nodes during fitting, flat arrays afterwards."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.methods.serialization import deserialise_dataclass, serialise_dataclass
from mlincomplete.numerics.arrays import Array, is_sparse

type Partition = tuple[Array, Array]  # row indices, and their weights as (k, rows)


class Split(NamedTuple):
    """A binary split tests `column > threshold`. A multiway split has a branch per one-hot column from `column`."""

    column: int
    branch_count: int
    threshold: float


class ColumnReader:
    """Column-wise access to the values of a `FeatureTable`."""

    def __init__(self, table: FeatureTable, previous: ColumnReader | None = None) -> None:
        self._values = table.values.tocsc() if is_sparse(table.values) else table.values
        self._codes: dict[tuple[int, int], Array] = {}

    def read_column(self, column: int, rows: Array) -> Array:
        values = self._values
        if isinstance(values, np.ndarray):
            return values[:, column][rows]
        dense_column = np.zeros(values.shape[0], np.float32)
        entries = slice(*values.indptr[column : column + 2])
        dense_column[values.indices[entries]] = values.data[entries]
        return dense_column[rows]

    def partition_rows(
        self, split: Split, rows: Array, weights: Array, branch_weights: Iterable[float] | None
    ) -> list[Partition]:
        """Return the rows and weights, (k, rows), of each branch.

        A row with a missing value enters every branch, in proportion to `branch_weights` or, if that is None, to the
        weight of the rows with a value.
        """
        if split.branch_count == 2:
            values = self.read_column(split.column, rows)
            branch_indices = [(values <= split.threshold).nonzero()[0], (values > split.threshold).nonzero()[0]]
        else:
            values = self._decode_nominal(split.column, split.branch_count)[rows]
            order = values.argsort(kind="stable")
            branch_indices = np.split(order, values[order].searchsorted(np.arange(split.branch_count), "right"))[:-1]
        parts = [(rows[indices], weights.take(indices, axis=1)) for indices in branch_indices]
        if sum(map(len, branch_indices)) == len(rows):
            return parts
        is_missing = np.isnan(values)
        fractions = np.fromiter((part.sum() for _, part in parts) if branch_weights is None else branch_weights, float)
        fractions = fractions / fractions.sum() if fractions.any() else fractions + 1 / len(fractions)
        rows = rows[is_missing]
        weights = weights[:, is_missing]
        return [
            concatenate_partitions([part, (rows, fraction * weights)]) if fraction else part
            for part, fraction in zip(parts, fractions)
        ]

    def _decode_nominal(self, first_column: int, width: int) -> Array:
        """Return each row's index within the `width` one-hot columns, or NaN if it is missing."""
        if (first_column, width) not in self._codes:
            codes = self._values[:, first_column : first_column + width] @ np.arange(1, width + 1, dtype=np.float32)
            self._codes[first_column, width] = np.where(codes > 0, codes - 1, np.nan)
        return self._codes[first_column, width]


def concatenate_partitions(parts: list[Partition]) -> Partition:
    if len(parts) == 1:
        return parts[0]
    rows, weights = zip(*parts)
    return np.concatenate(rows), np.concatenate(weights, axis=1)


class TreeNode:
    """A node and its training rows. class_weights: (2, rows), each row's negative and positive weight."""

    __slots__ = ("rows", "class_weights", "negative_weight", "positive_weight", "split", "children", "errors")

    def __init__(self, rows: Array, class_weights: Array) -> None:
        self.split = LEAF
        self.children: list[TreeNode] = []
        self.errors = 0.0  # of the subtree, counted or estimated
        self.assign_rows(rows, class_weights)

    def assign_rows(self, rows: Array, class_weights: Array) -> None:
        self.rows = rows
        self.class_weights = class_weights
        self.negative_weight, self.positive_weight = class_weights.sum(axis=1).tolist()

    def make_leaf(self, errors: float) -> None:
        self.split = LEAF
        self.children = []
        self.errors = errors

    @property
    def weight(self) -> float:
        return self.negative_weight + self.positive_weight

    def list_subtree(self) -> list[TreeNode]:
        """Return this node and its descendants in breadth-first order."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes


LEAF = Split(0, 0, 0.0)


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays of shape (nodes,) in breadth-first order, so `branch_counts` determines the child indices.

    columns, branch_counts, thresholds: each node's `Split`; a leaf has no branches.
    fractions: the fraction of the parent's training weight that reached the node.
    probabilities: the positive fraction of that weight, or the parent's probability if the weight is 0.
    """

    columns: Array = field(metadata={"storage_key": "column"})
    branch_counts: Array = field(metadata={"storage_key": "branches"})
    thresholds: Array = field(metadata={"storage_key": "cut"})
    fractions: Array = field(metadata={"storage_key": "share"})
    probabilities: Array = field(metadata={"storage_key": "chance"})

    @classmethod
    def from_root(cls, root: TreeNode) -> Tree:
        nodes = root.list_subtree()
        fractions = [1.0]
        probabilities = [root.positive_weight / root.weight]
        for index, node in enumerate(nodes):
            for child in node.children:
                fractions.append(child.weight / (node.weight or 1))
                probabilities.append(child.positive_weight / child.weight if child.weight else probabilities[index])
        columns, branch_counts, thresholds = zip(*(node.split for node in nodes))
        integer_fields = np.array([columns, branch_counts], np.int32)
        float_fields = np.array([thresholds, fractions, probabilities], np.float32)
        return cls(*integer_fields, *float_fields)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Tree:
        tree = deserialise_dataclass(cls, arrays)
        node_count = len(tree.branch_counts)
        internal_nodes = np.flatnonzero(tree.branch_counts)
        if (
            any(len(array) != node_count for array in tree.to_arrays().values())
            or tree.columns.dtype.kind != "i"
            or tree.branch_counts.dtype.kind != "i"
            or not ((tree.columns >= 0) & (tree.columns < 2**30)).all()
            or not all(((array >= 0) & (array <= 1)).all() for array in (tree.fractions, tree.probabilities))
            or not ((tree.branch_counts[internal_nodes] >= 2) & (tree.branch_counts[internal_nodes] < node_count)).all()
            or tree.branch_counts.sum() != node_count - 1
            or (tree.find_first_children()[internal_nodes] <= internal_nodes).any()
        ):
            raise ValueError(f"the {node_count} stored nodes do not form a tree")
        return tree

    def to_arrays(self) -> dict[str, Array]:
        return serialise_dataclass(self)

    def find_first_children(self) -> Array:
        return 1 + self.branch_counts.cumsum() - self.branch_counts

    def predict_proba(self, table: FeatureTable) -> Array:
        reader = table.get_cached(ColumnReader)
        row_count = table.values.shape[0]
        required_count = (self.columns + np.where(self.branch_counts > 2, self.branch_counts, 1)).max()
        if required_count > table.values.shape[1]:
            raise ValueError(f"a tree requires {required_count} columns, but the input has {table.values.shape[1]}")
        splits = list(map(Split, self.columns.tolist(), self.branch_counts.tolist(), self.thresholds.tolist()))
        first_children = self.find_first_children().tolist()
        scores = np.zeros(row_count)
        stack = [(0, np.arange(row_count), np.ones((1, row_count)))]
        while stack:
            node, rows, weights = stack.pop()
            split = splits[node]
            first_child = first_children[node]
            if not split.branch_count:
                scores[rows] += weights[0] * self.probabilities[node]
                continue
            parts = reader.partition_rows(
                split, rows, weights, self.fractions[first_child : first_child + split.branch_count]
            )
            stack += [(child, *part) for child, part in enumerate(parts, first_child) if len(part[0])]
        return np.minimum(scores, 1)
