"""`mlinc convert`."""

from dataclasses import replace

import click

from mlincomplete.cli.help_sections import SectionedCommand
from mlincomplete.cli.options import add_output_option, make_choice, quiet_option, resolve_input_path
from mlincomplete.cli.output_checks import BINARY_FORMATS, check_binary_format, check_output
from mlincomplete.cli.source_options import add_source_template, data_option
from mlincomplete.formats.extensions import OUTPUT_FORMATS, TABLE_FORMATS, get_input_format, get_output_format
from mlincomplete.support.locking import lock_in_place_update
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.conversion import convert_file


@click.command("convert", cls=SectionedCommand)
@click.argument("file", required=False)
@data_option
@click.option("--csv", metavar="FILE", help="CSV or TSV file, whatever its extension; - is standard input.")
@add_source_template
@add_output_option()
@click.option(
    "--to",
    type=make_choice(*OUTPUT_FORMATS),
    metavar="NAME",
    help=f"{', '.join(OUTPUT_FORMATS)}; arff keeps the Mulan or MEKA layout.  "
    "[default: by the extension of -o, else arff]",
)
@click.option("--sparse/--dense", default=None, help="ARFF row format.  [default: as the input]")
@quiet_option
def command(
    file: str | None,
    data: str | None,
    csv: str | None,
    source: DataSource,
    output: str,
    to: str | None,
    sparse: bool | None,
) -> None:
    """Convert a data set to another format.

    It reads ARFF (Mulan, MEKA or Clus), CSV, TSV, Excel, Parquet and LIBSVM. In a table, a label is 1/0, yes/no,
    y/n, true/false or x, and unknown if it is empty, ? or NA. Writing X.arff also writes X.xml.

    \b
    Example:
      mlinc convert photos.csv --labels beach,sunset,people -o photos.arff
      mlinc convert posts.xlsx --tags topics -o posts.arff
      mlinc convert photos.arff -o finished.csv
      mlinc convert yeast.arff --to meka --sparse -o yeast-meka.arff
    """
    if sum(name is not None for name in (file, csv, data)) > 1:
        raise click.UsageError("name one input: FILE, --data FILE or --csv FILE")
    path = resolve_input_path(file or csv or data)
    input_format = get_input_format(path, "csv" if csv else source.format)
    output_format = get_output_format(output, to)
    check_binary_format(output, output_format)
    keeps_format = input_format == (output_format if output_format in TABLE_FORMATS else "arff")
    may_replace_input = keeps_format and input_format not in BINARY_FORMATS  # which lose sheets, styles and dtypes
    check_output(output, source.xml, None if may_replace_input else path)
    source = replace(source, path=path, format=input_format)
    with lock_in_place_update(path, output):
        convert_file(source, output, output_format, sparse)
