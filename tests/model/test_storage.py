import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stored_models import FIXTURE_DIRECTORY
from toy import get_fast_options, make_toy_dataset

import mlincomplete as ml
from mlincomplete.formats.npz import FORMAT_VERSION
from mlincomplete.methods.registry import METHODS


def save_and_read_members(model, path):
    model.save(path)
    with np.load(path) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("metadata").tobytes()), arrays


def write_members(path, metadata, arrays, save=np.savez):
    save(path, metadata=np.frombuffer(json.dumps(metadata).encode(), np.uint8), **arrays)
    return path


@pytest.fixture
def saved_model(tmp_path):
    return tmp_path / "m.npz", *save_and_read_members(ml.train(make_toy_dataset(), "mlknn"), tmp_path / "m.npz")


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: b"@relation x",
        lambda content: content[:-30],
        lambda content: content[:2000] + b"x" * 9 + content[2009:],
    ],
)
def test_error_names_the_corrupt_file(saved_model, corrupt):
    saved_model[0].write_bytes(corrupt(saved_model[0].read_bytes()))
    with pytest.raises(ml.DataError, match="m.npz is (damaged|not a model)"):
        ml.load(saved_model[0])


def test_newer_format_version_is_rejected(saved_model):
    path, metadata, arrays = saved_model
    with pytest.raises(ml.DataError, match="newer.*upgrade"):
        ml.load(write_members(path, metadata | {"format_version": FORMAT_VERSION + 1}, arrays))


def test_pickles_are_refused(saved_model):
    path, metadata, arrays = saved_model
    with pytest.raises(ml.DataError, match="not a plain array"):
        ml.load(write_members(path, metadata, arrays | {"shift": np.array([print], object)}))


def test_allocation_is_bounded_by_file_size(saved_model):
    path, metadata, arrays = saved_model
    assert ml.load(write_members(path, metadata, arrays, np.savez_compressed)).method_name == "mlknn"
    with pytest.raises(ml.DataError, match="unpacks"):
        ml.load(write_members(path, metadata, arrays | {"bomb": np.zeros(20 << 20, np.uint8)}, np.savez_compressed))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("shift.npy", header.getvalue())
    with pytest.raises(ml.DataError, match="stated size"):
        ml.load(path)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("key", ["extra", "method/extra"])
def test_unread_array_is_rejected(method, key, tmp_path):
    path = tmp_path / "m.npz"
    metadata, arrays = save_and_read_members(
        ml.train(make_toy_dataset(row_count=40), method, **get_fast_options(method)), path
    )
    with pytest.raises(ml.DataError, match="unexpected array 'extra'"):
        ml.load(write_members(path, metadata, arrays | {key: np.zeros(1)}))


def test_optional_component_under_another_key_is_rejected(tmp_path):
    path = tmp_path / "m.npz"
    metadata, arrays = save_and_read_members(ml.load(FIXTURE_DIRECTORY / "format-1/auto-network.npz"), path)
    renamed = {key.replace(".net.", ".network."): array for key, array in arrays.items()}
    with pytest.raises(ml.DataError, match=r"unexpected array '.*\.network\."):
        ml.load(write_members(path, metadata, renamed))


ARRAY_MUTATIONS = [
    lambda array: array.ravel()[:1],
    lambda array: array.ravel()[:0],
    lambda array: array.T,
    lambda array: array[None],
    lambda array: np.zeros_like(array),
    lambda array: np.full(array.shape, -1),
    lambda array: np.full(array.shape, 10**12),
    lambda array: np.full(array.shape, np.inf),
    lambda array: np.full(array.shape, 3e38, np.float32),
    lambda array: np.flip(array),
    lambda array: array.astype(bool),
    lambda array: array.astype(float) + 0.5,
]
METADATA_VALUES = [None, 0, -1, 10**30, 1.5, "", "x", [], [[]], ["y0", "y0"], {}, {"y0": "y0"}, {"hidden": 10**9}, True]


@pytest.mark.parametrize("method", METHODS)
def test_a_tampered_model_scores_or_is_refused(method, tmp_path):
    data = make_toy_dataset(row_count=40)
    path = tmp_path / "m.npz"
    metadata, arrays = save_and_read_members(ml.train(data, method, **get_fast_options(method)), path)
    array_edits = st.builds(
        lambda name, mutate: (metadata, arrays | {name: mutate(arrays[name])}),
        st.sampled_from(sorted(arrays)),
        st.sampled_from(ARRAY_MUTATIONS),
    )
    metadata_edits = st.builds(
        lambda name, value: (metadata | {name: value}, arrays),
        st.sampled_from(sorted(metadata)),
        st.sampled_from(METADATA_VALUES),
    )

    @settings(max_examples=80, suppress_health_check=list(HealthCheck))
    @given(array_edits | metadata_edits)
    def check_edit(edited):
        try:
            scores = ml.load(write_members(path, *edited)).predict(data).scores
        except ml.DataError:
            return
        assert ((scores >= 0) & (scores <= 1)).all()

    check_edit()
