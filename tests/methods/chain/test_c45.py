import math

import numpy as np
import pytest
from scipy import sparse, stats

from mlincomplete.methods.chain.c45.builder import TreeBuilder
from mlincomplete.methods.chain.c45.learner import C45
from mlincomplete.methods.chain.c45.pruning import CONFIDENCE, Z_SCORE, collapse_tree, estimate_errors, prune_tree
from mlincomplete.methods.chain.c45.tree import Tree
from mlincomplete.methods.chain.learner import BinaryTask
from mlincomplete.methods.chain.table import FeatureTable

# Quinlan's play-tennis table. Outlook: sunny, overcast, rain. Temperature: hot, mild, cool.
OUTLOOK = [0, 0, 1, 2, 2, 2, 1, 0, 0, 2, 0, 1, 1, 2]
TEMPERATURE = [0, 0, 0, 1, 2, 2, 2, 1, 2, 1, 1, 1, 0, 1]
HUMID = [1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 1]
WINDY = [0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1]
DEGREES = [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71]
HUMIDITY = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91]
PLAY = [0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0]

parametrise_matrix_type = pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])


def make_table(columns, widths=None, matrix_type=np.asarray):
    """A column of width 3 or more holds codes, which become one-hot inputs."""
    parts = []
    groups = []
    for index, (column, width) in enumerate(zip(columns, widths or [1] * len(columns))):
        column = np.array(column, float)[:, None]
        parts.append(column == np.arange(width) if width > 1 else column)
        groups += [index if width > 1 else -1] * width
    return FeatureTable(matrix_type(np.hstack(parts).astype(np.float32)), groups=np.array(groups))


def fit_tree(table, targets, weights=None):
    weights = np.ones(len(targets)) if weights is None else np.array(weights, float)
    return C45().fit(table, [BinaryTask(np.array(targets, np.int8), weights)])[0]


def grow_tree(table, targets):
    targets = np.array(targets)
    return table.get_cached(TreeBuilder).grow_tree(
        np.arange(len(targets)), np.array([targets == 0, targets == 1], float)
    )


@parametrise_matrix_type
def test_play_tennis_gives_the_known_tree(matrix_type):
    tree = fit_tree(make_table([OUTLOOK, TEMPERATURE, HUMID, WINDY], [3, 3, 1, 1], matrix_type), PLAY)
    assert tree.branch_counts.tolist() == [3, 2, 0, 2, 0, 0, 0, 0]
    assert tree.columns[[0, 1, 3]].tolist() == [0, 6, 7]  # outlook; humid if sunny; windy if raining
    assert tree.probabilities[[2, 4, 5, 6, 7]].tolist() == [1, 1, 0, 1, 0]


@parametrise_matrix_type
def test_numeric_play_tennis_splits_humidity_at_75(matrix_type):
    # The sunny rows have 70 and 85 around the threshold; 75 is the table's largest value up to their midpoint.
    tree = fit_tree(make_table([OUTLOOK, DEGREES, HUMIDITY, WINDY], [3, 1, 1, 1], matrix_type), PLAY)
    assert tree.branch_counts.tolist() == [3, 2, 0, 2, 0, 0, 0, 0]
    assert (tree.columns[1], tree.thresholds[1]) == (4, 75)


def test_missing_value_is_distributed_over_all_branches():
    tree = fit_tree(make_table([OUTLOOK, TEMPERATURE, HUMID, WINDY], [3, 3, 1, 1]), PLAY)
    query_table = make_table([[np.nan, 0], [1, 1], [1, np.nan], [0, 0]], [3, 3, 1, 1])
    # Humid and calm: no if sunny (5 rows), yes if overcast (4) or raining (5). Sunny: 2 of 5 rows are not humid.
    assert tree.predict_proba(query_table) == pytest.approx([9 / 14, 2 / 5])


@pytest.mark.parametrize(("weight", "errors", "expected"), [(6, 0, 1.238), (16, 1, 2.476), (2, 1.6, 2), (0, 0, 0)])
def test_estimated_errors(weight, errors, expected):
    assert estimate_errors(weight, errors) == pytest.approx(expected, abs=5e-4)


def test_less_than_one_error_is_interpolated():
    assert estimate_errors(16, 0.5) == pytest.approx((16 * (1 - 0.25 ** (1 / 16)) + 2.476) / 2, abs=5e-4)
    assert pytest.approx(stats.norm.isf(CONFIDENCE)) == Z_SCORE


def test_a_split_that_only_fits_noise_is_pruned():
    # Leaves (6, 0) and (5, 2) have estimated errors 1.24 + 3.22; one leaf (11, 3) has 4.6, more than 0.1 higher;
    # with (5, 2) against (9, 4) the estimates are 3.22 + 5.49 and, for (14, 6), 7.75.
    assert len(fit_tree(make_table([[0] * 6 + [1] * 5]), [0] * 8 + [1] * 3).branch_counts) == 3
    table = make_table([[0] * 5 + [1] * 9])
    targets = [1, 1, 1, 0, 0] + [1] * 4 + [0] * 5
    assert len(grow_tree(table, targets).list_subtree()) == 3
    assert len(fit_tree(table, targets).branch_counts) == 1


def compute_entropy(*weights):
    return stats.entropy(weights, base=2) if sum(weights) else 0


def find_reference_split(columns, widths, targets, weights):
    """Return the column that C4.5 splits on and the value below its threshold, by loops over the definition."""
    total = weights.sum()
    candidates = []
    for index, (values, width) in enumerate(zip(columns, widths)):
        known = ~np.isnan(values)
        levels = np.unique(values[known])
        is_numeric = width == 1 and not set(values[known]) <= {0, 1}
        min_weight = np.clip(0.05 * weights[known].sum(), 2, 25) if is_numeric else 2
        splits = [(cut, [values <= cut, values > cut]) for cut in levels[:-1]]
        scored = []
        for cut, branches in splits if width == 1 else [(0, [values == level for level in levels])]:
            sizes = [weights[branch].sum() for branch in branches]
            if sum(size >= min_weight - 1e-9 for size in sizes) >= 2:
                entropies = [
                    compute_entropy(*np.bincount(targets[row_mask], weights[row_mask], 2))
                    for row_mask in (known, *branches)
                ]
                gain = (entropies[0] * sum(sizes) - np.dot(sizes, entropies[1:])) / total
                scored.append((gain, compute_entropy(*sizes, weights[~known].sum()), cut))
        if scored:
            gain, split_info, cut = max(scored, key=lambda split: split[0])
            gain -= math.log2(len(scored)) / total
            if gain > 0 or not is_numeric:
                candidates.append((gain, gain / split_info, sum(widths[:index]), cut))
    passing = [split for split in candidates if split[0] >= np.mean([other[0] for other in candidates]) - 1e-3]
    return max(passing, key=lambda split: split[1])[2:] if passing else None


def make_mixed_problem(seed, row_count=90, missing_fraction=0.1):
    rng = np.random.default_rng(seed)
    columns = [
        rng.normal(size=row_count).round(1),
        rng.normal(size=row_count).round(1) * (rng.random(row_count) < 0.5),
        rng.integers(0, 4, row_count),
        rng.integers(0, 2, row_count),
        rng.integers(0, 5, row_count),
    ]
    signal = rng.normal(size=5) @ stats.zscore(columns, axis=1) + rng.normal(size=row_count)
    columns = [
        np.where(rng.random(row_count) < missing_fraction, np.nan, column).astype(np.float32) for column in columns
    ]
    return columns, [1, 1, 4, 1, 1], (signal > 0).astype(np.int8), rng.uniform(0.5, 2, row_count)


@parametrise_matrix_type
@pytest.mark.parametrize("seed", range(6))
def test_every_split_matches_reference_search(seed, matrix_type):
    columns, widths, targets, weights = make_mixed_problem(seed, row_count=60, missing_fraction=0.1 * (seed % 2))
    root = (
        make_table(columns, widths, matrix_type)
        .get_cached(TreeBuilder)
        .grow_tree(np.arange(60), weights * (targets == [[0], [1]]))
    )
    assert root.children
    for node in (node for node in root.list_subtree() if node.children):
        node_columns = [column[node.rows] for column in columns]
        column, lower_value = find_reference_split(
            node_columns, widths, targets[node.rows], node.class_weights.sum(axis=0)
        )
        assert node.split.column == column
        if node.split.branch_count == 2:
            values = node_columns[column if column < 2 else column - 3]
            assert values[values <= node.split.threshold].max() == lower_value
        assert sum(child.weight for child in node.children) == pytest.approx(node.weight)


def prune_reference_tree(node, values, targets, rows):
    """Return the recursively pruned tree, as nested (split, low, high) or None, and the number of raised subtrees."""

    def partition_rows(split, rows):
        return rows[values[rows, split.column] <= split.threshold], rows[values[rows, split.column] > split.threshold]

    def estimate_subtree_errors(tree, rows):
        if tree is None:
            return estimate_errors(len(rows), np.bincount(targets[rows], minlength=2).min())
        return sum(map(estimate_subtree_errors, tree[1:], partition_rows(tree[0], rows)))

    def prune_subtree(tree, rows):
        if tree is None:
            return None
        low, high = partition_rows(tree[0], rows)
        tree = tree[0], prune_subtree(tree[1], low), prune_subtree(tree[2], high)
        largest = tree[1] if len(low) >= len(high) else tree[2]
        if (
            estimate_subtree_errors(None, rows)
            <= min(estimate_subtree_errors(tree, rows), estimate_subtree_errors(largest, rows)) + 0.1
        ):
            return None
        if estimate_subtree_errors(largest, rows) <= estimate_subtree_errors(tree, rows) + 0.1:
            raised.append(largest)
            return prune_subtree(largest, rows)
        return tree

    raised = []
    return prune_subtree(to_nested_tuples(node), rows), len(raised)


def to_nested_tuples(node):
    return (node.split, *map(to_nested_tuples, node.children)) if node.children else None


def test_pruning_and_raising_match_recursive_reference():
    total_raise_count = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        values = rng.integers(0, 2, (200, 10))
        targets = (values[:, :4].sum(axis=1) + rng.normal(size=200) > 2).astype(int)
        table = make_table(values.T)
        root = grow_tree(table, targets)
        collapse_tree(root)
        expected, raise_count = prune_reference_tree(root, values, targets, np.arange(200))
        prune_tree(root, table.get_cached(TreeBuilder).column_reader)
        assert to_nested_tuples(root) == expected
        total_raise_count += raise_count
    assert total_raise_count > 5


@pytest.mark.parametrize("seed", range(4))
def test_integer_weights_equal_repeated_rows(seed):
    columns, widths, targets, _ = make_mixed_problem(seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(targets))
    table = make_table(columns, widths)
    repeated_tree = fit_tree(make_table([column.repeat(counts) for column in columns], widths), targets.repeat(counts))
    assert fit_tree(table, targets, counts).predict_proba(table) == pytest.approx(
        repeated_tree.predict_proba(table), abs=1e-6
    )


@parametrise_matrix_type
@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_tree_is_independent_of_feature_units(scale, matrix_type):
    columns, widths, _, _ = make_mixed_problem(0)
    targets = columns[0] + columns[1] > 0
    table = make_table(columns, widths, matrix_type)
    scaled_table = make_table([columns[0] * scale, columns[1] * scale, *columns[2:]], widths, matrix_type)
    tree = fit_tree(table, targets)
    assert (tree.columns[tree.branch_counts > 0] < 2).any()
    assert (fit_tree(scaled_table, targets).predict_proba(scaled_table) == tree.predict_proba(table)).all()


@pytest.mark.parametrize("is_reversed", [False, True])
def test_threshold_inside_a_run_is_found_at_the_minimum_side_weight(is_reversed):
    # Each side needs 5% of 200 rows, so the class boundary after 8 rows is not allowed and the best is after 10.
    targets = np.arange(200) < 8
    root = grow_tree(make_table([np.arange(200)]), targets[::-1] if is_reversed else targets)
    assert root.split.threshold == (189.5 if is_reversed else 9.5)


def test_split_separates_adjacent_floats():
    low = np.nextafter(np.float32(3), np.float32(4))
    table = make_table([[low] * 5 + [np.nextafter(low, np.float32(4))] * 5])
    assert fit_tree(table, [0] * 5 + [1] * 5).predict_proba(table).tolist() == [0] * 5 + [1] * 5


def test_row_count_exceeds_32_bit_sort_keys():
    values = np.random.default_rng(0).permutation(70_000)
    tree = fit_tree(make_table([values]), values > 66_000)
    assert (tree.branch_counts.tolist(), tree.thresholds[0]) == ([2, 0, 0], 66_000)


def test_tree_depth_may_exceed_recursion_limit():
    column_indices = np.arange(1100).repeat(3)
    values = sparse.csr_array((np.ones(3300, np.float32), (np.arange(3300), column_indices)), shape=(3301, 1100))
    table = FeatureTable(values)
    root = table.get_cached(TreeBuilder).grow_tree(
        np.arange(3301), np.array([np.arange(3301) == 3300, np.arange(3301) < 3300]) * [[1e4], [1]]
    )
    assert len(root.list_subtree()) == 2201
    assert Tree.from_root(root).predict_proba(table).tolist() == [1] * 3300 + [0]


@pytest.mark.parametrize("branches", [[2, 2, 0], [0, 2, 0], [2, 0], [1, 1, 0], [4, -2, 0], [2**30, 0, 0], []])
def test_invalid_tree_structure_is_rejected(branches):
    arrays = {name: np.zeros(len(branches), np.int32) for name in ("column", "cut", "share", "chance")}
    with pytest.raises(ValueError, match="do not form a tree"):
        Tree.from_arrays(arrays | {"branches": np.array(branches, np.int32)})
