"""`mlinc suggest`."""

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.method_options import FittingCommand
from mlincomplete.cli.options import add_model_option, add_output_option, make_choice, run_options
from mlincomplete.cli.output_checks import check_table_output
from mlincomplete.cli.source_options import add_source_options
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.annotation import suggest_file


@click.command("suggest", cls=FittingCommand)
@add_source_options
@add_model_option("Model to use, instead of fitting one on the file.")
@add_output_option("Table to write: .csv, .tsv, .xlsx or .parquet.  [default: CSV on standard output]")
@click.option("--count", type=click.IntRange(1), metavar="N", default=100, show_default=True, help="Cells or rows.")
@click.option(
    "--by",
    type=make_choice("cells", "rows"),
    default="cells",
    show_default=True,
    help="Query single cells, or every unknown cell of whole rows.",
)
@click.option("--show", metavar="COLUMN", multiple=True, help="Show this column beside the text and identifier ones.")
@add_fitting_options()
@run_options
def command(
    source: DataSource,
    model_path: str | None,
    output: str,
    count: int,
    by: str,
    show: tuple[str, ...],
    fitting: FittingOptions,
    seed: int,
    jobs: int,
) -> None:
    """List the unknown cells to annotate next (active learning).

    Writes a table, most informative query first. Enter yes or no in its answer column, and pass it to `merge`.
    Several small rounds improve a model more than one large one.

    \b
    Example:
      mlinc suggest --data photos.arff --count 200 -o questions.csv
      mlinc suggest --data tickets.xlsx --labels 'tag_*' -o questions.xlsx
    """
    check_table_output(output, source.path, source.xml, model_path)
    suggest_file(fitting.resolve_learner(model_path, seed, jobs), source, output, count, by, show, seed)
