"""The Parquet reader's lazy and zero-copy conversions agree with the CSV reader."""

import gzip
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlincomplete.formats.parquet.columns import convert_column
from mlincomplete.formats.readers import DataSource, open_data, read_data
from mlincomplete.support.errors import DataError

ROW_COUNT = 12_000


def read_columns(tmp_path, columns):
    """Return the Dataset of the Parquet file, after comparing it with that of the CSV file."""
    frame = pd.DataFrame(columns).assign(label=np.resize([1, np.nan, 0, np.nan, np.nan], ROW_COUNT))
    frame.to_csv(tmp_path / "in.csv", index=False)
    frame.to_parquet(tmp_path / "in.parquet", index=False, row_group_size=5001)
    expected, data = (read_data(DataSource(tmp_path / name, labels=["label"])) for name in ("in.csv", "in.parquet"))
    assert data.columns == expected.columns
    np.testing.assert_array_equal(data.features, expected.features)
    np.testing.assert_array_equal(data.Y[:, 0], frame["label"])
    assert {name: cells.tolist() for name, cells in data.texts.items()} == {
        name: cells.tolist() for name, cells in expected.texts.items()
    }
    return data


def test_numbers_span_row_groups_and_transpose_blocks(tmp_path):
    numbers = np.random.default_rng(0).normal(size=(ROW_COUNT, 20)).round(3)
    numbers[::7, 3] = np.nan
    data = read_columns(tmp_path, pd.DataFrame(numbers).add_prefix("x"))
    np.testing.assert_array_equal(data.features, numbers)
    assert data.features.flags.c_contiguous


def test_strings_after_the_sample_are_normalised(tmp_path):
    notes = [f"note {index}" for index in range(ROW_COUNT - 5)]
    data = read_columns(tmp_path, {"note": [*notes, None, " padded ", "e\u0301", "?", "'=1+1"]})
    expected = [*notes, None, "padded", "\xe9", None, "=1+1"]
    assert data.texts["note"].tolist() == expected
    assert pickle.loads(pickle.dumps(data)).texts["note"].tolist() == expected
    with open_data(DataSource(tmp_path / "in.parquet", labels=["label"])) as reader:
        assert [note for block in reader.iter_blocks() for note in block.data.texts["note"]] == expected


@pytest.mark.parametrize(("last_value", "expected_kind"), [("2024-01-31", "date"), ("soon", "string")])
def test_last_value_decides_whether_distinct_strings_are_dates(tmp_path, last_value, expected_kind):
    dates = np.arange(ROW_COUNT - 1).astype("datetime64[D]").astype(str).tolist()
    assert read_columns(tmp_path, {"day": [*dates, last_value]}).columns[0].kind == expected_kind


@pytest.mark.parametrize("arrow_type", [pa.int8(), pa.uint64(), pa.float32(), pa.float64()])
def test_binary_states_of_sliced_chunks(arrow_type):
    values = [1, None, 0] * 5
    chunks = [pa.array(values, arrow_type)[4:], pa.array([], arrow_type), pa.array([0, 1], arrow_type)]
    states = convert_column(pa.chunked_array(chunks)).parse_binary_states()
    assert states.tolist() == [-1 if value is None else value for value in [*values[4:], 0, 1]]
    assert convert_column(pa.chunked_array([[1, None, 2]], arrow_type)).parse_binary_states() is None


def test_nan_and_null_labels_are_unknown():
    assert convert_column(pa.chunked_array([[1, None, np.nan, 0]])).parse_binary_states().tolist() == [1, -1, -1, 0]


def test_invalid_utf8_is_rejected_while_reading(tmp_path):
    notes = pa.array([*(b"%d" % index for index in range(3000)), b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"note": notes, "label": [1] * len(notes)}), path := tmp_path / "in.parquet")
    with pytest.raises(DataError, match="not a readable Parquet file"):
        read_data(DataSource(path, labels=["label"]))


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_dataset_is_independent_of_its_file(tmp_path, compression):
    notes = [f"note {index}" for index in range(3000)]
    table = pa.table({"note": notes, "label": [1] * len(notes)})
    pq.write_table(table, path := tmp_path / "in.parquet", compression=compression, use_dictionary=False)
    content = path.read_bytes()
    data = read_data(DataSource(path, labels=["label"]))
    path.write_bytes(bytes(len(content)))
    assert data.texts["note"].tolist() == notes
    path.write_bytes(gzip.compress(content))
    assert read_data(DataSource(path, labels=["label"])).texts["note"].tolist() == notes


def test_dictionaries_differ_between_row_groups(tmp_path):
    teams = ["b", None, "a"] * 2000 + ["c", "b"] * 3000
    data = read_columns(
        tmp_path, {"x": range(ROW_COUNT), "team": teams, "unit": pd.Categorical(teams, ["unused", "c", "b", "a"])}
    )
    assert data.columns[1].values == data.columns[2].values == ("a", "b", "c")
    output = pa.BufferOutputStream()
    with open_data(DataSource(tmp_path / "in.parquet", labels=["label"])) as reader:
        reader.native.table.write_subset(output, np.arange(ROW_COUNT))
    written, expected = pq.read_table(output.getvalue()), pq.read_table(tmp_path / "in.parquet")
    assert written.schema.equals(expected.schema, check_metadata=True)
    assert written["team"].to_pylist() == teams


def test_null_string_column_is_numeric_as_in_csv(tmp_path):
    data = read_columns(tmp_path, {"x": range(ROW_COUNT), "note": pd.array([None] * ROW_COUNT, "string")})
    assert data.columns[1].kind == "numeric"


def test_file_without_rows(tmp_path):
    schema = pa.schema({"time": pa.time64("us"), "note": pa.string(), "label": pa.int64()})
    pq.write_table(schema.empty_table(), path := tmp_path / "in.parquet")
    with pytest.raises(DataError, match="has no rows"):
        read_data(DataSource(path, labels=["label"]))


def test_reading_does_not_import_pandas(tmp_path):
    columns = {"x": [0.5, None], "kind": ["a", None], "day": np.array([0, 1], "datetime64[s]"), "label": [1, None]}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    program = "import sys, mlincomplete; mlincomplete.read(sys.argv[1], labels='label'); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "in.parquet"], text=True) == "False\n"
