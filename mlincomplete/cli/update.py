"""`mlinc update`."""

from typing import Any

import click

from mlincomplete.cli.method_options import SettingsCommand, add_method_options
from mlincomplete.cli.options import DEFAULT_MODEL, add_model_option, add_output_option, run_options
from mlincomplete.cli.output_checks import check_model_output
from mlincomplete.cli.source_options import add_source_options
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.training import update_file


@click.command("update", cls=SettingsCommand)
@add_source_options
@add_model_option("Model to start from.", DEFAULT_MODEL)
@add_output_option("Model file to write; it may be the old one.", required=True)
@add_method_options(help="The model's method, which cannot change.")
@run_options
def command(
    source: DataSource, model_path: str, output: str, method: str | None, options: dict[str, Any], seed: int, jobs: int
) -> None:
    """Train a model further on new rows and new labels.

    Labels that are new to the model get new outputs, and labels that the file lacks count as unknown. The old rows
    are not needed. It works for auto, mlp, bain and maxent, and options default to those that the model has.

    \b
    Example:
      mlinc update --model old.npz --data more.arff -o new.npz
    """
    check_model_output(output, source.path, source.xml)
    update_file(model_path, source, output, method, options, seed, jobs)
