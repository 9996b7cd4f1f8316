"""`mlinc split`."""

import os

import click

from mlincomplete.cli.help_sections import SectionedCommand
from mlincomplete.cli.options import Fraction, run_options
from mlincomplete.cli.output_checks import check_data_output
from mlincomplete.cli.source_options import add_source_options
from mlincomplete.formats.extensions import OUTPUT_FORMATS, get_file_format, split_extension
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.data_preparation import split_file

_OUTPUT_FILE_TYPE = click.Path(dir_okay=False, readable=False)


@click.command("split", cls=SectionedCommand)
@add_source_options
@click.option(
    "--test-rate", type=Fraction(), default=0.33, show_default=True, help="Fraction of the rows for the test file."
)
@click.option(
    "--train", type=_OUTPUT_FILE_TYPE, help="Training file to write.  [default: NAME-train.EXT, for --data NAME.EXT]"
)
@click.option("--test", type=_OUTPUT_FILE_TYPE, help="Test file to write.  [default: NAME-test.EXT]")
@run_options
def command(source: DataSource, test_rate: float, train: str | None, test: str | None, seed: int, jobs: int) -> None:
    """Shuffle the rows into a training file and a test file.

    The split is stratified by label, and rows with equal features stay on one side.

    \b
    Example:
      mlinc split --data scene.arff --test-rate 0.25 --train train.arff --test test.arff
    """
    train = train or _make_default_path(os.fspath(source.path), "train")
    test = test or _make_default_path(os.fspath(source.path), "test")
    if test_rate in (0, 1):
        raise click.BadParameter("must be > 0 and < 1.", param_hint="--test-rate")
    if os.path.realpath(train) == os.path.realpath(test) != os.devnull:
        raise click.UsageError("--train and --test name the same file")
    for output in (train, test):
        check_data_output(output, source.path, source.xml)
    split_file(source, train, test, test_rate, seed)


def _make_default_path(path: str, split_name: str) -> str:
    """Return NAME-train.EXT or NAME-test.EXT. It must not exist: public data sets have splits with these names."""
    if get_file_format(path) not in OUTPUT_FORMATS:
        raise click.UsageError("name the files to write with --train and --test")
    stem = split_extension(path)[0]
    name = f"{stem}-{split_name}{path[len(stem) :]}"
    if os.path.exists(name):
        raise click.UsageError(f"{name} exists; to replace it, pass --{split_name} {name}")
    return name
