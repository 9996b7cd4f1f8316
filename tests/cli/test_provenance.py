"""Imputed cells stay distinct from observed ones through every command."""

import json
from pathlib import Path

import pytest

FAST_METHOD = ("--method", "mlknn")
LABELS = ("--labels", "y*")


@pytest.fixture(params=["arff", "csv", "xlsx", "parquet"])
def filled_path(request, mlinc, files):
    path = f"filled.{request.param}"
    mlinc("infer", "--data", "train.arff", *FAST_METHOD, "-o", path)
    return path


def read_summary(mlinc, path, *arguments):
    return json.loads(mlinc("info", "--data", path, *LABELS, *arguments, "--json").stdout)


def test_info_counts_imputed_cells_as_unknown(mlinc, filled_path):
    original = read_summary(mlinc, "train.arff")
    filled = read_summary(mlinc, filled_path)
    assert (filled["labels"], filled["features"]) == (original["labels"], original["features"])
    assert filled["imputed_by_label"] == {name: counts["unknown"] for name, counts in original["labels"].items()}
    assert filled["inferred"] and not original["inferred"]
    assert read_summary(mlinc, filled_path, "--trust-imputed")["unknown_share"] == 0


@pytest.mark.parametrize("arguments", ["evaluate --folds 2", "infer --format jsonl", "suggest --count 5"])
def test_imputed_cells_are_used_only_if_trusted(mlinc, filled_path, arguments):
    def run_command(path, *options):
        return mlinc(*arguments.split(), "--data", path, *LABELS, *FAST_METHOD, *options).stdout

    assert run_command("train.arff") == run_command(filled_path) != run_command(filled_path, "--trust-imputed")


def test_update_ignores_imputed_cells(mlinc, filled_path):
    mlinc("train", "--data", "test.arff", "--method", "mlp", "--epochs", 2)
    for path, output in (("train.arff", "expected.npz"), (filled_path, "actual.npz")):
        mlinc("update", "--data", path, "-o", output)
    assert Path("actual.npz").read_bytes() == Path("expected.npz").read_bytes()


@pytest.mark.parametrize("output", ["out.arff", "out.csv"])
@pytest.mark.parametrize("arguments", ["convert", "remove-labels --rate 0.5", "infer --method mlknn --trust-imputed"])
def test_rewriting_preserves_provenance(mlinc, filled_path, arguments, output):
    mlinc(*arguments.split(), "--data", filled_path, *LABELS, "-o", output)
    assert read_summary(mlinc, output)["imputed_by_label"] == read_summary(mlinc, filled_path)["imputed_by_label"]


def test_split_preserves_provenance(mlinc, filled_path):
    outputs = [filled_path.replace("filled", name) for name in ("first", "second")]
    mlinc("split", "--data", filled_path, *LABELS, "--train", outputs[0], "--test", outputs[1])
    counts = [read_summary(mlinc, path)["imputed_cells"] for path in (filled_path, *outputs)]
    assert counts[0] == counts[1] + counts[2] > 0


def test_predictions_are_not_ground_truth(mlinc, files):
    mlinc("train", "--data", "train.arff", *FAST_METHOD)
    mlinc("predict", "--data", "test.arff", "-o", "predicted.arff")
    assert "--trust-imputed" in mlinc("evaluate", "--data", "predicted.arff", status=1).stderr
    assert "hamming_loss\t0.0000" in mlinc("evaluate", "--data", "predicted.arff", "--trust-imputed").stdout
