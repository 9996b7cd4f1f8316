"""Write a study's folds as files, for programs in other languages. `score_import` reads their scores back.

folds.json                         the manifest: {"format": 1, "version": ..., "tasks": [FoldTask, ...]}
SET/PROTOCOL/fold-N/train.EXT      the masked training rows; under a two-phase protocol, then update.EXT
SET/PROTOCOL/fold-N/test.EXT       the test rows, with every label unknown
SET/PROTOCOL/truth.npz             the test labels and weights of each fold
"""

import re
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.experiments.plan import plan_study
from mlincomplete.experiments.protocol_folds import get_training_phases, make_protocol_folds, select_late_labels
from mlincomplete.experiments.records import RECORD_FIELDS, RunRecord
from mlincomplete.experiments.runs import Run, get_result_version
from mlincomplete.experiments.store import serialise_fields, write_json
from mlincomplete.experiments.study import Study
from mlincomplete.formats.writers import write_data
from mlincomplete.model.training import find_excluded_columns
from mlincomplete.numerics.arrays import UNKNOWN
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import format_count, log, suppress_logging
from mlincomplete.support.progress import track_progress

MANIFEST_NAME = "folds.json"
MANIFEST_FORMAT = 1
TRUTH_NAME = "truth.npz"
IMPORTED_SETTINGS = "imported scores"


@dataclass(frozen=True)
class FoldTask:
    """The folds of one data set under one protocol and rate. `record` is the template for each program's run."""

    directory: str
    fold_count: int
    label_names: tuple[str, ...]
    ignored_labels: tuple[str, ...]  # absent from the training files, so that they need no scores
    record: RunRecord


def get_fold_name(fold_index: int, fold_count: int) -> str:
    return f"fold-{fold_index + 1:0{len(str(fold_count))}}"


def export_folds(study: Study, directory: str | Path, extension: str = "csv") -> None:
    """Write every fold of `study`. `directory` must be new or empty, so that it holds no scores of other folds."""
    directory = Path(directory)
    if directory.exists() and any(directory.iterdir()):
        raise UsageError(f"{directory} is not empty, and may hold scores for other folds; export to a new directory")
    plan = plan_study(study)
    records = {(record.dataset_name, record.protocol, record.rate): record for record in plan.records}
    dataset_directories = _make_directory_names(dict.fromkeys(name for name, _, _ in records))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".folds-", dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "folds")
        tasks = []
        for record in track_progress(records.values(), "Folds", len(records)):
            data = plan.datasets[record.data_digest]
            protocol_name = re.sub("[:/]", "-", record.protocol) + ("" if record.rate is None else f"-{record.rate}")
            task_directory = f"{dataset_directories[record.dataset_name]}/{protocol_name}"
            _write_folds(plan.runs[record.key], data, staging_directory / task_directory, extension)
            template = replace(record, method="", settings=IMPORTED_SETTINGS, key=record.split_digest)
            is_late = select_late_labels(data, study.sampling) if record.protocol == "late-ignored" else ()
            tasks.append(
                {
                    "directory": task_directory,
                    "folds": study.sampling.fold_count,
                    "labels": data.label_names,
                    "ignored_labels": [*compress(data.label_names, is_late)],
                    "run": serialise_fields(template, RECORD_FIELDS),
                }
            )
        manifest = {"format": MANIFEST_FORMAT, "version": get_result_version(), "tasks": tasks}
        write_json(staging_directory / MANIFEST_NAME, manifest)
        directory.mkdir(exist_ok=True)
        for name in (*dataset_directories.values(), MANIFEST_NAME):  # the manifest marks a complete export
            (staging_directory / name).move_into(directory)
    log.info(
        "Wrote %s to %s. Beside each test.%s, write your program's scores as NAME.scores.csv.",
        format_count(len(tasks) * study.sampling.fold_count, "fold"),
        directory,
        extension,
    )


def _make_directory_names(names: Collection[str]) -> dict[str, str]:
    """Return a portable directory name for each data set, unique even on a case-insensitive file system."""
    directories = {name: re.sub(r"\W", "_", name)[:60] or "_" for name in names}
    if len({directory.casefold() for directory in directories.values()}) == len(directories):
        return directories
    return {name: f"{directory}-{index}" for index, (name, directory) in enumerate(directories.items(), 1)}


def _write_folds(run: Run, data: Dataset, directory: Path, extension: str) -> None:
    with suppress_logging():
        excluded_columns = find_excluded_columns(data, run.config.ignore, run.config.keep)
    truth = {}
    for fold_index, fold in enumerate(
        make_protocol_folds(data, run.protocol, run.rate, run.sampling, excluded_columns)
    ):
        fold_directory = directory / get_fold_name(fold_index, run.sampling.fold_count)
        fold_directory.mkdir(parents=True)
        parts = dict(zip(("train", "update"), get_training_phases(fold.training, run.protocol, run.sampling)))
        parts["test"] = fold.test.with_labels(np.full_like(fold.test.labels, UNKNOWN))
        for name, part in parts.items():
            with suppress_logging():
                write_data(_drop_columns(part, excluded_columns), fold_directory / f"{name}.{extension}")
        truth[f"labels_{fold_index}"] = fold.test.labels
        if fold.test.weights is not None:
            truth[f"weights_{fold_index}"] = fold.test.weights
    np.savez_compressed(directory / TRUTH_NAME, allow_pickle=False, **truth)


def _drop_columns(data: Dataset, names: Collection[str]) -> Dataset:
    indices = [index for index, column in enumerate(data.columns) if column.name not in names]
    return replace(
        data,
        columns=tuple(data.columns[index] for index in indices),
        features=data.features[:, indices],
        texts={name: cells for name, cells in data.texts.items() if name not in names},
    )
