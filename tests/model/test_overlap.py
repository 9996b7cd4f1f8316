from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from mlincomplete.dataset.dataset import Column
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.dataset.hashing import hash_recoded_rows, hash_rows
from mlincomplete.model.overlap import Overlap, OverlapSketch

DATA = dataset_from_arrays(np.random.default_rng(0).normal(size=(8000, 3)), np.ones((8000, 1)))


def build_sketch(*row_ranges):
    sketch = OverlapSketch()
    for start, stop in row_ranges:
        sketch = OverlapSketch.from_arrays(sketch.add_rows(DATA.take(slice(start, stop)), DATA.columns).to_arrays())
    return sketch


def estimate_overlap(sketch, start, stop):
    return sketch.estimate_overlap(DATA.take(slice(start, stop)), DATA.columns)


@pytest.mark.parametrize("row_ranges", [[(0, 4000)], [(0, 3000), (3000, 4000)]])
@pytest.mark.parametrize("start, expected", [(0, 1), (1000, 0.75), (2000, 0.5), (4000, 0)])
def test_fraction_is_estimated(row_ranges, start, expected):
    assert estimate_overlap(build_sketch(*row_ranges), start, start + 4000).fraction == pytest.approx(expected, abs=0.1)


def test_unrelated_tables_rarely_overlap():
    sketch = build_sketch((0, 500))
    assert sum(estimate_overlap(sketch, start, start + 30).fraction > 0 for start in range(500, 8000, 30)) <= 2


def test_one_record_cannot_be_confirmed():
    sketch = build_sketch((0, 1000))
    assert not any(estimate_overlap(sketch, row, row + 1).fraction for row in range(50))
    assert sum(array.nbytes for array in sketch.to_arrays().values()) == 1000 // 8 + 16


def test_repeated_update_adds_no_evidence():
    assert len(build_sketch((0, 100), (0, 100)).sketches) == 1


def test_unlabelled_rows_are_not_counted():
    labels = np.where(np.arange(8000)[:, None] < 100, 1, -1).astype(np.int8)
    sketch = OverlapSketch().add_rows(DATA.with_labels(labels), DATA.columns)
    assert estimate_overlap(sketch, 100, 8000).fraction == 0
    assert sketch.estimate_overlap(DATA.with_labels(labels), DATA.columns).fraction == 1


def test_format_1_hashes_are_exact_until_an_update():
    sketch = OverlapSketch.from_arrays({"training_hashes": np.sort(hash_rows(DATA)[:300])})
    assert estimate_overlap(sketch, 299, 303) == Overlap(0.25, 0)
    updated = sketch.add_rows(DATA.take(slice(300, 600)), DATA.columns)
    assert updated.exact_hashes is None and estimate_overlap(updated, 0, 600).fraction > 0.8
    assert all(array.dtype != np.uint64 for array in sketch.to_arrays().values())


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
def test_hashes_do_not_depend_on_how_a_column_is_declared(matrix_type):
    data = dataset_from_arrays([[0, 5], [1, 7], [2, 0], [np.nan, np.nan]], np.ones((4, 1)))
    data = replace(data, columns=(Column("colour", "nominal", ("r", "g", "b")), Column("size")))
    reordered = replace(
        data,
        columns=(Column("size", "nominal", ("7", "5", "0")), Column("colour", "nominal", ("b", "r", "g"))),
        features=matrix_type(np.array([[1, 1], [0, 2], [2, 0], [np.nan, np.nan]])),
    )
    np.testing.assert_array_equal(hash_recoded_rows(reordered, data.columns), hash_rows(data))
    np.testing.assert_array_equal(hash_recoded_rows(data, reordered.columns), hash_rows(reordered))


@pytest.mark.parametrize("key", ["overlap/bits", "overlap/counts"])
def test_inconsistent_arrays_are_rejected(key):
    arrays = build_sketch((0, 100)).to_arrays()
    with pytest.raises(ValueError, match="overlap/"):
        OverlapSketch.from_arrays(arrays | {key: arrays[key][..., :1]})
