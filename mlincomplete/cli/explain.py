"""`mlinc explain`."""

from collections.abc import Sequence
from typing import Any

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.method_options import FittingCommand
from mlincomplete.cli.options import add_model_option, add_output_option, json_option, run_options
from mlincomplete.cli.output_checks import check_output, is_json_report
from mlincomplete.cli.source_options import add_source_options
from mlincomplete.cli.terminal import write_json, write_tables
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.review import explain_file

type _Table = tuple[Sequence[str], list[Sequence[object]]]


@click.command("explain", cls=FittingCommand)
@add_source_options
@click.option("--label", metavar="NAME", required=True, help="Label to explain.")
@click.option("--row", type=click.IntRange(1), metavar="N", help="Row to explain, counted from 1.")
@add_model_option("Model to explain, instead of fitting one on the file.")
@click.option(
    "--reference",
    metavar="FILE",
    help="Labelled rows that give the columns' usual values and the similar rows.  [default: as --data]",
)
@click.option("--count", type=click.IntRange(1), metavar="N", default=10, show_default=True, help="Features to list.")
@json_option
@add_output_option()
@add_fitting_options()
@run_options
def command(
    source: DataSource,
    label: str,
    row: int | None,
    model_path: str | None,
    reference: str | None,
    count: int,
    as_json: bool,
    output: str,
    fitting: FittingOptions,
    seed: int,
    jobs: int,
) -> None:
    """Show the columns, words and other labels behind a score.

    An effect is what a feature adds to the log odds. With --row, the most similar labelled rows follow. Without it,
    the label's features are ranked over the file.

    \b
    Example:
      mlinc explain --model tickets.npz --data tickets.xlsx --row 12 --label tag_refund
      mlinc explain --model tickets.npz --data tickets.xlsx --label tag_refund --json
    """
    as_json = is_json_report(output, as_json)
    check_output(output, source.path, source.xml, model_path, reference)
    report = explain_file(fitting.resolve_learner(model_path, seed, jobs), source, label, row, count, reference)
    if as_json:
        write_json(output, report)
    else:
        write_tables(output, *_build_tables(report))


def _build_tables(report: dict[str, Any]) -> list[_Table]:
    def select_fields(records: list[dict[str, Any]], *keys: str) -> _Table:
        return keys, [[record[key] for key in keys] for record in records]

    if "row" not in report:
        return [select_fields(report["features"], "kind", "name", "value", "importance", "effect")]
    tables = [
        select_fields([report], "row", "label", "score"),
        select_fields(report["features"], "kind", "name", "value", "effect"),
    ]
    if similar_rows := report["similar_rows"]:
        headers = "similar_row", report["label"], "distance", *similar_rows[0]["columns"]
        tables.append(
            (headers, [[row["row"], row["value"], row["distance"], *row["columns"].values()] for row in similar_rows])
        )
    return tables
