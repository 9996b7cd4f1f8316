"""The fitted state of `auto`."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.auto.cell_sketch import CellSketch
from mlincomplete.methods.auto.compact import CompactModel
from mlincomplete.methods.auto.empty_sets import EmptySetModel
from mlincomplete.methods.auto.ensemble import Baseline, StackedEnsemble
from mlincomplete.methods.auto.format_1 import Rescaling
from mlincomplete.methods.auto.label_adjustment import LabelAdjustment
from mlincomplete.methods.auto.stacking import LEARNER_NAMES
from mlincomplete.methods.label_conditioning import LabelConditioner
from mlincomplete.methods.observation.fitting import Correction
from mlincomplete.methods.observation.model import ObservationModel
from mlincomplete.methods.serialization import validate_shape
from mlincomplete.numerics.arrays import Array, Matrix
from mlincomplete.numerics.logistic import logit, sigmoid


@dataclass(frozen=True, eq=False)
class AutoState:
    """The log odds are those of the corrected `ensembles` plus those of `compact`, followed by `adjustment`.

    Any one of the three may be absent.
    baseline: with ensembles, the compact model that an update started from.
    sketch: of all the cells that were learnt. learner_weights: ordered as LEARNER_NAMES.
    cardinality: 0-dimensional, the mean row sum of the probabilities.
    Format 1 has `rescaling`, and no correction, observation model, sketch or learner weights.
    """

    ensembles: tuple[StackedEnsemble, ...] = field(metadata={"storage_key": "ensembles"})
    correction: Correction | None = field(metadata={"storage_key": "correction"})
    compact: CompactModel | None = field(metadata={"storage_key": "compact"})
    adjustment: LabelAdjustment | None = field(metadata={"storage_key": "adjustment"})
    baseline: Baseline | None = field(metadata={"storage_key": "baseline"})
    observation: ObservationModel | None = field(metadata={"storage_key": "observation"})
    conditioner: LabelConditioner = field(metadata={"storage_key": "context"})
    empty_set_model: EmptySetModel | None = field(metadata={"storage_key": "empty_rows"})
    sketch: CellSketch | None = field(metadata={"storage_key": "sketch"})
    learner_weights: Array | None = field(metadata={"storage_key": "learner_weights"})
    cardinality: Array = field(metadata={"storage_key": "cardinality"})
    rescaling: Rescaling | None = field(metadata={"storage_key": "rescaling"})

    def predict_proba(self, inputs: Matrix) -> Array:
        """Return (rows, labels), before any `rescaling`."""
        terms = [self.compact.predict_logits(inputs)] if self.compact else []
        if outputs := [ensemble.predict_proba(inputs) for ensemble in self.ensembles]:
            terms.append(logit(self.correction.apply(outputs) if self.correction else outputs[0]))
        logits = np.sum(terms, axis=0)
        return sigmoid(logits + self.adjustment.predict_changes(logits, [logits]) if self.adjustment else logits)

    def describe_learner_weights(self) -> dict[str, float]:
        weights = self.ensembles[0].compute_learner_weights() if self.learner_weights is None else self.learner_weights
        named_weights = dict(zip(LEARNER_NAMES, weights.tolist()))
        holder = self.ensembles[0] if self.ensembles else self.compact
        for term in holder.text_terms[:1] if holder else ():
            named_weights |= {f"text: {name}": weight for name, weight in term.model.describe_coefficients().items()}
        return {name: round(weight, 3) for name, weight in named_weights.items() if weight}

    def validate_arrays(self, input_count: int, label_count: int) -> None:
        """Raise ValueError if a state loaded from a file is inconsistent."""
        for ensemble in self.ensembles:
            ensemble.validate_arrays(input_count, label_count)
        if self.compact:
            self.compact.validate_arrays(input_count, label_count)
        if self.adjustment:
            validate_shape("adjustment", self.adjustment.weights, (2 + len(self.adjustment.source_labels), label_count))
        if self.baseline:
            self.baseline.validate_arrays(input_count)
        if self.observation:
            self.observation.validate_shapes(label_count)
        if self.sketch:
            self.sketch.validate_arrays(label_count)
        elif not self.ensembles:
            raise ValueError("a model without stored rows needs a sketch")
        if self.learner_weights is not None:
            validate_shape("learner_weights", self.learner_weights, (len(LEARNER_NAMES),))
        validate_shape("cardinality", self.cardinality, ())
