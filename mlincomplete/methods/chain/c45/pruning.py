"""Error-based pruning, with subtree raising."""

import math
from functools import lru_cache

from mlincomplete.methods.chain.c45.tree import ColumnReader, TreeNode, concatenate_partitions
from mlincomplete.numerics.arrays import Array

CONFIDENCE = 0.25
Z_SCORE = 0.6744897501960817  # the standard normal quantile with upper tail probability CONFIDENCE
PRUNING_MARGIN = 0.1  # the increase in estimated errors allowed for a simpler tree


def estimate_errors(weight: float, errors: float) -> float:
    """Return the upper confidence limit on the error count of a leaf."""
    if weight <= 0:
        return 0.0
    if errors < 1:
        zero_error_bound = weight * (1 - CONFIDENCE ** (1 / weight))
        return (
            zero_error_bound + errors * (max(estimate_errors(weight, 1), 1) - zero_error_bound)
            if errors
            else zero_error_bound
        )
    if errors + 0.5 >= weight:
        return weight
    error_rate = (errors + 0.5) / weight
    z_squared_per_row = Z_SCORE * Z_SCORE / weight
    return (
        weight
        * (
            error_rate
            + z_squared_per_row / 2
            + math.sqrt(z_squared_per_row * (error_rate * (1 - error_rate) + z_squared_per_row / 4))
        )
        / (1 + z_squared_per_row)
    )


@lru_cache(maxsize=1 << 14)
def _estimate_leaf_errors(negative_weight: float, positive_weight: float) -> float:
    return estimate_errors(negative_weight + positive_weight, min(negative_weight, positive_weight))


def collapse_tree(root: TreeNode) -> None:
    """Replace by a leaf each subtree that makes no fewer training errors than the leaf."""
    for node in reversed(root.list_subtree()):
        node.errors = sum(child.errors for child in node.children)
        leaf_errors = min(node.negative_weight, node.positive_weight)
        if not node.children or node.errors >= leaf_errors - 1e-3:
            node.make_leaf(leaf_errors)


def prune_tree(root: TreeNode, column_reader: ColumnReader) -> None:
    """Bottom-up, keep the best of each subtree, a leaf, and the subtree's largest branch."""
    stack = root.list_subtree()
    while stack:
        node = stack.pop()
        leaf_errors = _estimate_leaf_errors(node.negative_weight, node.positive_weight)
        if not node.children:
            node.errors = leaf_errors
            continue
        node.errors = sum(child.errors for child in node.children)
        largest_child = max(node.children, key=lambda child: child.weight)
        raised_errors = (
            _estimate_raised_errors(node, largest_child, column_reader) if largest_child.children else leaf_errors
        )
        if leaf_errors <= min(node.errors, raised_errors) + PRUNING_MARGIN:
            node.make_leaf(leaf_errors)
        elif raised_errors <= node.errors + PRUNING_MARGIN:
            node.split = largest_child.split
            node.children = largest_child.children
            raised_nodes = node.list_subtree()
            for descendant in raised_nodes:
                if descendant.children:
                    parts = column_reader.partition_rows(
                        descendant.split, descendant.rows, descendant.class_weights, None
                    )
                    for child, part in zip(descendant.children, parts):
                        child.assign_rows(*part)
            stack += raised_nodes


def _estimate_raised_errors(node: TreeNode, largest_child: TreeNode, column_reader: ColumnReader) -> float:
    """Only the other branches' rows are partitioned; `largest_child` already holds its own.

    More rows never lower a leaf's estimate, so the sum stops once it is too high for `largest_child` to be raised.
    """
    rows, class_weights = concatenate_partitions(
        [(child.rows, child.class_weights) for child in node.children if child is not largest_child]
    )
    errors = largest_child.errors
    stack: list[tuple[TreeNode, Array, Array]] = [(largest_child, rows, class_weights)]
    while stack and errors <= node.errors + PRUNING_MARGIN:
        current, rows, class_weights = stack.pop()
        if current.children:
            parts = column_reader.partition_rows(
                current.split, rows, class_weights, (child.weight for child in current.children)
            )
            stack += [(child, *part) for child, part in zip(current.children, parts) if len(part[0])]
        else:
            negative_weight, positive_weight = class_weights.sum(axis=1).tolist()
            errors += (
                _estimate_leaf_errors(
                    current.negative_weight + negative_weight, current.positive_weight + positive_weight
                )
                - current.errors
            )
    return errors
