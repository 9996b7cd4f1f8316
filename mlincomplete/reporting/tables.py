"""The tables of a report, as plain cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mlincomplete.evaluation.metrics import LOSSES, METRICS
from mlincomplete.experiments.study import require_names
from mlincomplete.reporting.comparison import SIGNIFICANCE_LEVEL, MethodComparison, MetricSummary, summarise_values
from mlincomplete.reporting.report import ReportSection
from mlincomplete.reporting.results import ProtocolGroup, ResultKey

MIN_DISPLAYED_P_VALUE = 0.0001
type CellIndex = tuple[int, int]  # row index, column index


@dataclass(frozen=True)
class ReportTable:
    """`numeric_columns` are right-aligned. The other columns may contain user-supplied names.

    label: identifies the table within a report.
    group_starts: the index of the first row of each rate.
    """

    title: str
    headings: list[str]
    rows: list[list[str]]
    numeric_columns: range = range(0)
    label: str = ""
    best_cells: frozenset[CellIndex] = frozenset()
    group_starts: tuple[int, ...] = ()
    notes: Sequence[str] = ()

    def format_rows(self, escape: Callable[[str], str], best_template: str) -> list[list[str]]:
        """Return the escaped cells, with each of `best_cells` substituted into `best_template`."""
        rows = [[*map(escape, row)] for row in self.rows]
        for row_index, column_index in self.best_cells:
            rows[row_index][column_index] = best_template.format(rows[row_index][column_index])
        return rows


def build_section_tables(section: ReportSection) -> list[ReportTable]:
    """Return the tables of values by data set, of means over data sets with their tests, and of mean ranks."""
    group = section.group
    tables = []
    title = f"{group.title}: {section.heading}"
    label = f"{group.name}-{section.metric}"
    if len(group.dataset_names) > 1 or not section.comparisons:
        summaries = {key: summarise_values(group.get_fold_values(key, section.metric)) for key in group.runs}
        cells = {key: _format_summary(summary) for key, summary in summaries.items()}
        means = ((key, key[:2], summary.mean) for key, summary in summaries.items() if summary)
        tables.append(
            _build_dataset_table(
                f"{title}, mean ± standard deviation over folds",
                f"{label}-sets",
                group,
                cells,
                _find_best_keys(means, section.metric in LOSSES),
            )
        )
    if section.comparisons:
        tables.append(
            _build_comparison_table(
                f"{title}, mean and standard deviation over {section.unit_description}", f"{label}-means", section
            )
        )
    if section.rankings:
        tables.append(_build_rank_table(f"{label}-ranks", section))
    return tables


def build_timings_table(group: ProtocolGroup) -> ReportTable:
    cells = {result_key: f"{result.seconds:.2f}" for result_key, (_, result) in group.runs.items()}
    return _build_dataset_table(
        f"{group.title}: seconds for all the folds", f"{group.name}-seconds", group, cells, frozenset()
    )


def _find_best_keys[Key](entries: Iterable[tuple[Key, object, float]], is_lower_better: bool) -> frozenset[Key]:
    """Return the keys with the best value of their group, from (key, group, value). Ties are judged as displayed."""
    groups: dict[object, dict[Key, float]] = {}
    for key, group_key, value in entries:
        groups.setdefault(group_key, {})[key] = round(value, 3)
    best_keys: list[Key] = []
    for values in groups.values():
        best_value = min(values.values()) if is_lower_better else max(values.values())
        best_keys += [key for key, value in values.items() if value == best_value and len(values) > 1]
    return frozenset(best_keys)


def _build_dataset_table(
    title: str, label: str, group: ProtocolGroup, cells: dict[ResultKey, str], best_keys: frozenset[ResultKey]
) -> ReportTable:
    """The columns are the data sets or the methods, whichever are fewer."""
    has_dataset_columns = len(group.dataset_names) < len(group.method_labels)
    row_names, column_names = (
        (group.method_labels, group.dataset_names)
        if has_dataset_columns
        else (group.dataset_names, group.method_labels)
    )
    index_headings = [*_get_rate_heading(group), "method" if has_dataset_columns else "set"]
    rows: list[list[str]] = []
    best_cells: list[CellIndex] = []
    for rate in group.rates:
        for name in row_names:
            keys = [(rate, column, name) if has_dataset_columns else (rate, name, column) for column in column_names]
            best_cells += [
                (len(rows), index) for index, key in enumerate(keys, len(index_headings)) if key in best_keys
            ]
            rows.append([*_format_rate_cell(rate), name, *(cells.get(key, "-") for key in keys)])
    headings = [*index_headings, *column_names]
    group_starts = tuple(range(0, len(rows), len(row_names)))
    return ReportTable(
        title, headings, rows, range(len(index_headings), len(headings)), label, frozenset(best_cells), group_starts
    )


def _build_comparison_table(title: str, label: str, section: ReportSection) -> ReportTable:
    def format_row(comparison: MethodComparison) -> list[str]:
        cells = [
            *_format_rate_cell(comparison.rate),
            comparison.method_label,
            _format_rounded(comparison.summary.mean),
            _format_rounded(comparison.summary.standard_deviation),
        ]
        if not section.has_tests:
            return cells
        if comparison.test is None:
            return [*cells, *"----"]
        p_values = map(_format_p_value, (comparison.test.p_value, comparison.holm_p_value))
        return [*cells, f"{comparison.test.mean_difference:+.3f}", *p_values, comparison.baseline or ""]

    index_headings = [*_get_rate_heading(section.group), "method"]
    numeric_headings = ["mean", "sd", *(["difference", "p", "Holm p"] if section.has_tests else [])]
    means = (
        ((row_index, len(index_headings)), comparison.rate, comparison.summary.mean)
        for row_index, comparison in enumerate(section.comparisons)
    )
    rates = [comparison.rate for comparison in section.comparisons]
    return ReportTable(
        title,
        [*index_headings, *numeric_headings, *(["against"] if section.has_tests else [])],
        [*map(format_row, section.comparisons)],
        range(len(index_headings), len(index_headings) + len(numeric_headings)),
        label,
        _find_best_keys(means, section.metric in LOSSES),
        tuple(map(rates.index, dict.fromkeys(rates))),
        section.describe_test_limits(),
    )


def _build_rank_table(label: str, section: ReportSection) -> ReportTable:
    """Return a row for each rate and a column for each method."""
    names = section.group.method_labels
    index_headings = _get_rate_heading(section.group)
    rows = [
        [
            *_format_rate_cell(ranking.rate),
            *(f"{ranking.mean_ranks[name]:.2f}" if name in ranking.mean_ranks else "-" for name in names),
            _format_p_value(ranking.friedman_p_value),
            f"{ranking.critical_difference:.2f}",
        ]
        for ranking in section.rankings
    ]
    ranks = (
        ((row_index, len(index_headings) + names.index(name)), row_index, rank)
        for row_index, ranking in enumerate(section.rankings)
        for name, rank in ranking.mean_ranks.items()
    )
    headings = [*index_headings, *names, "Friedman p", "CD"]
    return ReportTable(
        f"{section.group.title}: mean rank by {section.metric} over {section.unit_description} (1 is best)",
        headings,
        rows,
        range(len(index_headings), len(headings)),
        label,
        _find_best_keys(ranks, is_lower_better=True),
        notes=[f"CD is the Nemenyi critical difference at the {SIGNIFICANCE_LEVEL} level."],
    )


def build_runs_table(
    groups: Sequence[ProtocolGroup], metrics: Sequence[str] = (), timings: bool = False
) -> ReportTable:
    """Return the CSV table with a row for each run."""
    require_names("metric", metrics, (*METRICS, "all"))
    metrics = METRICS if not metrics or "all" in metrics else list(dict.fromkeys(metrics))
    rows = []
    for group in groups:
        for result_key, (record, result) in sorted(group.runs.items(), key=lambda run: (run[0][1:], run[0][0] or 0)):
            row = [
                record.dataset_name,
                record.method,
                record.protocol,
                _format_number(record.rate),
                record.settings,
                str(result.fold_count),
            ]
            for summary in (summarise_values(group.get_fold_values(result_key, metric)) for metric in metrics):
                row += (
                    [_format_number(summary.mean), _format_number(summary.standard_deviation)] if summary else ["", ""]
                )
            rows.append(row + [_format_number(result.seconds)] * timings)
    numeric_headings = [name for metric in metrics for name in (metric, f"{metric}_sd")] + ["seconds"] * timings
    return ReportTable("", ["set", "method", "protocol", "rate", "settings", "folds", *numeric_headings], rows)


def build_tests_table(sections: Sequence[ReportSection]) -> ReportTable:
    """Return the CSV table with a row for each protocol group, metric, rate and method."""
    rows = []
    for section in sections:
        for comparison in section.comparisons:
            test_values = comparison.test and (
                comparison.test.mean_difference,
                comparison.test.pair_count,
                comparison.test.p_value,
                comparison.holm_p_value,
            )
            names = [section.group.name, section.metric, _format_number(comparison.rate), comparison.method_label]
            means = [_format_number(comparison.summary.mean), _format_number(comparison.summary.standard_deviation)]
            rows.append([*names, *means, comparison.baseline or "", *map(_format_number, test_values or [None] * 4)])
    test_headings = ["against", "difference", "pairs", "p", "holm_p"]
    return ReportTable("", ["protocol", "metric", "rate", "method", "mean", "sd", *test_headings], rows)


def build_ranks_table(sections: Sequence[ReportSection]) -> ReportTable:
    """Return the CSV table of mean ranks, with a row for each protocol group, metric, rate and method."""
    rows = [
        [
            *(section.group.name, section.metric, _format_number(ranking.rate), name),
            *map(_format_number, (rank, ranking.unit_count, ranking.friedman_p_value, ranking.critical_difference)),
        ]
        for section in sections
        for ranking in section.rankings
        for name, rank in ranking.mean_ranks.items()
    ]
    headings = ["protocol", "metric", "rate", "method", "mean_rank", "pairs", "friedman_p", "critical_difference"]
    return ReportTable("", headings, rows)


def _get_rate_heading(group: ProtocolGroup) -> list[str]:
    return [] if group.rates == [None] else ["missing"]


def _format_rate_cell(rate: float | None) -> list[str]:
    return [] if rate is None else [f"{100 * rate:g}%"]


def _format_rounded(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return "-"
    return f"<{MIN_DISPLAYED_P_VALUE}" if p_value < MIN_DISPLAYED_P_VALUE else f"{p_value:.4f}"


def _format_summary(summary: MetricSummary | None) -> str:
    if summary is None:
        return "-"
    return _format_rounded(summary.mean) + (
        "" if summary.standard_deviation is None else f" ± {_format_rounded(summary.standard_deviation)}"
    )


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"
