"""The sections of a report: one for each protocol group and metric."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlincomplete.evaluation.metrics import LOSSES, METRICS
from mlincomplete.experiments.study import require_names
from mlincomplete.reporting.comparison import (
    SIGNIFICANCE_LEVEL,
    MethodComparison,
    compare_methods,
    compute_min_p_value,
    count_hypotheses,
    should_pair_by_folds,
)
from mlincomplete.reporting.ranks import MethodRanking, rank_methods
from mlincomplete.reporting.results import ProtocolGroup
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter


@dataclass(frozen=True, eq=False)
class ReportSection:
    """`unit_description` names the units of the tests and standard deviations, as in `7 sets`."""

    group: ProtocolGroup
    metric: str
    comparisons: list[MethodComparison]
    rankings: list[MethodRanking]
    unit_description: str
    has_tests: bool

    @property
    def heading(self) -> str:
        return f"{self.metric} ({'lower' if self.metric in LOSSES else 'higher'} is better)"

    @property
    def pair_count(self) -> int:
        """The largest number of pairs in any test."""
        return max((comparison.test.pair_count for comparison in self.comparisons if comparison.test), default=0)

    @property
    def can_be_significant(self) -> bool:
        return self.has_tests and compute_min_p_value(self.pair_count) < SIGNIFICANCE_LEVEL

    def describe_test_limits(self) -> list[str]:
        """Return a note if there are too few pairs for any p-value, or any adjusted p-value, to be significant."""
        if not self.has_tests:
            return []
        min_p_value = compute_min_p_value(self.pair_count)
        pairs = format_count(self.pair_count, "pair")
        if not self.can_be_significant:
            return [
                f"Too few pairs for any p-value to be significant: with {pairs} every p is at least {min_p_value:g}, "
                f"and p < {SIGNIFICANCE_LEVEL} needs 6."
            ]
        test_count = count_hypotheses(self.comparisons)
        if test_count * min_p_value >= SIGNIFICANCE_LEVEL:
            return [
                f"Too few pairs for any Holm p to be significant: with {pairs} and {test_count} tests "
                f"every Holm p is at least {min(1, test_count * min_p_value):.3g}."
            ]
        return []


def build_sections(
    groups: Sequence[ProtocolGroup],
    metrics: Sequence[str] = (),
    against: Sequence[str] = (),
    pair_by: str | None = None,
    include_tests: bool = True,
) -> list[ReportSection]:
    """Without `metrics`, use each group's primary metric. `all` selects every metric, the primary one first."""
    require_names("metric", metrics, (*METRICS, "all"))
    require_names("against", against, sorted({name for group in groups for name in group.method_labels}))
    sections = []
    for group in groups:
        _warn_about_missing_runs(group)
        by_folds = should_pair_by_folds(group, pair_by)
        unit_description = "folds" if by_folds else format_count(len(group.dataset_names), "set")
        for metric in dict.fromkeys(
            (group.primary_metric, *METRICS) if "all" in metrics else metrics or [group.primary_metric]
        ):
            comparisons = compare_methods(group, metric, against, pair_by)
            rankings = rank_methods(group, metric, by_folds) if include_tests else []
            has_tests = include_tests and any(comparison.test for comparison in comparisons)
            sections.append(ReportSection(group, metric, comparisons, rankings, unit_description, has_tests))
    return sections


def warn_about_test_limits(sections: Sequence[ReportSection]) -> None:
    """Log the notes of `sections`, for output formats that cannot contain them."""
    notes = ((section.group.title, note) for section in sections for note in section.describe_test_limits())
    for title, note in dict.fromkeys(notes):
        log.warning("%s: %s", title, note)


def _warn_about_missing_runs(group: ProtocolGroup) -> None:
    expected_runs = {(rate, method_label) for rate, _, method_label in group.runs}
    incomplete_datasets = [
        name
        for name in group.dataset_names
        if any((rate, name, method_label) not in group.runs for rate, method_label in expected_runs)
    ]
    if incomplete_datasets:
        log.warning(
            "%s: some methods or rates have no run on %s, so they get no mean over sets; choose sets with %s.",
            group.title,
            format_list(incomplete_datasets),
            format_parameter("set"),
        )
