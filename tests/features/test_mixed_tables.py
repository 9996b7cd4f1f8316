from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from text_data import build_dataset

import mlincomplete as ml
from mlincomplete.dataset.dataset import Column
from mlincomplete.features.column_mapper import ColumnMapper
from mlincomplete.features.fitting import fit_encoding


def add_category(data, codes, value_count):
    column = Column("region", "nominal", tuple(f"r{code}" for code in range(value_count)))
    return replace(data, columns=(*data.columns, column), features=np.column_stack([data.features, codes]))


def compute_held_out_auc(data, method):
    middle = len(data) // 2
    test_data = data.take(slice(middle, None))
    return roc_auc_score(test_data.labels, ml.train(data.take(slice(middle)), method).score(test_data))


@pytest.mark.parametrize("method", ["auto", "mlp", "maxent"])
@pytest.mark.parametrize("value_count", [10, 60, 300])
def test_irrelevant_category_does_not_harm_numeric_columns(method, value_count):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((800, 4))
    cells = values * [12, 9, 0.4, 6] + [45, 170, 37, 2005]
    data = build_dataset(values @ rng.standard_normal((4, 3)) > 0.3, **dict(zip("abcd", cells.T)))
    assert compute_held_out_auc(add_category(data, rng.integers(value_count, size=800), value_count), method) > 0.97


@pytest.mark.parametrize("method", ["mlp", "maxent"])
def test_high_cardinality_category_is_learnt(method, caplog):
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.3, 2000) % 900
    data = build_dataset((rng.random((900, 3)) < 0.4)[codes], size=rng.random(2000))
    assert compute_held_out_auc(add_category(data, codes, 900), method) > 0.9
    assert "unseen" not in caplog.text


@pytest.mark.parametrize("method", ["mlp", "maxent", "mlknn"])
def test_missing_value_is_information(method):
    rng = np.random.default_rng(0)
    labels = rng.random((300, 3)) < 0.3
    cells = np.where(labels, np.nan, rng.standard_normal(labels.shape))
    assert compute_held_out_auc(build_dataset(labels, **dict(zip("abc", cells.T))), method) > 0.95


@pytest.mark.parametrize("convert_storage", [np.asarray, sparse.csr_array])
def test_columns_missing_in_the_same_rows_share_an_indicator(convert_storage):
    cells = np.random.default_rng(0).random((4, 20))
    cells[0, :5] = cells[1, :5] = cells[2, 3:9] = cells[3, 0] = np.nan
    data = build_dataset(np.zeros((20, 3)), **dict(zip("abcd", cells)))
    data = replace(data, features=convert_storage(data.features))
    encoding = fit_encoding(data, ())
    assert encoding.describe_inputs()[4:] == [("a", "is missing"), ("c", "is missing")]
    assert encoding.compute_block_indices().tolist() == [0, 0, 0, 0, 1, 1]
    np.testing.assert_array_equal(ColumnMapper(encoding, data).encode_inputs(data)[:, 4:], np.isnan(cells[[0, 2]]).T)


def test_nominal_values_match_across_kinds_and_case():
    data = build_dataset(np.zeros((3, 3)), flag=np.arange(3.0))
    encoding = fit_encoding(replace(data, columns=(Column("flag", "nominal", ("True", "False", "7")),)), ())

    def encode_cells(cells):
        other = build_dataset(np.zeros((2, 3)), flag=cells)
        return ColumnMapper(encoding, other).encode_inputs(other).tolist()

    assert encode_cells(["FALSE", None]) == [[0, 1, 0], [0, 0, 0]]
    assert encode_cells(np.array([7, np.nan])) == [[0, 0, 1], [0, 0, 0]]
