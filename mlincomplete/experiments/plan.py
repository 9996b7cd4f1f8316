"""Expand a study into its runs."""

import os
from dataclasses import dataclass, replace
from itertools import product

from mlincomplete.dataset.dataset import Dataset, concatenate_datasets
from mlincomplete.dataset.synthetic import generate_dataset
from mlincomplete.experiments.protocols import get_protocol
from mlincomplete.experiments.records import RunRecord
from mlincomplete.experiments.runs import Run, compute_data_digest
from mlincomplete.experiments.study import DatasetConfig, Study
from mlincomplete.formats.readers import read_data
from mlincomplete.model.training import find_excluded_columns, require_known_labels
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import escape_control_characters, log
from mlincomplete.support.parameters import format_parameter

MAX_RUNS = 100_000


@dataclass(frozen=True, eq=False)
class StudyPlan:
    """`runs` is indexed by run key, which several records may share, and `datasets` by data digest."""

    records: list[RunRecord]
    runs: dict[str, Run]
    datasets: dict[str, Dataset]


def plan_study(study: Study) -> StudyPlan:
    """Validate the grid and read every data set, so that errors are raised before any training."""
    grid = _expand_grid(study)
    configs = {names: study.build_configs(*names) for names in product(study.datasets, study.methods)}
    plan = StudyPlan([], {}, {})
    for dataset_name, dataset_config in study.datasets.items():
        if (data := _load_dataset(dataset_name, dataset_config)) is None:
            continue
        plan.datasets[data_digest := compute_data_digest(data)] = data
        has_text = any(name not in dataset_config.ignore for name in data.texts)
        if not has_text and any(configs[dataset_name, name][0].embeddings for name in study.methods):
            log.warning("%s has no text column, so %s does not apply.", dataset_name, format_parameter("embeddings"))
        for method_name, protocol, rate in grid:
            config, decision = configs[dataset_name, method_name]
            if config.embeddings and not has_text:
                config = replace(config, embeddings=None)
            masks_nothing = protocol == "late-at-once" or (protocol == "cells" and not rate)
            effective_protocol = "native" if masks_nothing else protocol
            run = Run(data_digest, effective_protocol, rate or 0.0, study.sampling, config, decision)
            plan.runs[run.key] = run
            names = escape_control_characters(dataset_name), escape_control_characters(method_name)
            plan.records.append(RunRecord(*names, protocol, rate, run.settings, data_digest, run.split_digest, run.key))
    if not plan.records:
        raise UsageError(f"the study has no data set; pass {format_parameter('data')}, or add one under [sets]")
    return plan


def _expand_grid(study: Study) -> list[tuple[str, str, float | None]]:
    """Return each combination of method name, protocol and rate."""
    if study.rates and all(get_protocol(protocol).default_rate is None for protocol in study.protocols):
        raise UsageError(
            f"protocol {study.protocols[0]} has no rate; "
            f"drop {format_parameter('remove_rate')} or add {format_parameter('protocol', 'cells')}"
        )
    protocol_rates = [
        (protocol, rate) for protocol in dict.fromkeys(study.protocols) for rate in _resolve_rates(study, protocol)
    ]
    if len(protocol_rates) * len(study.methods) * len(study.datasets) > MAX_RUNS:
        raise UsageError(f"a study can have at most {MAX_RUNS:,} runs; split it into several")
    grid = [
        (name, protocol, rate)
        for name, method_config in study.methods.items()
        for protocol, rate in protocol_rates
        if not method_config.protocols or protocol in method_config.protocols
    ]
    if not grid:
        raise UsageError(
            f"the study gives none of these methods this protocol; "
            f"change {format_parameter('method')} or {format_parameter('protocol')}"
        )
    return grid


def _resolve_rates(study: Study, protocol: str) -> list[float | None]:
    default_rate = get_protocol(protocol).default_rate
    sampling = study.sampling
    if sampling.fold_count < 2 and protocol not in ("inductive", "transductive"):
        raise UsageError(f"protocol {protocol} cross-validates; give {format_parameter('folds', 2)} or more")
    if default_rate is None:
        return [None]
    rates = [
        abs(float(rate)) for rate in dict.fromkeys(study.rates or [default_rate])
    ]  # abs, as -0.0 has its own digest
    if max(rates) >= 1:
        raise UsageError(f"{format_parameter('remove_rate', 1)} masks every training label; lower it")
    if protocol == "inductive" and not 0 < sampling.test_rate <= min(rates):
        raise UsageError(
            f"inductive test rows come out of the withheld rows: "
            f"keep 0 < {format_parameter('test_rate')} <= {format_parameter('remove_rate')}"
        )
    if protocol == "transductive" and not min(rates):
        raise UsageError(
            f"the transductive protocol tests on the withheld rows; give a {format_parameter('remove_rate')} above 0"
        )
    return [*rates]


def _load_dataset(name: str, dataset_config: DatasetConfig) -> Dataset | None:
    """Return the data set, or None if it is optional and a file is missing."""
    if dataset_config.optional and (
        missing_paths := [source.path for source in dataset_config.sources if not os.path.exists(source.path)]
    ):
        log.warning("Skipped %s, because %s does not exist.", name, missing_paths[0])
        return None
    parts = [read_data(source) for source in dataset_config.sources]
    for part in parts:
        if (part.columns, part.label_names) != (parts[0].columns, parts[0].label_names):
            raise DataError(f"{part.source} and {parts[0].source} declare different columns, so they are not one set")
    data = concatenate_datasets(parts) if parts else generate_dataset(**dataset_config.generator_options)
    require_known_labels(data)
    find_excluded_columns(data, dataset_config.ignore, dataset_config.keep)
    return replace(data, imputed_labels=None)  # they would reveal the masked cells in exported folds
