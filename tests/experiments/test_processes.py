"""Studies in real processes: workers, signals, and concurrent commands in one directory."""

import os
import signal
from contextlib import suppress
from dataclasses import replace

import pytest
from study_tools import read_stored_runs, start_command, wait_until, write_small_dataset

from mlincomplete.experiments.executors import run_locally
from mlincomplete.experiments.plan import plan_study
from mlincomplete.experiments.study import Study
from mlincomplete.formats.readers import DataSource
from mlincomplete.reporting.results import load_results

RATES = [argument for rate in range(8) for argument in ("--remove-rate", rate / 10)]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """The arguments of a short study, and its results when uninterrupted."""
    directory = tmp_path_factory.mktemp("grid")
    arguments = [
        "experiment",
        "--arff",
        write_small_dataset(directory / "a.arff"),
        "--method",
        "bain",
        "--folds",
        2,
        "-q",
    ]
    assert start_command(*arguments, *RATES, "--jobs", 1, "-o", directory / "results").communicate() == (None, "")
    return arguments, read_stored_runs(directory / "results")


@pytest.mark.parametrize(("signal_number", "jobs"), [(signal.SIGKILL, 1), (signal.SIGINT, 2), (signal.SIGKILL, 2)])
def test_interrupted_study_resumes(mlinc, tmp_path, grid, signal_number, jobs):
    arguments, expected = grid
    process = start_command(*arguments, *RATES, "--jobs", jobs)
    try:
        wait_until(lambda: any(tmp_path.glob("results/runs/*.json")))
        (os.killpg if signal_number == signal.SIGINT else os.kill)(
            process.pid, signal_number
        )  # Ctrl-C reaches the workers too
        stderr = process.communicate(timeout=120)[1]  # returns only once every worker has exited
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -signal_number and (signal_number == signal.SIGKILL or stderr == "")
    stored = read_stored_runs("results")
    assert 0 < len(stored) < 8 and "not yet finished" in mlinc("report").stderr
    assert f"{8 - len(stored)} to do" in mlinc(*arguments[:-1], *RATES, "--jobs", 1).stderr
    assert read_stored_runs("results") == expected


def test_concurrent_commands_share_a_directory(tmp_path, grid):
    arguments, expected = grid
    processes = [
        start_command(*arguments, *rates, "--jobs", 1, "-o", tmp_path / "new") for rates in (RATES[:10], RATES[6:])
    ]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 2
    assert read_stored_runs(tmp_path / "new") == expected
    assert len(load_results(tmp_path / "new")[0].runs) == 8


class ExitOnUnpickle:
    """Terminates the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (9,)


def test_worker_crash_fails_only_its_run(tmp_path):
    study = Study().with_sources([DataSource(write_small_dataset(tmp_path / "a.arff"))]).with_methods(["random"])
    plan = plan_study(replace(study, rates=(0.1, 0.2)))
    runs = list(plan.runs.values())
    crashing_run = replace(runs[0], data_digest="fatal")
    results = dict(run_locally([crashing_run, *runs], plan.datasets | {"fatal": ExitOnUnpickle()}, 2))
    assert "killed" in results.pop(crashing_run.key).error
    assert [result.fold_count for result in results.values()] == [10, 10]
