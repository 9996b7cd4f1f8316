import csv
import io
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from study_tools import make_small_dataset, read_stored_runs, write_small_dataset

from mlincomplete.formats.arff import write_arff
from mlincomplete.formats.writers import write_data


@pytest.fixture
def experiment(mlinc):
    write_small_dataset("a.arff")
    write_small_dataset("b.arff", seed=1)
    return lambda arguments, **options: mlinc("experiment", "--folds", 3, "--jobs", 1, *arguments.split(), **options)


def read_report_rows(mlinc, directory="results"):
    return list(csv.DictReader(io.StringIO(mlinc("report", directory, "--format", "csv").stdout)))


def test_extended_grid_executes_only_new_runs(mlinc, experiment):
    experiment("--arff b.arff --method random --remove-rate 0.9")
    full_grid = "--arff a.arff --arff b.arff --method mlknn --method random --remove-rate 0.5 --remove-rate 0.9"
    assert "8 runs: 1 already in results, 7 to do" in experiment(full_grid).stderr
    files = sorted(Path("results").rglob("*"))
    assert "0 to do" in experiment(full_grid).stderr and sorted(Path("results").rglob("*")) == files
    experiment(full_grid + " -o fresh")
    assert read_report_rows(mlinc) == read_report_rows(mlinc, "fresh") and len(read_report_rows(mlinc)) == 8


def test_changed_data_invalidates_stored_runs(mlinc, experiment):
    experiment("--arff a.arff --arff b.arff --method mlknn --method random --protocol cells --protocol one-positive")
    before = read_report_rows(mlinc)
    data = make_small_dataset()
    labels = data.labels.copy()
    labels[0, 0] ^= 1
    write_arff(data.with_labels(labels), "a.arff")
    assert "1 to do" in experiment("--arff a.arff --method mlknn").stderr
    assert [(row["method"], row["protocol"]) for row in read_report_rows(mlinc) if row["set"] == "a"] == [
        ("mlknn", "cells")
    ]
    assert "Excluded 4 runs that a later study replaced" in mlinc("report").stderr
    write_small_dataset("a.arff")
    assert "0 to do" in experiment("--arff a.arff --method mlknn").stderr
    assert read_report_rows(mlinc) == before


@pytest.mark.parametrize("change", ["--seed 1", "--folds 2", "--neighbours 2", "--ignore x1"])
def test_changed_setting_supersedes_stored_runs(mlinc, experiment, change):
    experiment("--arff a.arff --method mlknn --remove-rate 0.1 --remove-rate 0.2")
    assert "1 to do" in experiment(f"--arff a.arff --method mlknn --remove-rate 0.1 {change}").stderr
    assert [row["rate"] for row in read_report_rows(mlinc)] == ["0.1"]


def test_renamed_file_and_explicit_default_reuse_stored_runs(experiment):
    experiment("--arff a.arff --method bain --epochs 1")
    os.rename("a.arff", "c.arff")
    assert "0 to do" in experiment("--arff c.arff --method bain --epochs 1 --hidden 128 --protocol native").stderr


def test_failed_run_is_isolated_and_retried(mlinc, experiment):
    arguments = "--arff a.arff --method mlknn --protocol late-incremental --protocol late-ignored"
    stderr = experiment(arguments, status=1).stderr
    assert "mlknn on a (late-incremental) failed: a mlknn model cannot be updated" in stderr
    (failure,) = Path("results/failed").iterdir()
    assert "cannot be updated" in json.loads(failure.read_text())["error"]
    assert [row["protocol"] for row in read_report_rows(mlinc)] == ["late-ignored"]
    assert "1 already in results, 1 to do" in experiment(arguments, status=1).stderr


def test_corrupt_run_is_recomputed(mlinc, experiment):
    experiment("--arff a.arff --method random")
    before = read_stored_runs("results")
    next(Path("results/runs").iterdir()).write_text("{")
    assert "is damaged" in mlinc("report", status=1).stderr
    experiment("--arff a.arff --method random")
    assert read_stored_runs("results") == before


def test_options_filter_and_override_a_study(mlinc, experiment):
    Path("study.toml").write_text(
        'seed = 3\nremove_rates = [0.1, 0.2]\nmethods = { mine = { method = "bain" }, br = {} }\n'
        'sets.a = { arff = "a.arff", options.bain.hidden = 4 }\nsets.both.arff = ["a.arff", "b.arff"]\n'
        'sets.absent = { arff = "absent.arff", optional = true }'
    )
    experiment("study.toml --set a --method mine --method random --remove-rate 0.3 --epochs 2")
    rows = read_report_rows(mlinc)
    assert [(row["set"], row["method"], row["rate"]) for row in rows] == [("a", "mine", "0.3"), ("a", "random", "0.3")]
    assert "epochs=2 hidden=4" in rows[0]["settings"]
    assert "0 to do" in experiment("--arff a.arff --method random --remove-rate 0.3 --seed 3").stderr
    assert "0 to do" in experiment("study.toml --arff a.arff --method mine --remove-rate 0.3 --epochs 2").stderr
    assert "Skipped absent" in experiment("study.toml --method random").stderr


def test_dataset_names_for_stdin_and_duplicate_stems(mlinc, experiment):
    os.mkdir("other")
    write_small_dataset("other/a.arff", seed=2)
    experiment("--arff a.arff --arff other/a.arff --arff - --method random", input=Path("b.arff").read_bytes())
    assert [row["set"] for row in read_report_rows(mlinc)] == ["a.arff", "other/a.arff", "stdin"]


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "xlsx", "parquet"])
def test_every_format_gives_the_results_of_arff(mlinc, experiment, extension):
    data = make_small_dataset()
    write_data(data, f"table.{extension}")
    experiment(f"--data table.{extension} --labels {','.join(data.label_names)} --method mlknn -o table")
    Path("study.toml").write_text(f"sets.table = {{ data = 'table.{extension}', labels = {len(data.label_names)} }}")
    assert "0 to do" in experiment("study.toml --data . --method mlknn -o table").stderr
    experiment("--data a.arff --method mlknn")
    assert read_report_rows(mlinc, "table") == [row | {"set": "table"} for row in read_report_rows(mlinc)]


def test_study_file_takes_table_options(mlinc, experiment):
    rows = [
        f"{index % 7 + index / 100};{'R' if index % 7 > 3 else 'S'};{'R' if index % 2 else '-'}" for index in range(30)
    ]
    Path("drugs.csv").write_text("\n".join(["dose;a;b", *rows]), encoding="utf-16")
    Path("study.toml").write_text(
        '[sets.drugs]\ndata = "drugs.csv"\nlabels = ["a", "b"]\nencoding = "utf-16"\n'
        'positive_value = "R"\nnegative_value = "S"\nunknown_value = ["-"]'
    )
    experiment("study.toml --method mlknn")
    assert float(read_report_rows(mlinc)[0]["macro_auc"]) > 0.8


def test_imputed_cells_are_unknown_unless_trusted(experiment):
    data = make_small_dataset()
    is_imputed = np.random.default_rng(0).random(data.labels.shape) < 0.5
    partial = data.with_labels(np.where(is_imputed, -1, data.labels))
    write_arff(partial, "partial.arff")
    write_arff(replace(partial, imputed_labels=np.where(is_imputed, data.labels, -1)), "imputed.arff")
    experiment("--data partial.arff --method random -o partial")
    experiment("--data a.arff --method random -o complete")
    assert "0 to do" in experiment("--data imputed.arff --method random -o partial").stderr
    assert "0 to do" in experiment("--data imputed.arff --trust-imputed --method random -o complete").stderr


def test_embeddings_apply_only_to_sets_with_text(experiment):
    experiment("--data a.arff --method random")
    stderr = experiment("--data a.arff --method random --embeddings encoder").stderr
    assert "a has no text column" in stderr and "0 to do" in stderr


def test_each_observation_mask_is_reported_separately(mlinc, experiment):
    experiment("--data a.arff --method random --method mlknn --protocol mask:0.60/.2 --protocol MASK:Blocks")
    assert "0 to do" in experiment("--data a.arff --method random --protocol mask:0.6/0.2").stderr
    assert {row["protocol"] for row in read_report_rows(mlinc)} == {"mask:0.6/0.2", "mask:blocks"}
    assert r"\label{tab:mask-0-6-0-2-overall-means}" in mlinc("report", "--format", "latex").stdout
    mlinc("permutation-test", "--results", "results", "--protocol", "mask:.6/.2", "random", "mlknn")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--method mlknn --hidden 3", 2, "no chosen method (mlknn) uses --hidden"),
        ("--method bain --hidden 0", 2, "--hidden must be"),
        ("--method forest", 2, "there is no 'forest'"),
        ("--protocol native --remove-rate 0.5", 2, "has no rate"),
        ("--remove-rate 1", 2, "masks every training label"),
        ("--folds 1", 2, "--folds 2 or more"),
        ("--protocol inductive --remove-rate 0.1", 2, "--test-rate <= --remove-rate"),
        ("--quick", 2, "within a study file"),
        ("--arff absent.arff", 1, "absent.arff"),
        ("--protocol sometimes", 2, "is not one of cells"),
        ("--protocol mask:2/1", 2, "2/1"),
        ("--method absent.module:Name", 2, "cannot import"),
        ("--method random --param C=1", 2, "uses the parameter 'C'"),
        ("--export-format arff", 2, "needs --export-folds"),
        ("--import-scores folds", 2, "drop '--data'"),
        ("--ignore x9", 1, "no feature column 'x9'"),
        ("-o a.arff/results", 1, "a.arff"),
    ],
)
def test_invalid_options_are_rejected_before_any_run(experiment, arguments, status, message):
    assert message in experiment(f"--arff a.arff {arguments}", status=status).stderr
    assert not Path("results").exists()
