"""`mlinc evaluate`."""

from collections.abc import Sequence
from functools import partial

import click

from mlincomplete.cli.fitting_options import FittingOptions, add_fitting_options
from mlincomplete.cli.learning_curve import report_learning_curve
from mlincomplete.cli.method_options import FittingCommand, add_decision_options
from mlincomplete.cli.options import (
    DEFAULT_MODEL,
    Fraction,
    add_model_option,
    add_output_option,
    json_option,
    run_options,
)
from mlincomplete.cli.output_checks import check_output, is_json_report
from mlincomplete.cli.source_options import add_source_options
from mlincomplete.cli.terminal import write_tables
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import log
lazy from mlincomplete.evaluation.scoring import DEFAULT_FOLD_COUNT, Evaluation, cross_validate, evaluate_model
lazy from mlincomplete.evaluation.serialization import serialise_evaluation
lazy from mlincomplete.formats.readers import DataSource, read_data
lazy from mlincomplete.formats.streams import open_output
lazy from mlincomplete.model.config import Decision
lazy from mlincomplete.model.model import load_model
lazy from mlincomplete.workflows.evaluation import evaluate_predictions_file


@click.command("evaluate", cls=FittingCommand)
@add_source_options
@add_model_option(f"Model to score.  [default: {DEFAULT_MODEL}]")
@click.option("--predictions", metavar="FILE", help="Score this output of `predict`, or a file of scores, instead.")
@click.option(
    "--folds",
    type=click.IntRange(2),
    metavar="N",
    help="Cross-validate.  [default: 10 with --method, 5 with --learning-curve]",
)
@click.option(
    "--remove-rate", type=Fraction(), metavar="P", help="Fraction of each fold's known training cells to mask."
)
@click.option("--per-label", is_flag=True, help="Add per-label metrics.")
@click.option(
    "--learning-curve",
    is_flag=True,
    help="Cross-validate on fractions of the known cells, and extrapolate to twice as many. "
    "-o FILE.png, .svg or .pdf plots the curve.",
)
@click.option("--metric", metavar="NAME", help="Metric of the learning curve.  [default: the primary metric]")
@json_option
@add_output_option()
@add_decision_options
@add_fitting_options(help=f"Method to cross-validate, or package.module:Name.  [default: {DEFAULT_METHOD}]")
@run_options
def command(
    source: DataSource,
    model_path: str | None,
    predictions: str | None,
    folds: int | None,
    remove_rate: float | None,
    per_label: bool,
    learning_curve: bool,
    metric: str | None,
    as_json: bool,
    output: str,
    decision: Decision,
    fitting: FittingOptions,
    seed: int,
    jobs: int,
) -> None:
    """Score a model, predictions or a method on known cells.

    The primary metric comes first: `overall` for fully labelled rows, and `cell_average_precision` for partly
    labelled ones. Save results with --json to compare them by `permutation-test`.

    \b
    Example:
      mlinc evaluate --model yeast.npz --data yeast-test.arff
      mlinc evaluate --method bain --folds 10 --remove-rate 0.9 --data yeast.arff --json -o bain.json
      mlinc evaluate --method sklearn.linear_model:LogisticRegression --param alpha=2 --data yeast.arff
      mlinc evaluate --learning-curve --data tickets.csv --labels 'tag_*' -o curve.png
    """
    cross_validates = bool(fitting.method or folds or learning_curve)
    if cross_validates + bool(model_path) + bool(predictions) > 1:
        raise UsageError("score one thing at a time: --model, --predictions, or a --method by --folds")
    if learning_curve and (per_label or remove_rate is not None):
        raise UsageError("--learning-curve excludes --per-label and --remove-rate")
    if metric and not learning_curve:
        raise UsageError("--metric chooses the metric of a learning curve, so it needs --learning-curve")
    if not cross_validates:
        fitting.reject_if_given("add --method or --folds to cross-validate")
        if remove_rate is not None:
            raise UsageError("--remove-rate masks training cells, so it needs --method or --folds")
        model_path = None if predictions else model_path or DEFAULT_MODEL
    if source.path == "-" and "-" in (predictions, model_path):
        raise UsageError("only one input can be standard input; name the true labels with --data")
    check_output(output, source.path, source.xml, model_path, predictions)
    if learning_curve:
        report_learning_curve(source, fitting.build_config(seed, jobs), decision, folds, metric, output, as_json)
        return
    as_json = is_json_report(output, as_json)

    if predictions:
        evaluation = evaluate_predictions_file(predictions, partial(read_data, source), source.label_values, decision)
    elif model_path:
        model = load_model(model_path, jobs)
        evaluation = evaluate_model(model, read_data(source, model.label_names), decision)
    else:
        config = fitting.build_config(seed, jobs)
        evaluation = cross_validate(read_data(source), config, decision, folds or DEFAULT_FOLD_COUNT, remove_rate or 0)
    _log_metric_notes(evaluation)
    if as_json:
        with open_output(output) as stream:
            stream.write(serialise_evaluation(evaluation, per_label))
    else:
        write_tables(output, _build_metrics_table(evaluation), *([_build_label_table(evaluation)] if per_label else []))


def _log_metric_notes(evaluation: Evaluation) -> None:
    if evaluation.headline == "cell_average_precision":
        log.info("Rows are partly known, so use the first three metrics, which pool the known cells.")
    for reason in dict.fromkeys(evaluation.reasons.values()):
        metric_names = [name for name in evaluation.reasons if evaluation.reasons[name] == reason]
        log.info("No %s: %s.", ", ".join(metric_names), reason)


def _build_metrics_table(evaluation: Evaluation) -> tuple[Sequence[str], list[Sequence[object]]]:
    counts = evaluation.pooled.counts
    rows = [(name, value, counts[name]["rows"], counts[name]["cells"]) for name, value in evaluation.metrics.items()]
    return ("metric", "mean" if evaluation.folds else "value", "rows", "cells"), list(rows)


def _build_label_table(evaluation: Evaluation) -> tuple[Sequence[str], list[Sequence[object]]]:
    rows = [(label, *label_metrics.values()) for label, label_metrics in evaluation.per_label.items()]
    return ("label", *evaluation.pooled.by_label), list(rows)
