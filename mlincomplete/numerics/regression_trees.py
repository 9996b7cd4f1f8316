"""Sums of small regression trees, stored as arrays and evaluated with numpy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from mlincomplete.numerics.arrays import Array, Matrix, iter_row_blocks, to_dense

NO_LEAF = 255  # pads `split_leaves` for a tree with fewer splits
BLOCK_ROWS = 2048
BLOCK_CELLS = 1 << 17  # trees x rows; a block of leaf indices stays in the cache


@dataclass(frozen=True, eq=False)
class TreeSum:
    """Trees that each add a leaf value to one output.

    Every row starts in leaf 0. Split `s` moves the rows of leaf `split_leaves[tree, s]` to the new leaf `s + 1` if
    their input exceeds the threshold, or is NaN and `moves_missing` is set.
    split_inputs, thresholds, moves_missing, split_leaves: (trees, splits).
    leaf_values: (trees, splits + 1). output_indices: (trees,).
    """

    split_inputs: Array = field(metadata={"storage_key": "inputs"})
    thresholds: Array = field(metadata={"storage_key": "thresholds"})
    moves_missing: Array = field(metadata={"storage_key": "moves_missing"})
    split_leaves: Array = field(metadata={"storage_key": "split_leaves"})
    leaf_values: Array = field(metadata={"storage_key": "leaf_values"})
    output_indices: Array = field(metadata={"storage_key": "outputs"})

    @classmethod
    def concatenate_trees(cls, parts: Sequence[TreeSum]) -> TreeSum:
        """All `parts` must have the same number of splits per tree."""
        return cls(*(np.concatenate([getattr(part, array.name) for part in parts]) for array in fields(cls)))

    def __len__(self) -> int:
        return len(self.output_indices)

    def scale_outputs(self, factors: Array) -> TreeSum:
        """Multiply each output by its factor, (outputs,), and drop the trees whose factor is 0."""
        tree_factors = factors[self.output_indices].astype(np.float32)
        scaled = replace(self, leaf_values=self.leaf_values * tree_factors[:, None])
        return TreeSum(*(getattr(scaled, array.name)[tree_factors != 0] for array in fields(self)))

    def predict_outputs(self, inputs: Matrix, output_count: int) -> Array:
        """Return float32 (rows, output_count)."""
        outputs = np.zeros((output_count, inputs.shape[0]), np.float32)
        used_inputs, condition_inputs, thresholds, moves_missing, split_conditions = self._conditions
        for rows in iter_row_blocks(inputs.shape[0], 1, BLOCK_ROWS):
            columns = np.ascontiguousarray(to_dense(inputs[rows][:, used_inputs]).T)
            variants = np.array([np.fmax(columns, -np.inf), np.fmin(columns, np.inf)])  # NaN as lowest, as highest
            conditions = np.empty((len(thresholds), columns.shape[1]), bool)
            for block in iter_row_blocks(*conditions.shape, BLOCK_CELLS):
                values = variants[moves_missing[block], condition_inputs[block]]
                np.greater(values, thresholds[block, None], out=conditions[block])
            for trees in iter_row_blocks(len(self), columns.shape[1], BLOCK_CELLS):
                leaves = _find_leaves(conditions, split_conditions[trees], self.split_leaves[trees])
                for output, values, indices in zip(self.output_indices[trees], self.leaf_values[trees], leaves):
                    outputs[output, rows] += values.take(indices)
        return outputs.T

    def validate_arrays(self) -> None:
        """Raise ValueError unless the arrays describe the same trees."""
        shapes = {array.shape for array in (self.split_inputs, self.thresholds, self.moves_missing, self.split_leaves)}
        split_count = self.leaf_values.shape[-1] - 1
        if shapes != {(len(self), split_count)} or self.leaf_values.shape != (len(self), split_count + 1):
            raise ValueError(f"tree arrays have shapes {sorted(shapes)}; expected {(len(self), split_count)}")

    @cached_property
    def _conditions(self) -> tuple[Array, ...]:
        """The used inputs; the input, threshold and NaN rule of each distinct condition; each split's condition."""
        used_inputs, input_indices = np.unique(self.split_inputs.ravel(), return_inverse=True)
        threshold_bits = self.thresholds.astype(np.float32).ravel().view(np.uint32)
        moves_missing = self.moves_missing.ravel().astype(np.int64)
        keys = (input_indices.astype(np.int64) << 33) | (moves_missing << 32) | threshold_bits
        _, first, split_conditions = np.unique(keys, return_index=True, return_inverse=True)
        conditions = input_indices[first], self.thresholds.ravel()[first], moves_missing[first]
        return used_inputs, *conditions, split_conditions.reshape(self.thresholds.shape)


def _find_leaves(conditions: Array, split_conditions: Array, split_leaves: Array) -> Array:
    """Return uint8 (trees, rows), for `conditions`, bool (conditions, rows)."""
    leaves = np.zeros((len(split_leaves), conditions.shape[1]), np.uint8)
    for split in range(split_leaves.shape[1]):
        is_moved = conditions[split_conditions[:, split]]
        is_moved &= leaves == split_leaves[:, split, None]
        np.maximum(leaves, is_moved.view(np.uint8) * np.uint8(split + 1), out=leaves)
    return leaves
