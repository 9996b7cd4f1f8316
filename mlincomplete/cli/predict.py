"""`mlinc predict`."""

import click

from mlincomplete.cli.help_sections import SectionedCommand
from mlincomplete.cli.method_options import add_decision_options
from mlincomplete.cli.options import DEFAULT_MODEL, Fraction, add_model_option, add_output_option, run_options
from mlincomplete.cli.output_checks import force_option, format_option, resolve_prediction_output
from mlincomplete.cli.source_options import add_source_options
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.model.config import Decision
lazy from mlincomplete.model.model import load_model
lazy from mlincomplete.workflows.prediction import predict_file


@click.command("predict", cls=SectionedCommand)
@add_source_options
@add_model_option("Model to use.", DEFAULT_MODEL)
@add_output_option()
@format_option
@force_option
@click.option(
    "--precision",
    type=Fraction(),
    metavar="P",
    help="Predict as many labels as possible while their precision stays at least P. This reads the rows twice.",
)
@add_decision_options
@run_options
def command(
    source: DataSource,
    model_path: str,
    output: str,
    format: str | None,
    force: bool,
    precision: float | None,
    decision: Decision,
    seed: int,
    jobs: int,
) -> None:
    """Predict labels from features alone.

    The file needs no label columns, and any labels that it has are ignored. Rows are written as they arrive. By
    default auto and mlp maximise expected F1, and the other methods use their default threshold.

    \b
    Example:
      mlinc predict --model tickets.npz --data new.csv -o predictions.csv
      mlinc predict --model yeast.npz --data new.arff --format jsonl
    """
    output_format = resolve_prediction_output(source, output, format, force, model_path, lossless_formats=("arff",))
    predict_file(load_model(model_path, jobs), source, output, output_format, decision, precision)
