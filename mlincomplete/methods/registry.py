"""Methods by name. Each class is imported lazily, when its loader is first called."""

from collections.abc import Callable
from typing import Any

from mlincomplete.methods.options import Option, get_declared_options
from mlincomplete.support.errors import UsageError
lazy from mlincomplete.methods.auto.method import Auto
lazy from mlincomplete.methods.base import Method
lazy from mlincomplete.methods.baselines.maxent import MaxEnt
lazy from mlincomplete.methods.baselines.mlknn import MlKnn
lazy from mlincomplete.methods.baselines.naive_bayes import NaiveBayes
lazy from mlincomplete.methods.baselines.random_scores import RandomScores
lazy from mlincomplete.methods.chain.method import Chain
lazy from mlincomplete.methods.external import ExternalMethod, build_unsaveable_error
lazy from mlincomplete.methods.neural.bain import Bain
lazy from mlincomplete.methods.neural.binary_relevance import BinaryRelevance
lazy from mlincomplete.methods.neural.bpmll import BpMll
lazy from mlincomplete.methods.neural.mlp import Mlp
lazy from mlincomplete.methods.neural.win import Win

type MethodLoader = Callable[[], type[Method[Any]]]

DEFAULT_METHOD = "auto"
METHODS: dict[str, MethodLoader] = {
    "auto": lambda: Auto,
    "mlp": lambda: Mlp,
    "bain": lambda: Bain,
    "bpmll": lambda: BpMll,
    "br": lambda: BinaryRelevance,
    "mlknn": lambda: MlKnn,
    "win": lambda: Win,
    "maxent": lambda: MaxEnt,
    "random": lambda: RandomScores,
    "chain": lambda: Chain,
}
# These impute from the label matrix alone, so they have no model to train or save.
LABEL_ONLY_METHODS: dict[str, MethodLoader] = {"naive-bayes": lambda: NaiveBayes}


def is_external_method(name: object) -> bool:
    """Return whether `name` has the form `package.module:Name`."""
    return isinstance(name, str) and ":" in name


def require_saveable_method(name: str) -> None:
    if is_external_method(name):
        raise build_unsaveable_error(name)


def get_method_class(name: str) -> type[Method[Any]]:
    """This never imports an external method; building its settings does."""
    if is_external_method(name):
        return ExternalMethod
    load_class = (METHODS | LABEL_ONLY_METHODS).get(name)
    if load_class is None:
        raise UsageError(f"there is no method {name!r}; choose from {', '.join(METHODS)}, or package.module:Name")
    return load_class()


def get_method_options(name: str) -> dict[str, Option]:
    """Return the options that one method declares, by option name."""
    return {option.name: option for option in get_declared_options(get_method_class(name).settings_type).values()}


def get_all_options() -> dict[str, Option]:
    """Return the options that any method declares, by option name. This imports every method."""
    options: dict[str, Option] = {}
    for method_name in METHODS | LABEL_ONLY_METHODS:
        options |= get_method_options(method_name)
    return options
