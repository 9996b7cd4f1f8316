"""Validation of a command's output path and format, before any input is read."""

import os
import stat
import sys
from contextlib import suppress

import click

from mlincomplete.cli.options import make_choice
from mlincomplete.formats.extensions import TABLE_FORMATS, get_file_format, get_input_format, get_output_format
from mlincomplete.support.errors import DataError, UsageError
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.formats.streams import FilePath, check_writable

PREDICTION_FORMATS = ("arff", *TABLE_FORMATS, "jsonl")
BINARY_FORMATS = ("xlsx", "parquet")

format_option = click.option(
    "--format",
    type=make_choice(*PREDICTION_FORMATS),
    metavar="NAME",
    help=f"{', '.join(PREDICTION_FORMATS)}; all but arff include scores.  "
    "[default: by the extension of -o, else arff for ARFF input and csv for a table]",
)
force_option = click.option("--force", is_flag=True, help="Allow -o to be the input file, overwriting its labels.")


def check_output(output: str, *inputs: FilePath | None, hint: str = "name another file") -> None:
    """Reject an output that cannot be written, or that would replace one of the command's `inputs`."""
    for path in filter(None, inputs):
        if output != "-" and _is_same_file(path, output):
            raise DataError(f"writing {output} would destroy an input of this command; {hint}")
    check_writable(output)


def check_data_output(output: str, *inputs: FilePath | None) -> None:
    """As `check_output`, for a data set, whose format follows the extension of `output`."""
    get_output_format(output)
    check_output(output, *inputs)


def check_table_output(output: str, *inputs: FilePath | None) -> None:
    """As `check_output`, for a CSV, TSV, Excel or Parquet table."""
    get_output_format(output, default="csv", allowed=TABLE_FORMATS)
    check_output(output, *inputs)


def check_model_output(output: str, *inputs: FilePath | None) -> None:
    check_output(output, *inputs)
    if get_file_format(output):
        raise click.UsageError(f"cannot write a model in the format of {output}; use the extension .npz")
    reject_terminal_output(output, "a model")


def check_summary_output(summary_path: str, output: str, *inputs: FilePath | None) -> None:
    """As `check_output`, for the JSON file of `--summary` that a command writes beside `output`."""
    if os.path.realpath(summary_path) == os.path.realpath(output) != os.devnull:
        raise click.UsageError("--summary and -o name the same output; give each its own file")
    try:
        get_output_format(summary_path, default="jsonl", allowed=("jsonl",))
    except UsageError:
        raise UsageError(f"--summary writes JSON, not the format of {summary_path}; use the extension .json") from None
    check_output(summary_path, *inputs)


def reject_terminal_output(output: str, subject: str) -> None:
    if output == "-" and sys.stdout.isatty():
        raise click.UsageError(f"{subject} is binary; name a file with -o, or redirect it")


def check_binary_format(output: str, output_format: str) -> None:
    if output_format in BINARY_FORMATS:
        reject_terminal_output(output, output_format)


def resolve_prediction_output(
    source: DataSource,
    output: str,
    requested_format: str | None,
    force: bool,
    model_path: str | None,
    lossless_formats: tuple[str, ...],
) -> str:
    """Validate the output of `predict` or `infer`, and return its format.

    lossless_formats: those in which the output has every input column, so that `force` may replace the input.
    """
    input_format = get_input_format(source.path, source.format)
    default = "tsv" if input_format == "tsv" else "csv" if input_format in TABLE_FORMATS else "arff"
    output_format = get_output_format(output, requested_format, default, PREDICTION_FORMATS)
    check_binary_format(output, output_format)
    check_output(output, model_path, source.xml)
    if input_format != output_format or output_format not in lossless_formats:
        check_output(output, source.path)
    elif not force:
        check_output(output, source.path, hint="name another file, or pass --force")
    return output_format


def is_json_report(output: str, as_json: bool) -> bool:
    """Return whether a report is JSON, by `--json` or by the extension. Reject one that is not JSON, CSV or text."""
    try:
        return get_output_format(output, None, "tsv", ("csv", "tsv", "jsonl")) == "jsonl" or as_json
    except UsageError:
        raise UsageError(f"cannot write a report in the format of {output}; use .txt, .tsv, .csv or .json") from None


def _is_same_file(path: FilePath, output: str) -> bool:
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(output))
    return False
