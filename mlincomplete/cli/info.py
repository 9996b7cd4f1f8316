"""`mlinc info`."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from mlincomplete.cli.help_sections import SectionedCommand
from mlincomplete.cli.options import add_model_option, add_output_option, json_option, quiet_option, resolve_input_path
from mlincomplete.cli.output_checks import check_output, is_json_report
from mlincomplete.cli.source_options import add_source_template, data_option
from mlincomplete.cli.terminal import format_table_cell, write_json, write_tables
from mlincomplete.support.logging import format_list
lazy from mlincomplete.dataset.summary import MIN_POSITIVES
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.model.model import load_model
lazy from mlincomplete.workflows.description import describe_file

type _Table = tuple[Sequence[str] | None, Sequence[Sequence[object]]]

_MECHANISM_DESCRIPTIONS = {
    "random": "no evidence that it depends on a cell's value",
    "biased": "not at random: it depends on a cell's value",
    "positive": "only positives are recorded; their rate is assumed",
}
_MISSING_PATTERN_DESCRIPTIONS = {
    "all": "all: no cell is known",
    "positives only": "positives only: no negative is known",
    "by row": "by row: each row is fully known or fully unknown",
    "by label": "by label: each label is fully known or fully unknown",
    "uneven": "uneven: not as if each cell were masked independently",
}
_RATE_HEADERS = ("P(known|1)", "P(known|0)")
_MIN_BAR_WIDTH = 13  # that of the legend
_MAX_BAR_WIDTH = 40
_BAR_CHARACTERS = "█▒·"  # positive, negative, unknown


@click.command("info", cls=SectionedCommand)
@data_option
@add_source_template
@add_model_option("Describe this model instead of a data set.")
@add_output_option()
@json_option
@quiet_option
def command(data: str | None, source: DataSource, model_path: str | None, output: str, as_json: bool) -> None:
    """Describe a data set or a model.

    P(known|1) and P(known|0) are the observation rates: the estimated probabilities that a positive and a negative
    cell are recorded. For a data set they come from a sample of its rows. Cardinality sums each label's positive rate
    over its known cells, corrected if those rates differ. Label sets are counted in fully known rows, and imputed
    cells count as unknown.

    \b
    Example:
      mlinc info --data yeast.arff
      mlinc info --model model.npz --json
    """
    as_json = is_json_report(output, as_json)
    if model_path:
        if data or source != DataSource("-"):
            raise click.UsageError("--model cannot be combined with --data or the input options")
        check_output(output, model_path)
        summary = load_model(model_path).describe()
    else:
        source = replace(source, path=resolve_input_path(data))
        check_output(output, source.path, source.xml)
        summary = describe_file(source)
    if as_json:
        write_json(output, summary)
    elif model_path:
        write_tables(output, *_build_model_tables(summary))
    else:
        is_terminal = output == "-" and sys.stdout.isatty()
        write_tables(output, (None, _build_overview_rows(summary)), *_build_label_tables(summary, is_terminal))


def _build_overview_rows(summary: dict[str, Any]) -> list[tuple[str, object]]:
    pattern = _MISSING_PATTERN_DESCRIPTIONS.get(summary["missing_pattern"], summary["missing_pattern"])
    if pattern == "at random" and summary["missing"] != "random":
        pattern = "spread evenly over the rows"
    rare_labels = summary["too_few_positives"]
    optional_rows = {
        **{f"{kind} features": count for kind, count in summary["feature_types"].items()},
        "missing feature cells": summary["missing_feature_cells"],
        "sparse rows": summary["sparse_rows"],
        "row weights": summary["weighted"] and "yes",
    }
    return [
        *((key, summary[key]) for key in ("relation", "rows", "features")),
        *((name, value) for name, value in optional_rows.items() if value),
        ("labels", len(summary["labels"])),
        *([("imputed cells", summary["imputed_cells"])] if summary["imputed_cells"] else []),
        *(
            (key.replace("_", " "), summary[key])
            for key in ("cardinality", "density", "distinct_label_sets", "unknown_share", "complete_rows")
        ),
        ("unlabelled rows", summary["unlabelled_rows"]),
        ("missing labels", pattern),
        *([("missingness", _MECHANISM_DESCRIPTIONS[summary["missing"]])] if summary["missing"] else []),
        *(
            [("too few to learn", f"{format_list(rare_labels)}: under {MIN_POSITIVES} known positives")]
            if rare_labels
            else []
        ),
    ]


def _build_label_tables(summary: dict[str, Any], is_terminal: bool) -> list[_Table]:
    """Return one table with a row for each label. If bars fit the terminal, the rates get a second table."""
    headers = ["label", "positive", "negative", "unknown"]
    rows: list[list[object]] = [[name, *counts.values()] for name, counts in summary["labels"].items()]
    if summary["imputed_cells"]:
        headers.append("imputed")
        rows = [[*row, count] for row, count in zip(rows, summary["imputed_by_label"].values())]
    rate_tables = _build_rate_tables(summary["observation_rates"])
    name_width = max(map(len, summary["labels"]))
    width = min(_MAX_BAR_WIDTH, shutil.get_terminal_size().columns - 10 * len(headers) - name_width)
    if is_terminal and summary["rows"] and width >= _MIN_BAR_WIDTH:
        characters = _BAR_CHARACTERS if sys.stdout.encoding.lower().startswith("utf") else "#=."
        headers.append("{} 1  {} 0  {} ?".format(*characters))
        for row, counts in zip(rows, summary["labels"].values()):
            lengths = compute_bar_widths(list(counts.values()), width)
            row.append("".join(character * length for character, length in zip(characters, lengths)))
        return [(headers, rows), *rate_tables]
    for _, rate_rows in rate_tables:
        headers += _RATE_HEADERS
        rows = [[*row, *rate_row[1:]] for row, rate_row in zip(rows, rate_rows)]
    return [(headers, rows)]


def compute_bar_widths(counts: list[int], width: int) -> list[int]:
    """Return widths that are proportional to `counts` and sum to `width`; a positive count gets at least 1."""
    widths = [max(round(width * count / sum(counts)), min(count, 1)) for count in counts]
    widths[widths.index(max(widths))] += width - sum(widths)
    return widths


def _build_rate_tables(rates_by_label: dict[str, dict[str, float]] | None) -> list[_Table]:
    """Return the table of observation rates, or no table if there are none."""
    rows = [(name, rates["positive"], rates["negative"]) for name, rates in (rates_by_label or {}).items()]
    return [(("label", *_RATE_HEADERS), rows)] if rows else []


def _build_model_tables(description: dict[str, Any]) -> list[_Table]:
    explicit_settings = {name: value for name, value in description.pop("settings").items() if value is not None}
    fit_summary = description.pop("fitted")
    rate_tables = _build_rate_tables(fit_summary.pop("observation_rates", None))
    rows = list(_flatten_summary({**description, "settings": explicit_settings, **fit_summary}, ""))
    return [(None, rows), *rate_tables]


def _flatten_summary(summary: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """Yield a (key path, formatted value) pair for each leaf of `summary`."""
    for name, value in summary.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, dict):
            yield from _flatten_summary(value, f"{prefix}{name}: ")
        elif value != [] or prefix:
            yield (
                prefix + name,
                ", ".join(map(format_table_cell, value))
                if isinstance(value, list | tuple)
                else format_table_cell(value),
            )
