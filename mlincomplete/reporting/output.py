"""Write the report of a results directory in any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlincomplete.experiments.study import require_names
from mlincomplete.formats.streams import check_writable, open_output
from mlincomplete.reporting import FORMATS, IMAGE_FORMATS, latex, renderers, tables
from mlincomplete.reporting.html_page import render_page
from mlincomplete.reporting.plots import render_plots
from mlincomplete.reporting.report import ReportSection, build_sections, warn_about_test_limits
from mlincomplete.reporting.results import ProtocolGroup, load_results
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter


@dataclass(frozen=True)
class ReportOptions:
    """Each field corresponds to an option of `mlinc report`. `tests` is None for the format's default."""

    metrics: Sequence[str] = ()
    sets: Sequence[str] = ()
    methods: Sequence[str] = ()
    rates: Sequence[float] = ()
    against: Sequence[str] = ()
    pair_by: str | None = None
    tests: bool | None = None
    ranks: bool = False
    timings: bool = False
    results_version: str | None = None

    def __post_init__(self) -> None:
        require_names("pair_by", [self.pair_by] if self.pair_by else [], ("sets", "folds"))
        if self.ranks and self.tests is False:
            raise UsageError(f"a report without tests has no ranks; drop {format_parameter('ranks')}")


def write_report(
    directory: str | Path,
    output: str | Path,
    output_format: str | None = None,
    options: ReportOptions = ReportOptions(),
) -> None:
    """Write to `output`, or to standard output for `-`. By default, the extension of `output` gives the format."""
    output_format = get_report_format(output, output_format)
    check_writable(output)
    content = render_report(directory, output_format, options)
    with open_output(output) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def get_report_format(output: str | Path, output_format: str | None = None) -> str:
    extension = Path(output).suffix.lower().removeprefix(".")
    if not output_format and extension and extension not in FORMATS:
        raise UsageError(
            f"unknown report extension .{extension}; use .{', .'.join(FORMATS)}, or give {format_parameter('format')}"
        )
    return output_format or FORMATS.get(extension, "text")


def render_report(directory: str | Path, output_format: str, options: ReportOptions) -> str | bytes:
    """Return the bytes of an image, or the text of any other format."""
    require_names("format", [output_format], dict.fromkeys(FORMATS.values()))
    table_renderers = {
        "text": renderers.render_text,
        "markdown": renderers.render_markdown,
        "latex": latex.render_latex,
    }
    if output_format in table_renderers:
        text = "\n".join(map(table_renderers[output_format], build_report_tables(directory, options)))
        return latex.PREAMBLE_COMMENT + text if output_format == "latex" else text

    implies_tests = bool(options.against or options.pair_by or options.ranks)
    lists_runs = output_format == "csv" and not (implies_tests if options.tests is None else options.tests)
    if options.timings and output_format != "html" and not lists_runs:
        raise UsageError(
            f"{format_parameter('timings')} does not apply to an image or a CSV of tests; "
            f"drop it or change {format_parameter('format')}"
        )
    groups = _load_groups(directory, options)
    if lists_runs:
        return renderers.render_csv(tables.build_runs_table(groups, options.metrics, options.timings))
    sections = _build_sections(groups, options, () if output_format in IMAGE_FORMATS else ("all",))
    if output_format == "html":
        return render_page(sections, options.timings)
    warn_about_test_limits(sections)
    if output_format == "csv":
        return renderers.render_csv((tables.build_ranks_table if options.ranks else tables.build_tests_table)(sections))
    return render_plots(sections, output_format, options.ranks)


def build_report_tables(directory: str | Path, options: ReportOptions) -> list[tables.ReportTable]:
    groups = _load_groups(directory, options)
    return [
        *(table for section in _build_sections(groups, options) for table in tables.build_section_tables(section)),
        *map(tables.build_timings_table, groups if options.timings else []),
    ]


def _load_groups(directory: str | Path, options: ReportOptions) -> list[ProtocolGroup]:
    return load_results(directory, options.sets, options.methods, options.rates, options.results_version)


def _build_sections(
    groups: Sequence[ProtocolGroup], options: ReportOptions, default_metrics: Sequence[str] = ()
) -> list[ReportSection]:
    metrics = options.metrics or default_metrics
    sections = build_sections(groups, metrics, options.against, options.pair_by, options.tests is not False)
    if options.ranks and not any(section.rankings for section in sections):
        raise DataError(
            f"{format_parameter('ranks')} needs two methods with results on every set, and two sets or folds; "
            f"use {format_parameter('set')}"
        )
    return sections
