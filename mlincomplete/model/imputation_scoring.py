"""Scores for every cell of a partly labelled table, with held-out scores for some of its observed cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.duplicates import group_duplicate_inputs
from mlincomplete.methods.base import ImputationScores, Method, TrainingSet
from mlincomplete.methods.label_conditioning import LabelConditioner
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.observation.standalone import estimate_observation_model
from mlincomplete.methods.registry import LABEL_ONLY_METHODS
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.model import Model
from mlincomplete.model.training import fit_transductively, require_known_labels
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, Matrix, iter_row_blocks
from mlincomplete.numerics.logistic import logit, sigmoid
from mlincomplete.support.logging import suppress_logging
from mlincomplete.support.parallel import limit_blas_threads

HELD_OUT_FRACTION = 0.1
MAX_CONDITIONER_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class _Fit:
    method: Method[Any]
    inputs: Matrix
    imputation: ImputationScores


class TableScorer:
    """Scores `data` with a trained model, or with a method fitted on it. Arrays are (rows, labels)."""

    def __init__(self, data: Dataset, learner: Model | TrainingConfig) -> None:
        self._data = data
        self._learner = learner
        self.label_names = learner.label_names if isinstance(learner, Model) else data.label_names
        self.labels = data.select_labels(self.label_names)
        self._score_labels = _make_scorer(data, learner)
        self._fit = self._score_labels(self.labels)
        self.method = self._fit.method
        self.inputs = self._fit.inputs

    @property
    def is_corrected(self) -> bool:
        """Whether the method has an observation model, so that its scores are P(y | x) however cells went missing."""
        return self.method.get_observation_model() is not None

    @property
    def context_scores(self) -> Array:
        """Each cell's score given the rest of its row, whatever its own state. NaN where the method abstains."""
        return self._fit.imputation.scores

    @property
    def feature_scores(self) -> Array | None:
        """Each cell's score from the features alone, if the method computed it while fitting."""
        return self._fit.imputation.feature_scores

    @cached_property
    @limit_blas_threads()
    def observation(self) -> ObservationModel:
        observation = self.method.get_observation_model()
        if observation and not isinstance(self._learner, Model):
            return observation
        if observation is None and not self.inputs.shape[1]:
            return ObservationModel.make_random(self.labels)
        observation = observation or estimate_observation_model(self.inputs, self.labels)
        return observation.adapt_to_table(np.nan_to_num(self.context_scores), self.labels)

    @cached_property
    def blank_offsets(self) -> Array:
        """What being blank adds to each cell's log odds."""
        return self.observation.compute_blank_offsets(np.nan_to_num(self.context_scores), self.labels)

    def score_blank_cells(self) -> Array:
        """Return P(positive | x, the row's observed labels, this cell is blank), as far as the method models it."""
        if not self.is_corrected or self.observation.is_random:
            return self.context_scores
        return sigmoid(logit(self.context_scores) + self.blank_offsets)

    def score_held_out_cells(self) -> list[tuple[Array, Array]]:
        """Return pairs of held-out scores, NaN where there is none, and whether other labels were used for each."""
        imputation = self._fit.imputation
        if imputation.held_out_scores is not None:
            pairs = [(imputation.held_out_scores, find_cells_with_context(self.labels))]
            if imputation.feature_scores is not None:
                without_context = np.where(np.isnan(imputation.held_out_scores), np.nan, imputation.feature_scores)
                pairs.append((without_context, np.zeros(self.labels.shape, bool)))
            return pairs
        if isinstance(self._learner, Model) and self._learner.estimate_overlap(self._data).fraction > 0:
            return []
        is_held_out = self._select_held_out_cells()
        if not is_held_out.any() or is_held_out.sum() == np.count_nonzero(self.labels != UNKNOWN):
            return []
        masked = np.where(is_held_out, np.int8(UNKNOWN), self.labels)
        with suppress_logging():
            scores = self._score_labels(masked).imputation.scores
        return [(np.where(is_held_out, scores, np.nan), find_cells_with_context(masked))]

    def _select_held_out_cells(self) -> Array:
        """Select observed cells, alike in duplicate rows. If some rows are wholly blank, select whole rows too."""
        learner = self._learner
        seed = learner.method.seed if isinstance(learner, Model) else learner.seed
        is_observed = self.labels != UNKNOWN
        groups = (
            group_duplicate_inputs(self.inputs, self.labels) if self.inputs.shape[1] else np.arange(len(is_observed))
        )
        draws = np.random.default_rng(seed).random((groups.max() + 1, is_observed.shape[1] + 1), np.float32)
        is_selected = (draws < HELD_OUT_FRACTION)[groups]
        is_row_selected = is_selected[:, -1:] & (not is_observed.any(axis=1).all())
        return is_observed & (is_selected[:, :-1] | is_row_selected)


def find_cells_with_context(labels: Array) -> Array:
    """Return whether another cell of the same row is observed, bool (rows, labels)."""
    is_observed = labels != UNKNOWN
    return np.count_nonzero(is_observed, axis=1)[:, None] > is_observed


def _make_scorer(data: Dataset, learner: Model | TrainingConfig) -> Callable[[Array], _Fit]:
    """Return a function of labels, int8 (rows, labels)."""
    if isinstance(learner, Model):
        inputs = learner.encode_inputs(data)
        return lambda labels: _Fit(learner.method, inputs, _score_given_labels(learner, inputs, labels))

    @limit_blas_threads()
    def fit_on_labels(labels: Array) -> _Fit:
        require_known_labels(data)
        method = learner.build_method()
        inputs = np.empty((len(data), 0), np.float32)
        method.fit(TrainingSet(inputs, labels, data.weights))
        return _Fit(method, inputs, ImputationScores(method.predict_proba_given_labels(inputs, labels)))

    def fit_on_features(labels: Array) -> _Fit:
        model, imputation = fit_transductively(replace(data, labels=labels), learner)
        with suppress_logging():  # training has already warned about these columns
            inputs = model.encode_inputs(data)
        return _Fit(model.method, inputs, imputation or _score_given_labels(model, inputs, labels))

    return fit_on_labels if learner.method in LABEL_ONLY_METHODS else fit_on_features


def _score_given_labels(model: Model, inputs: Matrix, labels: Array) -> ImputationScores:
    scores = model.score_inputs(inputs, labels)
    with limit_blas_threads():
        return ImputationScores(scores if model.method.uses_known_labels else _condition_scores(scores, labels))


def _condition_scores(scores: Array, labels: Array) -> Array:
    """Fit a LabelConditioner on this table and apply it in place, for a method that uses only features."""
    informative_rows = np.flatnonzero((labels != UNKNOWN).sum(axis=1) > 1)
    sample = informative_rows[:: 1 + len(informative_rows) * labels.shape[1] // MAX_CONDITIONER_CELLS]
    if not ((labels[sample] == NEGATIVE).any() and (labels[sample] == POSITIVE).any()):
        return scores
    sample_weights = np.ones(len(sample), np.float32)
    conditioner, _ = LabelConditioner.fit(scores[sample], labels[sample], sample_weights, is_attraction_only=False)
    for block in iter_row_blocks(len(scores), scores.shape[1]):
        scores[block] = conditioner(scores[block], labels[block])
    return scores
