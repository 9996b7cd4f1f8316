"""Fitting and updating the state of `auto`: the ensemble inside the observation model, and what is built on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlincomplete.dataset.duplicates import group_duplicate_inputs
from mlincomplete.methods.auto.blocks import InputLayout
from mlincomplete.methods.auto.cell_sketch import CellSketch
from mlincomplete.methods.auto.distillation import distil_ensemble
from mlincomplete.methods.auto.empty_sets import EmptySetModel
from mlincomplete.methods.auto.ensemble import Baseline, StackedEnsemble
from mlincomplete.methods.auto.label_adjustment import LabelAdjustment
from mlincomplete.methods.auto.state import AutoState
from mlincomplete.methods.auto.training_buffer import ASSUMED_NEGATIVE, TrainingBuffer
from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.label_conditioning import LabelConditioner
from mlincomplete.methods.observation.fitting import Correction, LearnerFit, ObservedFit, fit_observed
from mlincomplete.methods.observation.model import PER_LABEL_FIELDS, ObservationModel
from mlincomplete.methods.observation.standalone import estimate_observation_model
from mlincomplete.numerics.arrays import NEGATIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import logit, sigmoid


class StateFit(NamedTuple):
    """A state with its ensembles, and the held-out probabilities of the rows at `row_indices`.

    held_out: P(y | x). conditioned: P(y | x, the row's other cells). Both are (len(row_indices), labels).
    """

    state: AutoState
    row_indices: Array
    held_out: Array
    conditioned: Array


@dataclass(frozen=True)
class StateFitter:
    """missing, cardinality: as in `fit_observed`."""

    missing: str | None
    cardinality: float | None
    seed: int
    jobs: int

    def fit_state(self, data: TrainingSet) -> StateFit:
        rows = TrainingBuffer.from_rows(data.inputs, data.labels, data.weights)
        return self._fit_rows(data, rows, CellSketch.from_cells(data.inputs, data.labels), None, None)

    def update_state(self, previous: AutoState, data: TrainingSet) -> AutoState:
        """Refit on the stored rows and the new ones, or without stored rows, start from the compact model."""
        rows = TrainingBuffer.from_rows(data.inputs, data.labels, data.weights)
        if previous.ensembles:
            stored = previous.ensembles[-1].stored_rows
            rows = replace(stored, states=stored.observed_labels).merge_rows(rows)
            sketch = CellSketch.from_cells(rows.inputs, rows.states)
            if previous.baseline:
                sketch = sketch.add_counts(previous.baseline.label_counts)
            return self._fit_rows(data, rows, sketch, previous, previous.baseline).state
        assert previous.compact and previous.sketch
        sketch, label_counts = previous.sketch.add_cells(data.inputs, data.labels)
        if not label_counts.any():
            return self._fit_rows(data, rows, sketch, None, None).state
        return self._fit_rows(data, rows, sketch, previous, Baseline(previous.compact, label_counts)).state

    def _fit_rows(
        self,
        data: TrainingSet,
        rows: TrainingBuffer,
        sketch: CellSketch,
        previous: AutoState | None,
        baseline: Baseline | None,
    ) -> StateFit:
        """`rows` starts with those of `data`; any others were stored by `previous`."""
        # A baseline predicts P(y | x), so it can join the ensemble only if the new cells are a random sample.
        is_averaged = baseline is not None and not self._is_missing_at_random(rows)
        fit = self._fit_ensembles(data, rows, previous, None if is_averaged else baseline)
        labels = rows.states[fit.row_indices]
        sample_weights = rows.relative_weights[fit.row_indices]
        correction = fit.correction
        held_out = fit.held_out
        compact = None
        new_fractions = np.ones(labels.shape[1], np.float32)
        if baseline:
            new_fractions = baseline.compute_new_fractions(rows.states)
        if baseline and is_averaged:
            correction = Correction(correction.intercepts * new_fractions, correction.slopes * new_fractions)
            compact = baseline.model.scale_outputs(1 - new_fractions)
            held_out = sigmoid(new_fractions * logit(held_out) + compact.predict_logits(rows.inputs[fit.row_indices]))

        observation = fit.observation
        adjustment = None
        if fit.learners[-1].members:  # a text model has its own adjustment
            old_adjustment = previous.adjustment if previous and baseline else None
            adjustment, held_out = _fit_adjustment(
                rows.take_rows(fit.row_indices), held_out, observation, old_adjustment, new_fractions
            )
        conditioner, conditioned = LabelConditioner.fit(
            held_out, labels, sample_weights, bool(observation.has_quota), observation
        )
        state = AutoState(
            ensembles=fit.learners,
            correction=correction,
            compact=compact,
            adjustment=adjustment,
            baseline=baseline,
            observation=observation,
            conditioner=conditioner,
            empty_set_model=EmptySetModel.fit(held_out, labels, sample_weights, observation),
            sketch=sketch,
            learner_weights=fit.learners[-1].compute_learner_weights(),
            cardinality=np.array(held_out.sum(axis=1).mean()),
            rescaling=None,
        )
        if previous and baseline:
            state = _keep_better_supported_parts(state, previous, new_fractions)
        return StateFit(state, fit.row_indices, held_out, conditioned)

    def _is_missing_at_random(self, rows: TrainingBuffer) -> bool:
        if self.missing is not None:
            return self.missing == "random"
        return estimate_observation_model(rows.inputs, rows.states).is_random

    def _fit_ensembles(
        self, data: TrainingSet, rows: TrainingBuffer, previous: AutoState | None, baseline: Baseline | None
    ) -> ObservedFit[StackedEnsemble]:
        layout = InputLayout.from_training_set(replace(data, inputs=rows.inputs))
        previous_ensembles = previous.ensembles if previous else ()
        is_blank = rows.states == UNKNOWN
        is_unrequested = np.zeros_like(is_blank)
        if previous:
            # A label that a file does not cover stays unknown in its rows.
            for file_rows in (slice(len(data.labels)), slice(len(data.labels), None)):
                is_unrequested[file_rows] = is_blank[file_rows].all(axis=0)

        def fit_learner(labels: Array, has_assumed_negatives: bool) -> LearnerFit[StackedEnsemble]:
            is_assumed = is_blank & (labels == NEGATIVE) & ~is_unrequested
            learner_rows = replace(rows, states=np.where(is_assumed, np.int8(ASSUMED_NEGATIVE), rows.states))
            similar = (old for old in previous_ensembles if old.buffer.is_positive_unlabelled == has_assumed_negatives)
            return LearnerFit(
                *StackedEnsemble.fit(learner_rows, layout, next(similar, None), baseline, self.seed, self.jobs)
            )

        missing = "random" if baseline else self.missing
        return fit_observed(fit_learner, rows.inputs, rows.states, rows.relative_weights, missing, self.cardinality)


def _fit_adjustment(
    rows: TrainingBuffer,
    held_out: Array,
    observation: ObservationModel,
    previous: LabelAdjustment | None,
    new_fractions: Array,
) -> tuple[LabelAdjustment | None, Array]:
    """Return the adjustment of the log odds, and the adjusted `held_out` probabilities.

    Only cells that are a random sample of their label can recalibrate it.
    """
    if not (observation.is_random or previous):
        return None, held_out
    logits = logit(held_out)
    labels = rows.states if observation.is_random else np.full_like(rows.states, UNKNOWN)
    groups = group_duplicate_inputs(rows.inputs, rows.states)
    weights = rows.relative_weights * float((groups.max() + 1) / len(rows))  # copies add no evidence
    adjustment, changes = LabelAdjustment.fit(logits, [logits], labels, weights, previous, new_fractions, groups)
    return adjustment, sigmoid(logits + changes)


def remove_rows(state: AutoState, seed: int) -> AutoState:
    """Return `state` with its ensembles distilled into its compact model."""
    assert state.correction
    compact = state.compact
    for ensemble, slopes in zip(state.ensembles, state.correction.slopes, strict=True):
        compact = distil_ensemble(ensemble, slopes.astype(np.float32), compact, seed)
    assert compact
    compact = replace(compact, intercepts=(compact.intercepts + state.correction.intercepts).astype(np.float32))
    return replace(state, ensembles=(), correction=None, compact=compact, baseline=None)


def _keep_better_supported_parts(state: AutoState, previous: AutoState, new_fractions: Array) -> AutoState:
    """Keep the parts that were fitted on more cells than the new rows have, as far as the labels are the same."""
    assert state.observation and previous.observation
    old_label_count = len(previous.observation.log_ratios)
    kept_labels = np.flatnonzero(new_fractions[:old_label_count] < 0.5)
    rates = {name: getattr(state.observation, name).copy() for name in PER_LABEL_FIELDS}
    for name, values in rates.items():
        values[kept_labels] = getattr(previous.observation, name)[kept_labels]
    if 2 * len(kept_labels) <= old_label_count or old_label_count < len(new_fractions):
        return replace(state, observation=replace(state.observation, **rates))
    return replace(
        state,
        observation=replace(previous.observation, **rates),
        conditioner=previous.conditioner,
        empty_set_model=previous.empty_set_model,
        learner_weights=previous.learner_weights,
        cardinality=previous.cardinality,
    )
