"""A user's own estimator in a study."""

import csv
import io
import json
from pathlib import Path

import pytest
from study_tools import ESTIMATOR_SOURCE, read_stored_runs, start_command, write_small_dataset

from mlincomplete.experiments.config_loader import read_study

LOGISTIC = "sklearn.linear_model:LogisticRegression"


def run_experiment(*arguments):
    """Run in a new process, which imports the user's module afresh. Return its standard error."""
    process = start_command("experiment", "--folds", 2, *arguments)
    return process.communicate(timeout=120)[1]


def read_report_rows(mlinc):
    return list(csv.DictReader(io.StringIO(mlinc("report", "--format", "csv").stdout)))


def test_changed_code_or_parameter_is_run_again(mlinc):
    arguments = ["--data", write_small_dataset("a.arff"), "--method", "mine:Centroids"]
    Path("mine.py").write_text(ESTIMATOR_SOURCE)
    assert "1 to do" in run_experiment(*arguments) and "0 to do" in run_experiment(*arguments)
    (original,) = read_report_rows(mlinc)
    assert "1 to do" in run_experiment(*arguments, "--param", "Scale=-1")
    (changed_parameter,) = read_report_rows(mlinc)
    Path("mine.py").write_text(ESTIMATOR_SOURCE.replace("self.Scale *", "-self.Scale *"))
    assert "1 to do" in run_experiment(*arguments)
    (changed_code,) = read_report_rows(mlinc)
    assert changed_code["macro_auc"] == changed_parameter["macro_auc"] and float(original["macro_auc"]) > 0.7
    assert float(changed_code["macro_auc"]) == pytest.approx(1 - float(original["macro_auc"]), abs=1e-3)


def test_report_imports_nothing_that_a_results_file_names(mlinc, monkeypatch, tmp_path):
    mlinc("experiment", "--data", write_small_dataset("a.arff"), "--method", "random", "--folds", 2)
    Path("named_in_results.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    (grid_path,) = Path("results/grids").iterdir()
    grid = json.loads(grid_path.read_text())
    grid["runs"][0] |= dict.fromkeys(("method", "settings"), "named_in_results:Name")
    grid_path.write_text(json.dumps(grid))
    assert "named_in_results:Name" in mlinc("report", "--method", "named_in_results:Name").stdout
    mlinc("experiment", "--data", "a.arff", "--method", "random", "--folds", 2)
    assert not Path("imported").exists()


def test_study_file_parameters_keep_their_spelling(mlinc, monkeypatch, tmp_path):
    pytest.importorskip("sklearn")
    Path("study_method.py").write_text(ESTIMATOR_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    Path("study.toml").write_text(f"""
options = {{ epochs = 1 }}
[methods]
"{LOGISTIC}" = {{}}
strong = {{ method = "{LOGISTIC}", tol = 0.01, class_weight = "balanced", top_k = 2 }}
mine = {{ method = "study_method:Centroids", threshold = 0.3, params = {{ threshold = 7 }} }}
[sets.a]
generate = "triclass"
options.mine.Scale = 3
""")
    study = read_study("study.toml")
    configs = [study.build_configs("a", name) for name in study.methods]
    assert [(config.options, decision.top_k, decision.threshold) for config, decision in configs] == [
        ({}, None, None),
        ({"tol": 0.01, "class_weight": "balanced"}, 2, None),
        ({"threshold": 7, "Scale": 3}, None, 0.3),
    ]


def test_parameter_goes_only_to_the_methods_that_take_it(mlinc):
    pytest.importorskip("sklearn")
    arguments = ["experiment", "--data", write_small_dataset("a.arff"), "--folds", 2, "--remove-rate", 0.5]
    for jobs in (1, 2):
        mlinc(
            *arguments,
            "--method",
            LOGISTIC,
            "--method",
            "random",
            "--param",
            "max_iter=500",
            "--jobs",
            jobs,
            "-o",
            jobs,
        )
    assert read_stored_runs("1") == read_stored_runs("2")
    random_row, logistic_row = csv.DictReader(io.StringIO(mlinc("report", "1", "--format", "csv").stdout))
    assert random_row["settings"] == "random" and "max_iter=500" in logistic_row["settings"]
    assert float(logistic_row["macro_auc"]) > 0.7
