"""Out-of-fold predictions of an estimator, with unknown cells in y."""

import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
lazy from sklearn.base import clone

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.identifiers import find_unlearnable_columns
from mlincomplete.dataset.splits import split_folds
from mlincomplete.estimator.classifier import Classifier
from mlincomplete.estimator.scorers import stack_probabilities
from mlincomplete.formats.frames import build_dataset, build_label_matrix, take_rows
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import suppress_logging
from mlincomplete.support.parallel import map_processes


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    method: str = "predict_proba",
    sample_weight: Any = None,
    seed: int = 0,
    jobs: int = 1,
) -> Array:
    """Return (rows, labels): each row's output from a copy of `estimator` that was fitted on the other folds.

    cv: a number of stratified folds, a scikit-learn splitter, or (training indices, test indices) pairs.
    """
    if method not in ("predict_proba", "predict"):
        raise UsageError(f"method must be 'predict_proba' or 'predict', not {method!r}")
    labels = build_label_matrix(y)
    if (row_count := X.shape[0] if hasattr(X, "shape") else len(X)) != len(labels):
        raise DataError(f"X has {row_count} rows but y has {len(labels)}")
    targets = np.where(labels == UNKNOWN, np.nan, labels)
    folds = _list_folds(X, labels, cv, groups, seed)
    test_rows = np.concatenate([rows for _, rows in folds])
    if not np.array_equal(np.sort(test_rows), np.arange(row_count)):
        raise UsageError("cv must put every row in exactly one test fold")
    weights = None if sample_weight is None else np.asarray(sample_weight)
    predict_fold = partial(_predict_fold, estimator, X, targets, weights, method)
    if _uses_embeddings(estimator):  # worker processes would not share the cache of sentence embeddings
        jobs = 1
    outputs: Array = np.concatenate(list(map_processes(predict_fold, folds, jobs)))[np.argsort(test_rows)]
    return outputs


def _uses_embeddings(estimator: Any) -> bool:
    """Return whether `estimator`, or one nested in it, has a sentence encoder."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return any(isinstance(part, Classifier) and part.embeddings for part in (estimator, *parameters.values()))


def _predict_fold(
    estimator: Any, X: Any, targets: Array, weights: Array | None, method: str, fold: tuple[Array, Array]
) -> Array:
    training_rows, test_rows = fold
    estimator = copy.deepcopy(estimator) if isinstance(estimator, Classifier) else clone(estimator, safe=False)
    fit_parameters = {} if weights is None else {"sample_weight": weights[training_rows]}
    estimator.fit(take_rows(X, training_rows), targets[training_rows], **fit_parameters)
    return stack_probabilities(getattr(estimator, method)(take_rows(X, test_rows)))


def _list_folds(X: Any, labels: Array, cv: Any, groups: Any, seed: int) -> list[tuple[Array, Array]]:
    if hasattr(cv, "split"):
        cv = cv.split(X, labels, groups)
    elif groups is not None:
        raise UsageError("groups needs a splitter that uses them, such as cv=GroupKFold()")
    elif isinstance(cv, Integral):
        if int(cv) < 2:
            raise UsageError(f"cv must be at least 2, not {cv}")
        data = replace(_describe_rows(X, len(labels)), labels=labels)
        with suppress_logging():
            cv = split_folds(data, int(cv), np.random.default_rng(seed), find_unlearnable_columns(data))
    return [(np.asarray(training_rows), np.asarray(test_rows)) for training_rows, test_rows in cv]


def _describe_rows(X: Any, row_count: int) -> Dataset:
    """Return the features by which duplicate rows are found. If only a pipeline can read X, all rows are distinct."""
    try:
        return build_dataset(X)
    except DataError:
        return build_dataset(np.arange(row_count)[:, None] + 0.5)
