import csv
import io
import json
from dataclasses import replace

import arff
import numpy as np
import pytest
from toy import make_toy_dataset

import mlincomplete as ml

pytestmark = pytest.mark.usefixtures("train_model")


@pytest.fixture
def train_model(mlinc, files):
    mlinc("train", "--arff", "train.arff", "--method", "mlp", "--epochs", 30)


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_all_output_formats_match_library(mlinc):
    expected = ml.load("model.npz").predict(ml.read("test.arff"))
    lines = parse_json_lines(mlinc("predict", "--arff", "test.arff", "--format", "jsonl"))
    assert [list(line["scores"].values()) for line in lines] == [
        [float(f"{score:.6g}") for score in row] for row in expected.scores.tolist()
    ]
    assert [[name in line["labels"] for name in line["scores"]] for line in lines] == expected.chosen.tolist()
    csv_rows = list(csv.DictReader(io.StringIO(mlinc("predict", "--arff", "test.arff", "--format", "csv").stdout)))
    assert [float(row["score:y2"]) for row in csv_rows] == [line["scores"]["y2"] for line in lines]
    assert [row["y2"] == "1" for row in csv_rows] == expected.chosen[:, 2].tolist()
    table = arff.loads(mlinc("predict", "--arff", "test.arff").stdout)["data"]
    assert [[cell == "1" for cell in row[-4:]] for row in table] == expected.chosen.tolist()


def test_label_columns_and_column_order_are_optional(mlinc, files):
    table = arff.loads((files / "test.arff").read_text())
    reordered = {
        "relation": "r",
        "attributes": table["attributes"][5::-1],
        "data": [row[5::-1] for row in table["data"]],
    }
    expected = mlinc("predict", "--arff", "test.arff", "--format", "jsonl").stdout
    assert mlinc("predict", "--format", "jsonl", input=arff.dumps(reordered)).stdout == expected
    assert len(arff.loads(mlinc("predict", input=arff.dumps(reordered)).stdout)["attributes"]) == 10


def test_decision_options_select_labels(mlinc):
    def predict_rows(*arguments):
        return parse_json_lines(mlinc("predict", "--arff", "test.arff", "--format", "jsonl", *arguments))

    assert {len(row["labels"]) for row in predict_rows("--top-k", 2)} == {2}
    for arguments, threshold in ((("--threshold", 0.8), 0.8), (("--optimize", "hamming"), 0.5)):
        assert all(
            row["labels"] == [name for name, score in row["scores"].items() if score >= threshold]
            for row in predict_rows(*arguments)
        )
    assert "keep one" in mlinc("predict", "--arff", "test.arff", "--top-k", 1, "--threshold", 0.5, status=2).stderr
    mlinc("predict", "--arff", "test.arff", "--threshold", "nan", status=2)


def test_mismatched_columns_fail_before_any_output(mlinc, files):
    result = mlinc("predict", input=(files / "test.arff").read_text().replace("x3", "other"), status=1)
    assert "'x3'" in result.stderr and not result.stdout


def test_input_without_rows(mlinc):
    ml.write(make_toy_dataset().take(slice(0)), "empty.arff")
    assert mlinc("predict", "--arff", "empty.arff", "--format", "jsonl").stdout == ""
    assert "no rows" in mlinc("train", "--arff", "empty.arff", status=1).stderr


def test_predictions_respect_label_hierarchy(mlinc):
    data = replace(make_toy_dataset(), parents={"y0": "y1", "y1": "y2"})  # the labels violate this hierarchy
    ml.write(data, "nested.arff")
    mlinc("train", "--arff", "nested.arff", "--method", "mlp", "--epochs", 30)
    for arguments in ((), ("--top-k", 1), ("--threshold", 0.3)):
        mlinc("predict", "--arff", "nested.arff", "-o", "out.arff", *arguments)
        labels = ml.read("out.arff").completed_labels
        assert labels.any(axis=1).mean() > 0.5 and (np.diff(labels[:, :3], axis=1) >= 0).all()
    mlinc("infer", "--arff", "nested.arff", "--model", "model.npz", "-o", "out.arff")
    labels = ml.read("out.arff").completed_labels
    assert not ((data.labels[:, 0] == -1) & (labels[:, 0] > labels[:, 1])).any()


def test_special_characters_in_label_names_are_escaped(mlinc):
    names = ("=A1", 'a "b", c', "100%s\x1b[31m", "道路")
    ml.train(replace(make_toy_dataset(), label_names=names), "random").save("odd.npz")
    arguments = "predict", "--arff", "test.arff", "--model", "odd.npz", "--format"
    assert tuple(parse_json_lines(mlinc(*arguments, "jsonl"))[0]["scores"]) == names
    assert next(csv.reader(io.StringIO(mlinc(*arguments, "csv").stdout)))[:2] == ["'=A1", 'a "b", c']
    assert "\x1b" not in mlinc("info", "--model", "odd.npz").stdout
