"""Store other programs' scores for exported folds as runs of a results directory."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.evaluation.metrics import compute_metrics
from mlincomplete.evaluation.row_matching import build_key_dataset, match_rows
from mlincomplete.experiments.fold_export import MANIFEST_FORMAT, MANIFEST_NAME, TRUTH_NAME, FoldTask, get_fold_name
from mlincomplete.experiments.protocol_folds import align_prediction
from mlincomplete.experiments.protocols import MAX_FOLDS
from mlincomplete.experiments.records import RECORD_FIELDS, RunRecord, RunResult, compute_digest
from mlincomplete.experiments.runs import get_result_version, summarise_folds
from mlincomplete.experiments.store import Grid, ResultStore, deserialise_fields, read_json
from mlincomplete.formats.predictions.reading import read_predictions
from mlincomplete.model.model import Prediction
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import escape_control_characters, format_count, format_list, log
from mlincomplete.support.parameters import format_parameter

SCORES_INFIX = ".scores."
_EXPORT_HINT = "export the folds again"

type FoldTruth = tuple[Array, Array | None]  # int8 (row_count, label_count) labels, and (row_count,) weights


def import_scores(folds_directory: str | Path, results_directory: str | Path) -> list[RunRecord]:
    """Store a run for each NAME with a `NAME.scores.*` file in every fold of a task. On error, store nothing."""
    manifest_path = Path(folds_directory, MANIFEST_NAME)
    if not manifest_path.is_file():
        raise DataError(f"{manifest_path} does not exist; name a directory from {format_parameter('export_folds')}")
    results = {}
    for task in read_json(manifest_path, _parse_manifest, _EXPORT_HINT):
        task_directory = Path(folds_directory, task.directory)
        for name, paths in _find_score_files(task_directory, task.fold_count).items():
            truths = _read_truth(task_directory / TRUTH_NAME, task)
            result = summarise_folds(
                [
                    compute_metrics(labels, *_read_scores(path, task, labels), weights)
                    for path, (labels, weights) in zip(paths, truths)
                ]
            )
            key = compute_digest([task.record.split_digest, task.record.protocol, task.record.rate, result.metrics])
            results[replace(task.record, method=escape_control_characters(name), key=key)] = result
    if not results:
        raise DataError(f"{folds_directory} has no scores; write NAME.scores.csv beside each test file")
    _store_results(results, results_directory)
    return [*results]


def _store_results(results: Mapping[RunRecord, RunResult], directory: str | Path) -> None:
    store = ResultStore.create(directory)
    for record, result in results.items():
        store.save_result(record.key, result)
    store.add_grid(Grid([*results], get_result_version()))
    names = list(dict.fromkeys(record.method for record in results))
    log.info("Imported %s of %s.", format_count(len(results), "run"), format_list(names))


def _parse_manifest(stored: Any) -> list[FoldTask]:
    if (stored["format"], stored["version"]) != (MANIFEST_FORMAT, get_result_version()):
        raise DataError(
            f"the folds are from mlincomplete {str(stored['version'])[:40]!r}, not {get_result_version()!r}, "
            f"so their scores would not be comparable with new runs; {_EXPORT_HINT}"
        )
    tasks = []
    for task in stored["tasks"]:
        if task["folds"] not in range(1, MAX_FOLDS + 1) or not re.fullmatch(r"[\w-]+/\w[\w.-]*", task["directory"]):
            raise ValueError("'folds' or 'directory' is invalid")
        record = RunRecord(**deserialise_fields(task["run"], RECORD_FIELDS))
        label_names, ignored_labels = (tuple(map(str, task[key])) for key in ("labels", "ignored_labels"))
        tasks.append(FoldTask(task["directory"], int(task["folds"]), label_names, ignored_labels, record))
    return tasks


def _find_score_files(task_directory: Path, fold_count: int) -> dict[str, list[Path]]:
    """Return each program's file in each fold, by the program's name."""
    fold_directories = [task_directory / get_fold_name(index, fold_count) for index in range(fold_count)]
    paths: dict[str, dict[Path, Path]] = {}  # by name, then by fold directory
    for fold_directory in fold_directories:
        for path in sorted(fold_directory.glob(f"[!.~]*{SCORES_INFIX}*")):  # skips hidden files and lock files
            name = path.name.rpartition(SCORES_INFIX)[0]
            if (other_path := paths.setdefault(name, {}).setdefault(fold_directory, path)) != path:
                raise DataError(f"{other_path} and {path} both hold scores of {name}; remove one")
    for name, program_paths in paths.items():
        if missing := [directory for directory in fold_directories if directory not in program_paths]:
            raise DataError(f"{missing[0]} has no {name}.scores.csv; a run needs all {fold_count} folds")
    return {name: [*program_paths.values()] for name, program_paths in paths.items()}


def _read_truth(path: Path, task: FoldTask) -> list[FoldTruth]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            truths = [(arrays[f"labels_{index}"], arrays.get(f"weights_{index}")) for index in range(task.fold_count)]
        if any(labels.shape[1:] != (len(task.label_names),) for labels, _ in truths):
            raise ValueError("its label count differs from the manifest's")
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged ({type(error).__name__}); {_EXPORT_HINT}") from None
    return truths


def _read_scores(path: Path, task: FoldTask, labels: Array) -> tuple[Array, Array]:
    """Return the predicted labels and the scores, (row_count, label_count). Labels are matched by name."""
    row_count = len(labels)
    saved = read_predictions(str(path), lambda: task.label_names)
    if saved.scores is None:
        raise DataError(f"{path} has labels but no scores; write a column of probabilities for each label")
    if len(saved.scores) != row_count:
        raise DataError(
            f"{path} has {format_count(len(saved.scores), 'row')}; expected {row_count}, as in the test file"
        )
    present_labels = {*saved.label_names, *task.ignored_labels}
    if missing := [name for name in task.label_names if name not in present_labels]:
        raise DataError(f"{path} has no scores for {format_list(missing)}; name its columns after the labels")
    predicted = saved.scores >= 0.5 if saved.predicted is None else saved.predicted
    truth = Dataset((), np.empty((row_count, 0)), task.label_names, labels, source="the test file")
    keys = replace(build_key_dataset(saved.extra_columns, truth), source=str(path))
    matches = match_rows(keys, saved.scores, saved.label_names, truth)
    rows = slice(None) if matches is None else matches
    return align_prediction(Prediction(saved.label_names, saved.scores[rows], predicted[rows]), task.label_names)
