"""Run studies, report and compare results, and fetch the public data sets."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlincomplete.api.inputs import list_strings
from mlincomplete.evaluation.scoring import Evaluation
from mlincomplete.evaluation.serialization import serialise_evaluation
from mlincomplete.experiments import DEFAULT_WORKER_TIMEOUT_SECONDS, fold_export, runner, score_import
from mlincomplete.experiments.config_loader import read_study
from mlincomplete.experiments.study import Study
from mlincomplete.formats.streams import FilePath
from mlincomplete.reporting.output import ReportOptions, render_report, write_report
from mlincomplete.reporting.paired_test import compare_results
from mlincomplete.workflows import download


def run_study(
    path: FilePath,
    output: FilePath = "results",
    *,
    quick: bool = False,
    data: FilePath | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    worker_timeout: float = DEFAULT_WORKER_TIMEOUT_SECONDS,
) -> runner.RunCounts:
    """Run the study file at `path`, as `mlinc experiment` does. Runs that `output` already holds are skipped."""
    return runner.run_study(_read_study(path, quick, data), Path(output), jobs, scheduler, worker_timeout)


def export_folds(
    path: FilePath, output: FilePath, *, quick: bool = False, data: FilePath | None = None, format: str = "csv"
) -> None:
    """Write the folds of the study file at `path` into the new directory `output`, for another program."""
    fold_export.export_folds(_read_study(path, quick, data), Path(output), format)


def import_scores(folds_directory: FilePath, output: FilePath = "results") -> None:
    """Store the scores that another program wrote for exported folds as runs in `output`."""
    score_import.import_scores(Path(folds_directory), Path(output))


def _read_study(path: FilePath, quick: bool, data: FilePath | None) -> Study:
    return read_study(os.fspath(path), quick, None if data is None else os.fspath(data))


def report(
    directory: FilePath, output: FilePath | None = None, *, format: str | None = None, **options: Any
) -> str | bytes | None:
    """Write the report on a results directory to `output`, or return it. `options` are those of ReportOptions."""
    for name in options.keys() & {"metrics", "sets", "methods", "against"}:
        options[name] = list_strings(options[name])
    if output is None:
        return render_report(Path(directory), format or "text", ReportOptions(**options))
    write_report(Path(directory), os.fspath(output), format, ReportOptions(**options))
    return None


def permutation_test(first: Any, second: Any, **options: Any) -> dict[str, Any]:
    """Return the JSON of `mlinc permutation-test`, with its options.

    first, second: Evaluations, files from `evaluate --json`, or with `results`, the names of two methods.
    """
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for name, result in ("first", first), ("second", second):
            paths.append(Path(directory, name) if isinstance(result, Evaluation) else result)
            if isinstance(result, Evaluation):
                paths[-1].write_bytes(serialise_evaluation(result, per_label=False))
        return compare_results(*paths, **options)


def fetch_datasets(names: Sequence[str], output: FilePath, base_url: str | None = None) -> list[Path]:
    """Download public data sets into the directory `output`, as `mlinc datasets fetch` does."""
    return download.fetch_datasets(list_strings(names), Path(output), base_url)
