"""`suggest` and `merge`, from file to file."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from mlincomplete.active_learning.annotations import MergeOptions, merge_annotations
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.formats.csv.annotation_file import Queries, read_annotations, write_query_file
from mlincomplete.formats.readers import DataSource, open_data, read_data
from mlincomplete.formats.streams import FilePath, get_input_name, is_stream
from mlincomplete.formats.writers import rewrite_data
from mlincomplete.numerics.arrays import UNKNOWN
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.locking import lock_in_place_update
from mlincomplete.support.logging import format_count, log, suppress_logging
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.active_learning.suggestion import suggest_queries
lazy from mlincomplete.model.config import TrainingConfig
lazy from mlincomplete.model.model import Model


def suggest_file(
    learner: Model | TrainingConfig,
    source: DataSource,
    output: FilePath,
    query_count: int,
    by: str,
    show: Sequence[str],
    seed: int,
) -> None:
    data = read_data(source, learner.label_names if isinstance(learner, Model) else None, own_labels=True)
    write_queries(data, suggest_queries(data, learner, query_count, by, show, seed), output)


def write_queries(data: Dataset, queries: Queries, output: FilePath) -> None:
    """Write the annotation file. An existing `output` is backed up if it has annotations that `data` lacks."""
    if not is_stream(output) and os.path.exists(output) and _has_unmerged_annotations(output, data):
        backup_paths = (f"{os.fspath(output)}.{number}.bak" for number in count(1))
        backup_path = next(name for name in backup_paths if not os.path.exists(name))
        shutil.copy(output, backup_path)
        log.warning("%s had answers that are not in %s; they are kept in %s.", output, data.source, backup_path)
    write_query_file(data, queries, output)
    rows_text = format_count(len(np.unique(queries.row_indices)), "row")
    log.info("Selected %s in %s.", format_count(len(queries.row_indices), "cell"), rows_text)


def _has_unmerged_annotations(path: FilePath, data: Dataset) -> bool:
    """A non-empty file that cannot be read or merged counts as unmerged, so that it is backed up."""
    try:
        with suppress_logging():
            return bool((merge_annotations(data, read_annotations(path)[0], MergeOptions()) != data.labels).any())
    except DataError:
        return os.path.getsize(path) > 0


def merge_file(
    source: DataSource,
    annotations_path: FilePath,
    output: FilePath,
    options: MergeOptions,
    encoding: str = "utf-8",
) -> None:
    """Write the file of `source` with the annotations applied, if all are valid. Everything else is preserved."""
    if os.fspath(source.path) == os.fspath(annotations_path) == "-":
        raise UsageError(
            f"the data and the answers cannot both come from standard input; "
            f"name a file with {format_parameter('data')}"
        )
    annotations, blank_count = read_annotations(annotations_path, encoding, source.label_values)
    if not annotations:
        log.warning("%s has no answers; write yes or no in its answer column.", get_input_name(annotations_path))
    with lock_in_place_update(source.path, output), open_data(source, replayable=True) as reader:
        data = reader.read()
        labels = merge_annotations(data, annotations, replace(options, source=get_input_name(annotations_path)))
        with rewrite_data(reader, output) as writer:
            writer.write_all_rows(labels)
    written_text = format_count(int(np.count_nonzero(labels != data.labels)), "new answer")
    known_fraction = np.count_nonzero(labels != UNKNOWN) / max(labels.size, 1)
    log.info(
        "Wrote %s and skipped %s; %.1f%% of the cells are known.",
        written_text,
        format_count(blank_count, "blank"),
        100 * known_fraction,
    )
