import json
from dataclasses import replace

import numpy as np
import pytest
from toy import make_toy_dataset

import mlincomplete as ml

pytestmark = pytest.mark.usefixtures("files")


def test_stdin_and_file_give_identical_models(mlinc, files):
    mlinc("train", "--arff", "train.arff", "-o", "file.npz")
    mlinc("train", input=(files / "train.arff").read_bytes())
    assert (files / "model.npz").read_bytes() == (files / "file.npz").read_bytes()
    assert json.loads(mlinc("info", "--model", "model.npz", "--json").stdout)["method"] == "auto"


def test_identifiers_and_ignored_columns_are_excluded_and_logged(mlinc):
    data = make_toy_dataset()
    data.features[:, 0] = np.arange(len(data))
    ml.write(data, "ids.arff")
    assert "'x0'" in mlinc("train", "--arff", "ids.arff", "--ignore", "x1", "--method", "mlknn").stderr
    assert ml.load("model.npz").excluded_columns == ("x1", "x0")
    assert mlinc("predict", "--arff", "ids.arff", "--format", "csv").stdout.splitlines()[3].startswith("2,")


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["--method", "mlknn", "--epochs", 3], 2, "does not use --epochs"),
        (["--hidden", 3], 2, "auto does not use --hidden"),
        (["--method", "mlp", "--dropout", "nan"], 2, "--dropout must be"),
        (["--method", "mlp", "--epochs", 0], 2, "--epochs must be"),
        (["--method", "mlp", "--learning-rate", 1e30], 1, "--learning-rate"),
        (["--ignore", "nope"], 1, "'nope'"),
        (["-o", "train.arff"], 1, "would destroy"),
        (["-o", "absent/model.npz"], 1, "absent/model.npz"),
    ],
)
def test_failure_reports_cause_and_preserves_old_model(mlinc, files, arguments, status, message):
    (files / "model.npz").write_text("old")
    before = {path.name: path.read_bytes() for path in files.iterdir()}
    assert message in mlinc("train", "--arff", "train.arff", *arguments, status=status).stderr
    assert {path.name: path.read_bytes() for path in files.iterdir()} == before


def test_data_without_known_labels_is_rejected(mlinc):
    ml.write(make_toy_dataset(unknown_rate=1), "blank.arff")
    assert "blank.arff has no known label" in mlinc("train", "--arff", "blank.arff", status=1).stderr


def test_quiet_suppresses_notes(mlinc):
    assert mlinc("train", "--arff", "train.arff", "--quiet").stderr == ""


@pytest.mark.parametrize("method", ["auto", "mlp", "bain", "maxent"])
def test_update_adds_new_labels(mlinc, method):
    mlinc("train", "--arff", "train.arff", "--method", method, "-o", "old.npz")
    ml.write(replace(make_toy_dataset(seed=2), label_names=("y0", "new", "y2", "y3")), "more.arff")
    assert "'new'" in mlinc("update", "--model", "old.npz", "--arff", "more.arff", "-o", "new.npz").stderr
    assert ml.load("new.npz").label_names == ("y0", "y1", "y2", "y3", "new")


def test_update_rejects_unsupported_requests(mlinc):
    arguments = "update", "--arff", "test.arff", "-o", "new.npz"
    assert "run `mlinc train` first" in mlinc(*arguments, status=1).stderr
    mlinc("train", "--arff", "train.arff", "--method", "mlknn")
    assert "cannot be updated" in mlinc(*arguments, status=2).stderr
    mlinc("train", "--arff", "train.arff", "--method", "bain", "--epochs", 1)
    assert "--hidden was fixed" in mlinc(*arguments, "--hidden", 3, status=2).stderr
    assert "drop --method" in mlinc(*arguments, "--method", "mlp", status=2).stderr


def test_overall_metric_on_half_masked_yeast(mlinc, real_data):
    masked_arff = mlinc("remove-labels", "--rate", 0.5, "--arff", real_data / "yeast-train.arff").stdout
    mlinc("train", input=masked_arff)
    lines = mlinc("evaluate", input=(real_data / "yeast-test.arff").read_bytes()).stdout.splitlines()
    name, value, row_count, _ = lines[1].split("\t")
    assert (name, row_count) == ("overall", "917") and float(value) >= 0.69
