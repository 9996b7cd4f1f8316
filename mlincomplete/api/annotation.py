"""Active learning: select cells to annotate, and merge the answers."""

import os
from collections.abc import Sequence
from typing import Any

from mlincomplete.active_learning.annotations import MergeOptions, merge_annotations
from mlincomplete.active_learning.suggestion import suggest_queries
from mlincomplete.api.inputs import InputData, list_strings, load_input, lock_output, reject_unused_options
from mlincomplete.api.models import resolve_learner
from mlincomplete.formats.csv.annotation_file import (
    Annotation,
    Queries,
    build_query_columns,
    parse_annotations,
    read_annotations,
)
from mlincomplete.formats.frames.series import is_frame
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.streams import FilePath
from mlincomplete.formats.table.cells import format_cell
from mlincomplete.formats.table.typed import TypedColumn, TypedTable
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.model.model import Model
from mlincomplete.workflows.annotation import write_queries
lazy from mlincomplete.formats.frames.table import FrameTable

_ANSWERS_SOURCE = "answers"


def suggest(
    data: Any,
    count: int,
    model: Any = DEFAULT_METHOD,
    *,
    by: str = "cells",
    show: Sequence[str] = (),
    output: FilePath | None = None,
    **options: Any,
) -> Any:
    """Return the `count` most informative unknown cells, or those of `count` rows, as `mlinc suggest` lists them.

    The result is a data frame if `data` is one, and otherwise a list of dicts. `row` counts from 1.
    output: a file to write them to as well.
    """
    source = load_query_input(data, model, options)
    learner = resolve_learner(model, options)
    queries = suggest_queries(source.dataset, learner, count, by, list_strings(show), options.get("seed", 0))
    return build_query_table(source, queries, output)


def load_query_input(data: Any, model: Any, options: dict[str, Any]) -> InputData:
    """The columns are typed without the model, as `merge` types them, so that the row hashes agree."""
    return load_input(data, options, model_labels=model.label_names if isinstance(model, Model) else None)


def build_query_table(source: InputData, queries: Queries, output: FilePath | None) -> Any:
    """Return a data frame if `source` is one, and otherwise a list of dicts. Write `output` unless it is None."""
    if output is not None:
        write_queries(source.dataset, queries, output)
    columns = build_query_columns(source.dataset, queries)
    if source.frame:
        return source.frame.build_frame(columns)
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


def merge(
    data: Any,
    answers: Any,
    *,
    overwrite: bool = False,
    follow_hashes: bool = False,
    output: FilePath | None = None,
    **options: Any,
) -> Any:
    """Return a copy of `data` in which the answered cells are observed.

    answers: the table of `suggest`, `audit` or `find_errors` with `answer` filled in, or the path of such a file.
    output: a file to write as well.
    """
    with lock_output(data, output):
        source = load_input(data, options)
        reject_unused_options(options, "merge")
        annotations, _, name = load_answers(answers, source.label_values)
        labels = merge_annotations(source.stored, annotations, MergeOptions(name, overwrite, follow_hashes))
        return source.build_output(output, source.stored.label_names, labels)


def load_answers(answers: Any, label_values: LabelValues) -> tuple[list[Annotation], int, str]:
    """Return the annotations, the number of blank answers, and the name of their source in messages."""
    if isinstance(answers, str | os.PathLike):
        return *read_annotations(answers, label_values=label_values), os.fspath(answers)
    annotations = _parse_answers(answers, label_values)
    return annotations, len(answers) - len(annotations), _ANSWERS_SOURCE


def _parse_answers(answers: Any, label_values: LabelValues) -> list[Annotation]:
    """Parse a data frame, or a sequence of dicts, like an annotation file."""
    if not len(answers):
        return []
    table: TypedTable
    if is_frame(answers):
        table = FrameTable(answers, source=_ANSWERS_SOURCE)
    else:
        header = list(dict.fromkeys(name for record in answers for name in record))
        columns = [TypedColumn.from_cells([format_cell(record.get(name)) for record in answers]) for name in header]
        table = TypedTable(_ANSWERS_SOURCE, header, columns)
    return [annotation for annotation in parse_annotations(table, label_values) if annotation is not None]
