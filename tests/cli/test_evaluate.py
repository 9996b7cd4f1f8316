import json
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats
from toy import make_toy_dataset

import mlincomplete as ml
from mlincomplete.dataset.masking import mask_labels
from mlincomplete.evaluation import cross_validation
from mlincomplete.evaluation.cross_validation import make_folds
from mlincomplete.evaluation.metrics import METRICS
from mlincomplete.evaluation.serialization import read_pairs
from mlincomplete.formats.predictions.reading import read_predictions
from mlincomplete.support.parallel import map_processes


@pytest.fixture(autouse=True)
def train_models(mlinc, files):
    mlinc("train", "--arff", "train.arff", "--method", "mlp", "--epochs", 30)
    mlinc("train", "--arff", "train.arff", "--method", "random", "-o", "random.npz")


def run_evaluate(mlinc, *arguments):
    return json.loads(mlinc("evaluate", "--json", *arguments).stdout)


def test_json_has_every_metric_and_label(mlinc):
    actual = run_evaluate(mlinc, "--arff", "test.arff", "--per-label")
    assert set(actual["metrics"]) == set(METRICS) and None not in actual["metrics"].values()
    assert actual["per_label"]["y1"]["positive"] == ml.read("test.arff").labels[:, 1].sum()
    assert np.nanmean(np.array(actual["pairing"]["values"]["rows"]["overall"], float)) == pytest.approx(
        actual["metrics"]["overall"]
    )


@pytest.mark.parametrize("name", ["p.jsonl", "p.csv", "p.arff", "p.jsonl.gz"])
def test_saved_predictions_match_model_metrics(mlinc, name):
    mlinc("predict", "--arff", "test.arff", "-o", name)
    direct, saved = (
        run_evaluate(mlinc, "--arff", "test.arff", *extra)["metrics"] for extra in ((), ("--predictions", name))
    )
    defined_metrics = {metric: value for metric, value in saved.items() if value is not None}
    assert defined_metrics == pytest.approx({metric: direct[metric] for metric in defined_metrics}, abs=1e-4)
    assert len(defined_metrics) == (8 if name == "p.arff" else len(METRICS))
    assert "60 rows" in mlinc("evaluate", "--arff", "train.arff", "--predictions", name, status=1).stderr


def test_warns_about_train_test_overlap(mlinc):
    assert "optimistically biased" in mlinc("evaluate", "--arff", "train.arff", "--quiet").stderr
    assert mlinc("evaluate", "--arff", "test.arff", "--quiet").stderr == ""


def test_cross_validation_is_seeded(mlinc):
    arguments = "--arff", "test.arff", "--method", "mlknn", "--folds", 3, "--remove-rate", 0.5
    actual = run_evaluate(mlinc, *arguments)
    assert actual == run_evaluate(mlinc, *arguments) != run_evaluate(mlinc, *arguments, "--seed", 1)
    assert actual["metrics"]["f1"] == pytest.approx(np.mean(actual["pairing"]["values"]["folds"]["f1"]))
    assert actual["counts"]["f1"] == {"rows": 60, "cells": 240}


def test_worker_processes_give_same_bytes_as_serial_run(mlinc, monkeypatch):
    process_ids = []

    def map_and_record_process_ids(function, items, jobs):
        for process_id, value in map_processes(lambda item: (os.getpid(), function(item)), items, jobs):
            process_ids.append(process_id)
            yield value

    monkeypatch.setattr(cross_validation, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(cross_validation, "map_processes", map_and_record_process_ids)
    arguments = "evaluate", "--json", "--arff", "test.arff", "--folds", 3, "--remove-rate", 0.5
    expected = mlinc(*arguments, "--jobs", 1).stdout
    assert process_ids == [os.getpid()] * 2  # the first fold is evaluated before the map
    process_ids.clear()
    assert mlinc(*arguments, "--jobs", 2).stdout == expected
    assert len(process_ids) == 2 and os.getpid() not in process_ids


def test_only_training_cells_are_masked():
    for fold in make_folds(make_toy_dataset(unknown_rate=0), 4, 0, lambda labels, rng: mask_labels(labels, 0.5, rng)):
        assert np.mean(fold.training.labels == -1) == 0.5 and (fold.test.labels >= 0).all()


@pytest.mark.parametrize(
    "arguments", [("--model", "model.npz", "--folds", 2), ("--remove-rate", 0.5), ("--epochs", 3), ("--folds", 1)]
)
def test_conflicting_options_are_rejected(mlinc, arguments):
    assert "Error" in mlinc("evaluate", "--arff", "test.arff", *arguments, status=2).stderr


def run_permutation_test(mlinc, first, second, *arguments, status=0):
    mlinc("evaluate", "--json", "-o", "a.json", *first)
    mlinc("evaluate", "--json", "-o", "b.json", *second)
    return mlinc("permutation-test", "a.json", "b.json", "--json", *arguments, status=status)


def test_paired_fold_p_value_matches_scipy(mlinc, files):
    runs = [("--arff", "test.arff", "--folds", 8, "--method", method) for method in ("mlknn", "random")]
    actual = json.loads(run_permutation_test(mlinc, *runs, "--metric", "recall").stdout)
    folds = [
        json.loads((files / name).read_text())["pairing"]["values"]["folds"]["recall"] for name in ("a.json", "b.json")
    ]
    expected = stats.permutation_test(folds, lambda a, b: np.mean(a - b), permutation_type="samples")
    assert (actual["paired_by"], actual["pairs"]) == ("folds", 8) and actual["p_value"] == pytest.approx(
        expected.pvalue
    )


@pytest.mark.parametrize(
    "unknown, metric, unit", [(0, "overall", "rows"), (0.5, "cell_average_precision", "groups of rows")]
)
def test_permutation_test_compares_two_models(mlinc, unknown, metric, unit):
    ml.write(make_toy_dataset(seed=4, unknown_rate=unknown), "other.arff")
    runs = [("--arff", "other.arff", "--model", model) for model in ("model.npz", "random.npz")]
    actual = json.loads(run_permutation_test(mlinc, *runs).stdout)
    assert (actual["metric"], actual["paired_by"]) == (metric, unit) and actual["p_value"] < 0.01 < actual["difference"]
    assert json.loads(run_permutation_test(mlinc, *runs, "--alternative", "less").stdout)["p_value"] > 0.99


CROSS_VALIDATION_ARGUMENTS = "--arff", "test.arff", "--method", "random", "--folds"


@pytest.mark.parametrize(
    "first, second",
    [
        (("--arff", "test.arff"), ("--arff", "train.arff")),
        (("--arff", "test.arff"), (*CROSS_VALIDATION_ARGUMENTS, 3)),
        ((*CROSS_VALIDATION_ARGUMENTS, 3), (*CROSS_VALIDATION_ARGUMENTS, 4)),
        ((*CROSS_VALIDATION_ARGUMENTS, 3), (*CROSS_VALIDATION_ARGUMENTS, 3, "--seed", 1)),
    ],
)
def test_unpaired_results_are_rejected(mlinc, first, second):
    assert "not paired" in run_permutation_test(mlinc, first, second, status=1).stderr


@pytest.mark.parametrize("name", ["result.json", "p.jsonl", "p.csv"])
def test_corrupt_files_are_parsed_or_rejected(mlinc, files, name):
    ml.write(make_toy_dataset(row_count=2, unknown_rate=0, seed=3), "two.arff")
    mlinc(*(["evaluate", "--json"] if name == "result.json" else ["predict"]), "--arff", "two.arff", "-o", name)
    original = (files / name).read_bytes()
    fragments = st.sampled_from(
        [b"", b"null", b"[]", b"{}", b'"', b"-1", b"1e999", b"\n", b",", b"\xff", b"x", b"[[1]]"]
    )

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, len(original)), st.integers(0, 12), fragments)
    def check_mutation(start, length, fragment):
        (files / "corrupt").write_bytes(original[:start] + fragment + original[start + length :])
        try:
            if name == "result.json":
                assert np.isfinite(read_pairs("corrupt", name, None).first).all()
            else:
                scores = read_predictions("corrupt").scores
                assert ((scores >= 0) & (scores <= 1)).all()
        except (ml.DataError, ml.UsageError) as error:
            assert "corrupt" in str(error) or "--metric" in str(error)

    check_mutation()


def test_file_of_scores_alone_is_thresholded_by_the_decision_rule(mlinc, files):
    labels = ml.read("test.arff").labels
    np.savetxt("scores.csv", 0.1 + 0.3 * labels, delimiter=",", header="y0,y1,y2,y3", comments="")
    for options, expected in (((), labels.mean()), (("--threshold", 0.3), 0)):
        result = mlinc(
            "evaluate", "--predictions", "scores.csv", *options, "--json", input=(files / "test.arff").read_text()
        )
        assert json.loads(result.stdout)["metrics"]["hamming_loss"] == pytest.approx(expected)
