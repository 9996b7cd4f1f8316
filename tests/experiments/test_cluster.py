"""Tests against a real scheduler and two workers, started on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from study_tools import ESTIMATOR_SOURCE, read_stored_runs, start_command, wait_until, write_small_dataset

from mlincomplete.experiments import executors, plan, runs

distributed = pytest.importorskip("distributed")
RATES = [argument for rate in range(6) for argument in ("--remove-rate", rate / 10)]


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """The scheduler's address and the scheduler's and workers' processes, whose working directory holds no data."""
    directory = tmp_path_factory.mktemp("dask")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
    with ExitStack() as stack:

        def start_dask(*arguments):
            loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *loopback_options]
            process = subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start_dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        options = ["--scheduler-file", "scheduler.json", "--nthreads", "1", "--no-nanny", "--local-directory", "."]
        workers = [start_dask("worker", *options) for _ in range(2)]
        wait_until(lambda: any(path.read_text().endswith("}") for path in directory.glob("scheduler.json")))
        address = json.loads((directory / "scheduler.json").read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, scheduler, workers


def test_cluster_matches_local_results_after_worker_loss(mlinc, tmp_path, dask_cluster):
    address, _, workers = dask_cluster
    dataset_arguments = [
        argument for seed in (0, 1) for argument in ("--arff", write_small_dataset(f"set{seed}.arff", seed=seed))
    ]
    arguments = ["experiment", *dataset_arguments, "--method", "bain", "--method", "auto", *RATES, "--folds", 2, "-q"]
    process = start_command(*arguments, "--scheduler", address, "-o", "cluster")
    try:
        wait_until(lambda: len(list(tmp_path.glob("cluster/runs/*.json"))) >= 3)
        workers[0].kill()
        assert len(read_stored_runs("cluster")) < 24
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    finally:
        process.kill()
    for jobs in (1, 2):
        mlinc(*arguments, "--jobs", jobs, "-o", f"jobs{jobs}")
    assert (
        read_stored_runs("cluster") == read_stored_runs("jobs1") == read_stored_runs("jobs2")
        and len(read_stored_runs("jobs1")) == 24
    )
    assert mlinc("report", "cluster", "--format", "csv").stdout == mlinc("report", "jobs1", "--format", "csv").stdout


@pytest.mark.parametrize(
    ("lost", "messages"),
    [
        ("workers", ["has no worker; waiting up to 1 s", "had no worker for 1 s, with 1 run to do; finished runs"]),
        ("scheduler", ["lost the scheduler at tcp://127.0.0.1"]),
    ],
)
def test_cluster_loss_ends_the_command_and_keeps_finished_runs(mlinc, dask_cluster, lost, messages):
    address, scheduler, workers = dask_cluster
    data_arguments = ["experiment", "--data", write_small_dataset("a.arff"), "--folds", 2, "--method", "random"]
    endless_arguments = ["--method", "bain", "--epochs", 1_000_000, "--scheduler", address, "--worker-timeout", 1]
    process = start_command(*data_arguments, *endless_arguments)
    try:
        wait_until(lambda: any(Path("results/runs").glob("*.json")))
        for lost_process in workers if lost == "workers" else [scheduler]:
            lost_process.kill()
        stderr = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == 1 and all(message in stderr for message in messages) and "Traceback" not in stderr
    assert "1 already in results, 0 to do" in mlinc(*data_arguments).stderr


def test_external_method_runs_on_workers_and_stale_code_is_refused(mlinc, tmp_path, dask_cluster):
    address, _, _ = dask_cluster
    module_path = tmp_path / "cluster_method.py"
    module_path.write_text(ESTIMATOR_SOURCE)
    with distributed.Client(address, set_as_default=False) as client:
        client.run(os.chdir, str(tmp_path))
    arguments = ["experiment", "--data", write_small_dataset("a.arff"), "--method", "cluster_method:Centroids"]
    arguments += ["--param", "Scale=2", *RATES, "--folds", 2]
    for output_arguments in (["--scheduler", address, "-o", "cluster"], ["--jobs", 2, "-o", "local"]):
        process = start_command(*arguments, *output_arguments)
        stderr = process.communicate(timeout=120)[1]
        assert process.returncode == 0, stderr
    assert read_stored_runs("cluster") == read_stored_runs("local") and len(read_stored_runs("local")) == 6

    module_path.write_text(ESTIMATOR_SOURCE.replace("self.Scale *", "-self.Scale *"))
    stderr = start_command(*arguments, "--scheduler", address, "-o", "cluster").communicate(timeout=120)[1]
    assert "restart the Dask workers" in stderr


def test_unreachable_scheduler_is_reported(mlinc, monkeypatch):
    monkeypatch.setitem(executors.DASK_CONFIG, "distributed.comm.timeouts.connect", "0.2s")
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        result = mlinc("experiment", "--arff", write_small_dataset("a.arff"), "--scheduler", address, status=1)
    assert f"no Dask scheduler answers at {address}" in result.stderr


def test_worker_rejects_version_mismatch(mlinc, monkeypatch):
    monkeypatch.setattr(plan, "Run", partial(runs.Run, version="0.0.0"))
    assert (
        "install 0.0.0 on every machine"
        in mlinc("experiment", "--arff", write_small_dataset("a.arff"), status=1).stderr
    )
