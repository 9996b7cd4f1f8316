"""`mlinc train`."""

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.method_options import FittingCommand
from mlincomplete.cli.options import DEFAULT_MODEL, add_output_option, run_options
from mlincomplete.cli.output_checks import check_model_output
from mlincomplete.cli.source_options import add_source_options
from mlincomplete.methods.registry import DEFAULT_METHOD
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.training import train_file


@click.command("train", cls=FittingCommand)
@add_source_options
@add_output_option("Model file to write.", default=DEFAULT_MODEL, show_default=True)
@add_fitting_options(help=f"Learning method.  [default: {DEFAULT_METHOD}]")
@run_options
def command(source: DataSource, output: str, fitting: FittingOptions, seed: int, jobs: int) -> None:
    """Train a model on the known labels.

    The default method stores no training row unless you pass --keep-rows.

    \b
    Example:
      mlinc train --data tickets.csv --labels 'tag_*' -o tickets.npz
      mlinc remove-labels --rate 0.5 --data yeast-train.arff | mlinc train --method bain
    """
    config = fitting.build_config(seed, jobs)
    check_model_output(output, source.path, source.xml)
    train_file(source, config, output)
