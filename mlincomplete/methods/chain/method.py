"""The classifier chain as a `Method`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlincomplete.methods.base import ImputationScores, Method, TrainingSet
from mlincomplete.methods.chain import storage
from mlincomplete.methods.chain.fitting import (
    ChainTrainingData,
    build_label_feature,
    fit_chain,
    fit_independent_classifiers,
)
from mlincomplete.methods.chain.learner import is_positive
from mlincomplete.methods.chain.relations import find_related_labels
from mlincomplete.methods.chain.settings import ChainSettings
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.methods.serialization import deserialise_matrix, serialise_matrix, validate_shape
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix
from mlincomplete.numerics.scaling import Scaler

MAX_MEAN_WEIGHT = 1e4  # row weights are rescaled so that their mean is in [1, MAX_MEAN_WEIGHT]


class Chain(Method[ChainSettings]):
    """Qu et al.'s semi-supervised classifier chain; by default tri-training over C4.5."""

    settings_type = ChainSettings
    uses_known_labels = True

    scaler: Scaler | None = None  # None for C4.5 without YATSI
    reference_rows: Matrix | None = None  # YATSI's scaled training rows, with the label columns

    def fit(self, data: TrainingSet) -> None:
        self._fit_classifiers(data)

    def fit_and_impute(self, data: TrainingSet) -> ImputationScores | None:
        """With YATSI, a training row is excluded from its own neighbours."""
        if self.settings.wrapper != "yatsi":
            return None
        return ImputationScores(self._predict_chain(self._fit_classifiers(data), data.labels))

    def predict_proba(self, inputs: Matrix) -> Array:
        return self.predict_proba_given_labels(inputs, np.full((inputs.shape[0], len(self.order)), UNKNOWN, np.int8))

    def predict_proba_given_labels(self, inputs: Matrix, labels: Array) -> Array:
        return self._predict_chain(
            FeatureTable(inputs, self._scale_inputs(inputs), reference_rows=self.reference_rows, jobs=self.jobs), labels
        )

    def threshold_scores(self, scores: Array) -> Array:
        return is_positive(scores)

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        summary: dict[str, Any] = {} if self.reference_rows is None else {"stored_rows": self.reference_rows.shape[0]}
        if not self.settings.independent:
            summary["order"] = [label_names[label] for label in self.order]
            summary["related_labels"] = {
                label_names[label]: [label_names[other] for other in np.flatnonzero(self.related[label]).tolist()]
                for label in self.order
            }
        return summary

    def to_arrays(self) -> dict[str, Array]:
        arrays = storage.serialise_classifiers(self.classifiers)
        if not self.settings.independent:
            arrays |= {"order": np.array(self.order, np.int64), "related": self.related}
            if not self.is_feature[self.order[:-1]].all():
                arrays["is_feature"] = self.is_feature
        if self.scaler:
            arrays |= self.scaler.to_arrays()
        return (
            arrays
            if self.reference_rows is None
            else arrays | serialise_matrix(self.reference_rows, storage.REFERENCE_ROW_KEYS)
        )

    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int) -> None:
        self.classifiers = storage.deserialise_classifiers(arrays, self.settings.build_learner(), label_count)
        self.order = list(range(label_count))
        self.is_feature = np.zeros(label_count, bool)
        if not self.settings.independent:
            self.order = arrays["order"].tolist()
            self.related = arrays["related"].reshape(label_count, label_count)
            if sorted(self.order) != list(range(label_count)):
                raise ValueError(f"order is not a permutation of the {label_count} label indices")
            # The array is stored only if it differs from every label but the last.
            self.is_feature = arrays.get("is_feature", np.arange(label_count) != self.order[-1]).astype(bool)
            validate_shape("is_feature", self.is_feature, (label_count,))
        if self._needs_scaling:
            self.scaler = Scaler.from_arrays(arrays)
        if self.settings.wrapper == "yatsi":
            column_count = input_count + int(self.is_feature.sum())
            self.reference_rows = deserialise_matrix(arrays, storage.REFERENCE_ROW_KEYS, column_count)

    @property
    def _needs_scaling(self) -> bool:
        return self.settings.base != "c45" or self.settings.wrapper == "yatsi"

    def _scale_inputs(self, inputs: Matrix) -> Matrix | None:
        return self.scaler(inputs) if self.scaler else None

    def _fit_classifiers(self, data: TrainingSet) -> FeatureTable:
        """Fit the chain and return the first classifier's training table."""
        if self._needs_scaling:
            range_scaler = Scaler.fit_unit_range(data.inputs)
            self.scaler = replace(
                range_scaler, shift=range_scaler.fill_values
            )  # centred, since the SVM's bias is penalised too
        first_table = last_table = FeatureTable(
            data.inputs, self._scale_inputs(data.inputs), data.groups, jobs=self.jobs
        )
        chain_data = ChainTrainingData(
            self.settings.build_learner(), first_table, data.labels, _normalise_weights(data), self.seed
        )
        if self.settings.independent:
            self.order = list(range(data.labels.shape[1]))
            self.is_feature = np.zeros(len(self.order), bool)
            self.classifiers = fit_independent_classifiers(chain_data, self.jobs)
        else:
            self.related = find_related_labels(chain_data.labels, chain_data.weights)
            self.order, self.classifiers, self.is_feature, last_table = fit_chain(chain_data, self.related, self.jobs)
        if self.settings.wrapper == "yatsi":
            self.reference_rows = last_table.scaled
        return first_table

    def _predict_chain(self, table: FeatureTable, labels: Array) -> Array:
        """Return probabilities, (rows, labels). Preceding labels are features: observed, or else predicted."""
        scores = np.empty(labels.shape, np.float32)
        for label, classifier in zip(self.order, self.classifiers):
            scores[:, label] = classifier.predict_proba(table)
            if self.is_feature[label]:
                table = table.append_column(build_label_feature(scores[:, label], labels[:, label]))
        return scores


def _normalise_weights(data: TrainingSet) -> Array:
    """Return row weights, float64 (rows,). Leaf sizes, pruning and the G-test treat them as row counts."""
    if data.weights is None:
        return np.ones(len(data.labels))
    weights = data.weights.astype(float)
    mean_weight = weights[(data.labels != UNKNOWN).any(axis=1)].mean()
    return weights * (np.clip(mean_weight, 1, MAX_MEAN_WEIGHT) / mean_weight)
