"""`predict` and `infer`, from file to file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np

from mlincomplete.formats.predictions.writing import open_predictions
from mlincomplete.formats.readers import DataBlock, DataReader, DataSource, open_data
from mlincomplete.formats.writers import rewrite_data
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.model import Model
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.support.locking import lock_in_place_update
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.progress import report_progress
lazy from mlincomplete.model.imputation import ImputationResult, format_accuracy_report, impute_labels
lazy from mlincomplete.model.prediction_precision import fit_precision_rule

# Arguments: an input block, its completed int8 labels and its scores, both (row_count, label_count).
type _ImputationWriter = Callable[[DataBlock, Array, Array], None]


def predict_file(
    model: Model,
    source: DataSource,
    output: str,
    output_format: str,
    decision: Decision,
    precision: float | None = None,
) -> None:
    """Only one block of rows is held at a time. With `precision`, a first pass over the rows selects the threshold."""
    with (
        lock_in_place_update(source.path, output),
        open_data(source, model.label_names, replayable=precision is not None) as reader,
    ):
        rule = None
        if precision is not None:
            score_blocks = (model.score(block.data) for block in reader.iter_blocks())
            rule = fit_precision_rule(model, score_blocks, precision, decision)
        blocks = reader.iter_blocks()
        first_block = next(blocks)
        model.encode_inputs(first_block.data.take(slice(0)))  # validates the columns before any output is written
        with (
            open_predictions(
                output, output_format, reader, model.label_names, model.parents, model.display_columns
            ) as write_block,
            report_progress("Predicting", None, is_visible=output != "-"),
        ):
            for block in chain([first_block], blocks):
                prediction = rule.predict_labels(block.data) if rule else model.predict(block.data, decision)
                write_block(block, prediction.chosen.view(np.int8), prediction.scores)


def infer_file(
    learner: Model | TrainingConfig,
    source: DataSource,
    output: str,
    output_format: str,
    decision: Decision,
    min_confidence: float = 0.0,
    precision: float | None = None,
) -> ImputationResult:
    """Write the file of `source` with its unknown cells imputed, and marked as such."""
    model = learner if isinstance(learner, Model) else None
    with (
        lock_in_place_update(source.path, output),
        open_data(source, model.label_names if model else None, replayable=True) as reader,
    ):
        data = reader.read()
        label_names = (model or data).label_names
        if unknown_labels := sorted(set(data.label_names) - set(label_names)):
            log.warning("Not imputed, because the model does not have these labels: %s.", format_list(unknown_labels))
        with _open_imputation_output(
            reader, output, output_format, label_names, (model or data).parents
        ) as write_block:
            result = impute_labels(data, learner, decision, min_confidence, precision)
            start = 0
            for block in reader.iter_blocks():
                rows = slice(start, start := start + len(block))
                write_block(block, result.labels[rows], result.scores[rows])
    _log_imputed_counts(result.labels[data.select_labels(label_names) == UNKNOWN])
    log.info("%s", format_accuracy_report(result))
    return result


@contextmanager
def _open_imputation_output(
    reader: DataReader, output: str, output_format: str, label_names: Sequence[str], parents: Mapping[str, str]
) -> Iterator[_ImputationWriter]:
    if output_format == "jsonl":
        with open_predictions(output, output_format, reader, label_names, parents, lists_unknown=True) as write_lines:
            yield write_lines
        return
    with rewrite_data(reader, output, label_names, parents, output_format, imputed=True) as rewriter:

        def write_block(block: DataBlock, completed_labels: Array, scores: Array) -> None:
            observed = block.stored_data.select_labels(label_names)  # a trusted cell keeps its provenance
            rewriter.write(block, observed, np.where(observed == UNKNOWN, completed_labels, np.int8(UNKNOWN)), scores)

        yield write_block


def _log_imputed_counts(imputed_cells: Array) -> None:
    positive_count, negative_count, unknown_count = (
        int(np.count_nonzero(imputed_cells == state)) for state in (POSITIVE, NEGATIVE, UNKNOWN)
    )
    log.info(
        f"Imputed {format_count(positive_count, 'positive')} and {format_count(negative_count, 'negative')}, "
        f"and left {format_count(unknown_count, 'cell')} unknown."
    )
