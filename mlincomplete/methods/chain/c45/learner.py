"""C4.5 as a base learner."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlincomplete.methods.chain.c45.builder import TreeBuilder
from mlincomplete.methods.chain.c45.pruning import collapse_tree, prune_tree
from mlincomplete.methods.chain.c45.tree import Tree
from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryLearner, BinaryTask
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array


class C45(BinaryLearner):
    def prepare_cache(self, table: FeatureTable) -> None:
        table.get_cached(TreeBuilder)

    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> list[Tree]:
        return [_fit_tree(table.get_cached(TreeBuilder), task) for task in tasks]

    def load_classifier(self, arrays: Mapping[str, Array]) -> Tree:
        return Tree.from_arrays(arrays)


def _fit_tree(builder: TreeBuilder, task: BinaryTask) -> Tree:
    rows = np.flatnonzero(task.labelled_weights)
    root = builder.grow_tree(rows, task.weights[rows] * (task.targets[rows] == [[NEGATIVE], [POSITIVE]]))
    collapse_tree(root)
    prune_tree(root, builder.column_reader)
    builder.snap_thresholds(root)
    return Tree.from_root(root)
