"""Models written by released versions must load and give the same scores in every later release."""

from contextlib import suppress

import numpy as np
import pytest
from stored_models import FIXTURE_DATASETS, FIXTURE_DIRECTORY, FORMAT_1_DATASETS, compute_outputs, read_fixture_dataset

import mlincomplete as ml
from mlincomplete.methods.auto.format_1 import upgrade_arrays

EXPECTED_PATHS = sorted(FIXTURE_DIRECTORY.glob("format-*/*.expected.npz"))


def read_arrays(path):
    with np.load(path) as file:
        return dict(file)


def test_every_method_has_a_stored_model():
    assert {path.name.removesuffix(".expected.npz") for path in EXPECTED_PATHS} == set(FIXTURE_DATASETS)


@pytest.mark.parametrize("path", EXPECTED_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_stored_model_reproduces_expected_outputs(path):
    name = path.name.removesuffix(".expected.npz")
    model = ml.load(path.with_name(f"{name}.npz"))
    data = read_fixture_dataset(name)
    expected = read_arrays(path)
    for key, actual in compute_outputs(model, data).items():
        np.testing.assert_allclose(actual, expected[key], atol=1e-4, err_msg=key)
    if "trained_on" in expected:
        is_labelled = (data.labels >= 0).any(axis=1)
        assert model.estimate_overlap(data).fraction == pytest.approx(
            expected["trained_on"][is_labelled].mean(), abs=0.1
        )
    if model.method.supports_update:
        assert ml.update(model, data).training_row_count == model.training_row_count + len(data)


@pytest.mark.parametrize("name", FORMAT_1_DATASETS)
def test_saving_a_loaded_model_preserves_every_array(name, tmp_path):
    path = FIXTURE_DIRECTORY / f"format-1/{name}.npz"
    ml.load(path).save(tmp_path / "m.npz")
    expected = read_arrays(path)
    if name.startswith("auto"):
        stored = {key.removeprefix("method/"): expected.pop(key) for key in list(expected) if key.startswith("method/")}
        expected |= {f"method/{key}": array for key, array in upgrade_arrays(stored).items()}
    actual = read_arrays(tmp_path / "m.npz")
    del expected["training_hashes"]  # it becomes a sketch
    assert actual.keys() - {"overlap/bits", "overlap/counts"} == expected.keys()
    for key in expected.keys() - {"metadata"}:
        np.testing.assert_array_equal(actual[key], expected[key], err_msg=key)


@pytest.mark.parametrize("name", FORMAT_1_DATASETS)
def test_wrong_array_shape_raises_only_data_error(name, tmp_path):
    arrays = read_arrays(FIXTURE_DIRECTORY / f"format-1/{name}.npz")
    data = read_fixture_dataset(name)
    for key, array in arrays.items():
        for reshaped in (array[None], *((array[1:], array[..., 1:]) if array.ndim else ())):
            np.savez(tmp_path / "m.npz", **arrays | {key: reshaped})
            with suppress(ml.DataError):
                model = ml.load(tmp_path / "m.npz")
                assert np.isfinite(model.score(data)).all(), key
                if model.method.supports_update:
                    ml.update(model, data)
