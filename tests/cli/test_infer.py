import json
import re
from pathlib import Path

import numpy as np
import pytest
from toy import make_toy_arrays, make_toy_dataset

import mlincomplete as ml

pytestmark = pytest.mark.usefixtures("files")

WORKED_EXAMPLE = """@relation 'r: -C 4'
@attribute A {0,1}
@attribute B {0,1}
@attribute C {0,1}
@attribute D {0,1}
@data
1,1,0,0
0,0,1,1
1,?,0,0
0,0,1,1
1,1,1,0
"""


@pytest.mark.parametrize("theta, row", [(0.1, '1,"1",0,0'), (0.24, '1,"1",0,0'), (0.25, "1,?,0,0")])
def test_naive_bayes_worked_example(mlinc, theta, row):
    text = mlinc("infer", "--method", "naive-bayes", "--theta", theta, input=WORKED_EXAMPLE).stdout
    assert text.split("@data\n")[1].splitlines()[2] == row


def test_imputation_preserves_known_cells_and_estimates_accuracy(mlinc):
    X, Y, y_true = make_toy_arrays(row_count=400)
    ml.write(ml.dataset_from_arrays(X, Y), "partial.arff")
    notes = mlinc("infer", "--arff", "partial.arff", "-o", "full.arff").stderr
    imputed = ml.read("full.arff").completed_labels
    is_unknown = np.isnan(Y)
    assert (imputed[~is_unknown] == Y[~is_unknown]).all()
    accuracy = np.mean(imputed[is_unknown] == y_true[is_unknown])
    assert accuracy > 0.85
    assert float(re.search(r"accuracy ([\d.]+)%", notes)[1]) / 100 == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("method", ["auto", "mlp", "bain"])
@pytest.mark.parametrize("is_pretrained", [False, True])
def test_imputation_conditions_on_known_labels(method, is_pretrained):
    rng = np.random.default_rng(0)
    y_true = np.repeat(rng.random((600, 1)) < 0.5, 3, axis=1) * 1.0  # identical labels and uninformative features
    Y = np.where(rng.random(y_true.shape) < 0.3, np.nan, y_true)
    data = ml.dataset_from_arrays(rng.normal(size=(600, 2)), Y)
    model_or_method = ml.train(data.take(slice(300)), method) if is_pretrained else method
    imputed = ml.infer(data, model_or_method).completed_labels
    deducible = np.isnan(Y) & ~np.isnan(Y).all(axis=1, keepdims=True)
    assert np.mean(imputed[deducible] == y_true[deducible]) > 0.9


def test_min_confidence_leaves_uncertain_cells_unknown(mlinc):
    observed = ml.read("train.arff").Y
    text = mlinc("infer", "--arff", "train.arff", "--min-confidence", 0.9, "--format", "jsonl").stdout
    rows = [json.loads(line) for line in text.splitlines()]
    scores = np.array([list(row["scores"].values()) for row in rows])
    is_unknown = np.array([[name in row["unknown"] for name in row["scores"]] for row in rows])
    assert is_unknown.any() and (is_unknown == ((scores > 0.1) & (scores < 0.9))).all()
    assert (scores == observed)[~np.isnan(observed)].all()


def test_overwriting_input_requires_force(mlinc):
    arguments = "infer", "--arff", "train.arff", "-o", "./train.arff", "--method", "mlknn"
    assert (
        "--force" in mlinc(*arguments, status=1).stderr and np.isnan(ml.read("train.arff", trust_imputed=True).Y).any()
    )
    mlinc(*arguments, "--force")
    assert not np.isnan(ml.read("train.arff", trust_imputed=True).Y).any()


def test_accuracy_is_not_estimated_on_training_cells(mlinc):
    mlinc("train", "--arff", "train.arff", "--method", "mlknn")
    assert "No estimate" in mlinc("infer", "--arff", "train.arff", "--model", "model.npz").stderr
    ml.write(make_toy_dataset(seed=2, row_count=300), "new.arff")
    assert "Estimated for the imputed" in mlinc("infer", "--arff", "new.arff", "--model", "model.npz").stderr
    mlinc("infer", "--arff", "train.arff", "--model", "model.npz", "--epochs", 2, status=2)


def test_summary_and_note_count_positives_and_negatives(mlinc):
    arguments = "--data", "train.arff", "--min-confidence", 0.8, "--summary", "summary.json", "-o", "out.arff"
    notes = mlinc("infer", *arguments).stderr
    output = ml.read("out.arff")
    positive_count, negative_count = ((output.imputed_labels == state).sum() for state in (1, 0))
    summary = json.loads(Path("summary.json").read_text())
    assert f"Imputed {positive_count} positives and {negative_count} negatives" in notes
    assert list(summary["imputed"].values()) == [
        positive_count,
        negative_count,
        np.isnan(output.trust_imputed().Y).sum(),
    ]
    assert summary["estimate"]["accuracy"] > 0.8 and tuple(summary["per_label"]) == output.label_names


def test_precision_target_is_met_and_reported_per_label(mlinc):
    X, Y, y_true = make_toy_arrays(row_count=600)
    ml.write(ml.dataset_from_arrays(X[:, :4], Y), "partial.arff")
    notes = mlinc("infer", "--data", "partial.arff", "--precision", 0.9, "-o", "out.arff").stderr
    is_new_positive = ml.read("out.arff").imputed_labels == 1
    assert is_new_positive.sum() > 50 and y_true[is_new_positive].mean() >= 0.88
    assert "expected recall" in notes and f"\ny1\t{is_new_positive[:, 1].sum()}\t" in notes
    mlinc("infer", "--data", "partial.arff", "--precision", 0.9, "--threshold", 0.5, status=2)
