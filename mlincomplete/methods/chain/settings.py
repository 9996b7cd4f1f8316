"""The chain's settings, and the construction of its learner from them."""

from dataclasses import dataclass

from mlincomplete.methods.options import (
    BATCH_SIZE_OPTION,
    DROPOUT_OPTION,
    EPOCHS_OPTION,
    HIDDEN_OPTION,
    LEARNING_RATE_OPTION,
    MEMBERS_OPTION,
    NEIGHBOURS_OPTION,
    PENALTY_OPTION,
    Option,
    declare_option,
)
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter
lazy from mlincomplete.methods.chain.c45.learner import C45
lazy from mlincomplete.methods.chain.learner import BinaryLearner
lazy from mlincomplete.methods.chain.net import MlpLearner
lazy from mlincomplete.methods.chain.svm import Svm
lazy from mlincomplete.methods.chain.tri_training import TriTraining
lazy from mlincomplete.methods.chain.tsvm import TransductiveSvm
lazy from mlincomplete.methods.chain.yatsi import Yatsi

# The options that belong to one wrapper or base, with their defaults.
COMPONENT_OPTIONS: dict[tuple[str, str], dict[str, float | None]] = {
    ("wrapper", "yatsi"): {"neighbours": 10},
    ("base", "svm"): {"penalty": None},
    ("base", "net"): {  # in the order of the fields of MlpLearner
        "hidden": 32,
        "epochs": None,
        "batch_size": 64,
        "learning_rate": 0.005,
        "dropout": 0.2,
        "members": 1,
    },
}


WRAPPER_OPTION = Option("wrapper", ("none", "tri", "yatsi", "tsvm"), "How a chain uses unlabelled rows.")
BASE_OPTION = Option("base", ("c45", "svm", "net"), "A chain's binary learner.")
INDEPENDENT_OPTION = Option("independent", bool, "Learn each label alone, with no chain.")


@dataclass(frozen=True)
class ChainSettings:
    """None becomes the default if the wrapper and base use the option, and must stay None if they do not."""

    wrapper: str = declare_option(WRAPPER_OPTION, "tri")
    base: str | None = declare_option(BASE_OPTION, None)
    independent: bool = declare_option(INDEPENDENT_OPTION, False)
    neighbours: int | None = declare_option(NEIGHBOURS_OPTION, None)
    penalty: float | None = declare_option(PENALTY_OPTION, None)
    hidden: int | None = declare_option(HIDDEN_OPTION, None, fixed_by_training=True)
    epochs: int | None = declare_option(EPOCHS_OPTION, None)
    batch_size: int | None = declare_option(BATCH_SIZE_OPTION, None)
    learning_rate: float | None = declare_option(LEARNING_RATE_OPTION, None)
    dropout: float | None = declare_option(DROPOUT_OPTION, None)
    members: int | None = declare_option(MEMBERS_OPTION, None, fixed_by_training=True)

    def __post_init__(self) -> None:
        if self.base is None:
            object.__setattr__(self, "base", "svm" if self.wrapper == "tsvm" else "c45")
        if self.wrapper == "tsvm" and self.base != "svm":
            raise UsageError(
                f"{format_parameter('wrapper', 'tsvm')} is itself an SVM, so it cannot wrap "
                f"{format_parameter('base', self.base)}; drop {format_parameter('base')}"
            )
        for (component, required_value), defaults in COMPONENT_OPTIONS.items():
            selected_value = getattr(self, component)
            is_used = selected_value == required_value
            for name, default in defaults.items():
                if getattr(self, name) is None:
                    object.__setattr__(self, name, default if is_used else None)
                elif not is_used:
                    raise UsageError(
                        f"{format_parameter(component, selected_value)} does not use {format_parameter(name)}; "
                        f"drop it, or pass {format_parameter(component, required_value)}"
                    )

    def build_learner(self) -> BinaryLearner:
        if self.wrapper == "tri":
            return TriTraining(self._build_base_learner())
        if self.wrapper == "yatsi" and self.neighbours:
            return Yatsi(self._build_base_learner(), self.neighbours)
        if self.wrapper == "tsvm":
            return TransductiveSvm(self.penalty)
        return self._build_base_learner()

    def _build_base_learner(self) -> BinaryLearner:
        if self.base == "svm":
            return Svm(self.penalty)
        if self.base == "net":
            return MlpLearner(*(getattr(self, name) for name in COMPONENT_OPTIONS["base", "net"]))
        return C45()
