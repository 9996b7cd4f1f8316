"""A scikit-learn compatible estimator. It does not require scikit-learn."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
lazy from sklearn.utils import InputTags, Tags, TargetTags

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.estimator.label_encoding import reject_label_encoded_targets
from mlincomplete.estimator.routing import SampleWeightConsumer
from mlincomplete.evaluation.scoring import evaluate_predictions
from mlincomplete.formats.frames import build_dataset, has_named_columns
from mlincomplete.methods.registry import DEFAULT_METHOD, get_all_options, is_external_method
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.model import Model
from mlincomplete.model.training import train_model
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError, UsageError
lazy from mlincomplete.estimator.errors import ClassifierNotFittedError
lazy from mlincomplete.methods.external import get_estimator_name

_ESTIMATOR_PARAMETERS = ("method", "seed", "jobs", "optimize", "threshold", "top_k", "ignore", "keep", "embeddings")
_NESTED_PREFIX = "method__"


def build_training_config(
    method: Any = DEFAULT_METHOD,
    *,
    seed: int = 0,
    jobs: int = 1,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    embeddings: str | None = None,
    **options: Any,
) -> TrainingConfig:
    """Convert Python parameters to a configuration. `method` is a name, or an estimator object or class."""
    is_name = isinstance(method, str)
    return TrainingConfig(
        method if is_name else get_estimator_name(method),
        options,
        seed,
        jobs,
        ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore),
        keep=(keep,) if isinstance(keep, str) else tuple(keep),
        embeddings=embeddings,
        estimator=None if is_name else method,
    )


class Classifier(SampleWeightConsumer):
    """A multi-label classifier. In `y`, (n_rows, n_labels), 1 is positive, 0 negative and NaN or null unknown.

    `X` is an array, a sparse matrix or a data frame, (n_rows, n_features), with NaN or null for missing values.
    `options` are the method's, named as on the command line: `hidden=64`, `learning_rate=0.05`.
    After `fit`, `model_` is the Model, which can be saved.
    """

    model_: Model
    _routed_methods = ("fit", "score")

    def __init__(
        self,
        method: Any = DEFAULT_METHOD,
        *,
        seed: int = 0,
        jobs: int = 1,
        optimize: str | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
        ignore: Sequence[str] = (),
        keep: Sequence[str] = (),
        embeddings: str | None = None,
        **options: Any,
    ) -> None:
        self.method = method
        self.seed = seed
        self.jobs = jobs
        self.optimize = optimize
        self.threshold = threshold
        self.top_k = top_k
        self.ignore = ignore
        self.keep = keep
        self.embeddings = embeddings
        self.set_params(**options)

    def __repr__(self) -> str:
        arguments = [
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if value is not None and not (isinstance(value, tuple) and not value)
        ]
        return f"Classifier({', '.join(arguments)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = {name: value for name, value in vars(self).items() if name == name.strip("_")}
        if deep and hasattr(self.method, "get_params") and not isinstance(self.method, type):
            parameters |= {_NESTED_PREFIX + name: value for name, value in self.method.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `method__name` sets a parameter of an estimator object given as `method`."""
        method = parameters.get("method", self.method)
        is_external = not isinstance(method, str) or is_external_method(method)
        for name, value in parameters.items():
            if name.startswith(_NESTED_PREFIX) and hasattr(method, "set_params"):
                method.set_params(**{name.removeprefix(_NESTED_PREFIX): value})
            elif name in _ESTIMATOR_PARAMETERS or is_external or name in get_all_options():
                setattr(self, name, value)
            else:
                choices = ", ".join([*_ESTIMATOR_PARAMETERS, *get_all_options()])
                raise UsageError(f"there is no parameter {name!r}; choose from {choices}")
        return self

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes `sample_weight` to `fit`."""
        return self._request_sample_weight("fit", sample_weight)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, Y: Any = None) -> Self:
        """Train the model. `Y` is another name for `y`."""
        self._build_decision_rule()  # validate before training
        targets = _select_targets(y, Y)
        reject_label_encoded_targets()
        data = build_dataset(X, targets, sample_weight)
        feature_names = [column.name for column in data.columns]
        if not feature_names:
            raise DataError(f"X has 0 feature(s) (shape={data.features.shape}) while a minimum of 1 is required.")
        if data.weights is not None and len(data) and not data.weights.any():
            raise DataError("every sample_weight is zero; give some rows a weight above 0")
        parameters = self.get_params(deep=False)
        for name in vars(Decision()):
            parameters.pop(name, None)
        if not has_named_columns(X):  # the columns of an array are never identifiers
            parameters["keep"] = [name for name in feature_names if name not in self.ignore]
        self.model_ = train_model(data, build_training_config(**parameters))
        self.n_features_in_ = len(feature_names)
        self.classes_ = np.arange(len(data.label_names))
        self._feature_names = feature_names
        vars(self).pop("feature_names_in_", None)
        if has_named_columns(X):
            self.feature_names_in_ = np.array(feature_names, object)
        self._has_label_names = has_named_columns(targets)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return floats in [0, 1], (n_rows, n_labels)."""
        data = self._build_dataset(X)
        return self.model_.score(data)

    def predict(self, X: Any) -> Array:
        """Return 0 or 1, (n_rows, n_labels)."""
        data = self._build_dataset(X)
        return self.model_.predict(data, self._build_decision_rule()).chosen.astype(np.int64)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, Y: Any = None) -> float:
        """Return the primary metric on known cells: `overall`, or `cell_average_precision` for partly known rows."""
        data = self._build_dataset(X, _select_targets(y, Y), sample_weight)
        prediction = self.model_.predict(data, self._build_decision_rule())
        evaluation = evaluate_predictions(data, prediction.label_names, prediction.chosen, prediction.scores)
        value = evaluation.metrics[evaluation.headline]
        return np.nan if value is None else value

    def _build_decision_rule(self) -> Decision:
        return Decision(self.optimize, self.threshold, self.top_k)

    def _build_dataset(self, X: Any, targets: Any = None, weights: Any = None) -> Dataset:
        """Match columns by name if both `fit` and this call have names, and otherwise by index."""
        if not self.__sklearn_is_fitted__():
            error_type = ClassifierNotFittedError if find_spec("sklearn") else UsageError
            raise error_type("this Classifier is not fitted yet; call fit first")
        feature_names = None if hasattr(self, "feature_names_in_") and has_named_columns(X) else self._feature_names
        shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
        if feature_names and len(shape) == 2 and shape[1] != self.n_features_in_:
            raise DataError(
                f"X has {shape[1]} features, but Classifier is expecting {self.n_features_in_} features as input"
            )
        matches_labels_by_name = targets is None or (self._has_label_names and has_named_columns(targets))
        label_names = None if matches_labels_by_name else self.model_.label_names
        return build_dataset(X, targets, weights, feature_names, label_names, self.model_.encoding.columns)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so its lazy import resolves only when it is installed."""
        return Tags(
            estimator_type=None,  # a classifier would have its y inspected for stratified folds, which fails on NaN
            target_tags=TargetTags(required=True, two_d_labels=True, multi_output=True, single_output=False),
            input_tags=InputTags(sparse=True, allow_nan=True),
        )


def _select_targets(y: Any, Y: Any) -> Any:
    if y is None and Y is None:
        raise UsageError("Classifier requires y to be passed, but the target y is None")
    if y is not None and Y is not None:
        raise UsageError("y and Y are the same parameter; pass one of them")
    return Y if y is None else y
