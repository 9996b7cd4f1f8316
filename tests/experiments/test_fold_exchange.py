"""Exporting folds and importing another program's scores."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from study_tools import make_small_dataset, write_small_dataset

from mlincomplete.experiments import runs
from mlincomplete.formats.writers import write_data

LABELS = make_small_dataset().label_names
STUDY = ["experiment", "--data", "a.arff", "--folds", 2, "--jobs", 1]


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_scores(path, scores, names=LABELS):
    np.savetxt(path, scores, delimiter=",", header=",".join(names), comments="")


@pytest.fixture
def fold_directories(mlinc):
    """Two exported folds of 40 test rows, each with random scores."""
    write_small_dataset("a.arff")
    mlinc(*STUDY, "--remove-rate", 0.5, "--export-folds", "folds")
    directories = sorted(Path("folds/a/cells-0.5").glob("fold-*"))
    for directory in directories:
        write_scores(directory / "mine.scores.csv", np.random.default_rng(0).random((40, len(LABELS))))
    return directories


@pytest.mark.parametrize(
    "protocol", ["one-positive", "mask:0.6/0.2", "inductive", "transductive", "late-incremental", "late-ignored"]
)
def test_a_program_run_on_exported_folds_reproduces_the_study(mlinc, protocol):
    data = make_small_dataset()
    write_data(replace(data, weights=1.0 + np.arange(len(data)) % 3), "a.arff")
    mlinc(*STUDY, "--protocol", protocol, "--method", "bain", "--epochs", 3)
    mlinc(*STUDY, "--protocol", protocol, "--export-folds", "folds", "--export-format", "arff")
    for directory in Path("folds").glob("*/*/fold-*"):
        mlinc("train", "--data", directory / "train.arff", "--method", "bain", "--epochs", 3, "-o", "model.npz")
        if (directory / "update.arff").exists():
            mlinc("update", "--data", directory / "update.arff", "--model", "model.npz", "-o", "model.npz")
        mlinc("predict", "--data", directory / "test.arff", "--model", "model.npz", "-o", directory / "cli.scores.csv")
    mlinc("experiment", "--import-scores", "folds")
    ours, imported = csv.DictReader(io.StringIO(mlinc("report", "--format", "csv").stdout))
    assert (imported["method"], imported["protocol"]) == ("cli", protocol)
    for metric in ("overall", "f1", "macro_auc"):
        assert float(imported[metric]) == pytest.approx(float(ours[metric]), abs=2e-3)


def test_exported_files_hold_no_masked_or_test_label(fold_directories):
    for directory in fold_directories:
        training_cells, test_cells = (
            [row[name] for row in read_rows(directory / file_name) for name in LABELS]
            for file_name in ("train.csv", "test.csv")
        )
        assert sum(cell in ("0", "1") for cell in training_cells) == len(training_cells) / 2
        assert not {"0", "1"} & set(test_cells)


def test_columns_match_by_name_and_new_scores_replace_old_ones(mlinc, fold_directories):
    def import_and_report():
        mlinc("experiment", "--import-scores", "folds")
        return mlinc("report", "--format", "csv").stdout

    original = import_and_report()
    path = fold_directories[0] / "mine.scores.csv"
    scores = np.loadtxt(path, delimiter=",", skiprows=1)
    write_scores(path, scores[:, ::-1], LABELS[::-1])
    assert import_and_report() == original
    write_scores(path, 1 - scores)
    assert (changed := import_and_report()) != original and len(changed.splitlines()) == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "fold-2 has no mine.scores.csv"),
        (lambda path: write_scores(path, np.full((39, 8), 0.5)), "has 39 rows; expected 40"),
        (lambda path: write_scores(path, np.full((40, 7), 0.5), LABELS[1:]), f"no scores for '{LABELS[0]}'"),
        (lambda path: write_scores(path, np.full((40, 8), 1.5)), "line 2"),
        (lambda path: path.copy(path.with_suffix(".tsv")), "both hold scores of mine"),
        (lambda path: (path.parents[1] / "truth.npz").write_text("x"), "truth.npz is damaged"),
        (lambda path: Path("folds/folds.json").write_text("[]"), "folds.json is damaged"),
    ],
)
def test_invalid_import_stores_nothing(mlinc, fold_directories, damage, message):
    damage(fold_directories[1] / "mine.scores.csv")
    assert message in mlinc("experiment", "--import-scores", "folds", status=1).stderr
    assert not Path("results").exists()


def test_scores_are_never_matched_with_other_folds(mlinc, fold_directories, monkeypatch):
    assert "is not empty" in mlinc(*STUDY, "--seed", 1, "--export-folds", "folds", status=2).stderr
    mlinc("experiment", "--import-scores", "folds")
    mlinc(*STUDY, "--seed", 1, "--remove-rate", 0.5, "--method", "random")
    assert "mine" not in mlinc("report").stdout
    monkeypatch.setattr(runs, "LEARNING_VERSION", 0)
    assert "export the folds again" in mlinc("experiment", "--import-scores", "folds", status=1).stderr


def test_dataset_names_stay_inside_the_export_directory(mlinc):
    Path("study.toml").write_text(
        "folds = 2\n" + "".join(f'sets."{name}".generate = "triclass"\n' for name in ("../a", "___A", "folds.json"))
    )
    mlinc("experiment", "study.toml", "--export-folds", "folds")
    assert sorted(path.name for path in Path("folds").iterdir()) == ["___A-2", "___a-1", "folds.json", "folds_json-3"]
