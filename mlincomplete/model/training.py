"""Training of a new model, and updating of an existing one."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.identifiers import find_unlearnable_columns, is_quantity_column
from mlincomplete.features.column_mapper import ColumnMapper
from mlincomplete.features.fitting import fit_encoding
from mlincomplete.features.label_prior import score_label_names
from mlincomplete.formats.table.provenance import IMPUTED_COLUMN, SCORE_PREFIX
from mlincomplete.methods.base import ImputationScores, TrainingSet
from mlincomplete.methods.options import serialise_settings
from mlincomplete.methods.registry import LABEL_ONLY_METHODS, METHODS, get_method_class
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.model import Model
from mlincomplete.model.overlap import OverlapSketch
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parallel import limit_blas_threads
from mlincomplete.support.parameters import format_parameter


def train_model(data: Dataset, config: TrainingConfig) -> Model:
    model, training_set = prepare_training(data, config)
    with limit_blas_threads():
        model.method.fit(training_set)
    return _validate_fitted_model(model, training_set)


def train_folds(folds: Sequence[Dataset], config: TrainingConfig) -> list[Model]:
    """Return a model for each fold of one data set. Some methods fit all folds in one batched pass."""
    config = resolve_columns(folds[0], config)
    models, training_sets = zip(*(prepare_training(data, config) for data in folds))
    with limit_blas_threads():
        get_method_class(config.method).fit_folds([model.method for model in models], training_sets)
    return list(map(_validate_fitted_model, models, training_sets))


def fit_transductively(data: Dataset, config: TrainingConfig) -> tuple[Model, ImputationScores | None]:
    """Return a fitted model, and its scores for the rows of `data` if the method imputes while it fits."""
    model, training_set = prepare_training(data, config)
    uses_every_row = len(training_set.labels) == len(data)  # rows of weight 0 are not in the training set
    with limit_blas_threads():
        imputation = model.method.fit_and_impute(training_set) if uses_every_row else None
        if imputation is None:
            model.method.fit(training_set)
    return model, imputation


def update_model(
    model: Model, data: Dataset, options: Mapping[str, Any] | None = None, seed: int = 0, jobs: int = 1
) -> Model:
    """Return a copy of `model` trained further. New labels get outputs; labels absent from `data` are unknown."""
    config = build_update_config(model, options or {}, seed, jobs)
    method = copy.deepcopy(model.method)
    method.settings = config.build_settings()
    method.seed = seed
    method.jobs = jobs
    data = _select_training_rows(data)
    old_labels = set(model.label_names)
    new_labels = tuple(name for name in data.label_names if name not in old_labels)
    if new_labels:
        log.info("Adding %s: %s.", format_count(len(new_labels), "new label"), format_list(new_labels))
    updated = Model(
        method_name=model.method_name,
        method=method,
        encoding=model.encoding.update_seen_categories(data),
        label_names=model.label_names + new_labels,
        parents={**model.parents, **data.parents},
        excluded_columns=model.excluded_columns,
        overlap_sketch=model.overlap_sketch.add_rows(data, model.encoding.columns),
        training_row_count=model.training_row_count + len(data),
        known_cell_count=model.known_cell_count + _count_known_cells(data),
    )
    training_set = _build_training_set(updated, data)
    with limit_blas_threads():
        method.update(training_set)
    return _validate_fitted_model(updated, training_set)


def build_update_config(model: Model, options: Mapping[str, Any], seed: int, jobs: int) -> TrainingConfig:
    """Return the model's settings overridden by `options`, or raise UsageError if that update is not supported."""
    if not model.method.supports_update:
        supported = ", ".join(name for name in METHODS if get_method_class(name).supports_update)
        raise UsageError(
            f"a {model.method_name} model cannot be updated (only {supported} can); train on all the rows instead"
        )
    settings = serialise_settings(model.method.settings)
    overrides = {name: value for name, value in options.items() if value is not None}
    config = TrainingConfig(model.method_name, settings | overrides, seed, jobs)
    for setting in fields(model.method.settings):
        name = setting.metadata["option"].name
        if setting.metadata["fixed_by_training"] and config.options[name] != settings[name]:
            raise UsageError(
                f"{format_parameter(name)} was fixed when the model was trained; "
                f"remove {format_parameter(name, overrides[name])}, or train a new model"
            )
    return config


def prepare_training(data: Dataset, config: TrainingConfig) -> tuple[Model, TrainingSet]:
    """Return a model with an unfitted method, and its training set."""
    if config.method in LABEL_ONLY_METHODS:
        raise UsageError(
            f"{config.method} uses no features, so it can only `infer`; choose another {format_parameter('method')}"
        )
    data = _select_training_rows(data)
    excluded_columns = find_excluded_columns(data, config.ignore, config.keep)
    encoding = fit_encoding(data, excluded_columns, config.embeddings)
    model = Model(
        method_name=config.method,
        method=config.build_method(),
        encoding=encoding,
        label_names=data.label_names,
        parents=data.parents,
        excluded_columns=excluded_columns,
        overlap_sketch=OverlapSketch().add_rows(data, encoding.columns),
        training_row_count=len(data),
        known_cell_count=_count_known_cells(data),
    )
    return model, _build_training_set(model, data)


def score_without_labels(data: Dataset, config: TrainingConfig) -> tuple[Matrix, Array]:
    """Return the inputs of a new encoding, and scores from the label names alone, float32 (rows, labels).

    The scores are NaN without `config.embeddings`.
    """
    encoding = fit_encoding(data, find_excluded_columns(data, config.ignore, config.keep), config.embeddings)
    inputs = ColumnMapper(encoding, data).encode_inputs(data)
    return inputs, score_label_names(encoding, inputs, len(data.label_names))


def resolve_columns(data: Dataset, config: TrainingConfig) -> TrainingConfig:
    """Return a config that lists every column in `ignore` or `keep`, so that all subsets of `data` use the same."""
    ignore = find_excluded_columns(data, config.ignore, config.keep)
    excluded = set(ignore)
    return replace(
        config, ignore=ignore, keep=tuple(column.name for column in data.columns if column.name not in excluded)
    )


def find_excluded_columns(data: Dataset, ignore: Sequence[str], keep: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the columns in `ignore`, then the identifier columns that are not in `keep`, which are logged."""
    kinds = {column.name: column.kind for column in data.columns}
    for action, names in ("ignore", ignore), ("keep", keep):
        if absent := [name for name in names if name not in kinds]:
            raise DataError(
                f"{data.source} has no feature column {format_list(absent)} to {action}; check the spelling"
            )
    listed = {*ignore, *keep}
    if len(listed) == len(kinds):
        return tuple(ignore)
    output_names = {IMPUTED_COLUMN, *(SCORE_PREFIX + name for name in data.label_names)} - listed
    if outputs := [name for name in kinds if name in output_names]:
        raise DataError(
            f"the features {format_list(outputs)} are a model's output, which reveals the labels, and some labels may "
            "be imputed; train on the original data, or pass the whole table to mlincomplete.train"
        )
    detected = [name for name in find_unlearnable_columns(data) if name not in listed]
    if strings := [name for name in detected if kinds[name] == "string"]:
        if quantities := [name for name in strings if is_quantity_column(data, name)]:
            raise DataError(
                f"{data.source} has numbers stored as text in {format_list(quantities)}; convert them to plain "
                f"numbers, without currency or unit, or name the column in {format_parameter('ignore')}"
            )
        log.info("Excluded from training as identifiers, not prose: %s.", format_list(strings, 20))
    if others := [name for name in detected if kinds[name] != "string"]:
        log.warning(
            "Excluded from training as identifiers: %s; name a column in %s to learn from it, or in %s to confirm.",
            format_list(others, 20),
            format_parameter("keep"),
            format_parameter("ignore"),
        )
    return (*ignore, *detected)


def require_known_labels(data: Dataset) -> None:
    if not len(data):
        raise DataError(f"{data.source} has no rows; add some after @data")
    if not _count_known_cells(data):
        raise DataError(f"{data.source} has no known label, every label cell is ?; label some cells first")


def _validate_fitted_model(model: Model, training_set: TrainingSet) -> Model:
    """Score a few rows, so that a diverged fit fails now and not at the first `predict`."""
    model.score_inputs(training_set.inputs[:8])
    return model


def _select_training_rows(data: Dataset) -> Dataset:
    if data.weights is not None and not data.weights.all():
        if not data.weights.any():
            raise DataError(f"every row of {data.source} has weight 0; give some rows a weight above 0")
        data = data.take(np.flatnonzero(data.weights))
    require_known_labels(data)
    return data


def _count_known_cells(data: Dataset) -> int:
    return int(np.count_nonzero(data.labels != UNKNOWN))


def _build_training_set(model: Model, data: Dataset) -> TrainingSet:
    weights = None
    if data.weights is not None and (data.weights != 1).any():
        weights = np.clip(data.weights, 1e-30, 1e30).astype(np.float32)
    labels = data.select_labels(model.label_names)
    encoding = model.encoding
    return TrainingSet(
        inputs=model.encode_inputs(data),
        labels=labels,
        weights=weights,
        groups=encoding.compute_one_hot_groups(),
        blocks=encoding.compute_block_indices(),
        block_kinds=encoding.block_kinds,
    )
