"""Train, apply and evaluate models. `options` holds the options for reading `data`, and those of the method."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlincomplete.api.inputs import load_input, lock_output, pop_label_values, reject_unused_options
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.estimator.classifier import build_training_config
from mlincomplete.evaluation import scoring
from mlincomplete.evaluation.scoring import DEFAULT_FOLD_COUNT, Evaluation
from mlincomplete.formats.streams import FilePath
from mlincomplete.methods.registry import DEFAULT_METHOD
from mlincomplete.model import imputation, training
from mlincomplete.model.config import DEFAULT_DECISION, Decision, TrainingConfig
from mlincomplete.model.model import Model, load_model
from mlincomplete.numerics.arrays import UNKNOWN, Array
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import format_list, log
lazy from mlincomplete.evaluation.learning_curve import LearningCurve, compute_learning_curve
lazy from mlincomplete.model.prediction_precision import fit_precision_rule
lazy from mlincomplete.workflows.evaluation import evaluate_predictions_file


@dataclass(frozen=True, eq=False)
class Imputation:
    """data: what `infer` returns. summary: the JSON of `infer --summary`.

    scores, is_imputed: (rows, labels) in the order of `label_names`. An observed cell has the score 0 or 1.
    """

    data: Any
    label_names: tuple[str, ...]
    scores: Array
    is_imputed: Array
    summary: dict[str, Any]


def train(data: Any, method: Any = DEFAULT_METHOD, **options: Any) -> Model:
    """Train a model. Options are named as on the command line: `labels="tag_*"`, `seed=1`, `hidden=64`."""
    dataset = load_input(data, options).dataset
    return training.train_model(dataset, build_training_config(method, **options))


def update(model: Model, data: Any, *, seed: int = 0, jobs: int = 1, **options: Any) -> Model:
    """Return a copy of `model`, trained further on new rows and labels."""
    dataset = load_input(data, options, model).dataset
    return training.update_model(model, dataset, options, seed, jobs)


def load(path: FilePath, jobs: int = 1) -> Model:
    """Load a model that `Model.save` or `mlinc train` wrote."""
    return load_model(path, jobs)


def infer(data: Any, model: Any = DEFAULT_METHOD, **options: Any) -> Any:
    """Return a copy of `data` with its unknown cells imputed. The parameters are those of `impute`."""
    return impute(data, model, **options).data


def impute(
    data: Any,
    model: Any = DEFAULT_METHOD,
    *,
    decision: Decision = DEFAULT_DECISION,
    min_confidence: float = 0.0,
    precision: float | None = None,
    output: FilePath | None = None,
    **options: Any,
) -> Imputation:
    """Impute the unknown cells. `model` is a trained model, or a method to fit on `data`.

    output: a file to write as well. If `data` is a path, it is the same table, as `mlinc infer` writes it.
    """
    with lock_output(data, output):
        source = load_input(data, options, model if isinstance(model, Model) else None)
        learner = resolve_learner(model, options)
        result = imputation.impute_labels(source.dataset, learner, decision, min_confidence, precision)
        log.info("%s", imputation.format_accuracy_report(result))
        observed = source.stored.select_labels(result.label_names)  # a trusted cell keeps its provenance
        imputed_labels = np.where(observed == UNKNOWN, result.labels, UNKNOWN)
        return Imputation(
            source.build_output(output, result.label_names, observed, imputed_labels, result.scores),
            result.label_names,
            result.scores,
            imputed_labels != UNKNOWN,
            result.summarise(),
        )


def predict(
    model: Model,
    data: Any,
    decision: Decision = DEFAULT_DECISION,
    *,
    precision: float | None = None,
    output: FilePath | None = None,
    **options: Any,
) -> Any:
    """Return a copy of `data` in which every cell of the model's labels is predicted from the features alone.

    precision: predict as many labels as possible at this precision.
    """
    if output and isinstance(data, str | os.PathLike) and os.path.realpath(data) == os.path.realpath(output):
        raise UsageError(f"predictions would replace the observed labels of {os.fspath(data)}; name another output")
    source = load_input(data, options, model)
    reject_unused_options(options, "predict")
    prediction = model.predict(source.dataset, decision)
    if precision is not None:
        rule = fit_precision_rule(model, [prediction.scores], precision, decision)
        prediction = replace(prediction, chosen=rule.select_labels(prediction.scores))
    predicted = prediction.chosen.astype(np.int8)
    return source.build_output(
        output, model.label_names, np.full_like(predicted, UNKNOWN), predicted, prediction.scores
    )


def evaluate(model: Model, data: Any, decision: Decision = DEFAULT_DECISION, **options: Any) -> Evaluation:
    """Score `model` on the known cells of `data`. See `metrics`, `headline` and `per_label` of the result."""
    dataset = load_input(data, options, model).dataset
    reject_unused_options(options, "evaluate")
    return scoring.evaluate_model(model, dataset, decision)


def evaluate_predictions(
    path: FilePath, data: Any, decision: Decision = DEFAULT_DECISION, **options: Any
) -> Evaluation:
    """Score the file of predictions or scores at `path` on the known cells of `data`."""

    def read_truth(label_names: tuple[str, ...] | None) -> Dataset:
        dataset = load_input(data, options, model_labels=label_names).dataset
        reject_unused_options(options, "evaluate_predictions")
        return dataset

    return evaluate_predictions_file(os.fspath(path), read_truth, pop_label_values(dict(options)), decision)


def cross_validate(
    data: Any,
    method: Any = DEFAULT_METHOD,
    *,
    folds: int = DEFAULT_FOLD_COUNT,
    remove_rate: float = 0.0,
    decision: Decision = DEFAULT_DECISION,
    **options: Any,
) -> Evaluation:
    """Cross-validate a method. `remove_rate` masks that fraction of each fold's known training cells."""
    dataset = load_input(data, options).dataset
    return scoring.cross_validate(dataset, build_training_config(method, **options), decision, folds, remove_rate)


def learning_curve(
    data: Any,
    method: Any = DEFAULT_METHOD,
    *,
    folds: int = 5,
    metric: str | None = None,
    decision: Decision = DEFAULT_DECISION,
    **options: Any,
) -> LearningCurve:
    """Cross-validate with growing fractions of the known cells, to show what more labels would gain."""
    dataset = load_input(data, options).dataset
    return compute_learning_curve(dataset, build_training_config(method, **options), decision, folds, metric)


def resolve_learner(model: Any, options: dict[str, Any]) -> Model | TrainingConfig:
    """Return a trained model as it is, and a method as its configuration."""
    if not isinstance(model, Model):
        return build_training_config(model, **options)
    if names := [name for name, value in options.items() if name not in ("seed", "jobs") and value not in ((), [])]:
        raise UsageError(f"a trained model takes no {format_list(names)}; pass a method name as model")
    return model
