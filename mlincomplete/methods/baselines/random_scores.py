"""The random baseline of Heath and Ventura."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.base import Method, TrainingSet
from mlincomplete.numerics.arrays import Array, Matrix
from mlincomplete.numerics.hashing import hash_matrix_rows, mix_bits


@dataclass(frozen=True)
class RandomSettings:
    pass


class RandomScores(Method[RandomSettings]):
    """Uniform random scores, a baseline that learns nothing and predicts about half the labels."""

    settings_type = RandomSettings

    def fit(self, data: TrainingSet) -> None:
        self.keys: Array = np.random.SeedSequence(self.seed).generate_state(data.labels.shape[1], np.uint64)

    def predict_proba(self, inputs: Matrix) -> Array:
        """A hash of the row and the label's key, so that neither order nor batching changes a score."""
        bits = mix_bits(mix_bits(hash_matrix_rows(inputs)[:, None] ^ self.keys))
        return (bits >> 40).astype(np.float32) / 2**24

    def to_arrays(self) -> dict[str, Array]:
        return {"keys": self.keys}

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        self.keys = arrays["keys"]
