"""The records of a results directory, their storage keys and their validation."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from mlincomplete.evaluation.metrics import METRICS
from mlincomplete.experiments.protocols import get_protocol, normalise_protocol
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import escape_control_characters

MAX_METRIC_VALUE = 1e12

# Storage key to field name. The keys and their order are part of format 1.
RECORD_FIELDS = {
    "set": "dataset_name",
    "method": "method",
    "protocol": "protocol",
    "rate": "rate",
    "settings": "settings",
    "data": "data_digest",
    "split": "split_digest",
    "key": "key",
}
RESULT_FIELDS = {"metrics": "metrics", "headline": "primary_metric", "seconds": "seconds", "error": "error"}


def compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class RunRecord:
    """A run with the names that a study gave it. The last four fields come from `runs.Run`."""

    dataset_name: str
    method: str
    protocol: str
    rate: float | None
    settings: str
    data_digest: str
    split_digest: str
    key: str

    def __post_init__(self) -> None:
        texts = (
            self.dataset_name,
            self.method,
            self.protocol,
            self.settings,
            self.data_digest,
            self.split_digest,
            self.key,
        )
        if not all(isinstance(text, str) and text == escape_control_characters(text) for text in texts):
            raise ValueError("a name is not printable text")
        if not re.fullmatch("[0-9a-f]{32}", self.key):
            raise ValueError("a key is not a digest")
        try:
            protocol = get_protocol(normalise_protocol(self.protocol))
        except UsageError:
            raise ValueError(f"there is no protocol {self.protocol!r}") from None
        if normalise_protocol(self.protocol) != self.protocol:
            raise ValueError(f"the protocol {self.protocol!r} is not canonical")
        if not (self.rate is None if protocol.default_rate is None else _is_in_range(self.rate, 1)):
            raise ValueError("'rate' is invalid for the protocol")

    @property
    def group_name(self) -> str:
        return get_protocol(self.protocol).group_name

    @property
    def method_label(self) -> str:
        """The method's name in a report."""
        variant = get_protocol(self.protocol).variant
        return f"{self.method}:{variant}" if variant else self.method

    def __str__(self) -> str:
        return f"{self.method} on {self.dataset_name} ({self.protocol}{'' if self.rate is None else f' {self.rate:g}'})"


@dataclass(frozen=True)
class RunResult:
    """Each metric's value in each fold (None where undefined), or the error that ended the run."""

    metrics: dict[str, list[float | None]] = field(default_factory=dict)
    primary_metric: str = "overall"
    seconds: float = 0.0
    error: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.metrics, dict) or not all(isinstance(folds, list) for folds in self.metrics.values()):
            raise ValueError("the metrics are not lists")
        values = [value for folds in self.metrics.values() for value in folds if value is not None]
        if not all(_is_in_range(value, MAX_METRIC_VALUE) for value in [*values, self.seconds]):
            raise ValueError("a metric value or duration is not a number in the valid range")
        if self.error is None and (len({len(folds) for folds in self.metrics.values()}) != 1 or not self.fold_count):
            raise ValueError("some folds are missing")
        if self.primary_metric not in METRICS or not isinstance(self.error, str | None):
            raise ValueError("'headline' is not a metric name, or 'error' is not a string")

    @property
    def fold_count(self) -> int:
        return max(map(len, self.metrics.values()), default=0)


def _is_in_range(value: object, maximum: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= maximum
