"""The options of a command that fits a model, which its callback receives as one value, `fitting`."""

import functools
from dataclasses import dataclass
from typing import Any

import click

from mlincomplete.cli.method_options import add_method_options
from mlincomplete.cli.options import Callback, Decorator, column_options, combine_decorators
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.support.parameters import format_flag
lazy from mlincomplete.model.config import TrainingConfig
lazy from mlincomplete.model.model import Model, load_model


@dataclass(frozen=True)
class FittingOptions:
    """`method` is None unless `--method` was given. `options` holds the given method options and `--param` values."""

    method: str | None
    options: dict[str, Any]
    ignore: tuple[str, ...]
    keep: tuple[str, ...]
    embeddings: str | None

    def build_config(self, seed: int, jobs: int) -> TrainingConfig:
        method = self.method or DEFAULT_METHOD
        return TrainingConfig(method, self.options, seed, jobs, self.ignore, self.keep, self.embeddings)

    def resolve_learner(self, model_path: str | None, seed: int, jobs: int) -> Model | TrainingConfig:
        """Return the model at `model_path`, or else the configuration to fit."""
        if not model_path:
            return self.build_config(seed, jobs)
        self.reject_if_given("--model is already trained")
        return load_model(model_path, jobs)

    def reject_if_given(self, reason: str) -> None:
        """Raise a usage error if any of these options was given."""
        names = [name for name in ("method", "ignore", "keep", "embeddings") if getattr(self, name)]
        if flags := [format_flag(name) for name in (*names, *self.options)]:
            raise click.UsageError(f"{', '.join(flags)} cannot be used here: {reason}", click.get_current_context())


def add_fitting_options(**method_settings: Any) -> Decorator:
    """Add the method and column options to a FittingCommand. `method_settings` go to `add_method_options`."""

    def decorate_callback(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def call_with_fitting(**parameters: Any) -> Any:
            values = [parameters.pop(name) for name in ("method", "options", "ignore", "keep", "embeddings")]
            return callback(fitting=FittingOptions(*values), **parameters)

        return combine_decorators(add_method_options(**method_settings), column_options)(call_with_fitting)

    return decorate_callback
