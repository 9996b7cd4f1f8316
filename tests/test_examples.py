import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlincomplete.experiments.config_loader import read_study

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
STUDY_RUN_COUNTS = {
    "hidden-cells": 28,
    "natively-incomplete": 7,
    "one-positive": 18,
    "late-labels": 12,
    "unlabelled-rows": 16,
}


def run_program(directory, *arguments):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    process = subprocess.run(arguments, cwd=directory, env=environment | {"PATH": path}, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def parse_metrics(output):
    return dict(line.split("\t") for line in output.splitlines() if "\t" in line)


@pytest.mark.parametrize(("name", "run_count"), STUDY_RUN_COUNTS.items())
def test_quick_study_completes_all_runs(mlinc, name, run_count):
    study = EXAMPLES_DIRECTORY / "studies" / f"{name}.toml"
    assert set(read_study(str(study)).methods) == set(read_study(str(study), quick=True).methods)
    mlinc("experiment", study, "--quick", "--jobs", 1)
    rows = list(csv.DictReader(io.StringIO(mlinc("report", "--format", "csv").stdout)))
    assert len(rows) == run_count and all(0 < float(row["overall"]) <= 1 for row in rows)


def test_pipeline_script_reports_difference(tmp_path):
    assert float(parse_metrics(run_program(tmp_path, "bash", EXAMPLES_DIRECTORY / "pipeline.sh"))["difference"]) > 0.1
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("make"), reason="needs GNU Make")
def test_makefile_rebuilds_only_stale_targets(tmp_path):
    make = ["make", "-j2", "-f", EXAMPLES_DIRECTORY / "Makefile"]
    assert float(parse_metrics(run_program(tmp_path, *make))["difference"]) > 0.1
    assert "mlinc" not in run_program(tmp_path, *make)
    rebuilt = [
        line.split()[1] for line in run_program(tmp_path, *make, "SECOND=random").splitlines() if "mlinc" in line
    ]
    assert rebuilt == ["train", "evaluate", "permutation-test"]
