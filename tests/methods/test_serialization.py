from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import sparse

from mlincomplete.methods.serialization import deserialise_dataclass, serialise_dataclass
from mlincomplete.numerics.arrays import Array, Matrix


@dataclass
class SampleState:
    matrix: Matrix = field(metadata={"storage_key": "m"})
    optional: Array | None = field(metadata={"storage_key": "o"})


def test_sparse_field_with_nan_round_trips_under_its_storage_key():
    expected = np.array([[0, np.nan, 0], [2, 0, 0]])
    arrays = serialise_dataclass(SampleState(sparse.csr_array(expected), None))
    assert {key: array.tolist() for key, array in arrays.items()} == {
        "m": [0, 2],
        "m_missing": [True, False],
        "m_columns": [1, 0],
        "m_starts": [0, 1, 2],
    }
    actual = deserialise_dataclass(SampleState, arrays, 3)
    np.testing.assert_array_equal(actual.matrix.toarray(), expected)
    assert actual.optional is None


def test_field_without_storage_key_is_rejected():
    @dataclass
    class UnkeyedState:
        weights: Array

    with pytest.raises(TypeError, match="'weights' has no storage_key"):
        serialise_dataclass(UnkeyedState(np.zeros(1)))
