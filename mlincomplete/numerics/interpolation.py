"""Piecewise-linear functions of many columns at once."""

import numpy as np

from mlincomplete.numerics.arrays import Array, iter_row_blocks

SEARCH_STEPS = 4, 2, 1  # of the binary search within a run of knots
RUN_LENGTH = 2 * SEARCH_STEPS[0]
BLOCK_CELLS = 1 << 16


class ColumnInterpolator:
    """`np.interp` for each column, with a branchless search that is up to four times as fast.

    knots, knot_values: (columns, a multiple of RUN_LENGTH plus 1), with each column's knots in ascending order.
    """

    def __init__(self, knots: Array, knot_values: Array) -> None:
        if knots.shape != knot_values.shape or knots.shape[1] % RUN_LENGTH != 1:
            raise ValueError(f"cannot interpolate knots of shape {knots.shape} and values of shape {knot_values.shape}")
        widths = np.diff(knots.astype(np.float64), append=np.inf)
        self._slopes = np.diff(knot_values.astype(np.float64), append=0) / np.where(widths > 0, widths, np.inf)
        self._knots = knots.ravel()
        self._knot_values = knot_values.ravel()
        self._run_edges = np.ascontiguousarray(knots[:, ::RUN_LENGTH].T)
        self._column_offsets = np.arange(0, knots.size, knots.shape[1])

    def __call__(self, values: Array) -> Array:
        """Return float32 (rows, columns), with 0 where a value is NaN."""
        lowest, *run_starts, highest = self._run_edges
        mapped = np.empty(values.shape, np.float32)
        for block in iter_row_blocks(len(values), len(lowest), BLOCK_CELLS):
            clipped = np.minimum(np.maximum(values[block], lowest, order="C"), highest)
            run_indices = np.zeros(clipped.shape, np.uint8)
            for run_start in run_starts:
                run_indices += (clipped >= run_start).view(np.uint8)
            indices = run_indices * np.uint8(RUN_LENGTH) + self._column_offsets
            for step in SEARCH_STEPS:  # the indices are in range, and "clip" skips the check
                indices += (clipped >= self._knots[step:].take(indices, mode="clip")).view(np.uint8) * np.uint8(step)
            changes = np.subtract(clipped, self._knots.take(indices, mode="clip"), dtype=np.float64)
            changes *= self._slopes.take(indices, mode="clip")
            np.add(self._knot_values.take(indices, mode="clip"), changes, out=mapped[block])
        mapped[np.isnan(mapped)] = 0
        return mapped
