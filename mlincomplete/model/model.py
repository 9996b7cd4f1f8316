"""The Model type, with saving and loading. docs/models.md describes the file layout, whose keys must never change."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mlincomplete import __version__
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.features.column_mapper import ColumnMapper
from mlincomplete.features.encoding import FeatureEncoding
from mlincomplete.features.serialization import deserialise_encoding, serialise_encoding, validate_names
from mlincomplete.formats.npz import read_npz, translate_load_errors, write_npz
from mlincomplete.methods.base import Method
from mlincomplete.methods.options import serialise_settings
from mlincomplete.methods.registry import METHODS
from mlincomplete.methods.serialization import TrackedArrays, validate_shape
from mlincomplete.model.config import DEFAULT_DECISION, Decision, TrainingConfig, apply_decision
from mlincomplete.model.overlap import Overlap, OverlapSketch
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, iter_row_blocks, to_sparse
from mlincomplete.support.errors import DataError
from mlincomplete.support.parallel import limit_blas_threads, map_threads
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import track_progress
lazy from mlincomplete.formats.frames import build_dataset

SCORING_BATCH_SIZE = 2048
METHOD_KEY_PREFIX = "method/"


@dataclass(frozen=True, eq=False)
class Prediction:
    """scores: floats in [0, 1], (rows, labels). chosen: bool (rows, labels), the predicted labels."""

    label_names: tuple[str, ...]
    scores: Array
    chosen: Array


@dataclass(eq=False)
class Model:
    """A fitted method with its feature encoding and label names. It scores any data set that has its columns.

    It also records the columns excluded from training, and the counts of rows and known cells over training and all
    updates.
    """

    method_name: str
    method: Method[Any]
    encoding: FeatureEncoding
    label_names: tuple[str, ...]
    parents: Mapping[str, str]
    excluded_columns: tuple[str, ...]
    overlap_sketch: OverlapSketch
    training_row_count: int
    known_cell_count: int
    _column_mapper: ColumnMapper | None = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"<Model {self.method_name}: {len(self.encoding.columns)} features, {len(self.label_names)} labels>"

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.label_names, self.parents)

    @property
    def display_columns(self) -> tuple[str, ...]:
        """The columns by which a person recognises a row: the excluded ones and the texts."""
        return (*self.excluded_columns, *(text.column_name for text in self.encoding.texts))

    @property
    def stored_row_count(self) -> int:
        """The number of training rows that can be read back from the model."""
        return int(self.method.describe(self.label_names).get("stored_rows", 0))

    def encode_inputs(self, data: Dataset) -> Matrix:
        """Return the method's inputs for these rows. The blocks of one file share a ColumnMapper."""
        mapper = self._column_mapper
        if mapper is None or mapper.file_columns is not data.columns:
            mapper = self._column_mapper = ColumnMapper(self.encoding, data)
        return mapper.encode_inputs(data)

    def score(self, data: Any) -> Array:
        """Return float32 (rows, labels) in [0, 1], from the features of a Dataset, a data frame or an array."""
        if not isinstance(data, Dataset):
            data = build_dataset(data, model_columns=self.encoding.columns)
        return self.score_inputs(self.encode_inputs(data))

    def score_inputs(self, inputs: Matrix, labels: Array | None = None) -> Array:
        """Score encoded rows, conditioned on `labels`, int8 (rows, labels), if the method supports that."""

        @np.errstate(all="ignore")  # the scores are validated instead
        def score_batch(rows: slice) -> None:
            batch = (
                self.method.predict_proba(inputs[rows])
                if labels is None
                else self.method.predict_proba_given_labels(inputs[rows], labels[rows])
            )
            if batch.shape != scores[rows].shape:
                raise DataError(f"the model returned scores of shape {batch.shape}; expected {scores[rows].shape}")
            if not np.isfinite(batch).all():
                raise DataError(
                    "the model returned NaN or infinite scores; "
                    f"train it again with a lower {format_parameter('learning_rate')}"
                )
            scores[rows] = np.clip(batch, 0, 1)

        scores = np.empty((inputs.shape[0], len(self.label_names)), np.float32)
        batches = list(iter_row_blocks(len(scores), 1, SCORING_BATCH_SIZE))
        with limit_blas_threads():
            results = map_threads(score_batch, batches, min(self.method.jobs, max(len(batches), 1)))
            list(track_progress(results, "Scoring", len(batches)) if len(batches) > 8 else results)
        self.hierarchy.rank_parents_first(scores)
        return scores

    def predict(self, data: Any, decision: Decision = DEFAULT_DECISION) -> Prediction:
        """Predict labels from the features alone."""
        scores = self.score(data)
        return Prediction(self.label_names, scores, apply_decision(scores, decision, self.method, self.hierarchy))

    def estimate_overlap(self, data: Dataset) -> Overlap:
        """Estimate the fraction of the labelled rows of `data` that have the features of a labelled training row."""
        return self.overlap_sketch.estimate_overlap(data, self.encoding.columns)

    def describe(self) -> dict[str, Any]:
        """Return the summary that `info --model` shows."""
        return {
            "method": self.method_name,
            "settings": serialise_settings(self.method.settings),
            "seed": self.method.seed,
            "training_rows": self.training_row_count,
            "known_cells": self.known_cell_count,
            "features": len(self.encoding.columns),
            "left_out": list(self.excluded_columns),
            "texts": {text.column_name: text.describe() for text in self.encoding.texts},
            "labels": list(self.label_names),
            "parents": dict(self.parents),
            "fitted": self.method.describe(self.label_names),
        }

    def save(self, path: str | os.PathLike[str], max_mode: int = 0o600) -> None:
        """Write an `.npz` file atomically. If the model stores training rows, `max_mode` limits its permissions."""
        encoding_metadata, arrays = serialise_encoding(self.encoding)
        metadata = {
            "written_by": __version__,
            "method": self.method_name,
            "settings": serialise_settings(self.method.settings),
            "seed": self.method.seed,
            "labels": self.label_names,
            "parents": dict(self.parents),
            "left_out": self.excluded_columns,
            "training_rows": self.training_row_count,
            "known_cells": self.known_cell_count,
        }
        arrays |= {METHOD_KEY_PREFIX + key: array for key, array in self.method.to_arrays().items()}
        arrays |= self.overlap_sketch.to_arrays()
        write_npz(os.fspath(path), metadata | encoding_metadata, arrays, max_mode if self.stored_row_count else 0o7777)


def load_model(path: str | os.PathLike[str], jobs: int = 1) -> Model:
    path = os.fspath(path)
    if path != "-" and not os.path.exists(path):
        raise DataError(f"there is no model {path}; run `mlinc train` first, or give the path of an existing model")
    metadata, arrays = read_npz(path)
    method_name = metadata.get("method")
    if isinstance(method_name, str) and method_name not in METHODS:
        raise DataError(f"{path} uses the method {method_name!r}, which this release lacks; upgrade mlincomplete")
    with translate_load_errors(path), np.errstate(over="raise", invalid="raise"):
        model = _deserialise_model(metadata, TrackedArrays(arrays), jobs)
        _validate_loaded_model(model)
    return model


def _deserialise_model(metadata: dict[str, Any], arrays: TrackedArrays, jobs: int) -> Model:
    encoding = deserialise_encoding(metadata, arrays)
    label_names = validate_names("labels", metadata["labels"])
    parents = metadata["parents"]
    overlap_sketch = OverlapSketch.from_arrays(arrays)
    if not label_names:
        raise ValueError("labels is empty")
    if unknown_labels := {*parents, *parents.values()} - set(label_names):
        raise ValueError(f"parents names {min(unknown_labels)!r}, which is not in labels")
    method_arrays = TrackedArrays(
        {key.removeprefix(METHOD_KEY_PREFIX): arrays[key] for key in arrays if key.startswith(METHOD_KEY_PREFIX)}
    )
    arrays.require_all_read()
    method = TrainingConfig(metadata["method"], metadata["settings"], metadata["seed"], jobs).build_method()
    method.load_arrays(method_arrays, encoding.input_count, len(label_names))
    method_arrays.require_all_read()
    return Model(
        method_name=metadata["method"],
        method=method,
        encoding=encoding,
        label_names=label_names,
        parents=parents,
        excluded_columns=validate_names("left_out", metadata["left_out"]),
        overlap_sketch=overlap_sketch,
        training_row_count=int(metadata["training_rows"]),
        known_cell_count=int(metadata["known_cells"]),
    )


def _validate_loaded_model(model: Model) -> None:
    """Run every prediction path on probe rows, which raises if the shapes of the method's arrays are inconsistent."""
    rows = np.full((3, model.encoding.input_count), [[0], [1], [np.nan]], np.float32)
    inputs = to_sparse(rows) if model.encoding.is_sparse else rows
    scores = model.score_inputs(inputs)
    model.score_inputs(inputs, np.full(scores.shape, UNKNOWN, np.int8))
    for predicted in (model.method.threshold_scores(scores), model.method.threshold_scores_for_f1(scores)):
        validate_shape("the prediction", predicted, scores.shape)
    model.describe()
