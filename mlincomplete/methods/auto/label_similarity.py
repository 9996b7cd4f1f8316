"""The standardised similarity between a text and each label's name."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.numerics.arrays import Array, Matrix, scale_columns, to_dense

MIN_DEVIATION = 0.05  # of a cosine; with less, a chance match of a name would be many deviations


@dataclass(frozen=True, eq=False)
class LabelSimilarity:
    """input_indices, means: (labels that have a similarity,), which come first. deviation: 0-dimensional, pooled."""

    input_indices: Array = field(metadata={"storage_key": "inputs"})
    means: Array = field(metadata={"storage_key": "means"})
    deviation: Array = field(metadata={"storage_key": "deviation"})

    @classmethod
    def fit(cls, inputs: Matrix, input_indices: Array) -> LabelSimilarity:
        similarities = to_dense(inputs[:, input_indices])
        means = similarities.mean(axis=0)
        return cls(input_indices, means, np.array(max((similarities - means).std(), MIN_DEVIATION), np.float32))

    def standardise_inputs(self, inputs: Matrix, label_count: int) -> Array:
        """Return float32 (rows, label_count), with 0 for the labels that were added after training."""
        centred = np.nan_to_num(to_dense(inputs[:, self.input_indices]) - self.means)
        return scale_columns(centred, np.full(label_count, 1 / self.deviation))
