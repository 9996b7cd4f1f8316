"""The method `auto`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlincomplete.dataset.duplicates import group_duplicate_inputs
from mlincomplete.methods.auto.fitting import StateFitter, remove_rows
from mlincomplete.methods.auto.format_1 import upgrade_arrays
from mlincomplete.methods.auto.label_trees import refine_conditioned_probabilities
from mlincomplete.methods.auto.state import AutoState
from mlincomplete.methods.base import ImputationScores, Method, TrainingSet
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.options import MIN_POSITIVE, Option, declare_option
from mlincomplete.methods.serialization import TrackedArrays, deserialise_dataclass, serialise_dataclass
from mlincomplete.methods.thresholding import select_f1_optimal_labels
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, Matrix, iter_row_blocks
from mlincomplete.numerics.logistic import logit, sigmoid
from mlincomplete.support.logging import format_count, log

MISSING_OPTION = Option("missing", ("random", "positive"), "Missingness mechanism; estimated from the data by default.")
CARDINALITY_OPTION = Option(
    "cardinality", float, "Mean number of true labels per row, for positive-unlabelled data.", MIN_POSITIVE
)
KEEP_ROWS_OPTION = Option("keep_rows", bool, "Store the full ensemble, which holds training rows.")


@dataclass(frozen=True)
class AutoSettings:
    missing: str | None = declare_option(MISSING_OPTION, None)
    cardinality: float | None = declare_option(CARDINALITY_OPTION, None)
    keep_rows: bool = declare_option(KEEP_ROWS_OPTION, False)


class Auto(Method[AutoSettings]):
    """Kernel, linear, tree and network models, stacked on held-out cells and distilled."""

    settings_type = AutoSettings
    optimises_f1 = True
    uses_known_labels = True
    supports_update = True

    def fit(self, data: TrainingSet) -> None:
        self._store_state(self._build_fitter().fit_state(data).state)
        self._log_assumptions(data.labels, is_update=False)

    def update(self, data: TrainingSet) -> None:
        self._store_state(self._build_fitter().update_state(self.state, data))
        self._log_assumptions(data.labels, is_update=True)

    def fit_and_impute(self, data: TrainingSet) -> ImputationScores:
        """This keeps the full ensemble, whatever `keep_rows` is."""
        self.state, row_indices, held_out, conditioned = self._build_fitter().fit_state(data)
        self._log_assumptions(data.labels, is_update=False)
        assert self.state.observation
        probabilities, scores = np.empty((2, *data.labels.shape), np.float32)
        probabilities[row_indices] = held_out
        scores[row_indices] = conditioned
        other_indices = np.setdiff1d(np.arange(len(scores)), row_indices)
        for block in iter_row_blocks(len(other_indices), scores.shape[1]):
            rows = other_indices[block]
            probabilities[rows] = self.predict_proba(data.inputs[rows])
            scores[rows] = self.state.conditioner(probabilities[rows], data.labels[rows], self.state.observation)
        refine_conditioned_probabilities(
            data,
            row_indices,
            probabilities,
            scores,
            self.state.conditioner,
            self.state.observation,
            self.seed,
            self.jobs,
        )
        held_out_scores = scores.copy()
        self._add_evidence_of_duplicates(data, probabilities, scores)
        held_out_scores[other_indices] = np.nan
        return ImputationScores(scores, held_out_scores, probabilities)

    def predict_proba(self, inputs: Matrix) -> Array:
        probabilities = self.state.predict_proba(inputs)
        return self.state.rescaling.rescale_probabilities(probabilities) if self.state.rescaling else probabilities

    def predict_proba_given_labels(self, inputs: Matrix, labels: Array) -> Array:
        probabilities = self.state.predict_proba(inputs)
        if rescaling := self.state.rescaling:
            conditioned = self.state.conditioner(probabilities, rescaling.get_training_labels(labels))
            return rescaling.compute_unknown_cell_probabilities(conditioned, labels)
        return self.state.conditioner(probabilities, labels, self.state.observation)

    def get_observation_model(self) -> ObservationModel | None:
        return self.state.observation

    def threshold_scores_for_f1(self, scores: Array) -> Array:
        empty_set_model = self.state.empty_set_model
        return select_f1_optimal_labels(scores, empty_set_model(scores) if empty_set_model else None)

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        state = self.state
        return {
            "missing": "positive" if state.rescaling and state.rescaling.is_positive_unlabelled else "random",
            "labels_per_row": round(float(state.cardinality), 2),
            "predicts_empty_rows": state.empty_set_model is not None,
            "stored_rows": max((len(ensemble.stored_rows) for ensemble in state.ensembles), default=0),
            "blend": state.describe_learner_weights(),
        } | (state.observation.describe(label_names) if state.observation else {})

    def to_arrays(self) -> dict[str, Array]:
        return serialise_dataclass(self.state)

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        upgraded = upgrade_arrays(arrays)
        tracked = TrackedArrays(upgraded)
        self.state = deserialise_dataclass(AutoState, tracked, input_count)
        if upgraded is not arrays:  # the caller cannot see which of the renamed arrays were read
            tracked.require_all_read()
        self.state.validate_arrays(input_count, label_count)

    def _add_evidence_of_duplicates(self, data: TrainingSet, probabilities: Array, scores: Array) -> None:
        """Shift `scores` in place where a duplicate row has a cell that held-out `probabilities` did not use."""
        group_indices = group_duplicate_inputs(data.inputs, data.labels)
        is_unknown = data.labels == UNKNOWN
        is_known_in_group = np.zeros((group_indices.max() + 1, is_unknown.shape[1]), bool)
        row_indices, label_indices = np.nonzero(~is_unknown & (np.bincount(group_indices) > 1)[group_indices, None])
        is_known_in_group[group_indices[row_indices], label_indices] = True
        is_informed = is_unknown & is_known_in_group[group_indices]
        informed_rows = np.flatnonzero(is_informed.any(axis=1))
        for block in iter_row_blocks(len(informed_rows), scores.shape[1]):
            rows = informed_rows[block]
            shifts = logit(self.predict_proba(data.inputs[rows])) - logit(probabilities[rows])
            scores[rows] = np.where(is_informed[rows], sigmoid(logit(scores[rows]) + shifts), scores[rows])

    def _build_fitter(self) -> StateFitter:
        return StateFitter(self.settings.missing, self.settings.cardinality, self.seed, self.jobs)

    def _store_state(self, state: AutoState) -> None:
        self.state = state if self.settings.keep_rows else remove_rows(state, self.seed)

    def _log_assumptions(self, labels: Array, is_update: bool) -> None:
        assert self.state.observation
        log.info(self.state.observation.format_assumptions(labels))
        if not is_update and (label_count := int(np.count_nonzero(labels.max(axis=0) != POSITIVE))):
            log.info(
                "No positive is known for %s, which will score low in every row.", format_count(label_count, "label")
            )
