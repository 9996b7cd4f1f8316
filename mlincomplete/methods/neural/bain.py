"""BAIN, of Heath and Ventura."""

from dataclasses import dataclass

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.baselines.naive_bayes import infer_labels
from mlincomplete.methods.neural.base import apply_unknown_policy
from mlincomplete.methods.neural.online_base import OnlineNetworkMethod, OnlineNetworkSettings
from mlincomplete.methods.options import THETA_OPTION, UNKNOWN_OPTION, declare_option
from mlincomplete.numerics.arrays import Array


@dataclass(frozen=True)
class BainSettings(OnlineNetworkSettings):
    theta: float | None = declare_option(THETA_OPTION, None)
    unknown: str = declare_option(UNKNOWN_OPTION, "mask")


class Bain(OnlineNetworkMethod[BainSettings]):
    """Heath and Ventura's backpropagation, with unknown labels masked out of the loss."""

    settings_type = BainSettings
    supports_update = True

    def get_training_labels(self, data: TrainingSet) -> Array:
        theta = self.settings.theta
        labels = data.labels if theta is None else infer_labels(data.labels, theta, data.weights)
        return apply_unknown_policy(labels, self.settings.unknown)

    def update(self, data: TrainingSet) -> None:
        # A new label gets its initial weights, which training would not have changed while it was unknown.
        initial_outputs = self.initialise_outputs(self.weights[2].shape[1], data.labels.shape[1])
        self.add_outputs(*(array[..., self.label_count :] for array in initial_outputs))
        self.train_folds([self], [data])
