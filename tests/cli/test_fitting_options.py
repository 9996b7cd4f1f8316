"""External methods, column options and stored rows."""

import json
import stat
from pathlib import Path

import numpy as np
import pytest

import mlincomplete as ml

pytestmark = pytest.mark.usefixtures("files")

LOGISTIC_REGRESSION = ("--method", "sklearn.linear_model:LogisticRegression")


def test_external_method_receives_typed_parameters(mlinc):
    linear_model = pytest.importorskip("sklearn.linear_model")
    parameters = "--param", "alpha=20", "--param", "fit_intercept=false", "--param", "solver=newton-cg"
    result = mlinc("evaluate", "--data", "test.arff", "--folds", 3, *LOGISTIC_REGRESSION, *parameters, "--json")
    estimator = linear_model.LogisticRegression(alpha=20, fit_intercept=False, solver="newton-cg")
    expected = ml.cross_validate(ml.read("test.arff"), estimator, folds=3).metrics
    assert json.loads(result.stdout)["metrics"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("infer", "--method", "absent"), "package.module:Name"),
        (("infer", "--param", "C"), "NAME=VALUE"),
        (("infer", "--method", "mlp", "--epochs", 1, "--param", "epochs=2"), "twice"),
        (("infer", "--model", "model.npz", "--embeddings", "encoder"), "--embeddings cannot be used"),
        (("train", *LOGISTIC_REGRESSION), "LogisticRegression"),
        (("evaluate", "--metric", "f1"), "--learning-curve"),
    ],
)
def test_invalid_options_are_rejected_before_reading(mlinc, arguments, message):
    assert message in mlinc(*arguments, "--data", "absent.arff", status=2).stderr


def test_identifier_is_dropped_unless_kept(mlinc):
    rng = np.random.default_rng(0)
    rows = "".join(f"{year},{rng.random():.3f},{int(year > 1960)},{year % 2}\n" for year in range(1900, 2020))
    Path("years.csv").write_text("year,x,a,b\n" + rows)
    arguments = "train", "--data", "years.csv", "--labels", 2, "--method", "mlknn", "--quiet"
    assert "--keep" in mlinc(*arguments).stderr
    assert ml.load("model.npz").describe()["left_out"] == ["year"]
    mlinc(*arguments, "--keep", "year")
    assert ml.load("model.npz").describe()["left_out"] == []


@pytest.mark.parametrize("options, holds_rows", [((), False), (("--keep-rows",), True), (("--method", "mlknn"), True)])
def test_model_with_rows_is_no_more_readable_than_its_input(mlinc, options, holds_rows):
    Path("train.arff").chmod(0o640)
    Path("model.npz").touch()
    Path("model.npz").chmod(0o664)
    notes = mlinc("train", "--data", "train.arff", *options).stderr
    assert ("training rows, so share it only" in notes) == holds_rows
    assert stat.S_IMODE(Path("model.npz").stat().st_mode) == (0o640 if holds_rows else 0o664)


def test_update_keeps_the_permissions_of_stored_rows(mlinc):
    Path("train.arff").chmod(0o600)
    mlinc("train", "--data", "train.arff", "--keep-rows")
    mlinc("update", "--data", "test.arff", "-o", "updated.npz")
    assert stat.S_IMODE(Path("updated.npz").stat().st_mode) == 0o600


def test_learning_curve_is_printed_and_plotted(mlinc):
    pytest.importorskip("matplotlib")
    arguments = "evaluate", "--data", "train.arff", "--learning-curve", "--method", "mlknn", "--metric", "macro_auc"
    table = mlinc(*arguments).stdout
    assert "macro_auc" in table and mlinc(*arguments, "-o", "curve.png").stdout == table
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    mlinc(*arguments, "-o", "curve.json")
    assert json.loads(Path("curve.json").read_text())["metric"] == "macro_auc"
