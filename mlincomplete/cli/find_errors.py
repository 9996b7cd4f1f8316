"""`mlinc find-errors`."""

import logging
from typing import Any

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.method_options import FittingCommand
from mlincomplete.cli.options import add_model_option, add_output_option, run_options
from mlincomplete.cli.output_checks import check_summary_output, check_table_output
from mlincomplete.cli.source_options import add_source_options
from mlincomplete.cli.terminal import print_table, write_json
from mlincomplete.support.logging import format_count, format_list, log
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.review import find_errors_in_file

MAX_PRINTED_CONTRADICTIONS = 10


@click.command("find-errors", cls=FittingCommand)
@add_source_options
@add_model_option("Model trained on other rows, instead of fitting one on the file.")
@add_output_option("Table to write: .csv, .tsv, .xlsx or .parquet.  [default: CSV on standard output]")
@click.option("--count", type=click.IntRange(1), metavar="N", default=100, show_default=True, help="Cells to list.")
@click.option("--show", metavar="COLUMN", multiple=True, help="Show this column beside the text and identifier ones.")
@click.option(
    "--summary", "summary_path", metavar="FILE", help="Write the error rates and all contradicting duplicates as JSON."
)
@add_fitting_options(include_label_only=True)
@run_options
def command(
    source: DataSource,
    model_path: str | None,
    output: str,
    count: int,
    show: tuple[str, ...],
    summary_path: str | None,
    fitting: FittingOptions,
    seed: int,
    jobs: int,
) -> None:
    """List the observed cells that are most probably wrong.

    Writes a table, most suspect cell first. Enter the right value in its answer column, and pass it to `merge`.
    Notes give each label's estimated error rate, and the duplicate rows that contradict each other.

    \b
    Example:
      mlinc find-errors --data photos.arff --count 50 -o suspects.csv
      mlinc merge --data photos.arff --answers suspects.csv -o photos.arff
    """
    check_table_output(output, source.path, source.xml, model_path)
    if summary_path:
        check_summary_output(summary_path, output, source.path, source.xml, model_path)
    summary = find_errors_in_file(fitting.resolve_learner(model_path, seed, jobs), source, output, count, show, seed)
    if summary_path:
        write_json(summary_path, summary)
    if log.isEnabledFor(logging.INFO):
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    rows = [
        (name, rates["observed"], rates["expected_errors"], rates["error_rate"])
        for name, rates in [("(all labels)", summary), *summary["per_label"].items()]
    ]
    print_table(("label", "observed", "expected errors", "error rate"), rows, stderr=True)
    contradictions = summary["contradictions"]
    for entry in contradictions[:MAX_PRINTED_CONTRADICTIONS]:
        positive_rows = format_list(entry["positive_rows"])
        negative_rows = format_list(entry["negative_rows"])
        message = "Duplicates disagree on %r: yes in row %s; no in row %s."
        log.info(message, entry["label"], positive_rows, negative_rows)
    if len(contradictions) > MAX_PRINTED_CONTRADICTIONS:
        log.info("--summary lists all %s.", format_count(len(contradictions), "contradiction"))
