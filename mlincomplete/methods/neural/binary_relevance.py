"""Binary Relevance: a network for each label, all trained in one pass."""

from dataclasses import dataclass

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.base import apply_unknown_policy
from mlincomplete.methods.neural.online_base import OnlineNetworkMethod, OnlineNetworkSettings
from mlincomplete.methods.options import HIDDEN_OPTION, UNKNOWN_OPTION, declare_option
from mlincomplete.nn.layers import GroupedDense
from mlincomplete.numerics.arrays import Array

# By default the networks have about this many units in total, within the per-label range of Heath and Ventura.
TOTAL_HIDDEN_UNITS = 640
MIN_UNITS_PER_LABEL = 2
MAX_UNITS_PER_LABEL = 10


@dataclass(frozen=True)
class BinaryRelevanceSettings(OnlineNetworkSettings):
    hidden: int | None = declare_option(HIDDEN_OPTION, None, fixed_by_training=True)  # in each label's network
    unknown: str = declare_option(UNKNOWN_OPTION, "negative")


class BinaryRelevance(OnlineNetworkMethod[BinaryRelevanceSettings]):
    """A small network for each label. A baseline that reads unknown as negative."""

    settings_type = BinaryRelevanceSettings
    masks_unknown = False
    last_layer = GroupedDense

    def get_training_labels(self, data: TrainingSet) -> Array:
        return apply_unknown_policy(data.labels, self.settings.unknown)

    def get_hidden_sizes(self, label_count: int) -> tuple[int, int]:
        units_per_label = self.settings.hidden or min(
            max(TOTAL_HIDDEN_UNITS // label_count, MIN_UNITS_PER_LABEL), MAX_UNITS_PER_LABEL
        )
        return units_per_label * label_count, units_per_label
