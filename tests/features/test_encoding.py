from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.features.column_mapper import ColumnMapper
from mlincomplete.features.fitting import fit_encoding
from mlincomplete.numerics.arrays import to_dense
from mlincomplete.support.errors import DataError

SKY = Column("sky", "nominal", ("clear", "rain", "fog", "snow"))
FLASH = Column("flash", "nominal", ("no", "yes"))


def make_dataset(columns, cells, **fields):
    cells = np.array(cells, float)
    return Dataset(tuple(columns), cells, (), np.empty((len(cells), 0), np.int8), **fields)


def encode_dataset(training, test_data=None):
    test_data = test_data or training
    return ColumnMapper(fit_encoding(training, ()), test_data).encode_inputs(test_data)


TRAINING = make_dataset([Column("width"), SKY, FLASH], [[1.5, 0, 0], [2.5, 1, 1], [np.nan, 2, 0], [4, np.nan, np.nan]])


def test_numeric_nominal_and_missing():
    expected = [[1.5, 1, 0, 0, 0, 0], [2.5, 0, 1, 0, 0, 1], [np.nan, 0, 0, 1, 0, 0], [4, 0, 0, 0, 0, np.nan]]
    np.testing.assert_array_equal(encode_dataset(TRAINING), expected)
    np.testing.assert_array_equal(fit_encoding(TRAINING, ()).compute_one_hot_groups(), [-1, 0, 0, 0, 0, -1])


def test_columns_and_values_match_by_name(caplog):
    columns = [replace(FLASH, values=("yes", "no")), Column("spare"), replace(SKY, values=("hail", "snow", "rain"))]
    test_data = make_dataset([*columns, Column("width")], [[0, 9, 2, 7], [1, 9, 0, 8], [1, 9, 1, 8]])
    expected = [[7, 0, 1, 0, 0, 1], [8, 0, 0, 0, 0, 0], [8, 0, 0, 0, 0, 0]]
    np.testing.assert_array_equal(encode_dataset(TRAINING, test_data), expected)
    np.testing.assert_array_equal(
        encode_dataset(TRAINING, replace(test_data, features=sparse.csr_array(test_data.features))), expected
    )
    assert "unseen in training" in caplog.text and "'hail'" in caplog.text


def test_column_of_a_compatible_kind_is_recoded():
    columns = [Column("width", "nominal", ("3", "1.5")), Column("sky", "string"), FLASH]
    test_data = make_dataset(columns, [[1, 0, 1], [0, 0, 0]], texts={"sky": np.array(["fog", None], object)})
    np.testing.assert_array_equal(encode_dataset(TRAINING, test_data), [[1.5, 0, 0, 1, 0, 1], [3, 0, 0, 0, 0, 0]])


def test_error_names_incompatible_columns():
    with pytest.raises(DataError, match="lacks feature columns.*'sky'"):
        encode_dataset(TRAINING, make_dataset([Column("width"), FLASH], [[1, 0]]))
    with pytest.raises(DataError, match="'sky' is numeric, but was nominal in training"):
        encode_dataset(TRAINING, make_dataset([Column("width"), Column("sky"), FLASH], [[1, 0, 0]]))


@pytest.mark.parametrize("values", [1.7e9 + np.arange(5), np.arange(1, 6) * 1e300, np.arange(1, 6) * 1e-300])
def test_extreme_values_keep_their_differences_in_float32(values):
    steps = np.diff(encode_dataset(make_dataset([Column("x")], values[:, None])).ravel())
    assert 1e-6 < steps[0] < 1e6
    np.testing.assert_allclose(steps, steps[0], rtol=1e-5)


def test_storage_does_not_change_the_inputs():
    rng = np.random.default_rng(0)
    cells = (rng.random((50, 42)) < 0.1) * 1.0
    cells[:, 0], cells[:, 1], cells[3, 5] = 1 - cells[:, 0], rng.integers(0, 4, 50), np.nan
    dense = make_dataset([FLASH, SKY, *(Column(f"x{i}") for i in range(40))], cells)
    inputs = encode_dataset(dense), encode_dataset(replace(dense, features=sparse.csr_array(cells)))
    assert all(sparse.issparse(matrix) and matrix.dtype == np.float32 for matrix in inputs)
    np.testing.assert_array_equal(*map(to_dense, inputs))
    np.testing.assert_array_equal(to_dense(inputs[0])[:, 0], 1 - cells[:, 0])  # the fields frequent value became 0
    np.testing.assert_array_equal(to_dense(inputs[0])[:, 5:], cells[:, 2:])
