"""Every command reads and writes every format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy import make_toy_arrays

EXTENSIONS = ["csv", "tsv", "csv.gz", "xlsx", "parquet"]
LABEL_NAMES = ["tag_a", "tag_b", "tag_c", "tag_d"]
LABELS = ("--labels", "tag_*")
FAST_METHOD = ("--method", "mlknn")


def make_table(positive="yes", negative="no"):
    features, observed, _ = make_toy_arrays()
    table = pd.DataFrame(features).add_prefix("x")
    table.insert(0, "ticket_id", [f"T{index:03}" for index in range(len(table))])
    for name, column in zip(LABEL_NAMES, observed.T):
        table[name] = pd.Series(column).map({1: positive, 0: negative})
    return table


def write_table(table, path):
    if path.endswith(".xlsx"):
        table.to_excel(path, index=False)
    elif path.endswith(".parquet"):
        table.to_parquet(path, index=False)
    else:
        table.to_csv(path, index=False, sep="\t" if path.endswith(".tsv") else ",")
    return path


def read_table(path):
    if path.endswith((".xlsx", ".parquet")):
        return pd.read_excel(path, engine="openpyxl") if path.endswith(".xlsx") else pd.read_parquet(path)
    return pd.read_csv(path, sep="\t" if path.endswith(".tsv") else ",", na_values="?")


def read_summary(mlinc, path, *arguments):
    return json.loads(mlinc("info", "--data", path, *(arguments or LABELS), "--json").stdout)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_format_gives_the_scores_of_arff(mlinc, extension):
    mlinc("convert", write_table(make_table(), "reference.csv"), *LABELS, "-o", "reference.arff")
    outputs = []
    for path in ("reference.arff", write_table(make_table(), f"in.{extension}")):
        mlinc("train", "--data", path, *LABELS, *FAST_METHOD)
        outputs.append(
            [
                mlinc("predict", "--data", path, "--format", "jsonl").stdout,
                mlinc("infer", "--data", path, *LABELS, *FAST_METHOD, "--format", "jsonl").stdout,
                mlinc("evaluate", "--data", path, *LABELS, *FAST_METHOD, "--folds", 2).stdout,
                mlinc("suggest", "--data", path, *LABELS, *FAST_METHOD, "--count", 5).stdout,
                read_summary(mlinc, path)["labels"],
            ]
        )
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_infer_and_merge_return_the_same_table(mlinc, extension):
    table = make_table()
    filled_path = f"filled.{extension}"
    mlinc("infer", "--data", write_table(table, f"in.{extension}"), *LABELS, *FAST_METHOD, "-o", filled_path)
    filled = read_table(filled_path)
    assert list(filled)[: table.shape[1] + 4] == [*table, *(f"score:{name}" for name in LABEL_NAMES)]
    assert ((filled[list(table)] == table) | table.isna()).all(axis=None)
    assert filled[LABEL_NAMES].isin(["yes", "no"]).all(axis=None)

    row = int(np.flatnonzero(table["tag_a"].isna())[0])
    answer = "no" if filled["tag_a"][row] == "yes" else "yes"
    Path("answers.csv").write_text(f"row,label,answer\n{row + 1},tag_a,{answer}\n")
    mlinc("merge", "--data", filled_path, *LABELS, "--answers", "answers.csv", "-o", filled_path)
    filled.loc[row, "tag_a"] = answer
    assert read_table(filled_path)[list(table)].equals(filled[list(table)])
    assert read_summary(mlinc, filled_path)["imputed_cells"] == table.isna().sum(axis=None).sum() - 1


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_split_and_remove_labels_keep_the_table(mlinc, extension):
    table = make_table()
    path = write_table(table, f"in.{extension}")
    mlinc("split", "--data", path, *LABELS)
    parts = pd.concat([read_table(f"in-{name}.{extension}") for name in ("train", "test")])
    pd.testing.assert_frame_equal(parts.sort_values("ticket_id", ignore_index=True), table)
    mlinc("remove-labels", "--data", path, *LABELS, "--label", "tag_b", "-o", f"masked.{extension}")
    masked = read_table(f"masked.{extension}")
    assert masked["tag_b"].isna().all()
    pd.testing.assert_frame_equal(masked.drop(columns="tag_b"), table.drop(columns="tag_b"))


def test_label_value_options_apply_to_reading_and_writing(mlinc):
    path = write_table(make_table("R", "S"), "in.csv")
    assert "--positive-value" in mlinc("infer", "--data", path, *LABELS, status=1).stderr
    values = ("--positive-value", "R", "--negative-value", "S")
    mlinc("infer", "--data", path, *LABELS, *values, *FAST_METHOD, "-o", "out.csv")
    assert read_table("out.csv")[LABEL_NAMES].isin(["R", "S"]).all(axis=None)


def test_table_on_standard_input(mlinc):
    masked = mlinc("remove-labels", "--data", write_table(make_table(), "in.csv"), *LABELS, "--rate", 1).stdout
    assert "--input-format csv" in mlinc("info", *LABELS, input=masked, status=1).stderr
    assert "unlabelled rows\t120" in mlinc("info", *LABELS, "--input-format", "csv", input=masked).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "infer -o out.ods",
        "infer -o out.png",
        "infer --summary out.csv",
        "infer --summary out.xml -o out.arff",
        "infer --summary out.json -o out.json",
        "predict -o out.feather",
        "suggest -o out.arff",
        "merge --answers answers.csv -o out.xls",
        "remove-labels --rate 0.5 -o out.jsonl",
        "split --train out.svm --test test.arff",
        "convert -o out.xls",
        "train -o out.csv",
        "info -o out.xlsx",
        "evaluate -o out.png",
        "evaluate --learning-curve -o out.jpg",
    ],
)
def test_unsupported_output_is_rejected_before_reading(mlinc, tmp_path, arguments):
    assert "absent" not in mlinc(*arguments.split(), "--data", "absent.arff", status=2).stderr
    assert not list(tmp_path.iterdir())


def test_report_follows_its_extension(mlinc, files):
    for name in ("metrics.json", "metrics.csv"):
        mlinc("evaluate", "--data", "test.arff", *FAST_METHOD, "--folds", 2, "-o", name)
    expected = json.loads(Path("metrics.json").read_text())["metrics"]["overall"]
    assert pd.read_csv("metrics.csv", index_col="metric")["mean"]["overall"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "path, arguments",
    [("in.csv", "predict --force"), ("in.csv", "infer --force --format jsonl"), ("in.xlsx", "convert")],
)
def test_input_is_never_replaced_by_part_of_itself(mlinc, path, arguments):
    content = Path(write_table(make_table(), path)).read_bytes()
    mlinc("train", "--data", path, *LABELS, *FAST_METHOD)
    assert "would destroy" in mlinc(*arguments.split(), "--data", path, *LABELS, "-o", path, status=1).stderr
    assert Path(path).read_bytes() == content
