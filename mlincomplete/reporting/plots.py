"""Plot each metric and its p-values against the fraction of missing labels, and the methods' mean ranks."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

lazy import matplotlib.style
lazy from matplotlib.figure import Figure

from mlincomplete.reporting.comparison import SIGNIFICANCE_LEVEL, MethodComparison
from mlincomplete.reporting.rank_diagram import compute_diagram_height, draw_rank_diagram
from mlincomplete.reporting.ranks import MethodRanking
from mlincomplete.reporting.report import ReportSection
from mlincomplete.reporting.requirements import require_matplotlib
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter

MAX_PANELS = 100
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#7b3294")  # colour-blind safe
MARKERS = "osD^vP*"  # 7 markers and 8 colours give 56 distinct styles
STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is literal
    "pdf.fonttype": 42,  # TrueType; publishers reject Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "mlinc",  # with no dates either, equal results give equal bytes
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "grid.color": "#e8e8e8",
    "savefig.dpi": 200,
}
REPRODUCIBLE_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
type ValueGetter = Callable[[MethodComparison], float | None]


@dataclass(frozen=True)
class Panel:
    """A row of a figure, with its size in inches. `draw` takes a matplotlib SubFigure."""

    draw: Callable[[Any], None]
    width: float
    height: float


def render_plots(sections: Sequence[ReportSection], output_format: str, ranks_only: bool = False) -> bytes:
    """Return a png, svg or pdf image: each section's curves, and its critical-difference diagram at the highest rate.

    With `ranks_only`, the image has the diagram of every rate and no curves.
    """
    require_matplotlib()

    panels = []
    for section in sections:
        extra_width = 0.08 * min(max(0, max(map(len, section.group.method_labels)) - 12), 60)  # for long names
        width = 7.2 + extra_width
        if section.comparisons and not ranks_only:
            height = min(max(3.6, 1 + 0.23 * len(section.group.method_labels)), 12)
            panels.append(Panel(partial(_draw_curves, section), width + 4.2 * section.can_be_significant, height))
        for ranking in section.rankings if ranks_only else section.rankings[-1:]:
            panels.append(Panel(partial(_draw_ranks, section, ranking), width, compute_diagram_height(ranking)))
    if not panels:
        raise DataError(
            "no method has this metric on every set, so there is no mean to plot; "
            f"use {format_parameter('set')} or {format_parameter('metric')}"
        )
    if len(panels) > MAX_PANELS:
        raise UsageError(
            f"an image can have at most {MAX_PANELS} rows of plots, not {len(panels)}; "
            f"select fewer with {format_parameter('metric')} or {format_parameter('remove_rate')}"
        )
    heights = [panel.height for panel in panels]
    image = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(figsize=(max(panel.width for panel in panels), sum(heights)), layout="constrained")
        for panel, subfigure in zip(panels, figure.subfigures(len(panels), squeeze=False, height_ratios=heights).flat):
            panel.draw(subfigure)
        figure.savefig(image, format=output_format, metadata=REPRODUCIBLE_METADATA[output_format])
    return image.getvalue()


def _format_title(section: ReportSection, rate: float | None) -> str:
    return section.group.title + (f", {100 * rate:g}% missing" if rate else "")


def _draw_ranks(section: ReportSection, ranking: MethodRanking, subfigure: Any) -> None:
    p_value = ranking.friedman_p_value
    test_summary = "too few for a significance test" if p_value is None else f"Friedman p = {p_value:.2g}"
    subfigure.suptitle(
        f"{_format_title(section, ranking.rate)}\n"
        f"mean rank by {section.metric} over {section.unit_description}; {test_summary}",
        size="medium",
    )
    draw_rank_diagram(subfigure.subplots(), ranking)


def _draw_curves(section: ReportSection, subfigure: Any) -> None:
    group = section.group
    has_rates = len(group.rates) > 1
    plot = _plot_lines if has_rates else _plot_points
    row = subfigure.subplots(1, 1 + section.can_be_significant, squeeze=False)[0]
    lines = plot(row[0], section, lambda comparison: comparison.summary.mean, section.heading)
    has_errors = _draw_standard_errors(row[0], section, has_rates)
    row[0].set_title(
        f"{_format_title(section, None if has_rates else group.rates[0])}\nmean of {section.unit_description}"
        + " ± standard error over folds" * has_errors,
        loc="left",
    )
    if section.can_be_significant:
        plot(
            row[1],
            section,
            lambda comparison: comparison.test.p_value if comparison.test else None,
            "p-value, uncorrected",
        )
        baselines = {comparison.baseline for comparison in section.comparisons if comparison.baseline}
        row[1].set_title(
            f"Each method against {baselines.pop() if len(baselines) == 1 else 'the best other method'}", loc="left"
        )
        _draw_significance_level(row[1], is_vertical=has_rates)
    if has_rates:
        row[-1].legend(lines, group.method_labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def _draw_standard_errors(axes: Any, section: ReportSection, has_rates: bool) -> bool:
    """Draw a band around each curve, or a bar through each point. Return whether any was drawn."""
    intervals: dict[int, list[tuple[float, float, float]]] = {}  # by method index: rate in percent, lower, upper
    for comparison in section.comparisons:
        if (error := comparison.standard_error) is not None:
            mean = comparison.summary.mean
            method_index = section.group.method_labels.index(comparison.method_label)
            intervals.setdefault(method_index, []).append((100 * (comparison.rate or 0), mean - error, mean + error))
    for method_index, method_intervals in intervals.items():
        rates, lower, upper = zip(*method_intervals)
        colour = _get_line_style(method_index)["color"]
        if not has_rates:
            axes.hlines(method_index, lower, upper, color=colour)
        elif len(rates) == 1:
            axes.vlines(rates, lower, upper, color=colour)
        else:
            axes.fill_between(rates, lower, upper, color=colour, alpha=0.18, linewidth=0)
    return bool(intervals)


def _plot_lines(axes: Any, section: ReportSection, get_value: ValueGetter, label: str) -> list[Any]:
    lines = []
    for method_index, name in enumerate(section.group.method_labels):
        comparisons = [
            comparison
            for comparison in section.comparisons
            if comparison.method_label == name and get_value(comparison) is not None
        ]
        lines += axes.plot(
            [100 * (comparison.rate or 0) for comparison in comparisons],
            [*map(get_value, comparisons)],
            **_get_line_style(method_index),
        )
    axes.set(xlabel="training labels missing (%)", ylabel=label)
    return lines


def _plot_points(axes: Any, section: ReportSection, get_value: ValueGetter, label: str) -> list[Any]:
    """Draw a dot plot, for a protocol with at most one rate."""
    names = section.group.method_labels
    lines = []
    for comparison in section.comparisons:
        if get_value(comparison) is not None:
            method_index = names.index(comparison.method_label)
            lines += axes.plot(
                [get_value(comparison)], [method_index], **_get_line_style(method_index) | {"markersize": 8}
            )
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    return lines


def _get_line_style(method_index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[method_index % len(COLOURS)],
        "marker": MARKERS[method_index % len(MARKERS)],
        "markersize": 4.5,
    }


def _draw_significance_level(axes: Any, is_vertical: bool) -> None:
    """Make the p-value axis logarithmic, with a dashed line at SIGNIFICANCE_LEVEL."""
    (axes.axhline if is_vertical else axes.axvline)(SIGNIFICANCE_LEVEL, color="#888888", linestyle="--", linewidth=1)
    axes.set(**{"yscale" if is_vertical else "xscale": "log"})
    axis = axes.yaxis if is_vertical else axes.xaxis
    lowest = axis.get_data_interval()[0] / 1.5
    ticks = [tick for tick in (1e-6, 1e-5, 1e-4, 0.001, 0.01, SIGNIFICANCE_LEVEL, 0.2, 1) if tick >= lowest]
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_ticks([], minor=True)
    axes.set(**{"ylim" if is_vertical else "xlim": (lowest, 1.2)})
