"""`audit`, `find-errors` and `explain`, from files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.annotation_file import read_annotations
from mlincomplete.formats.readers import DataSource, read_data
from mlincomplete.formats.streams import FilePath, get_input_name
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.model import Model
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.active_learning.audit import report_audit, sample_audit_cells
lazy from mlincomplete.active_learning.label_errors import find_label_errors
lazy from mlincomplete.model.explanation_report import explain_label
lazy from mlincomplete.workflows.annotation import write_queries


def sample_audit_file(
    learner: Model | TrainingConfig, source: DataSource, output: FilePath, count: int, show: Sequence[str], seed: int
) -> None:
    data = _read_for_learner(source, learner)
    write_queries(data, sample_audit_cells(data, learner, count, show, seed), output)


def report_audit_file(source: DataSource, answers_path: FilePath, encoding: str = "utf-8") -> dict[str, Any]:
    _reject_two_standard_inputs(source, answers_path, "answers")
    annotations, blank_count = read_annotations(answers_path, encoding, source.label_values)
    return report_audit(read_data(source), annotations, blank_count, get_input_name(answers_path))


def find_errors_in_file(
    learner: Model | TrainingConfig, source: DataSource, output: FilePath, count: int, show: Sequence[str], seed: int
) -> dict[str, Any]:
    """Write the suspect cells, and return the summary."""
    data = _read_for_learner(source, learner)
    errors = find_label_errors(data, learner, count, show, seed)
    write_queries(data, errors.queries, output)
    return errors.summary


def explain_file(
    learner: Model | TrainingConfig,
    source: DataSource,
    label: str,
    row: int | None,
    count: int,
    reference_path: FilePath | None = None,
) -> dict[str, Any]:
    """The file at `reference_path` is read with the options of `source`."""
    if reference_path is None:
        return explain_label(_read_for_learner(source, learner), learner, label, row, count)
    _reject_two_standard_inputs(source, reference_path, "reference")
    reference = _read_for_learner(replace(source, path=reference_path), learner)
    data = read_data(source, (learner if isinstance(learner, Model) else reference).label_names)
    return explain_label(data, learner, label, row, count, reference)


def _read_for_learner(source: DataSource, learner: Model | TrainingConfig) -> Dataset:
    return read_data(source, learner.label_names if isinstance(learner, Model) else None, own_labels=True)


def _reject_two_standard_inputs(source: DataSource, path: FilePath, parameter: str) -> None:
    if os.fspath(source.path) == os.fspath(path) == "-":
        raise UsageError(
            f"{format_parameter('data')} and {format_parameter(parameter)} cannot both be standard input; name a file"
        )
