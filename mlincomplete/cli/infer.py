"""`mlinc infer`."""

import logging
from typing import Any

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.method_options import FittingCommand, add_decision_options
from mlincomplete.cli.options import Fraction, add_model_option, add_output_option, run_options
from mlincomplete.cli.output_checks import check_summary_output, force_option, format_option, resolve_prediction_output
from mlincomplete.cli.source_options import add_source_options
from mlincomplete.cli.terminal import print_table, write_json
from mlincomplete.formats.extensions import OUTPUT_FORMATS
from mlincomplete.support.logging import log
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.model.config import Decision
lazy from mlincomplete.workflows.prediction import infer_file


@click.command("infer", cls=FittingCommand)
@add_source_options
@add_model_option("Model to use, instead of fitting one on the file.")
@add_output_option()
@format_option
@force_option
@click.option(
    "--min-confidence",
    type=Fraction(),
    metavar="P",
    default=0,
    help="Leave a cell unknown if its confidence is below P.",
)
@click.option(
    "--precision",
    type=Fraction(),
    metavar="P",
    help="Impute as many positives as possible while their precision stays at least P; doubtful cells stay unknown.",
)
@click.option(
    "--summary",
    "summary_path",
    metavar="FILE",
    help="Write the counts and the estimated accuracy as JSON, overall and per label.",
)
@add_decision_options
@add_fitting_options(include_label_only=True)
@run_options
def command(
    source: DataSource,
    model_path: str | None,
    output: str,
    format: str | None,
    force: bool,
    min_confidence: float,
    precision: float | None,
    summary_path: str | None,
    decision: Decision,
    fitting: FittingOptions,
    seed: int,
    jobs: int,
) -> None:
    """Impute the unknown cells from features and known labels.

    Known cells never change, and the default threshold is 0.5. A note estimates the accuracy of the imputed cells.
    The output is the same table, with a record of which cells are imputed; other commands read those as unknown.

    \b
    Example:
      mlinc infer --data tickets.xlsx --labels 'tag_*' -o filled.xlsx
      mlinc infer --data partial.arff --min-confidence 0.9 -o completed.arff
      mlinc infer --data partial.arff --precision 0.9 --summary summary.json -o completed.arff
    """
    output_format = resolve_prediction_output(
        source, output, format, force, model_path, lossless_formats=OUTPUT_FORMATS
    )
    if summary_path:
        check_summary_output(summary_path, output, source.path, source.xml, model_path)
    learner = fitting.resolve_learner(model_path, seed, jobs)
    result = infer_file(learner, source, output, output_format, decision, min_confidence, precision)
    if summary_path:
        write_json(summary_path, result.summarise())
    if precision is not None and log.isEnabledFor(logging.INFO):
        _print_label_counts(result.summarise()["per_label"])


def _print_label_counts(summary_by_label: dict[str, Any]) -> None:
    rows = [(name, *summary["imputed"].values(), summary["recall"]) for name, summary in summary_by_label.items()]
    print_table(("label", "positives", "negatives", "left unknown", "expected recall"), rows, stderr=True)
