"""Grow a tree by gain ratio."""

import math
from functools import cache

import numpy as np

from mlincomplete.methods.chain.c45.nominal import NominalCounts
from mlincomplete.methods.chain.c45.splitters import (
    MIN_LEAF_WEIGHT,
    WEIGHT_TOLERANCE,
    DenseSplitter,
    SparseSplitter,
    SplitCandidates,
    compute_x_log_x,
)
from mlincomplete.methods.chain.c45.tree import ColumnReader, Split, TreeNode
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import Array, Matrix, is_sparse
from mlincomplete.numerics.statistics import compute_column_ranges

NATS_PER_BIT = math.log(2)  # entropies are in nats, and J48's tolerances in bits

# Each row is one x·log(x) term of a binary split's entropies, as a linear combination of class weights.
_TERMS = np.array(
    [
        # side weights (2), known weights (2), sign in the gain, sign in the split information
        [-1, 1, 0, 0, 1, 0],
        [1, 0, 0, 0, 1, 0],
        [0, 1, 0, 0, -1, -1],
        [1, -1, -1, 1, 1, 0],
        [-1, 0, 1, 0, 1, 0],
        [0, -1, 0, 1, -1, -1],
        [0, 0, -1, 1, -1, 0],
        [0, 0, 1, 0, -1, 0],
        [0, 0, 0, 1, 1, 0],
        [0, 0, 0, -1, 0, -1],  # plus the node's weight, this is the weight of the missing values
    ],
    float,
)
_WEIGHTS = _TERMS[:, :4].copy()
_SIGNS = _TERMS[:, 4:].T.copy()


class TreeBuilder:
    """State shared by all trees on one table. A chain appends only binary columns, so the ranks are reused."""

    def __init__(self, table: FeatureTable, previous: TreeBuilder | None = None) -> None:
        values = table.values
        groups = np.full(values.shape[1], -1)
        if table.groups is not None:
            groups[: len(table.groups)] = table.groups
        self._splitter: DenseSplitter | SparseSplitter | None
        if previous:
            self._is_numeric: Array = np.append(previous._is_numeric, False)
            self._splitter = previous._splitter
        else:
            self._is_numeric = _find_numeric_columns(values)
            low, high = compute_column_ranges(values)
            varying_columns = np.flatnonzero(self._is_numeric & (low < high))
            self._splitter = None
            if len(varying_columns):
                self._splitter = (
                    SparseSplitter(values, varying_columns)
                    if is_sparse(values)
                    else DenseSplitter(values, varying_columns)
                )
        binary_columns = np.flatnonzero(~self._is_numeric & (groups < 0))
        self._nominal = None if self._is_numeric.all() else NominalCounts(values, binary_columns, groups)
        self._widths = dict(zip(self._nominal.columns.tolist(), self._nominal.widths.tolist())) if self._nominal else {}
        self.column_reader = table.get_cached(ColumnReader)

    def grow_tree(self, rows: Array, class_weights: Array) -> TreeNode:
        """Return the unpruned tree. class_weights: (2, rows), each row's negative and positive weight."""
        root = TreeNode(rows, class_weights)
        stack: list[tuple[TreeNode, Array | None]] = [(root, None)] if self._can_split(root) else []
        while stack:
            node, counts = stack.pop()
            if counts is None and self._nominal:
                counts = self._nominal.count_values(node.rows, node.class_weights)
            split = self._find_best_split(node, counts)
            if split is None:
                continue
            node.split = split
            node.children = [
                TreeNode(*part)
                for part in self.column_reader.partition_rows(split, node.rows, node.class_weights, None)
            ]
            stack += [pair for pair in self._pair_with_counts(node.children, counts) if self._can_split(pair[0])]
        return root

    def snap_thresholds(self, root: TreeNode) -> None:
        """Lower each numeric threshold to the nearest training value."""
        get_sorted_values = cache(lambda column: np.sort(self.column_reader.read_column(column, root.rows)))
        for node in root.list_subtree():
            if node.children and self._is_numeric[node.split.column]:
                values = get_sorted_values(node.split.column)
                index = values.searchsorted(np.float32(node.split.threshold), "right") - 1
                node.split = node.split._replace(threshold=float(values[index]))

    def _can_split(self, node: TreeNode) -> bool:
        # A binary split's branches weigh at least MIN_LEAF_WEIGHT, so a class with half of that wins in none of them.
        # Such a subtree would remove no training error and be collapsed. Multiway branches can be lighter.
        min_class_weight = WEIGHT_TOLERANCE if self._widths else MIN_LEAF_WEIGHT / 2
        return (
            min(node.negative_weight, node.positive_weight) > min_class_weight
            and node.weight >= 2 * MIN_LEAF_WEIGHT - WEIGHT_TOLERANCE
        )

    def _pair_with_counts(self, children: list[TreeNode], counts: Array | None) -> list[tuple[TreeNode, Array | None]]:
        """Pair each child with its value counts, or None. The larger of two children gets them by subtraction."""
        if self._nominal is None or counts is None or len(children) > 2 or not any(map(self._can_split, children)):
            return [(child, None) for child in children]
        smaller_child, larger_child = sorted(children, key=lambda child: len(child.rows))
        smaller_counts = self._nominal.count_values(smaller_child.rows, smaller_child.class_weights)
        return [(larger_child, counts - smaller_counts), (smaller_child, smaller_counts)]

    def _find_best_split(self, node: TreeNode, counts: Array | None) -> Split | None:
        weight = node.weight
        candidate_groups = (
            list(self._splitter.find_splits(node.rows, node.class_weights, weight)) if self._splitter else []
        )
        if self._nominal and counts is not None:
            candidate_groups.append(
                self._nominal.find_binary_splits(counts, node.negative_weight, node.positive_weight)
            )
        if not candidate_groups:
            return None
        candidates = (
            candidate_groups[0]
            if len(candidate_groups) == 1
            else SplitCandidates(*(np.concatenate(parts, axis=-1) for parts in zip(*candidate_groups)))
        )
        columns, gain, split_info = self._evaluate_binary_splits(candidates, weight)
        if self._nominal and counts is not None and self._widths:
            multiway_splits = self._nominal.evaluate_multiway_splits(counts, weight)
            columns, gain, split_info = map(np.concatenate, zip((columns, gain, split_info), multiway_splits))
        if not len(columns):
            return None
        gain_ratio = gain / split_info * (gain >= gain.sum() / len(gain) - 1e-3 * NATS_PER_BIT * weight)
        best_ratio = gain_ratio.max()
        if best_ratio < 1e-6:
            return None
        column = int(columns[gain_ratio > best_ratio - 1e-6].min())
        if not self._is_numeric[column]:
            return Split(column, self._widths.get(column, 2), 0.0)
        values = self.column_reader.read_column(column, node.rows)
        lower_value = candidates.lower_values[(candidates.columns == column).argmax()]
        upper_value = values[values > lower_value].min()
        midpoint = lower_value / 2 + upper_value / 2
        return Split(column, 2, float(midpoint if lower_value <= midpoint < upper_value else lower_value))

    def _evaluate_binary_splits(self, candidates: SplitCandidates, weight: float) -> tuple[Array, Array, Array]:
        """Return the eligible columns, with their information gain and split information multiplied by `weight`."""
        terms = _WEIGHTS @ np.concatenate([candidates.side_weights, candidates.known_weights])
        terms[-1] += weight
        gain, split_info = _SIGNS @ compute_x_log_x(np.abs(terms, out=terms))
        split_info += weight * math.log(weight)
        if not self._splitter:
            return candidates.columns, gain, split_info
        gain -= np.log(np.maximum(candidates.candidate_counts, 1))  # MDL correction for the number of thresholds
        eligible = (
            ((gain > 1e-6 * NATS_PER_BIT * weight) & (candidates.candidate_counts > 0))
            | ~self._is_numeric[candidates.columns]
        ).nonzero()[0]
        return candidates.columns[eligible], gain[eligible], split_info[eligible]


def _find_numeric_columns(values: Matrix) -> Array:
    """Return bool (columns,): whether each column has a value other than 0, 1 and NaN."""
    entries = values.data if is_sparse(values) else values
    is_non_binary = (entries != 0) & (entries != 1) & ~np.isnan(entries)
    return (
        np.bincount(values.indices[is_non_binary], minlength=values.shape[1]) > 0
        if is_sparse(values)
        else is_non_binary.any(axis=0)
    )
