"""Score a file of predictions against a data set."""

from collections.abc import Callable
from functools import cache

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.evaluation.scoring import Evaluation, evaluate_saved
from mlincomplete.formats.label_values import LabelValues
from mlincomplete.formats.predictions.reading import read_predictions
from mlincomplete.model.config import Decision

type TruthReader = Callable[[tuple[str, ...] | None], Dataset]  # takes the predicted labels, if they are known


def evaluate_predictions_file(
    predictions_path: str, read_truth: TruthReader, label_values: LabelValues, decision: Decision
) -> Evaluation:
    """Either input may be the one that names the labels, and each is read once, so either may be a pipe."""
    read_with_own_labels = cache(lambda: read_truth(None))
    saved = read_predictions(predictions_path, lambda: read_with_own_labels().label_names, label_values)
    data = read_with_own_labels() if read_with_own_labels.cache_info().currsize else read_truth(saved.label_names)
    return evaluate_saved(saved, data, decision)
