"""Means over data sets, and paired tests between the methods of a study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlincomplete.evaluation.metrics import LOSSES, METRICS
from mlincomplete.evaluation.permutation import PermutationTestResult, run_permutation_test
from mlincomplete.evaluation.serialization import PairedSamples
from mlincomplete.experiments.protocols import GROUP_TITLES, get_protocol, normalise_protocol
from mlincomplete.experiments.study import require_names
from mlincomplete.reporting.results import ProtocolGroup, load_results
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter

SIGNIFICANCE_LEVEL = 0.05
type UnitValues = dict[tuple[str, int], float]  # by data set name and fold index, which is 0 for a mean over folds


@dataclass(frozen=True)
class MetricSummary:
    """A mean and its sample standard deviation, which is None for a single value."""

    mean: float
    standard_deviation: float | None


@dataclass(frozen=True)
class MethodComparison:
    """A method's mean over all data sets at one rate, and the test of its values minus those of `baseline`.

    standard_error: of the mean, from the variance between folds; None if a data set has a single fold.
    """

    rate: float | None
    method_label: str
    summary: MetricSummary
    standard_error: float | None
    baseline: str | None = None
    test: PermutationTestResult | None = None
    holm_p_value: float | None = None


def summarise_values(values: Iterable[float | None]) -> MetricSummary | None:
    defined = [value for value in values if value is not None]
    if not defined:
        return None
    return MetricSummary(float(np.mean(defined)), float(np.std(defined, ddof=1)) if len(defined) > 1 else None)


def should_pair_by_folds(group: ProtocolGroup, pair_by: str | None) -> bool:
    return pair_by == "folds" or (pair_by is None and len(group.dataset_names) == 1)


def compare_methods(
    group: ProtocolGroup, metric: str, against: Sequence[str] = (), pair_by: str | None = None
) -> list[MethodComparison]:
    """At each rate, test each method that has `metric` on every data set against its baseline.

    The baseline is the best other method, chosen from `against` if that is given.
    """
    comparisons = []
    by_folds = should_pair_by_folds(group, pair_by)
    sign = 1 if metric in LOSSES else -1
    for rate in group.rates:
        by_set = collect_unit_values(group, rate, metric, False)
        means = {name: np.mean([*units.values()]) for name, units in by_set.items()}
        ranked = sorted((name for name in means if not against or name in against), key=lambda name: sign * means[name])
        units = collect_unit_values(group, rate, metric, by_folds)
        for name, values in units.items():
            standard_deviation = float(np.std([*values.values()], ddof=1)) if len(values) > 1 else None
            baseline = next((candidate for candidate in ranked if candidate != name), None)
            differences = (
                [values[unit] - value for unit, value in units[baseline].items() if unit in values] if baseline else []
            )
            test = run_permutation_test(np.array(differences)) if differences else None
            summary = MetricSummary(float(means[name]), standard_deviation)
            standard_error = _compute_standard_error(group, rate, name, metric)
            comparisons.append(MethodComparison(rate, name, summary, standard_error, baseline if test else None, test))
    adjusted = adjust_p_values_holm(
        {_get_hypothesis_key(comparison): comparison.test.p_value for comparison in comparisons if comparison.test}
    )
    return [
        replace(comparison, holm_p_value=adjusted.get(_get_hypothesis_key(comparison))) for comparison in comparisons
    ]


def compute_min_p_value(pair_count: int, alternative: str = "two-sided") -> float:
    """Return the smallest p-value that the permutation test can give for `pair_count` pairs."""
    return 0.5 ** (pair_count - (alternative == "two-sided"))


def count_hypotheses(comparisons: Iterable[MethodComparison]) -> int:
    """Return the number of distinct tests, which is the multiplier of the smallest p-value in Holm's adjustment."""
    return len({_get_hypothesis_key(comparison) for comparison in comparisons if comparison.test})


def adjust_p_values_holm(p_values: Mapping[object, float]) -> dict[object, float]:
    """Holm's step-down adjustment: multiply the kth smallest of n p-values by n - k + 1, preserving their order."""
    adjusted = {}
    running_maximum = 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        adjusted[name] = running_maximum = min(1.0, max(running_maximum, (len(p_values) - rank) * p_values[name]))
    return adjusted


def pair_by_dataset(
    directory: str | Path,
    first: str,
    second: str,
    metric: str | None = None,
    rate: float | None = None,
    protocol: str | None = None,
) -> PairedSamples:
    """Return two methods' means on their common data sets. `rate` and `protocol` select among several results."""
    groups = load_results(directory, methods=(first, second))
    require_names("method", (first, second), sorted({name for group in groups for name in group.method_labels}))
    require_names("metric", [metric] if metric else [], METRICS)
    group_name = (
        protocol
        if protocol is None or protocol in GROUP_TITLES
        else get_protocol(normalise_protocol(protocol)).group_name
    )
    shared = [
        (group, shared_rate)
        for group in groups
        for shared_rate in group.rates
        if any(
            (shared_rate, name, first) in group.runs and (shared_rate, name, second) in group.runs
            for name in group.dataset_names
        )
    ]
    if not shared:
        raise DataError(f"{first} and {second} share no set, protocol and rate in {directory}; run them in one study")
    selected = [
        (group, shared_rate)
        for group, shared_rate in shared
        if group_name in (None, group.name) and rate in (None, shared_rate)
    ]
    if len(selected) != 1:
        choices = (
            format_parameter("protocol", group.name)
            + ("" if shared_rate is None else f" {format_parameter('remove_rate', shared_rate)}")
            for group, shared_rate in shared
        )
        raise UsageError(f"choose one of the results that {first} and {second} share: {'; '.join(choices)}")
    group, shared_rate = selected[0]
    metric = metric or group.primary_metric
    first_values, second_values = (_collect_values(group, shared_rate, name, metric, False) for name in (first, second))
    if not (units := [unit for unit in first_values if unit in second_values]):
        raise DataError(f"{metric} is undefined in these results; choose another {format_parameter('metric')}")
    return PairedSamples(
        metric, "data sets", *np.array([(first_values[unit], second_values[unit]) for unit in units]).T
    )


def collect_unit_values(group: ProtocolGroup, rate: float | None, metric: str, by_folds: bool) -> dict[str, UnitValues]:
    """Return the values of each method that has `metric` on every data set, by method label."""
    values = {name: _collect_values(group, rate, name, metric, by_folds) for name in group.method_labels}
    return {
        name: units
        for name, units in values.items()
        if len({dataset_name for dataset_name, _ in units}) == len(group.dataset_names)
    }


def _compute_standard_error(group: ProtocolGroup, rate: float | None, method_label: str, metric: str) -> float | None:
    """The data sets are treated as fixed: differences between them affect every method alike, and are not error."""
    variance = 0.0
    for name in group.dataset_names:
        values = [value for value in group.get_fold_values((rate, name, method_label), metric) if value is not None]
        if len(values) < 2:
            return None
        variance += float(np.var(values, ddof=1)) / len(values)
    return float(np.sqrt(variance)) / len(group.dataset_names)


def _collect_values(
    group: ProtocolGroup, rate: float | None, method_label: str, metric: str, by_folds: bool
) -> UnitValues:
    units: UnitValues = {}
    for name in group.dataset_names:
        folds = group.get_fold_values((rate, name, method_label), metric)
        if by_folds:
            units |= {(name, fold_index): value for fold_index, value in enumerate(folds) if value is not None}
        elif summary := summarise_values(folds):
            units[name, 0] = summary.mean
    return units


def _get_hypothesis_key(comparison: MethodComparison) -> object:
    """Return a key that is equal for A against B and B against A."""
    return comparison.rate, frozenset((comparison.method_label, comparison.baseline))
