"""`mlinc merge`."""

import click

from mlincomplete.cli.help_sections import SectionedCommand
from mlincomplete.cli.options import add_output_option, quiet_option
from mlincomplete.cli.output_checks import check_data_output
from mlincomplete.cli.source_options import add_source_options, answers_encoding_option, resolve_encodings
lazy from mlincomplete.active_learning.annotations import MergeOptions
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.annotation import merge_file


@click.command("merge", cls=SectionedCommand)
@add_source_options
@click.option("--answers", metavar="FILE", required=True, help="Table with the columns row, label and answer.")
@answers_encoding_option
@add_output_option("File to write, which may be the input.  [default: standard output]")
@click.option("--follow-hashes", is_flag=True, help="Find rows by their hashes, if the data was re-sorted.")
@click.option("--overwrite", is_flag=True, help="Apply answers that conflict with an observed cell or a row hash.")
@quiet_option
def command(
    source: DataSource, answers: str, answers_encoding: str | None, output: str, follow_hashes: bool, overwrite: bool
) -> None:
    """Merge annotations into a data set.

    Answers are 1/0, yes/no or true/false, and blank ones are skipped. An answer replaces an imputed cell. If any
    answer contradicts an observed cell, or the rows have moved since `suggest`, nothing is written. Concurrent merges
    into one file run one after another.

    \b
    Example:
      mlinc merge --data photos.arff --answers questions.csv -o photos.arff
      mlinc merge --data tickets.xlsx --labels 'tag_*' --answers questions.xlsx -o tickets.xlsx
    """
    check_data_output(output, answers, source.xml)
    source, answers_encoding = resolve_encodings(source, answers_encoding)
    merge_file(
        source, answers, output, MergeOptions(overwrite=overwrite, follow_hashes=follow_hashes), answers_encoding
    )
