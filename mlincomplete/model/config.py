"""The training configuration, and the decision rule that converts scores to labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from mlincomplete.dataset.hierarchy import Hierarchy
from mlincomplete.methods.base import Method
from mlincomplete.methods.options import get_declared_options, validate_option
from mlincomplete.methods.registry import DEFAULT_METHOD, get_method_class, is_external_method
from mlincomplete.methods.thresholding import select_top_k_labels
from mlincomplete.numerics.arrays import Array, iter_row_blocks
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.methods.external import build_external_settings


@dataclass(frozen=True)
class TrainingConfig:
    """A method name with its options.

    ignore: the columns to exclude from training. keep: the columns to train on even if they look like identifiers.
    embeddings: the Hugging Face name or the directory of a sentence encoder for the text columns.
    """

    method: str = DEFAULT_METHOD
    options: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    jobs: int = 1
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    embeddings: str | None = None
    estimator: Any = None  # an external estimator object, used instead of importing `method`

    def __post_init__(self) -> None:
        _validate_integer("seed", self.seed, 0)
        _validate_integer("jobs", self.jobs, 1)
        if conflicts := sorted(set(self.keep) & set(self.ignore)):
            raise UsageError(
                f"{format_parameter('ignore')} and {format_parameter('keep')} both name {conflicts[0]!r}; remove one"
            )
        self.build_settings()

    def build_settings(self) -> Any:
        """Return the method's settings dataclass: the validated options, and defaults for the rest."""
        if is_external_method(self.method):
            return build_external_settings(self.method, self.options, self.estimator)
        settings_type = get_method_class(self.method).settings_type
        declared_options = get_declared_options(settings_type)
        field_names = {option.name: field_name for field_name, option in declared_options.items()}
        values = {}
        for name, value in self.options.items():
            if value is None:
                continue
            if name not in field_names:
                accepted = ", ".join(map(format_parameter, field_names)) or "no options"
                raise UsageError(
                    f"method {self.method} does not use {format_parameter(name)} (it takes {accepted}); "
                    f"remove it or change {format_parameter('method')}"
                )
            values[field_names[name]] = validate_option(declared_options[field_names[name]], value)
        return settings_type(**values)

    def build_method(self) -> Method[Any]:
        """Return the unfitted method."""
        return get_method_class(self.method)(self.build_settings(), int(self.seed), int(self.jobs))


@dataclass(frozen=True)
class Decision:
    """A decision rule. At most one field may be set; with none, the method's default rule applies."""

    optimize: str | None = None
    threshold: float | None = None
    top_k: int | None = None

    def __post_init__(self) -> None:
        names = [format_parameter(name) for name, value in vars(self).items() if value is not None]
        if len(names) > 1:
            raise UsageError(f"{' and '.join(names)} are mutually exclusive; keep one")
        if self.optimize not in (None, "f1", "hamming"):
            raise UsageError(f"{format_parameter('optimize')} must be f1 or hamming, not {self.optimize!r}")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"{format_parameter('threshold')} must be from 0 to 1, not {self.threshold!r}")
        if self.top_k is not None and self.top_k < 1:
            raise UsageError(f"{format_parameter('top_k')} must be at least 1, not {self.top_k!r}")

    def select_labels(self, scores: Array, method: Method[Any]) -> Array:
        """Return bool (rows, labels), from scores of that shape."""
        if self.top_k is not None:
            return select_top_k_labels(scores, min(self.top_k, scores.shape[1]))
        if self.threshold is not None:
            return scores >= self.threshold
        if self.optimize == "hamming":
            return scores >= 0.5
        return method.threshold_scores_for_f1(scores) if self.optimize == "f1" else method.threshold_scores(scores)


DEFAULT_DECISION = Decision()


def apply_decision(scores: Array, decision: Decision, method: Method[Any], hierarchy: Hierarchy) -> Array:
    """Return the predicted labels, bool (rows, labels). A child is never predicted without its parent."""
    predicted = np.empty(scores.shape, bool)
    for block in iter_row_blocks(len(scores), scores.shape[1], 1 << 18):
        predicted[block] = decision.select_labels(scores[block], method)
    hierarchy.drop_orphans(predicted)
    return predicted


def _validate_integer(name: str, value: int, minimum: int) -> None:
    if not (isinstance(value, int | Integral) and value >= minimum):
        raise UsageError(f"{format_parameter(name)} must be an integer >= {minimum}, not {value!r}")
