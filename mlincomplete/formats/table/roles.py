"""The role of each column of a table: label, tags, weight, score, provenance or feature."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from mlincomplete.dataset.dataset import ColumnKind
from mlincomplete.formats.data_source import DataSource
from mlincomplete.formats.extensions import split_extension
from mlincomplete.formats.label_patterns import match_labels
from mlincomplete.formats.label_values import DEFAULT_LABEL_VALUES
from mlincomplete.formats.label_xml import LabelTree, read_label_xml
from mlincomplete.formats.table.base import Table
from mlincomplete.formats.table.header import HeaderPredicate, make_header_predicate
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.formats.table.provenance import (
    IMPUTED_COLUMN,
    INFERRED_COLUMN,
    SCORE_PREFIX,
    UNLISTED_COLUMN,
    WEIGHT_COLUMN,
)
from mlincomplete.formats.text.normalisation import normalise_text
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_list, log
from mlincomplete.support.parameters import format_parameter


@dataclass(frozen=True)
class LabelSource:
    """Where label names come from: patterns, a tag column or an XML file, which may accompany a tag column.

    model_labels: a model's labels, which the table may lack.
    uses_scored_columns: whether a column with a `score:` column is a label.
    """

    name: str
    specs: Sequence[str] = ()
    tree: LabelTree | None = None
    tags: str | None = None
    model_labels: Sequence[str] = ()
    uses_scored_columns: bool = False

    def make_header_predicate(self) -> HeaderPredicate | None:
        if self.tags is not None:
            return make_header_predicate(self.tags)
        if self.tree:
            return make_header_predicate(*self.tree.names)
        if not self.specs or (len(self.specs) == 1 and self.specs[0].isdecimal()):
            return make_header_predicate(IMPUTED_COLUMN)
        return lambda fields: sum(map(bool, fields)) > 1 and bool(_match_columns(self.specs, fields))


@dataclass(frozen=True)
class ColumnRoles:
    """Column indices by role. `kinds` holds the feature kinds that the user specified, and `scores` is by label."""

    names: list[str]
    features: list[int]
    labels: list[int]
    kinds: dict[int, ColumnKind]
    scores: dict[str, int]
    tags: int | None
    weight: int | None
    imputed: int | None
    unlisted: int | None
    inferred: int | None


def resolve_label_source(source: DataSource, model_labels: Sequence[str] | None, own_labels: bool) -> LabelSource:
    """The arguments are those of `open_data`."""
    options = source.table_options
    xml = source.xml
    specs = source.label_specs
    if specs and (xml is not None or options.tags is not None):
        raise UsageError(
            f"{format_parameter('labels')} and {format_parameter('tags' if xml is None else 'xml')} "
            f"both name the labels; pass one of them"
        )
    if options.tags is None and (options.unlisted or options.tag_separator is not None):
        raise UsageError(
            f"{format_parameter('unlisted')} and {format_parameter('tag_separator')} "
            f"apply to a tag column; name it with {format_parameter('tags')}"
        )
    if options.tag_separator == "":
        raise UsageError(f"{format_parameter('tag_separator')} is empty; give the text between two tags")
    is_implicit = xml is None and not specs and options.tags is None
    uses_own_labels = is_implicit and (model_labels is None or own_labels)
    stem, extension = split_extension(source.path)
    if uses_own_labels and extension and os.path.isfile(f"{stem}.xml"):
        xml = f"{stem}.xml"
    model_labels = model_labels or ()
    if xml is not None:
        return LabelSource(os.fspath(xml), (), read_label_xml(xml), options.tags, model_labels)
    if is_implicit:
        name = "the model" if model_labels else f"its {SCORE_PREFIX} columns"
    else:
        name = format_parameter("labels" if specs else "tags")
    return LabelSource(name, specs, None, options.tags, model_labels, uses_own_labels)


def assign_column_roles(table: Table, first_row: list[str], source: LabelSource, options: TableOptions) -> ColumnRoles:
    names = list(table.header)
    if not names[0] and first_row[0].strip() and table.names.find_index("index") is None:
        names[0] = "index"  # as pandas and R write their row numbers
    tags = None if source.tags is None else table.get_column_index(source.tags)
    weight = (
        table.names.find_index(WEIGHT_COLUMN) if options.weights is None else table.get_column_index(options.weights)
    )
    imputed, unlisted, inferred = map(table.names.find_index, (IMPUTED_COLUMN, UNLISTED_COLUMN, INFERRED_COLUMN))
    scores = _find_score_columns(table, source, imputed)
    reserved = {tags, weight, imputed, unlisted, inferred, *scores.values(), *table.ignored_indices}
    unassigned = {name: index for index, name in enumerate(names) if name and index not in reserved}
    labels = [] if tags is not None else _find_label_columns(table, source, unassigned, scores, names)
    if len(set(labels).intersection(unassigned.values())) < len(labels):
        raise DataError(f"{source.name} assigns two roles to a column of {table.source}; name each column once")
    candidates = set(unassigned.values()).difference(labels)
    kinds: dict[int, ColumnKind] = {table.get_column_index(name): "string" for name in options.text}
    kinds |= {table.get_column_index(name): "nominal" for name in options.nominal}
    if non_features := [names[index] for index in set(kinds) - candidates]:
        raise UsageError(
            f"{format_parameter('text')} and {format_parameter('nominal')} apply only to features, "
            f"not to {format_list(non_features)}"
        )
    opaque = sorted(candidates & table.opaque_indices - set(kinds))
    if opaque_names := [names[index] for index in opaque]:
        log.warning("Not features, because they hold lists, records or bytes: %s.", format_list(opaque_names))
    _check_uncalculated_columns(table, candidates - set(kinds))
    features = sorted(candidates.difference(opaque, table.uncalculated_indices))
    return ColumnRoles(names, features, sorted(labels), kinds, scores, tags, weight, imputed, unlisted, inferred)


def _check_uncalculated_columns(table: Table, optional_indices: set[int]) -> None:
    """A formula without a result is not a missing value. Its column is excluded if it is optional and has no value."""
    if not (indices := sorted(table.uncalculated_indices)):
        return
    hint = "open the workbook in a spreadsheet program and save it"
    for index, cells in zip(indices, table.read_cells(indices)):
        if index not in optional_indices or any(cell is not None and cell != "" for cell in cells):
            raise DataError(
                f"{table.source}: column {table.header[index]!r} has formulas that were never calculated; {hint}"
            )
    names = format_list([table.header[index] for index in indices])
    log.warning("Not features, because their formulas were never calculated: %s; to use them, %s.", names, hint)


def _find_score_columns(table: Table, source: LabelSource, imputed_index: int | None) -> dict[str, int]:
    """A `score:NAME` column is a model's output if NAME can be a label, or if it adjoins the provenance column."""
    adjoining_start = end = imputed_index or 0
    while adjoining_start and table.header[adjoining_start - 1].startswith(SCORE_PREFIX):
        adjoining_start -= 1
    model_labels = set(source.model_labels)
    return {
        name: index
        for index, heading in enumerate(table.header)
        if (name := heading.removeprefix(SCORE_PREFIX)) != heading
        and (
            source.tags is not None
            or name in model_labels
            or table.names.find_index(name) is not None
            or adjoining_start <= index < end
        )
    }


def _find_label_columns(
    table: Table, source: LabelSource, unassigned: dict[str, int], scores: dict[str, int], names: list[str]
) -> list[int]:
    """Return the label columns. In `names`, respell them as the XML or the model does."""
    model_columns = {name: index for name in source.model_labels if (index := table.names.find_index(name)) is not None}
    columns = {}
    if source.tree:
        absent_names = set(source.model_labels).difference(model_columns)
        columns = {name: table.get_column_index(name) for name in source.tree.names if name not in absent_names}
    elif source.specs:
        columns = {name: unassigned[name] for name in _match_specs(table, source, list(unassigned))}
    elif source.uses_scored_columns:
        columns = {name: unassigned[name] for name in scores if name in unassigned}
    if not columns and not source.model_labels:
        raise DataError(
            f"{table.source} does not say which columns are labels; "
            f"pass {format_parameter('labels', 'NAMES')} or {format_parameter('tags', 'COLUMN')}. "
            f"It has {format_list(list(unassigned), 12)}"
        )
    for name, index in (*columns.items(), *model_columns.items()):
        names[index] = name
    return [*columns.values(), *set(model_columns.values()).difference(columns.values())]


def _match_specs(table: Table, source: LabelSource, column_names: list[str]) -> list[str]:
    specs = source.specs
    names = _match_columns(specs, column_names) or match_labels(specs, column_names, table.source, source.model_labels)
    if specs[0].isdecimal() and all(DEFAULT_LABEL_VALUES.parse_state(name) is not None for name in names):
        raise DataError(f"the last columns of {table.source} are named {format_list(names)}; add a row of column names")
    return names


def _match_columns(specs: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the `names` that `specs` match exactly, or else case-insensitively; empty if neither matches."""
    for normalise in (str, normalise_text):
        normalised_names = list(map(normalise, names))
        try:
            matches = set(match_labels(list(map(normalise, specs)), normalised_names, ""))
        except DataError:
            continue
        return [name for name, normalised_name in zip(names, normalised_names) if normalised_name in matches]
    return []
