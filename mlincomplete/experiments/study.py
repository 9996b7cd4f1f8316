"""The configuration of a study, and overrides of it."""

import inspect
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlincomplete.experiments.protocol_folds import Sampling
from mlincomplete.formats.extensions import get_file_format, split_extension
from mlincomplete.formats.readers import DataSource
from mlincomplete.formats.streams import get_file_stem
from mlincomplete.methods.external import import_object
from mlincomplete.methods.registry import (
    DEFAULT_METHOD,
    METHODS,
    get_all_options,
    get_method_options,
    is_external_method,
)
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import format_list
from mlincomplete.support.parameters import format_parameter

type Options = Mapping[str, Any]
# Options that apply to any method: those of a Decision, and the sentence encoder.
RUN_OPTIONS = {"optimize": str, "threshold": float, "top_k": int, "embeddings": str}


@dataclass(frozen=True)
class DatasetConfig:
    """A data set: the concatenated rows of `sources`, or a synthetic set made with `generator_options`.

    options: method options, by a method's name in the study or in the registry.
    optional: whether to skip the data set if a file is missing.
    """

    sources: tuple[DataSource, ...] = ()
    generator_options: Options = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    options: Mapping[str, Options] = field(default_factory=dict)
    optional: bool = False


@dataclass(frozen=True)
class MethodConfig:
    """A built-in method, or `package.module:Name`.

    options: may include RUN_OPTIONS.
    protocols: if given, restricts the study's protocols.
    parameters: arguments for the method itself, even if they have the name of one of RUN_OPTIONS.
    """

    method: str
    options: Options = field(default_factory=dict)
    protocols: tuple[str, ...] = ()
    parameters: Options = field(default_factory=dict)

    def accepts_option(self, name: str) -> bool:
        """Return whether the method itself takes `name`. This imports an external method."""
        if not is_external_method(self.method):
            return name in get_method_options(self.method)
        target = import_object(self.method)
        if not isinstance(target, type):
            return hasattr(target, "get_params") and name in target.get_params()
        parameters = inspect.signature(target).parameters
        return name in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


@dataclass(frozen=True)
class Study:
    """A grid. `rates` apply to each protocol that has a rate.

    options: override those of each method that accepts them, and may include RUN_OPTIONS.
    parameters: override `options`, and go to the methods themselves.
    """

    datasets: Mapping[str, DatasetConfig] = field(default_factory=dict)
    methods: Mapping[str, MethodConfig] = field(default_factory=lambda: {DEFAULT_METHOD: MethodConfig(DEFAULT_METHOD)})
    protocols: tuple[str, ...] = ("cells",)
    rates: tuple[float, ...] = ()
    sampling: Sampling = Sampling()
    options: Options = field(default_factory=dict)
    parameters: Options = field(default_factory=dict)

    def build_configs(self, dataset_name: str, method_name: str) -> tuple[TrainingConfig, Decision]:
        dataset_config = self.datasets[dataset_name]
        method_config = self.methods[method_name]
        accepts_option = method_config.accepts_option
        options = {
            **method_config.options,
            **dataset_config.options.get(method_config.method, {}),
            **dataset_config.options.get(method_name, {}),
            **{name: value for name, value in self.options.items() if name in RUN_OPTIONS or accepts_option(name)},
        }
        run_options = {name: options.pop(name, None) for name in RUN_OPTIONS}
        overrides = {name: value for name, value in self.parameters.items() if accepts_option(name)}
        config = TrainingConfig(
            method_config.method,
            {**method_config.parameters, **options, **overrides},
            self.sampling.seed,
            ignore=dataset_config.ignore,
            keep=dataset_config.keep,
            embeddings=run_options.pop("embeddings"),
        )
        return config, Decision(**run_options)

    def with_sources(self, sources: Sequence[DataSource]) -> Study:
        """Replace the data sets with files. A file whose stem names a data set keeps that data set's options."""
        sources_by_path = {str(source.path): source for source in sources}
        stems = [_get_dataset_name(path) for path in sources_by_path]
        datasets = {}
        for (path, source), stem in zip(sources_by_path.items(), stems):
            options = self.datasets.get(stem, DatasetConfig()).options
            datasets[stem if stems.count(stem) == 1 else path] = DatasetConfig((source,), options=options)
        return replace(self, datasets=datasets)

    def with_datasets(self, names: Sequence[str]) -> Study:
        require_names("set", names, self.datasets)
        return replace(self, datasets={name: replace(self.datasets[name], optional=False) for name in names})

    def with_methods(self, names: Sequence[str]) -> Study:
        """Select methods by their names in the study or, failing that, in the registry or as `package.module:Name`."""
        available = {name: MethodConfig(name) for name in (*METHODS, *filter(is_external_method, names))} | dict(
            self.methods
        )
        names = [name if name in available or name.lower() not in available else name.lower() for name in names]
        require_names("method", names, available)
        return replace(self, methods={name: available[name] for name in names})

    def with_parameters(self, parameters: Options) -> Study:
        for name in parameters:
            if not any(method_config.accepts_option(name) for method_config in self.methods.values()):
                methods = ", ".join(self.methods)
                parameter = format_parameter(name) if name in get_all_options() else f"the parameter {name!r}"
                raise UsageError(
                    f"no chosen method ({methods}) uses {parameter}; drop it or change {format_parameter('method')}"
                )
        return replace(self, parameters={**self.parameters, **parameters})

    def with_columns(self, ignore: tuple[str, ...], keep: tuple[str, ...]) -> Study:
        datasets = {
            name: replace(dataset_config, ignore=dataset_config.ignore + ignore, keep=dataset_config.keep + keep)
            for name, dataset_config in self.datasets.items()
        }
        return replace(self, datasets=datasets)


def _get_dataset_name(path: str) -> str:
    if path == "-":
        return "stdin"
    return os.path.basename(split_extension(path)[0]) if get_file_format(path) else get_file_stem(path)


def require_names(parameter: str, names: Sequence[str], available: Collection[str]) -> None:
    """Raise UsageError, naming `parameter`, unless every name is in `available`."""
    if unknown_names := [name for name in names if name not in available]:
        raise UsageError(
            f"{format_parameter(parameter)}: there is no {format_list(unknown_names)}; "
            f"choose from {format_list(list(available), 40)}"
        )
