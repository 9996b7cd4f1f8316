"""Declaration and validation of method options, and the options that several methods share."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter


@dataclass(frozen=True)
class Option:
    """A hyperparameter, with the same name in a command, a study file and Python.

    kind: int, float, bool or a tuple of the allowed strings.
    minimum, maximum: inclusive bounds of a numeric option.
    """

    name: str
    kind: type | tuple[str, ...]
    help: str
    minimum: float = 0
    maximum: float = math.inf


MIN_POSITIVE = 1e-12  # the lower bound of options that must be > 0

HIDDEN_OPTION = Option("hidden", int, "Hidden units.", 1, 65_536)
EPOCHS_OPTION = Option("epochs", int, "Train for exactly this many epochs.", 1, 1_000_000)
BATCH_SIZE_OPTION = Option("batch_size", int, "Rows per mini-batch.", 1)
LEARNING_RATE_OPTION = Option("learning_rate", float, "Step size.", MIN_POSITIVE)
DROPOUT_OPTION = Option("dropout", float, "Fraction of hidden units dropped in training.", 0, 0.99)
MEMBERS_OPTION = Option("members", int, "Networks in the ensemble.", 1, 256)
UNKNOWN_OPTION = Option(
    "unknown", ("mask", "negative"), "Exclude unknown cells from training, or treat them as negative."
)
THETA_OPTION = Option("theta", float, "Margin for naive-Bayes inference of unknown labels.", 0, 1)
NEIGHBOURS_OPTION = Option("neighbours", int, "Number of nearest neighbours.", 1, 1_000)
PENALTY_OPTION = Option("penalty", float, "Weight of the L2 penalty.", MIN_POSITIVE)


def declare_option(option: Option, default: Any, fixed_by_training: bool = False) -> Any:
    """Return a settings field for `option`, whose name is also the storage key of the field."""
    return field(default=default, metadata={"option": option, "fixed_by_training": fixed_by_training})


def get_declared_options(settings_type: type) -> dict[str, Option]:
    """Return the options of a settings dataclass, by field name. An external method declares none."""
    return {setting.name: setting.metadata["option"] for setting in fields(settings_type) if setting.metadata}


def serialise_settings(settings: Any) -> dict[str, Any]:
    """Return the values of a settings dataclass, by option name."""
    if hasattr(settings, "serialise"):
        return dict(settings.serialise())
    return {option.name: getattr(settings, name) for name, option in get_declared_options(type(settings)).items()}


def validate_option(option: Option, value: Any) -> Any:
    """Return `value` converted to the type of `option`, or raise UsageError."""
    if isinstance(option.kind, tuple):
        if value in option.kind:
            return value
        expected = "one of " + ", ".join(option.kind)
    elif option.kind is bool:
        if isinstance(value, bool):
            return value
        expected = "true or false"
    else:
        is_number = isinstance(value, Integral if option.kind is int else Real) and not isinstance(value, bool)
        if is_number and option.minimum <= value <= option.maximum and value != math.inf:
            return option.kind(value)
        expected = "an integer" if option.kind is int else "a number"
        expected += " > 0" if option.minimum == MIN_POSITIVE else f" >= {option.minimum:g}"
        expected += f" and <= {option.maximum:,}" if option.maximum < math.inf else ""
    raise UsageError(f"{format_parameter(option.name)} must be {expected}, not {value!r}")
