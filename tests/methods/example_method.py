"""A minimal method with an option of its own, which test_registry.py installs into a copy of the package."""

from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.base import Method
from mlincomplete.methods.options import Option, declare_option


@dataclass(frozen=True)
class LabelPriorSettings:
    pseudo_count: float = declare_option(Option("pseudo_count", float, "Additive smoothing.", 1), 1.0)


class LabelPrior(Method[LabelPriorSettings]):
    """The smoothed positive rate of each label."""

    settings_type = LabelPriorSettings

    def fit(self, data):
        pseudo_count = self.settings.pseudo_count
        positive_counts = (data.labels == 1).sum(axis=0)
        known_counts = (data.labels >= 0).sum(axis=0)
        self.priors = (positive_counts + pseudo_count) / (known_counts + 2 * pseudo_count)

    def predict_proba(self, inputs):
        return np.tile(self.priors, (inputs.shape[0], 1))

    def to_arrays(self):
        return {"priors": self.priors}

    def load_arrays(self, arrays, input_count, label_count):
        self.priors = arrays["priors"]
