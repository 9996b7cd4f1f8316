"""Mean imputation and scaling of inputs. Sparse inputs stay sparse."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlincomplete.numerics.arrays import Array, Matrix, is_sparse
from mlincomplete.numerics.statistics import compute_column_statistics

MAX_SCALED_MAGNITUDE = 1e4  # clipping prevents an outlier from overflowing a later sum
NUMERIC_BLOCK = 0
SPARSE_BLOCK = 1  # later blocks derive from texts; their rows are normalised already, so they are never rescaled


def resolve_blocks(inputs: Matrix, blocks: Array | None) -> Array:
    """Return each input's block index, (inputs,). Without `blocks`, the matrix is one block, chosen by its storage."""
    return np.full(inputs.shape[1], SPARSE_BLOCK if is_sparse(inputs) else NUMERIC_BLOCK) if blocks is None else blocks


@dataclass(frozen=True, eq=False)
class Scaler:
    """Imputes NaN, then maps x to (x - shift) * scale. All float32 (inputs,). Sparse inputs are never shifted."""

    fill_values: Array
    shift: Array
    scale: Array

    @classmethod
    def fit_standard(cls, inputs: Matrix, blocks: Array | None = None) -> Scaler:
        """Scale numeric inputs to variance 1, and centre them if dense. Scale sparse inputs to unit range.

        blocks: see `resolve_blocks`.
        """
        blocks = resolve_blocks(inputs, blocks)
        is_numeric = blocks == NUMERIC_BLOCK
        statistics = compute_column_statistics(inputs)
        shift = np.where(is_numeric & (not is_sparse(inputs)), statistics.mean, 0)
        divisor = np.where(is_numeric, statistics.standard_deviation, statistics.maximum - statistics.minimum)
        return cls._from_statistics(statistics.mean, shift, np.where(blocks > SPARSE_BLOCK, 1, divisor))

    @classmethod
    def fit_unit_range(cls, inputs: Matrix, blocks: Array | None = None) -> Scaler:
        """Scale each input to a range of width 1. Dense inputs start at 0; in sparse inputs zero stays zero."""
        statistics = compute_column_statistics(inputs)
        shift = np.zeros_like(statistics.minimum) if is_sparse(inputs) else statistics.minimum
        divisor = np.where(resolve_blocks(inputs, blocks) > SPARSE_BLOCK, 1, statistics.maximum - statistics.minimum)
        return cls._from_statistics(statistics.mean, shift, divisor)

    @classmethod
    def _from_statistics(cls, mean: Array, shift: Array, divisor: Array) -> Scaler:
        scale = 1 / np.where(divisor > 1e-30, divisor, np.maximum(np.abs(mean), 1))
        return cls(*(array.astype(np.float32) for array in (mean, shift, scale)))

    def __call__(self, inputs: Matrix) -> Matrix:
        """Return a scaled, finite float32 copy of `inputs`, (rows, inputs)."""
        scaled = inputs.copy()
        values = scaled.data if is_sparse(scaled) else scaled
        columns = scaled.indices if is_sparse(scaled) else slice(None)
        np.copyto(values, self.fill_values[columns], where=np.isnan(values))
        if not is_sparse(inputs):
            values -= self.shift
        with np.errstate(over="ignore"):
            values *= self.scale[columns]
        np.clip(values, -MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE, out=values)
        return scaled

    def to_arrays(self) -> dict[str, Array]:
        return {"scaler_fill": self.fill_values, "scaler_shift": self.shift, "scaler_scale": self.scale}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Scaler:
        return cls(arrays["scaler_fill"], arrays["scaler_shift"], arrays["scaler_scale"])
