"""Multi-label learning when labels are missing. docs/python.md describes these names.

The imports are lazy, so that the command starts without numpy.
"""

lazy from mlincomplete.api.annotation import merge, suggest
lazy from mlincomplete.api.data import dataset_from_arrays, read, remove_labels, split, summarise, write
lazy from mlincomplete.api.models import (
    Imputation,
    cross_validate,
    evaluate,
    evaluate_predictions,
    impute,
    infer,
    learning_curve,
    load,
    predict,
    train,
    update,
)
lazy from mlincomplete.api.review import SuspectCells, audit, evaluate_audit, explain, find_errors
lazy from mlincomplete.api.studies import (
    export_folds,
    fetch_datasets,
    import_scores,
    permutation_test,
    report,
    run_study,
)
lazy from mlincomplete.dataset.dataset import Dataset
lazy from mlincomplete.estimator.classifier import Classifier
lazy from mlincomplete.estimator.cross_validation import cross_val_predict
lazy from mlincomplete.estimator.scorers import make_scorer
lazy from mlincomplete.evaluation.scoring import Evaluation
lazy from mlincomplete.model.config import Decision
lazy from mlincomplete.model.model import Model
lazy from mlincomplete.support.errors import DataError, UsageError

__version__ = "0.3.0"
__all__ = [
    "Classifier",
    "DataError",
    "Dataset",
    "Decision",
    "Evaluation",
    "Imputation",
    "Model",
    "SuspectCells",
    "UsageError",
    "audit",
    "cross_val_predict",
    "cross_validate",
    "dataset_from_arrays",
    "evaluate",
    "evaluate_audit",
    "evaluate_predictions",
    "explain",
    "export_folds",
    "fetch_datasets",
    "find_errors",
    "import_scores",
    "impute",
    "infer",
    "learning_curve",
    "load",
    "make_scorer",
    "merge",
    "permutation_test",
    "predict",
    "read",
    "remove_labels",
    "report",
    "run_study",
    "split",
    "suggest",
    "summarise",
    "train",
    "update",
    "write",
]
