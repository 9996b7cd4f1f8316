"""Review labels: audit the imputed ones, find errors in the observed ones, and explain scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlincomplete.active_learning.audit import report_audit, sample_audit_cells
from mlincomplete.active_learning.label_errors import find_label_errors
from mlincomplete.api.annotation import build_query_table, load_answers, load_query_input
from mlincomplete.api.inputs import list_strings, load_input, reject_unused_options
from mlincomplete.api.models import resolve_learner
from mlincomplete.formats.streams import FilePath
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.model.explanation_report import explain_label
from mlincomplete.model.model import Model


@dataclass(frozen=True, eq=False)
class SuspectCells:
    """cells: the table of `mlinc find-errors`, in the form that `suggest` returns. summary: its `--summary` JSON."""

    cells: Any
    summary: dict[str, Any]


def audit(
    data: Any,
    count: int,
    model: Any = DEFAULT_METHOD,
    *,
    show: Sequence[str] = (),
    output: FilePath | None = None,
    **options: Any,
) -> Any:
    """Return a stratified sample of `count` imputed cells to answer, in the form that `suggest` returns.

    data: the result of `infer`. output: a file to write the sample to as well.
    """
    source = load_query_input(data, model, options)
    learner = resolve_learner(model, options)
    queries = sample_audit_cells(source.dataset, learner, count, list_strings(show), options.get("seed", 0))
    return build_query_table(source, queries, output)


def evaluate_audit(data: Any, answers: Any, **options: Any) -> dict[str, Any]:
    """Return the precision and recall of the imputed cells of `data`, as `mlinc audit --answers --json` does.

    answers: the result of `audit` with `answer` filled in, or the path of such a file.
    """
    source = load_input(data, options)
    reject_unused_options(options, "evaluate_audit")
    return report_audit(source.dataset, *load_answers(answers, source.label_values))


def find_errors(
    data: Any,
    count: int,
    model: Any = DEFAULT_METHOD,
    *,
    show: Sequence[str] = (),
    output: FilePath | None = None,
    **options: Any,
) -> SuspectCells:
    """Return the `count` observed cells that are most probably wrong, and the estimated error rates.

    output: a file to write the cells to as well.
    """
    source = load_query_input(data, model, options)
    learner = resolve_learner(model, options)
    errors = find_label_errors(source.dataset, learner, count, list_strings(show), options.get("seed", 0))
    return SuspectCells(build_query_table(source, errors.queries, output), errors.summary)


def explain(
    data: Any,
    label: str,
    model: Any = DEFAULT_METHOD,
    *,
    row: int | None = None,
    count: int = 10,
    reference: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Return the JSON of `mlinc explain`. `row` counts from 1; without it, the label's features are ranked.

    reference: the rows that give the columns' usual values and the similar rows; by default `data`.
    """
    trained = model if isinstance(model, Model) else None
    reference_rows = None if reference is None else load_input(reference, dict(options), trained).dataset
    model_labels = None if reference_rows is None else reference_rows.label_names
    dataset = load_input(data, options, trained, model_labels).dataset
    return explain_label(dataset, resolve_learner(model, options), label, row, count, reference_rows)
