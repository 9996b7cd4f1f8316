"""An adapter for the user's own estimator, given as `package.module:Name` or as an object."""

import copy
import inspect
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlincomplete.methods.base import Method, TrainingSet
from mlincomplete.methods.fingerprint import compute_fingerprint
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, Matrix, is_sparse, to_dense
from mlincomplete.numerics.statistics import compute_column_statistics
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import log
from mlincomplete.support.parameters import format_parameter

MAX_DENSE_CELLS = 1 << 28


@dataclass(frozen=True, eq=False)
class ExternalSettings:
    """estimator: unfitted, with `parameters` applied; each fit uses a copy. name: `package.module:Name`."""

    name: str
    estimator: Any
    parameters: Mapping[str, Any]

    def serialise(self) -> dict[str, Any]:
        """Return the parameters, and a `fingerprint` that changes with them and with the estimator's code."""
        state = self.estimator.get_params() if hasattr(self.estimator, "get_params") else self.parameters
        module_names = [self.name.partition(":")[0], *(base.__module__ for base in type(self.estimator).__mro__)]
        return {**self.parameters, "fingerprint": compute_fingerprint(module_names, {**state, **self.parameters})}


def get_estimator_name(estimator: Any) -> str:
    """Return `package.module:Name` for an estimator object or class."""
    estimator_type = estimator if isinstance(estimator, type) else type(estimator)
    return f"{estimator_type.__module__}:{estimator_type.__qualname__}"


def build_external_settings(name: str, parameters: Mapping[str, Any], estimator: Any = None) -> ExternalSettings:
    """Apply `parameters` to `estimator`, an object or class. If it is None, import `name`, which the user must give."""
    target = import_object(name) if estimator is None else estimator
    if not hasattr(target, "fit"):  # checked first, so that no other callable is ever called
        raise UsageError(f"{name} has no `fit` method; {format_parameter('method')} takes an estimator or its class")
    try:
        if isinstance(target, type):
            target = target(**parameters)
        elif parameters:
            target = copy.deepcopy(target).set_params(**parameters)
    except Exception as error:
        raise UsageError(f"{name} cannot be built with the parameters {dict(parameters)}: {error}") from error
    if not hasattr(target, "predict_proba") and not hasattr(target, "decision_function"):
        raise UsageError(f"{name} has neither `predict_proba` nor `decision_function`, so it gives no scores")
    return ExternalSettings(name, target, dict(parameters))


def import_object(name: str) -> Any:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a local file shadows no installed module
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"cannot import {name} ({type(error).__name__}: {error}); give package.module:Name, "
            "installed or in the working directory"
        ) from error


class ExternalMethod(Method[ExternalSettings]):
    """A scikit-learn binary classifier fitted per label, or any other estimator fitted on labels with NaN."""

    settings_type = ExternalSettings

    def fit(self, data: TrainingSet) -> None:
        template = self.settings.estimator
        tags = template.__sklearn_tags__() if hasattr(template, "__sklearn_tags__") else None
        self.accepts_sparse = tags is not None and tags.input_tags.sparse
        self.accepts_nan = tags is not None and tags.input_tags.allow_nan
        self.fill_values = compute_column_statistics(data.inputs).mean
        self.label_count = data.labels.shape[1]
        inputs = self._convert_inputs(data.inputs)
        labels = data.labels
        weights = data.weights
        if weights is not None and "sample_weight" not in inspect.signature(template.fit).parameters:
            log.warning("%s takes no sample_weight, so the rows are resampled by weight.", self.settings.name)
            row_indices = _resample_rows(weights, self.seed)
            inputs = inputs[row_indices]
            labels = labels[row_indices]
            weights = None
        with self._translate_errors("fit"), self._summarise_warnings():
            if tags is None or tags.estimator_type != "classifier" or not tags.target_tags.single_output:
                self._fit_jointly(inputs, labels, weights)
                return
            try:
                self._fit_per_label(inputs, labels, weights)
            except Exception as binary_error:
                # ClassifierMixin gives a multi-label estimator the tags of a binary one; it fails on a 1-D target.
                try:
                    self._fit_jointly(inputs, labels, weights)
                except Exception:
                    raise binary_error from None

    def _fit_jointly(self, inputs: Matrix, labels: Array, weights: Array | None) -> None:
        self.joint_estimator = self._fit_copy(inputs, np.where(labels == UNKNOWN, np.nan, labels), weights)

    def _fit_per_label(self, inputs: Matrix, labels: Array, weights: Array | None) -> None:
        """A label with fewer than two observed classes gets a constant score, its smoothed positive rate."""
        self.joint_estimator = None
        self.label_estimators: list[Any] = []
        for column in labels.T:
            rows = np.flatnonzero(column != UNKNOWN)
            positive_count = int(np.count_nonzero(column == POSITIVE))
            if not 0 < positive_count < len(rows):
                self.label_estimators.append((positive_count + 0.5) / (len(rows) + 1))
                continue
            row_weights = None if weights is None else weights[rows]
            estimator = self._fit_copy(inputs[rows], column[rows].astype(np.int64), row_weights)
            _score_positive_class(estimator, inputs[:1])
            self.label_estimators.append(estimator)

    def _fit_copy(self, inputs: Matrix, targets: Array, weights: Array | None) -> Any:
        template = self.settings.estimator
        estimator = template.__sklearn_clone__() if hasattr(template, "__sklearn_clone__") else copy.deepcopy(template)
        _seed_estimator(estimator, self.seed)
        estimator.fit(inputs, targets, **({} if weights is None else {"sample_weight": weights}))
        return estimator

    def predict_proba(self, inputs: Matrix) -> Array:
        inputs = self._convert_inputs(inputs)
        with self._translate_errors("predict_proba"):
            if self.joint_estimator is None:
                scores = np.empty((inputs.shape[0], self.label_count))
                for index, estimator in enumerate(self.label_estimators):
                    is_constant = isinstance(estimator, float)
                    scores[:, index] = estimator if is_constant else _score_positive_class(estimator, inputs)
            else:
                scores = _score_rows(self.joint_estimator, inputs)
        expected_shape = (inputs.shape[0], self.label_count)
        if scores.shape != expected_shape:
            raise DataError(f"{self.settings.name} returned scores of shape {scores.shape}; expected {expected_shape}")
        if not ((scores >= -1e-6) & (scores <= 1 + 1e-6)).all():
            raise DataError(f"{self.settings.name} returned scores that are NaN or outside [0, 1]")
        return scores

    def _convert_inputs(self, inputs: Matrix) -> Matrix:
        """Return a float64 copy, dense and mean-imputed unless the estimator's tags accept CSR and NaN."""
        if is_sparse(inputs) and not self.accepts_sparse:
            if inputs.shape[0] * inputs.shape[1] > MAX_DENSE_CELLS:
                raise DataError(
                    f"{self.settings.name} needs dense inputs, but shape {inputs.shape} exceeds {MAX_DENSE_CELLS:,} "
                    "cells; use an estimator whose scikit-learn tags accept sparse input"
                )
            inputs = to_dense(inputs)
        inputs = inputs.astype(np.float64)
        if is_sparse(inputs) or not self.accepts_nan:  # the NaN tag applies to dense inputs only
            values = inputs.data if is_sparse(inputs) else inputs
            fill_values = self.fill_values[inputs.indices] if is_sparse(inputs) else self.fill_values
            np.copyto(values, fill_values, where=np.isnan(values))
        return inputs

    @contextmanager
    def _translate_errors(self, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise DataError(f"{self.settings.name} failed in {step}: {type(error).__name__}: {error}") from error

    @contextmanager
    def _summarise_warnings(self) -> Iterator[None]:
        """Log the first line of each distinct warning once; a per-label fit would repeat it for every label."""
        with warnings.catch_warnings(record=True) as caught:
            yield
        for message in dict.fromkeys(str(warning.message).strip().partition("\n")[0] for warning in caught):
            log.warning("%s warns: %s", self.settings.name, message.rstrip(":"))

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        return {"per_label": self.joint_estimator is None}

    def to_arrays(self) -> dict[str, Array]:
        raise build_unsaveable_error(self.settings.name)

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        raise build_unsaveable_error(self.settings.name)


def build_unsaveable_error(name: str) -> UsageError:
    return UsageError(
        f"a model of the external method {name} cannot be saved, because model files hold no code; "
        "use it to infer, to cross-validate or in a study, or choose a built-in method"
    )


def _resample_rows(weights: Array, seed: int) -> Array:
    """Return a systematic sample of as many row indices as `weights` has, each drawn in proportion to its weight."""
    cumulative = np.cumsum(weights / weights.max(), dtype=np.float64)
    positions = (np.arange(len(weights)) + np.random.default_rng(seed).random()) / len(weights)
    return np.minimum(np.searchsorted(cumulative, positions * cumulative[-1], "right"), len(weights) - 1)


def _seed_estimator(estimator: Any, seed: int) -> None:
    """Set each `random_state` that is None, those of nested estimators included."""
    if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed % 2**32 for name in unset if name.rpartition("__")[2] == "random_state"})
    elif getattr(estimator, "random_state", 0) is None:
        estimator.random_state = seed % 2**32


def _score_rows(estimator: Any, inputs: Matrix) -> Array:
    """Return `predict_proba`, or else the logistic function of `decision_function`."""
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(inputs), np.float64)
    scores: Array = 0.5 + 0.5 * np.tanh(0.5 * np.asarray(estimator.decision_function(inputs), np.float64))
    return scores


def _score_positive_class(estimator: Any, inputs: Matrix) -> Array:
    """Return (rows,), for a binary classifier."""
    scores = _score_rows(estimator, inputs)
    expected_shape = (inputs.shape[0], 2) if hasattr(estimator, "predict_proba") else (inputs.shape[0],)
    if scores.shape != expected_shape:
        raise ValueError(f"a binary classifier returned scores of shape {scores.shape}; expected {expected_shape}")
    return scores[:, 1] if scores.ndim == 2 else scores
