"""The same table gives the same Dataset from every format."""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlincomplete.formats import limits
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.predictions.reading import read_predictions
from mlincomplete.formats.readers import DataSource, read_data
from mlincomplete.support.errors import DataError, UsageError

WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=WRITERS)
def save_columns(request):
    def save(columns):
        getattr(pd.DataFrame(columns), WRITERS[request.param])(path := f"in.{request.param}", index=False)
        return path

    return save


def test_column_kinds(save_columns):
    path = save_columns(
        {
            "size": [1.5, None, -2],
            "count": [1, 2, 3],
            "kind": ["b", " a", "b"],
            "flag": [True, False, True],
            "time": pd.to_datetime(["1970-01-02 00:01", None, "1970-01-01 00:00"]),
            "note": ["one", None, "two"],
            "empty": [None] * 3,
            "a": [True, None, False],
            "b": ["x", "N", None],
        }
    )
    data = read_data(DataSource(path, labels=["2"]))
    assert [column.kind for column in data.columns] == [
        "numeric",
        "numeric",
        "nominal",
        "nominal",
        "date",
        "string",
        "numeric",
    ]
    assert (data.columns[2].values, data.columns[3].values) == (("a", "b"), ("False", "True"))
    nan = np.nan
    np.testing.assert_array_equal(
        data.features, [[1.5, 1, 1, 1, 86460, 0, nan], [nan, 2, 0, 0, nan, 0, nan], [-2, 3, 1, 1, 0, 0, nan]]
    )
    assert data.texts["note"].tolist() == ["one", None, "two"]
    assert data.labels.tolist() == [[1, 1], [-1, 0], [0, -1]]


@pytest.mark.parametrize("code", ["02134", "12345678901234567891", "-9007199254740993"])
@pytest.mark.parametrize("row_count", [60, 2100])
def test_codes_late_in_a_column_keep_their_digits(save_columns, code, row_count):
    cells = [*map(str, range(10_000, 10_000 + row_count)), code, "K1A 0B1"]
    data = read_data(DataSource(save_columns({"code": cells, "size": 0.5, "a": 1}), labels=["a"]))
    assert data.texts["code"].tolist() == cells
    assert (data.features[:, 1] == 0.5).all()


def test_padded_measurements_stay_numeric():
    Path("in.csv").write_text("size,a\n07,1\n1.5,0\n0.12345678901234567,0\n")
    assert read_data(DataSource("in.csv", labels=["a"])).features.ravel().tolist() == [7, 1.5, 0.12345678901234567]


def test_repeated_sentences_are_free_text(save_columns):
    sentences = [f"the printer on floor {index} is broken" for index in range(30)] * 3
    levels = ["neither agree nor disagree", "do not agree at all"] * 45
    data = read_data(DataSource(save_columns({"text": sentences, "level": levels, "a": 1}), labels=["a"]))
    assert [column.kind for column in data.columns] == ["string", "nominal"]


def test_label_value_options(save_columns):
    path = save_columns({"x": [1, 2, 3], "a": [1, -1, 0]})
    with pytest.raises(DataError, match=r"(line|row) [23], column 'a': '-1' is not a label value.*negative_value"):
        read_data(DataSource(path, labels=["a"]))
    label_values = LabelValues(negative=("-1",), unknown=("0",))
    assert read_data(DataSource(path, labels=["a"], label_values=label_values)).labels.ravel().tolist() == [1, 0, -1]


def test_model_labels_may_be_absent(save_columns):
    data = read_data(DataSource(save_columns({"x": [1, 2], "B": [1, 0]})), model_labels=["a", "b"])
    assert data.select_labels(["a", "b"]).tolist() == [[-1, 1], [-1, 0]]


@pytest.mark.parametrize("prefix", ["score:", ""])
def test_predictions_of_scores_alone(save_columns, prefix):
    path = save_columns({"id": ["r1", "r2"], f"{prefix}b": [0.125, 1], f"{prefix}a": [0.5, 0]})
    saved = read_predictions(path, lambda: ["b", "a"])
    assert (saved.label_names, saved.predicted, saved.extra_columns) == (("b", "a"), None, {"id": ["r1", "r2"]})
    assert saved.scores.tolist() == [[0.125, 0.5], [1, 0]]
    with pytest.raises(DataError, match="not a number from 0 to 1"):
        read_predictions(save_columns({f"{prefix}a": [0.5, 1.5]}), lambda: ["a"])


def test_json_lines_of_scores_alone():
    Path("in.jsonl").write_text('{"row": 2, "scores": {"a": 0.25}}\n{"row": 1, "scores": {"a": 1}}\n')
    saved = read_predictions("in.jsonl")
    assert (saved.predicted, saved.scores.tolist(), saved.extra_columns) == (None, [[0.25], [1]], {"row": ["2", "1"]})


def test_predictions_say_which_cells_are_imputed(save_columns):
    saved = read_predictions(
        save_columns({"a": ["R", "R", None], "score:a": 0.5, "mlinc_imputed": ["a=1", None, None]})
    )
    assert saved.imputed.ravel().tolist() == [True, False, False]
    assert saved.predicted[0, 0]


def test_parquet_types(caplog):
    columns = {
        "price": pa.array([Decimal("1.10"), None]),
        "key": pa.array([2**62 + 1, None]),
        "day": pa.array([date(1970, 1, 2), None]),
        "time": pa.array([datetime(1970, 1, 1, 1, tzinfo=UTC), None], pa.timestamp("ns", "Asia/Tokyo")),
        "kind": pa.array(["u", "u"]).dictionary_encode(),
        "half": pa.array([0.5, None], pa.float32()),
        "vector": pa.array([[1.0], [2.0]]),
        "a": pa.array([1, None], pa.int8()),
    }
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=1)
    data = read_data(DataSource("in.parquet", labels=["a"]))
    np.testing.assert_array_equal(
        data.features, [[1.1, 0, 86400, 3600, 0, 0.5], [np.nan, 0, np.nan, np.nan, 0, np.nan]]
    )
    assert data.texts["key"].tolist() == [str(2**62 + 1), None]
    assert "'vector'" in caplog.text


def test_pandas_index_is_not_a_feature():
    pd.DataFrame({"x": [1.5, 2.5, 0.5], "a": [1, 0, 1]}, index=[7, 3, 5]).to_parquet("in.parquet")
    data = read_data(DataSource("in.parquet", labels=["1"]))
    assert ([column.name for column in data.columns], data.label_names) == (["x"], ("a",))


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_parquet_that_unpacks_beyond_the_limit(use_dictionary, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", limits.MIB)
    table = pa.table({"note": ["x" * 2000] * 2000, "a": [1] * 2000})
    pq.write_table(table, "in.parquet", compression="zstd", use_dictionary=use_dictionary, write_statistics=False)
    with pytest.raises(DataError, match="unpacks to more than 1 MiB"):
        read_data(DataSource("in.parquet", labels=["a"]))


@pytest.mark.parametrize("extension", ["xlsx", "parquet"])
def test_corrupt_file_is_a_data_error(extension):
    path = Path(f"in.{extension}")
    getattr(pd.DataFrame({"x": ["u", "v"], "a": [1, 0]}), WRITERS[extension])(path, index=False)
    content = path.read_bytes()
    for corrupt in (b"", b"x,a\n1,1\n", content[:-30], content[:20] + content[-1500:-400:2] + content[-400:]):
        path.write_bytes(corrupt)
        with pytest.raises(DataError, match=path.name):
            read_data(DataSource(path, labels=["a"]))


@pytest.mark.parametrize(
    ("extension", "module", "extra"), [("xlsx", "python_calamine", "excel"), ("parquet", "pyarrow", "parquet")]
)
def test_missing_extra_names_the_install_command(extension, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    Path(f"in.{extension}").write_bytes(b"")
    with pytest.raises(UsageError, match=rf"pip install 'mlincomplete\[{extra}\]'"):
        read_data(DataSource(f"in.{extension}", labels=["a"]))
