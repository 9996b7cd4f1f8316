"""`mlinc report`"""

import sys
from typing import Any

import click

from mlincomplete.cli.options import Fraction, add_output_option, quiet_option
from mlincomplete.cli.terminal import print_table
from mlincomplete.reporting import FORMATS, IMAGE_FORMATS
from mlincomplete.support.errors import UsageError
lazy from mlincomplete.reporting.output import ReportOptions, build_report_tables, get_report_format, write_report


@click.command("report")
@click.argument("directory", metavar="[DIRECTORY]", default="results")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(list(dict.fromkeys(FORMATS.values())), case_sensitive=False),
    help="What to write.  [default: by the extension of -o, else text]",
)
@click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    help="A metric to show, or all.  [default: the headline; for csv and html, all]",
)
@click.option("--set", "sets", metavar="NAME", multiple=True, help="Show only this set.")
@click.option("--method", "methods", metavar="NAME", multiple=True, help="Show only this method.")
@click.option("--remove-rate", "rates", type=Fraction(), metavar="P", multiple=True, help="Show only this rate.")
@click.option(
    "--against",
    metavar="NAME",
    multiple=True,
    help="Test each method against this one, or the best of those named.  [default: the best other method]",
)
@click.option(
    "--pair-by",
    type=click.Choice(["sets", "folds"], case_sensitive=False),
    help="What the tests pair.  [default: sets, or folds if there is one set]",
)
@click.option("--tests/--no-tests", default=None, help="Show the tests and ranks; in csv, tests instead of runs.")
@click.option("--ranks", is_flag=True, help="In csv, write the mean ranks; in an image, only their diagrams.")
@click.option(
    "--results-version", metavar="VERSION", help="Show the runs of this version.  [default: the newest study's]"
)
@click.option("--timings", is_flag=True, help="Add each run's seconds.")
@add_output_option()
@quiet_option
def command(directory: str, output_format: str | None, output: str, **options: Any) -> None:
    """Show a study's results as tables, plots or one web page.

    DIRECTORY is the output of `mlinc experiment` [default: results]. Means have standard deviations and paired
    permutation tests at each rate, raw and Holm-corrected, and methods have mean ranks with a critical difference.
    The options that take a NAME or a rate may be repeated.

    \b
    Example:
      mlinc report results --against mlknn --metric f1
      mlinc report results -o report.html
      mlinc report results --ranks --remove-rate 0.9 -o ranks.pdf
    """

    output_format = get_report_format(output, output_format)
    is_terminal = output == "-" and sys.stdout.isatty()
    if is_terminal and output_format in IMAGE_FORMATS:
        raise UsageError(f"an image cannot be written to a terminal; write it with -o report.{output_format}")
    if not (is_terminal and output_format == "text"):
        write_report(directory, output, output_format, ReportOptions(**options))
        return
    for table in build_report_tables(directory, ReportOptions(**options)):
        click.echo(table.title)
        print_table(table.headings, table.rows)
        for note in table.notes:
            click.echo(note)
