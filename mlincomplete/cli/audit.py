"""`mlinc audit`."""

from typing import Any

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.method_options import FittingCommand
from mlincomplete.cli.options import add_model_option, add_output_option, json_option, run_options
from mlincomplete.cli.output_checks import check_output, check_table_output, is_json_report
from mlincomplete.cli.source_options import add_source_options, answers_encoding_option, resolve_encodings
from mlincomplete.cli.terminal import write_json, write_tables
lazy from mlincomplete.formats.readers import DataSource
lazy from mlincomplete.workflows.review import report_audit_file, sample_audit_file

DEFAULT_COUNT = 200
_HEADERS = "label", "answers", "precision", "precision_low", "precision_high", "recall", "recall_low", "recall_high"


@click.command("audit", cls=FittingCommand)
@add_source_options
@click.option("--count", type=click.IntRange(2), metavar="N", help=f"Cells to sample.  [default: {DEFAULT_COUNT}]")
@click.option("--show", metavar="COLUMN", multiple=True, help="Show this column beside the text and identifier ones.")
@add_model_option("Model whose scores stratify the sample, instead of fitting one on the file.")
@click.option("--answers", metavar="FILE", help="Report on this answered sheet, instead of sampling.")
@answers_encoding_option
@json_option
@add_output_option("Sheet (.csv, .tsv, .xlsx or .parquet) or report to write.  [default: standard output]")
@add_fitting_options(include_label_only=True)
@run_options
def command(
    source: DataSource,
    count: int | None,
    show: tuple[str, ...],
    model_path: str | None,
    answers: str | None,
    answers_encoding: str | None,
    as_json: bool,
    output: str,
    fitting: FittingOptions,
    seed: int,
    jobs: int,
) -> None:
    """Check imputed cells against a random sample.

    Reads the output of `infer`, and writes a sheet of its cells that does not show the model's answers. Enter yes or
    no in the answer column. With --answers, it reports precision and recall with 95% intervals, whatever the reason
    that labels were missing. `merge` takes the same sheet.

    \b
    Example:
      mlinc audit --data filled.arff --count 200 -o audit.csv
      mlinc audit --data filled.arff --answers audit.csv
    """
    if answers is None:
        if as_json or answers_encoding:
            raise click.UsageError(f"{'--json' if as_json else '--answers-encoding'} needs --answers")
        check_table_output(output, source.path, source.xml, model_path)
        learner = fitting.resolve_learner(model_path, seed, jobs)
        sample_audit_file(learner, source, output, count or DEFAULT_COUNT, show, seed)
        return
    if count or show or model_path:
        raise click.UsageError("--count, --show and --model are for sampling; remove them, or remove --answers")
    fitting.reject_if_given("--answers fits no model")
    as_json = is_json_report(output, as_json)
    check_output(output, source.path, source.xml, answers)
    source, answers_encoding = resolve_encodings(source, answers_encoding)
    report = report_audit_file(source, answers, answers_encoding)
    if as_json:
        write_json(output, report)
        return
    summaries = [("(all labels)", report["estimate"]), *report["per_label"].items()]
    write_tables(output, (_HEADERS, [_build_row(*summary) for summary in summaries]))


def _build_row(name: str, summary: dict[str, Any]) -> list[object]:
    row: list[object] = [name, summary["answers"]]
    for metric in ("precision", "recall"):
        row += [summary[metric], *(summary["intervals"][metric] or (None, None))]
    return row
