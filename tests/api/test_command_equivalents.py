"""Each function gives the result of its command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlincomplete as ml


@pytest.fixture(autouse=True)
def table(mlinc, files):
    ml.write(ml.read("train.arff"), "train.csv")


def assert_equal_files(first, second):
    assert Path(first).read_bytes() == Path(second).read_bytes()


@pytest.mark.parametrize("extension", ["arff", "csv"])
def test_infer_writes_the_file_and_summary_of_the_command(mlinc, extension):
    path = f"train.{extension}"
    options = "--method", "mlknn", "--precision", 0.8, "--summary", "summary.json"
    mlinc("infer", "--data", path, *options, "-o", f"command.{extension}")
    result = ml.impute(path, "mlknn", precision=0.8, output=f"library.{extension}")
    assert_equal_files(f"command.{extension}", f"library.{extension}")
    assert json.loads(Path("summary.json").read_text()) == result.summary
    np.testing.assert_array_equal(result.data.labels, ml.read(path).labels)
    assert result.data.imputed_cell_count == result.is_imputed.sum() > 0


@pytest.mark.parametrize("extension", ["arff", "csv.gz", "tsv", "parquet", "xlsx"])
def test_write_and_read_keep_provenance_in_every_format(extension):
    filled = ml.infer("train.arff", "mlknn")
    ml.write(filled, f"filled.{extension}")
    data = ml.read(f"filled.{extension}", labels=filled.label_names)
    np.testing.assert_array_equal(data.labels, filled.labels)
    trusted = ml.read(f"filled.{extension}", labels=filled.label_names, trust_imputed=True)
    np.testing.assert_array_equal(trusted.labels, filled.completed_labels)


def test_suggest_and_merge_match_the_commands(mlinc):
    mlinc("suggest", "--data", "train.csv", "--method", "mlknn", "--count", 5, "-o", "command.csv")
    queries = ml.suggest("train.csv", 5, "mlknn", output="library.csv")
    assert_equal_files("command.csv", "library.csv")
    pd.read_csv("command.csv").assign(answer="yes").to_csv("answers.csv", index=False)
    mlinc("merge", "--data", "train.csv", "--answers", "answers.csv", "-o", "merged.csv")
    merged = ml.merge("train.csv", [query | {"answer": True} for query in queries], output="library.csv")
    assert_equal_files("merged.csv", "library.csv")
    assert np.count_nonzero(merged.labels != ml.read("train.csv").labels) == 5
    np.testing.assert_array_equal(ml.merge(ml.read("train.csv"), "answers.csv").labels, merged.labels)


def test_split_remove_labels_and_summarise_match_the_commands(mlinc):
    mlinc("split", "--data", "train.arff", "--test-rate", 0.3, "--train", "first.arff", "--test", "second.arff")
    np.testing.assert_array_equal(ml.split("train.arff", 0.3)[1].labels, ml.read("second.arff").labels)
    mlinc("remove-labels", "--data", "train.arff", "--mask", "0.6/0.2", "--seed", 3, "-o", "masked.arff")
    masked = ml.remove_labels("train.arff", mask="0.6/0.2", seed=3)
    np.testing.assert_array_equal(masked.labels, ml.read("masked.arff").labels)
    summary = json.loads(mlinc("info", "--data", "masked.arff", "--json").stdout)
    assert json.loads(json.dumps(ml.summarise(masked))).items() <= summary.items()


def test_predictions_are_not_observed_and_score_like_their_model():
    model = ml.train("train.arff", "mlknn")
    assert (ml.predict(model, "test.arff", output="predicted.arff").labels == -1).all()
    expected = ml.evaluate(model, "test.arff").metrics["micro_f1"]
    assert ml.evaluate_predictions("predicted.arff", "test.arff").metrics["micro_f1"] == expected


def test_permutation_test_pairs_the_folds_of_two_evaluations():
    first, second = (ml.cross_validate("train.arff", method, folds=6) for method in ("mlknn", "random"))
    assert ml.permutation_test(first, second)["p_value"] == 2 / 2**6


def test_learning_curve_matches_the_command(mlinc):
    result = mlinc("evaluate", "--data", "train.arff", "--method", "mlknn", "--learning-curve", "--folds", 3, "--json")
    curve = ml.learning_curve("train.arff", "mlknn", folds=3).to_dict()
    assert json.loads(json.dumps(curve)).items() <= json.loads(result.stdout).items()


def test_study_is_run_once_and_reported(mlinc):
    Path("study.toml").write_text('methods = ["random"]\nfolds = 2\n[sets.toy]\narff = "train.arff"\n')
    assert ml.run_study("study.toml").finished_count == ml.run_study("study.toml").reused_count > 0
    assert ml.report("results", metrics="f1") == mlinc("report", "results", "--metric", "f1").stdout
    ml.export_folds("study.toml", "folds")
    assert list(Path("folds").rglob("*.csv"))


def test_misapplied_options_are_rejected():
    data = ml.read("train.arff")
    with pytest.raises(ml.UsageError, match="takes no 'hidden'"):
        ml.infer(data, ml.train(data, "random"), hidden=3)
    with pytest.raises(ml.UsageError, match="takes no 'label'"):
        ml.read("train.csv", label="y")
    with pytest.raises(ml.UsageError, match="dataset_from_arrays"):
        ml.train(data.X)
