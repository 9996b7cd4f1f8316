"""`mlinc evaluate --learning-curve`."""

from mlincomplete.cli.output_checks import is_json_report
from mlincomplete.cli.terminal import write_json, write_tables
from mlincomplete.formats.extensions import split_extension
from mlincomplete.support.logging import log
lazy from mlincomplete.evaluation.learning_curve import DEFAULT_CURVE_FOLD_COUNT, compute_learning_curve
lazy from mlincomplete.formats.readers import DataSource, read_data
lazy from mlincomplete.formats.streams import open_output
lazy from mlincomplete.model.config import Decision, TrainingConfig
lazy from mlincomplete.reporting.learning_curve_plot import render_learning_curve
lazy from mlincomplete.reporting.requirements import require_matplotlib

_IMAGE_FORMATS = ("png", "svg", "pdf")


def report_learning_curve(
    source: DataSource,
    config: TrainingConfig,
    decision: Decision,
    fold_count: int | None,
    metric: str | None,
    output: str,
    as_json: bool,
) -> None:
    """If `output` is an image, the plot goes there and the table to standard output."""
    extension = split_extension(output)[1]
    is_image = extension in _IMAGE_FORMATS
    if is_image:
        require_matplotlib()
    table_output = "-" if is_image else output
    as_json = is_json_report(table_output, as_json)
    curve = compute_learning_curve(read_data(source), config, decision, fold_count or DEFAULT_CURVE_FOLD_COUNT, metric)
    if as_json:
        write_json(table_output, curve.to_dict())
    else:
        write_tables(table_output, curve.to_table())
    log.info(curve.format_conclusion())
    if is_image:
        with open_output(output) as stream:
            stream.write(render_learning_curve(curve, extension))
