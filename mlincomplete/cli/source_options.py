"""The options that name a data file and say how to read it. A command receives them as one DataSource, `source`."""

import functools
from dataclasses import fields, replace
from typing import Any

import click

from mlincomplete.cli.help_sections import SectionOption
from mlincomplete.cli.options import Callback, Decorator, combine_decorators, make_choice, resolve_input_path
from mlincomplete.formats.extensions import CSV_SEPARATORS, INPUT_FORMATS, get_input_format
from mlincomplete.formats.table.options import TableOptions
lazy from mlincomplete.formats.label_values import LabelValues
lazy from mlincomplete.formats.readers import DataSource


def _add_input_option(flag: str, help: str, **settings: Any) -> Decorator:
    return click.option(flag, cls=SectionOption, section="Input options", help=help, **settings)


def _add_table_option(flag: str, help: str, **settings: Any) -> Decorator:
    return click.option(flag, cls=SectionOption, section="CSV, Excel and Parquet input", help=help, **settings)


data_option = click.option(
    "--data",
    "--arff",
    "data",
    metavar="FILE",
    help="Data set: ARFF, CSV, TSV, .xlsx, Parquet or LIBSVM, by its extension.  [default: standard input]",
)
answers_encoding_option = click.option(
    "--answers-encoding", metavar="NAME", help="Text encoding of the answers.  [default: as --encoding]"
)
_reading_options = combine_decorators(
    _add_input_option(
        "--labels",
        "Label columns: names or glob patterns, separated by commas, or a count of last columns.",
        metavar="SPEC",
        multiple=True,
    ),
    _add_input_option("--xml", "Mulan XML that names the labels.  [default: beside the file]", metavar="FILE"),
    *(
        _add_input_option(f"--{state}-value", f"Another spelling of {noun} label cell.", metavar="TEXT", multiple=True)
        for state, noun in (("positive", "a positive"), ("negative", "a negative"), ("unknown", "an unknown"))
    ),
    _add_input_option("--trust-imputed", "Read imputed cells as observed, not as unknown.", is_flag=True),
    _add_input_option(
        "--input-format",
        f"{', '.join(INPUT_FORMATS)}.  [default: by the extension, else arff]",
        type=make_choice(*INPUT_FORMATS),
        metavar="NAME",
    ),
    _add_table_option("--sheet", "Worksheet to read.", metavar="NAME"),
    _add_table_option("--tags", "Column that lists labels, such as beach;sunset.", metavar="COLUMN"),
    _add_table_option("--tag-separator", "Separator between tags.  [default: detected]", metavar="TEXT"),
    _add_table_option(
        "--unlisted", "Value of an unlisted tag.  [default: unknown]", type=make_choice("unknown", "negative")
    ),
    _add_table_option("--text", "Read this column as free text.", metavar="COLUMN", multiple=True),
    _add_table_option("--nominal", "Read this column as nominal.", metavar="COLUMN", multiple=True),
    _add_table_option("--weights", "Column of row weights.", metavar="COLUMN"),
    _add_table_option("--decimal", "Decimal separator.  [default: detected]", type=make_choice("point", "comma")),
    _add_table_option("--encoding", "Text encoding of a CSV file.  [default: utf-8]", metavar="NAME"),
)


def add_source_options(callback: Callback) -> Callback:
    """Add `--data` and the reading options. The callback receives `source`, and rejects a terminal as its input."""

    @functools.wraps(callback)
    def call_with_path(data: str | None, **parameters: Any) -> Any:
        source = _pop_source(resolve_input_path(data), parameters)
        get_input_format(source.path, source.format)  # rejects an unsupported extension before any work
        return callback(source=source, **parameters)

    return data_option(_reading_options(call_with_path))


def add_source_template(callback: Callback) -> Callback:
    """Add the reading options without `--data`. The callback receives `source`, and replaces its path, `-`."""

    @functools.wraps(callback)
    def call_with_template(**parameters: Any) -> Any:
        source = _pop_source("-", parameters)
        return callback(source=source, **parameters)

    return _reading_options(call_with_template)


def resolve_encodings(source: DataSource, answers_encoding: str | None) -> tuple[DataSource, str]:
    """Return `source` and the encoding of the answers. `--encoding` applies to the data only if that is CSV."""
    answers_encoding = answers_encoding or source.table_options.encoding or "utf-8"
    if get_input_format(source.path, source.format) not in CSV_SEPARATORS:
        source = replace(source, table_options=replace(source.table_options, encoding=None))
    return source, answers_encoding


def _pop_source(path: str, parameters: dict[str, Any]) -> DataSource:
    """Build a DataSource from the reading options, and remove them from `parameters`."""
    return DataSource(
        path,
        xml=parameters.pop("xml"),
        labels=parameters.pop("labels"),
        table_options=TableOptions(**{option.name: parameters.pop(option.name) for option in fields(TableOptions)}),
        label_values=LabelValues(*(parameters.pop(f"{state}_value") for state in ("positive", "negative", "unknown"))),
        trust_imputed=parameters.pop("trust_imputed"),
        format=parameters.pop("input_format"),
    )
