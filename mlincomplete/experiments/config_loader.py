"""Read a study from a TOML file. docs/studies.md lists the keys."""

import os
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

from mlincomplete.dataset.catalogue import GENERATED_SETS
from mlincomplete.experiments.protocol_folds import Sampling
from mlincomplete.experiments.protocols import MAX_FOLDS, normalise_protocol
from mlincomplete.experiments.study import RUN_OPTIONS, DatasetConfig, MethodConfig, Options, Study
from mlincomplete.experiments.toml_tables import TomlTable, read_toml
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.readers import DataSource
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.methods.options import validate_option
from mlincomplete.methods.registry import METHODS, get_all_options, is_external_method
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter

SAMPLING_KEYS = {  # key: (field of Sampling, type, minimum, maximum)
    "folds": ("fold_count", int, 1, MAX_FOLDS),
    "seed": ("seed", int, 0, 2**32 - 1),
    "test_rate": ("test_rate", float, 0, 1),
    "late_labels": ("late_label_count", int, 1, 1_000_000),
}
GRID_KEYS = ("data", "sets", "methods", "protocols", "remove_rates", "options", *SAMPLING_KEYS)
GENERATOR_KEYS = {"rows": int, "features": int, "labels": int, "unknown_rate": float, "density": float}
DATASET_KEYS = ("ignore", "keep", "options")
TABLE_KEYS = {option.name: isinstance(option.default, tuple) for option in fields(TableOptions)}  # key: is a list
LABEL_VALUE_KEYS = ("positive_value", "negative_value", "unknown_value")
FILE_KEYS = ("data", "arff", "xml", "labels", "optional", "trust_imputed", *TABLE_KEYS, *LABEL_VALUE_KEYS)
METHOD_OPTIONS = get_all_options()
OPTION_KEYS = (*METHOD_OPTIONS, *RUN_OPTIONS)


def read_study(path: str, quick: bool = False, data_directory: str | None = None) -> Study:
    """With `quick`, the keys of the [quick] table override the others. `data_directory` overrides `data`."""
    root = read_toml(path).validate_keys((*GRID_KEYS, "include", "quick"))
    layers = [root]
    if included := root.get_value("include", str):
        layers.insert(0, read_toml(_resolve_path(root, included)).validate_keys(GRID_KEYS))
    if quick:
        if "quick" not in root.values:
            raise UsageError(f"{path} has no [quick] table; add one or drop {format_parameter('quick')}")
        layers.append(root.get_table("quick").validate_keys(GRID_KEYS))
    source_tables = dict.fromkeys(GRID_KEYS, root) | {key: layer for layer in layers for key in layer.values}

    study = Study(
        protocols=_read_protocols(source_tables["protocols"]) or Study.protocols,
        rates=_read_rates(source_tables["remove_rates"]),
        sampling=Sampling(
            **{
                field_name: _read_number(source_tables[key], key)
                for key, (field_name, *_) in SAMPLING_KEYS.items()
                if key in source_tables[key].values
            }
        ),
        options=_read_options(source_tables["options"].get_table("options").validate_keys(OPTION_KEYS)),
    )
    methods = _read_methods(source_tables["methods"], study.protocols) or study.methods
    base_directory = (
        _resolve_path(source_tables["data"], source_tables["data"].get_value("data", str, ""))
        if data_directory is None
        else data_directory
    )
    datasets = {
        name: _read_dataset_config(table, base_directory, methods)
        for name, table in source_tables["sets"].get_table("sets").get_tables().items()
    }
    study = replace(study, methods=methods, datasets=datasets)
    _validate_configs(study, path)
    return study


def _resolve_path(table: TomlTable, name: str) -> str:
    return os.path.join(os.path.dirname(table.path), name)


def _read_number(table: TomlTable, key: str) -> Any:
    _, value_type, minimum, maximum = SAMPLING_KEYS[key]
    if not minimum <= (value := table.get_value(key, value_type)) <= maximum:
        raise table.make_error(key, f"must be from {minimum} to {maximum:,}")
    return value_type(value)


def _read_rates(table: TomlTable) -> tuple[float, ...]:
    rates = table.get_list("remove_rates", float)
    if not all(0 <= rate < 1 for rate in rates):
        raise table.make_error("remove_rates", "each must be from 0 to below 1, such as 0.9 for 90%")
    return tuple(map(float, rates))


def _validate_choice(table: TomlTable, key: str, value: str, available: Collection[str]) -> str:
    if value.lower() not in available:
        raise table.make_error(key, f"{value!r} is not one of {', '.join(available)}")
    return value.lower()


def _read_protocols(table: TomlTable, available: Collection[str] | None = None) -> tuple[str, ...]:
    try:
        names = tuple(map(normalise_protocol, table.get_list("protocols", str)))
    except UsageError as error:
        raise table.make_error("protocols", str(error)) from None
    return (
        names if available is None else tuple(_validate_choice(table, "protocols", name, available) for name in names)
    )


def _read_options(table: TomlTable) -> Options:
    options = {key: table.get_value(key, value_type) for key, value_type in RUN_OPTIONS.items() if key in table.values}
    for key in (key for key in table.values if key in METHOD_OPTIONS):
        try:
            options[key] = validate_option(METHOD_OPTIONS[key], table.values[key])
        except (UsageError, OverflowError) as error:
            raise table.make_error(key, str(error)) from None
    return options


def _read_method_options(table: TomlTable, method: str, other_keys: Collection[str] = ()) -> Options:
    """An external method takes any key, with its spelling and value unchanged."""
    if not is_external_method(method):
        return _read_options(table.validate_keys((*other_keys, *OPTION_KEYS)))
    return {
        key: table.get_value(key, RUN_OPTIONS[key]) if key in RUN_OPTIONS else value
        for key, value in table.values.items()
        if key not in other_keys
    }


def _validate_method(table: TomlTable, key: str, name: str) -> str:
    return name if is_external_method(name) else _validate_choice(table, key, name, [*METHODS, "package.module:Name"])


def _read_methods(root: TomlTable, protocols: tuple[str, ...]) -> dict[str, MethodConfig]:
    if not isinstance(root.values.get("methods"), dict):
        names = [_validate_method(root, "methods", value) for value in root.get_list("methods", str)]
        return {name: MethodConfig(name) for name in names}
    methods = {}
    for name, table in root.get_table("methods").get_tables().items():
        if not is_external_method(table.values.get("method", name)):
            table = table.validate_keys(("method", "protocols", *OPTION_KEYS))
        method = _validate_method(table, "method", table.get_value("method", str, name))
        if ":" in name and name != method:
            raise root.make_error(
                f"methods.{name}", "reports use a colon to mark a protocol; choose a name without one"
            )
        options = _read_method_options(table, method, ("method", "protocols", "params"))
        methods[name] = MethodConfig(
            method, options, _read_protocols(table, protocols), table.get_table("params").values
        )
    return methods


def _read_dataset_config(table: TomlTable, base_directory: str, methods: Mapping[str, MethodConfig]) -> DatasetConfig:
    table = table.validate_keys((*FILE_KEYS, *DATASET_KEYS, "generate", *GENERATOR_KEYS))
    options = {}
    for name, option_table in table.get_table("options").get_tables().items():
        if name not in methods and name not in METHODS and not is_external_method(name):
            raise table.make_error(f"options.{name}", f"there is no such method; use {', '.join(methods)}")
        options[name] = _read_method_options(option_table, methods[name].method if name in methods else name)
    shared = DatasetConfig(
        ignore=table.get_list("ignore", str),
        keep=table.get_list("keep", str),
        options=options,
        optional=table.get_value("optional", bool, False),
    )
    if "generate" in table.values:
        table.validate_keys((*DATASET_KEYS, "generate", *GENERATOR_KEYS))
        name = _validate_choice(table, "generate", table.get_value("generate", str), GENERATED_SETS)
        sizes = {key: table.get_value(key, value_type) for key, value_type in GENERATOR_KEYS.items()}
        return replace(shared, generator_options={"name": name, **sizes})
    return replace(shared, sources=_read_sources(table.validate_keys((*FILE_KEYS, *DATASET_KEYS)), base_directory))


def _read_sources(table: TomlTable, base_directory: str) -> tuple[DataSource, ...]:
    if "data" in table.values and "arff" in table.values:
        raise table.make_error("arff", "is another spelling of `data`; keep one")
    if not (files := table.get_list("data", str) or table.get_list("arff", str)):
        raise table.make_error("data", "is missing; name a data file, or a set to `generate`")
    xml = table.get_value("xml", str)
    has_label_count = type(table.values.get("labels")) is int
    table_options: dict[str, Any] = {
        key: table.get_list(key, str) if is_list else table.get_value(key, str)
        for key, is_list in TABLE_KEYS.items()
        if key in table.values
    }
    template = DataSource(
        "",
        xml=xml and os.path.join(base_directory, xml),
        labels=(str(table.values["labels"]),) if has_label_count else table.get_list("labels", str),
        table_options=TableOptions(**table_options),
        label_values=LabelValues(*(table.get_list(key, str) for key in LABEL_VALUE_KEYS)),
        trust_imputed=table.get_value("trust_imputed", bool, False),
    )
    return tuple(replace(template, path=os.path.normpath(os.path.join(base_directory, file))) for file in files)


def _validate_configs(study: Study, path: str) -> None:
    for dataset_name in study.datasets:
        for method_name in study.methods:
            try:
                study.build_configs(dataset_name, method_name)
            except UsageError as error:
                raise DataError(f"{path}: {method_name} on {dataset_name}: {error}") from None
