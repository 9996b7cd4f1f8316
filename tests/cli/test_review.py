"""`audit`, `find-errors`, `explain` and `predict --precision` on files."""

import json
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import mlincomplete as ml

FAST_METHOD = "--method", "mlknn"


def fill_answers(path, get_answer):
    """Write the answered copy of a sheet as answers.csv."""
    sheet = {".xlsx": partial(pd.read_excel, engine="openpyxl"), ".parquet": pd.read_parquet}.get(
        Path(path).suffix, pd.read_csv
    )(path)
    sheet.assign(answer=sheet.apply(get_answer, axis=1)).to_csv("answers.csv", index=False)


@pytest.mark.parametrize("extension", ["arff", "csv", "xlsx", "parquet"])
def test_review_loop_on_each_format(files, mlinc, extension):
    path, sheet = f"filled.{extension}", f"sheet.{extension.replace('arff', 'csv')}"
    label_names = ml.read("train.arff").label_names
    labels = ",".join(label_names)
    source = "--data", path, "--labels", labels
    mlinc("infer", "--data", "train.arff", *FAST_METHOD, "-o", path)

    mlinc("audit", *source, *FAST_METHOD, "--count", 30, "-o", sheet)
    fill_answers(sheet, lambda line: "yes")
    report = json.loads(mlinc("audit", *source, "--answers", "answers.csv", "--json").stdout)
    assert report["estimate"]["precision"] == 1 and report == ml.evaluate_audit(path, "answers.csv", labels=labels)
    assert (
        mlinc("audit", *source, "--answers", "answers.csv").stdout.splitlines()[1].startswith("(all labels)\t30\t1.0")
    )
    assert "Wrote 30 new answers" in mlinc("merge", *source, "--answers", "answers.csv", "-o", path).stderr

    mlinc("find-errors", *source, *FAST_METHOD, "--count", 5, "-o", sheet, "--summary", "errors.json")
    assert json.loads(Path("errors.json").read_text()) == ml.find_errors(path, 5, "mlknn", labels=labels).summary
    fill_answers(sheet, lambda line: line["recorded_value"] == "no")
    assert "Wrote 5 new answers" in mlinc("merge", *source, "--answers", "answers.csv", "-o", path).stderr

    arguments = "explain", *source, *FAST_METHOD, "--label", label_names[0], "--row", 3
    expected = ml.explain(path, label_names[0], "mlknn", row=3, labels=labels)
    assert json.loads(mlinc(*arguments, "--json").stdout) == expected
    assert f"column\t{expected['features'][0]['name']}\t" in mlinc(*arguments).stdout


def test_predict_precision_reads_a_pipe_and_matches_python(files, mlinc):
    mlinc("train", "--data", "train.arff")
    mlinc("predict", "--precision", 0.9, "-o", "predicted.arff", input=Path("test.arff").read_text())
    expected = ml.predict(ml.load("model.npz"), "test.arff", precision=0.9).imputed_labels
    assert (expected == 1).any() and (ml.read("predicted.arff").imputed_labels == expected).all()
    assert len(mlinc("audit", "--data", "predicted.arff", "--count", 20).stdout.splitlines()) == 21


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["audit"], 1, "has no imputed cell"),
        (["audit", "--json"], 2, "--json needs --answers"),
        (["audit", "--answers", "a.csv", "--count", 5], 2, "are for sampling"),
        (["find-errors", "--show", "absent"], 1, "no feature column 'absent'"),
        (["find-errors", "--summary", "train.arff"], 2, "writes JSON"),
        (["explain", "--label", "absent"], 1, "there is no label 'absent'"),
        (["explain", "--label", "{label}", "--row", 121], 1, "there is no row 121"),
    ],
)
def test_invalid_requests_are_rejected(files, mlinc, arguments, status, message):
    label = ml.read("train.arff").label_names[0]
    arguments = [str(argument).format(label=label) for argument in arguments]
    assert message in mlinc(*arguments, "--data", "train.arff", status=status).stderr
