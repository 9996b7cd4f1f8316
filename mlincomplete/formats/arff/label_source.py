"""Selection of the label columns. They always come from an explicit source, never from attribute types."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.arff import meka
from mlincomplete.formats.arff.header_parser import ArffDeclarations
from mlincomplete.formats.label_patterns import match_labels
from mlincomplete.formats.label_values import LabelValues, format_value_hint
from mlincomplete.formats.label_xml import LabelTree, find_sidecar_xml, read_label_xml
from mlincomplete.formats.streams import FilePath, get_input_name
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter


@dataclass(frozen=True)
class _NamedLabelSource:
    """Labels, and the name that messages use for their source."""

    name: str
    labels: LabelTree


def find_labels(
    declarations: ArffDeclarations,
    path: FilePath,
    xml: FilePath | None,
    label_specs: Sequence[str],
    model_labels: Sequence[str] | None,
    include_file_labels: bool,
    label_values: LabelValues,
) -> LabelTree:
    """Return the file's labels in attribute order. The arguments are those of `open_arff`."""
    file_name = get_input_name(path)
    column_names = [column.name for column in declarations.attributes]
    xml_parameter = format_parameter("xml")
    labels_parameter = format_parameter("labels")
    if xml is not None and label_specs:
        raise UsageError(f"{xml_parameter} and {labels_parameter} both name the labels; pass one of them")
    if xml is not None:
        source = _NamedLabelSource(os.fspath(xml), read_label_xml(xml))
    elif label_specs:
        source = _NamedLabelSource(
            labels_parameter, LabelTree(tuple(match_labels(label_specs, column_names, file_name, model_labels or ())))
        )
    elif model_labels is not None:
        source = _build_model_source(declarations, path, model_labels, include_file_labels, label_values)
    elif file_source := _find_explicit_source(declarations, path) or _find_meka_source(declarations, file_name):
        source = file_source
    else:
        raise DataError(
            f"{file_name} does not say which columns are labels; "
            f"pass {format_parameter('xml', 'FILE')} or {format_parameter('labels', 'NAMES')}"
        )
    available_names = {*column_names, *(model_labels or ())}
    if missing_names := [name for name in source.labels.names if name not in available_names]:
        raise DataError(
            f"{source.name} names {format_list(missing_names)}, but {file_name} has no such column; "
            f"correct the name, or name the labels with {xml_parameter} or {labels_parameter}"
        )
    label_names = set(source.labels.names)
    for column in declarations.attributes:
        if column.name in label_names and column.kind != "numeric" and not _is_binary(column, label_values):
            description = (
                f"the values {format_list(column.values)}" if column.kind == "nominal" else f"the type {column.kind}"
            )
            raise DataError(
                f"{file_name}: the label {column.name!r} (named by {source.name}) has {description}; "
                f"declare it {{0,1}} and {format_value_hint()}"
            )
    labels = source.labels.select_labels(name for name in column_names if name in label_names)
    if labels.names:
        log.info("%s: %s, named by %s.", file_name, format_count(len(labels.names), "label"), source.name)
    return labels


def _is_binary(column: Column, label_values: LabelValues) -> bool:
    return bool(column.values) and all(label_values.parse_state(value) is not None for value in column.values)


def _find_explicit_source(declarations: ArffDeclarations, path: FilePath) -> _NamedLabelSource | None:
    """Return the labels of the sidecar XML, falling back to the header comment."""
    if declarations.class_hierarchy:
        return _NamedLabelSource("the hierarchical attribute", declarations.class_hierarchy.labels)
    metadata = declarations.metadata
    if not (sidecar_path := find_sidecar_xml(path)):
        return _NamedLabelSource("the header comment", metadata.labels) if metadata else None
    labels = read_label_xml(sidecar_path)
    if metadata and (difference := labels.describe_difference(metadata.labels)):
        raise DataError(
            f"{sidecar_path} and the header comment of {get_input_name(path)} disagree: {difference}; "
            f"pass {format_parameter('xml', sidecar_path)} if the XML is correct, or delete it"
        )
    return _NamedLabelSource(sidecar_path, labels)


def _get_meka_columns(declarations: ArffDeclarations) -> Sequence[Column]:
    label_count = meka.parse_label_count(declarations.relation) or 0
    return declarations.attributes[:label_count] if label_count >= 0 else declarations.attributes[label_count:]


def _find_meka_source(declarations: ArffDeclarations, file_name: str) -> _NamedLabelSource | None:
    if not (label_count := meka.parse_label_count(declarations.relation)):
        return None
    if abs(label_count) > len(declarations.attributes):
        raise DataError(
            f"{file_name} has -C {label_count} but {format_count(len(declarations.attributes), 'column')}; correct it"
        )
    names = tuple(column.name for column in _get_meka_columns(declarations))
    hint = f"name the labels with {format_parameter('xml', 'FILE')} or {format_parameter('labels', 'NAMES')}"
    if meka.has_repeated_option(declarations.relation):
        raise DataError(
            f"{file_name} has -C more than once in its relation name, so it was joined from other files "
            f"and -C {label_count}, which selects {format_list(names, 3)}, may be stale; {hint}"
        )
    if meka.has_later_column_filter(declarations.relation):
        binary_names = tuple(column.name for column in declarations.attributes if len(column.values) in (1, 2))
        if names != binary_names:
            raise DataError(
                f"{file_name}: a Weka filter changed the columns after -C was set, "
                f"so -C {label_count}, which selects {format_list(names, 3)}, may be stale; {hint}"
            )
    return _NamedLabelSource(f"-C {label_count} in the relation name ({format_list(names, 3)})", LabelTree(names))


def _build_model_source(
    declarations: ArffDeclarations,
    path: FilePath,
    model_labels: Sequence[str],
    include_file_labels: bool,
    label_values: LabelValues,
) -> _NamedLabelSource:
    model_source = _NamedLabelSource(
        "the model",
        LabelTree(tuple(model_labels), declarations.metadata.labels.parents if declarations.metadata else {}),
    )
    if not (include_file_labels or declarations.class_hierarchy):
        return model_source
    file_source = _find_explicit_source(declarations, path)
    if not file_source and not meka.has_repeated_option(declarations.relation):
        # A -C option is often stale, so it is used only if it is consistent with the model.
        columns = _get_meka_columns(declarations)
        present_names = set(model_labels).intersection(column.name for column in declarations.attributes)
        are_binary = all(_is_binary(column, label_values) for column in columns)
        if are_binary and present_names <= {column.name for column in columns}:
            file_source = _find_meka_source(declarations, get_input_name(path))
    if not file_source:
        return model_source
    name = (
        model_source.name
        if set(file_source.labels.names) <= set(model_labels)
        else f"the model with {file_source.name}"
    )
    return _NamedLabelSource(name, LabelTree((*model_labels, *file_source.labels.names), file_source.labels.parents))
