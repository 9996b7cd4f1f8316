"""Validate annotations and merge them into a dataset's labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.formats.csv.annotation_file import LABEL_KEY_PREFIX, Annotation, format_row_hashes
from mlincomplete.formats.csv.fields import format_excerpt
from mlincomplete.formats.csv.retyping import is_retypable, parse_typed_value
from mlincomplete.formats.table.header import NameIndex
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter

_MAX_LISTED_ROWS = 10  # per message

type AnnotationsByCell = dict[tuple[int, int], Annotation]  # keyed by (row index, label index)


@dataclass(frozen=True)
class MergeOptions:
    """Validation options. `source` names the annotation file in messages.

    overwrite: apply annotations even if they contradict a known cell or a row hash.
    follow_hashes: if the hash is not that of the stated row, use the row that has it.
    """

    source: str = "the annotation file"
    overwrite: bool = False
    follow_hashes: bool = False


def merge_annotations(data: Dataset, annotations: Sequence[Annotation], options: MergeOptions) -> Array:
    """Return the observed labels with `annotations` applied, int8 (row_count, label_count).

    An imputed cell counts as unknown, so an answer replaces it without `overwrite`. So does a correction: an answer
    whose line shows the cell's observed value.
    """
    cells = _index_annotations(data, _resolve_rows(data, annotations, options), options.source)
    labels = data.labels.copy()
    for cell, annotation in cells.items():
        labels[cell] = annotation.state
    if conflicts := _find_conflicts(data, labels, cells):
        suffix = f" and {len(conflicts) - _MAX_LISTED_ROWS} more" if len(conflicts) > _MAX_LISTED_ROWS else ""
        listed_conflicts = "; ".join(conflicts[:_MAX_LISTED_ROWS])
        problem = f"{options.source} contradicts known cells of {data.source}: {listed_conflicts}{suffix}"
        _raise_unless_overwrite(
            problem, f"correct the answers, or pass {format_parameter('overwrite')} to apply them", options
        )
    return labels


def locate_annotations(data: Dataset, annotations: Sequence[Annotation], source: str, hint: str) -> AnnotationsByCell:
    """Return the annotations by cell. `hint` is the advice in the error for a row hash that does not match."""
    if problem := _describe_hash_mismatches(data, _compute_hashes(data, annotations), annotations, source):
        raise DataError(f"{problem}; {hint}")
    return _index_annotations(data, annotations, source)


def _compute_hashes(data: Dataset, annotations: Sequence[Annotation]) -> list[str]:
    return format_row_hashes(data) if any(annotation.row_hash for annotation in annotations) else []


def _describe_hash_mismatches(data: Dataset, hashes: list[str], annotations: Sequence[Annotation], source: str) -> str:
    """Return "" if every row hash matches."""
    rows = sorted(
        {
            annotation.row
            for annotation in annotations
            if annotation.row_hash and hashes[annotation.row - 1 : annotation.row] != [annotation.row_hash]
        }
    )
    if not rows:
        return ""
    return (
        f"the hashes in {source} do not match {data.source} at {'row' if len(rows) == 1 else 'rows'} "
        f"{format_list(rows, _MAX_LISTED_ROWS)}, so the data was re-sorted or edited since that file was written"
    )


def _raise_unless_overwrite(problem: str, hint: str, options: MergeOptions) -> None:
    if not options.overwrite:
        raise DataError(f"{problem}. Nothing was written; {hint}")
    log.warning("%s. The answers were applied regardless.", problem)


def _resolve_rows(data: Dataset, annotations: Sequence[Annotation], options: MergeOptions) -> Sequence[Annotation]:
    hashes = _compute_hashes(data, annotations)
    if options.follow_hashes:
        unique_row_by_hash: dict[str, int] = {}
        for row, row_hash in enumerate(hashes, 1):
            unique_row_by_hash[row_hash] = 0 if row_hash in unique_row_by_hash else row
        annotations = [
            replace(annotation, row=unique_row_by_hash.get(annotation.row_hash) or annotation.row)
            for annotation in annotations
        ]
    if problem := _describe_hash_mismatches(data, hashes, annotations, options.source):
        follow_hint = (
            "" if options.follow_hashes else f"pass {format_parameter('follow_hashes')} to find rows that moved, "
        )
        _raise_unless_overwrite(
            problem,
            f"{follow_hint}merge into the file that the questions came from, "
            f"or pass {format_parameter('overwrite')} to use the row numbers",
            options,
        )
    return annotations


class _LabelResolver:
    """Finds the label of an annotation whose name a spreadsheet program may have converted, as `1.10` to `1.1`."""

    def __init__(self, label_names: Sequence[str]) -> None:
        self._label_names = label_names
        self._names = NameIndex(label_names)
        self._indices_by_value: dict[Decimal | None, list[int]] = {}
        for index, name in enumerate(label_names):
            if (value := parse_typed_value(name)) is not None:
                self._indices_by_value.setdefault(value, []).append(index)
        self._warned_names: set[str] = set()

    def find_index(self, annotation: Annotation, location: str) -> int | None:
        text = annotation.label
        index = self._names.find_index(text)
        if index is None and text.startswith(LABEL_KEY_PREFIX):
            return self._names.find_index(text.removeprefix(LABEL_KEY_PREFIX))
        equal_indices = self._indices_by_value.get(parse_typed_value(text), [])
        queried_index = self._names.find_index(annotation.queried_label) if annotation.queried_label else None
        if queried_index is not None and (
            queried_index in (index, *equal_indices)
            or (index is None and not equal_indices and is_retypable(text) and is_retypable(annotation.queried_label))
        ):
            return queried_index
        if index is None and len(equal_indices) == 1:
            return equal_indices[0]
        # No conversion yields leading zeros or two decimal places that end in zero.
        if len(equal_indices) > 1 and (index is None or not re.match(r"0[0-9]|.*\..+0\Z", text)):
            self._report_ambiguity(annotation, equal_indices, location, is_error=index is None)
        return index

    def _report_ambiguity(self, annotation: Annotation, indices: list[int], location: str, is_error: bool) -> None:
        names = [self._label_names[index] for index in indices]
        message = (
            f"{location}: a spreadsheet may have converted any of {format_list(names)} to {annotation.label!r}; "
            f"write the label as in {LABEL_KEY_PREFIX}{names[-1]}"
        )
        if is_error or annotation.row_hash:  # a file without hashes was typed rather than exported
            raise DataError(message)
        if annotation.label not in self._warned_names:
            self._warned_names.add(annotation.label)
            log.warning("%s, unless it is %r.", message, annotation.label)


def _index_annotations(data: Dataset, annotations: Sequence[Annotation], source: str) -> AnnotationsByCell:
    resolver = _LabelResolver(data.label_names)
    cells: AnnotationsByCell = {}
    for annotation in annotations:
        location = f"{source}, line {annotation.line}"
        label = resolver.find_index(annotation, location)
        if label is None:
            label_list = format_list(data.label_names)
            raise DataError(
                f"{location}: {data.source} has no label {format_excerpt(annotation.label)}; it has {label_list}"
            )
        if not 1 <= annotation.row <= len(data):
            rows_text = format_count(len(data), "row")
            raise DataError(
                f"{location}: there is no row {annotation.row}; {data.source} has {rows_text}, counted from 1"
            )
        first = cells.setdefault((annotation.row - 1, label), annotation)
        if first.state != annotation.state:
            raise DataError(
                f"{location}: row {annotation.row}, label {annotation.label!r} "
                f"has the opposite answer on line {first.line}; "
                "keep one of them"
            )
    return cells


def _find_conflicts(data: Dataset, merged: Array, cells: AnnotationsByCell) -> list[str]:
    names = data.label_names
    conflicts = [
        f"row {row + 1}, {names[label]!r} is {data.labels[row, label]}"
        for (row, label), annotation in cells.items()
        if data.labels[row, label] not in (UNKNOWN, annotation.state, annotation.recorded_state)
    ]
    for child, parent in Hierarchy(names, data.parents).edges:
        orphans = ((merged[:, child] == POSITIVE) & (merged[:, parent] == NEGATIVE)).nonzero()[0].tolist()
        conflicts += [
            f"row {row + 1} would have {names[child]!r} without its parent {names[parent]!r}"
            for row in orphans
            if (row, child) in cells or (row, parent) in cells
        ]
    return conflicts
