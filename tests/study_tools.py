"""Helpers for the tests of studies."""

import subprocess
import sys
import time

from mlincomplete.dataset.synthetic import generate_dataset
from mlincomplete.experiments.records import RunRecord, RunResult, compute_digest
from mlincomplete.experiments.runs import get_result_version
from mlincomplete.experiments.store import Grid, ResultStore
from mlincomplete.formats.arff import write_arff

MLINC = [sys.executable, "-m", "mlincomplete"]
ESTIMATOR_SOURCE = """\
import numpy as np

class Centroids:
    def __init__(self, Scale=1.0, threshold=None):
        self.Scale = Scale

    def fit(self, X, y):
        self.mean = X.mean(axis=0)
        self.weights = (X - self.mean).T @ np.nan_to_num(y - 0.5) / len(X)

    def predict_proba(self, X):
        return 0.5 + 0.5 * np.tanh(self.Scale * (X - self.mean) @ self.weights)
"""


def make_small_dataset(seed=0, row_count=80):
    return generate_dataset("triclass", rows=row_count, seed=seed)


def write_small_dataset(path, **options):
    write_arff(make_small_dataset(**options), path)
    return path


def read_stored_runs(directory):
    """Return the metrics of each finished run, by key."""
    store = ResultStore(directory)
    return {path.stem: store.read_result(path.stem).metrics for path in (store.directory / "runs").glob("*.json")}


def write_fake_results(directory, fold_values, metric="overall", protocol="cells"):
    """Write a results directory from {(data set, method, rate): the value of each fold}."""
    store = ResultStore.create(directory)
    records = []
    for (name, method, rate), folds in fold_values.items():
        records.append(
            RunRecord(name, method, protocol, rate, "random", "data", "split", compute_digest([name, method, rate]))
        )
        store.save_result(records[-1].key, RunResult({metric: list(folds)}, metric, 1.5))
    store.add_grid(Grid(records, get_result_version()))
    return directory


def start_command(*arguments, **options):
    """Start a command in its own process group."""
    arguments = [*MLINC, *map(str, arguments)]
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True, **options)


def wait_until(predicate, timeout_seconds=120):
    for _ in range(timeout_seconds * 100):
        if predicate():
            return
        time.sleep(0.01)
    raise TimeoutError
