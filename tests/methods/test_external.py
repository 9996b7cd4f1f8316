import pickle
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from toy import make_toy_arrays

import mlincomplete as ml
from mlincomplete.methods.options import serialise_settings
from mlincomplete.model.config import TrainingConfig

LOGISTIC_REGRESSION = "sklearn.linear_model:LogisticRegression"
LOCAL_METHOD = """
import numpy as np
from local_constants import OFFSET

class Prior:
    def __init__(self, scale=1):
        self.scale = scale

    def fit(self, X, y):
        self.rates = np.nanmean(y, axis=0) * self.scale + OFFSET

    def predict_proba(self, X):
        return np.tile(self.rates, (len(X), 1))
"""


class UnknownRate:
    def fit(self, X, y):
        self.rates = np.isnan(y).mean(axis=0)[np.arange(y.shape[1])]

    def predict_proba(self, X):
        return np.tile(self.rates, (len(X), 1))


class UnknownRateWithMixin(ClassifierMixin, UnknownRate, BaseEstimator):
    pass


@pytest.fixture
def local_method(tmp_path, monkeypatch):
    (tmp_path / "local_method.py").write_text(LOCAL_METHOD)
    (tmp_path / "local_constants.py").write_text("OFFSET = 0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield "local_method:Prior"
    for name in ("local_method", "local_constants"):
        sys.modules.pop(name, None)


def test_binary_classifier_is_fitted_per_label_on_observed_cells():
    X, Y, _ = make_toy_arrays()
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    data = ml.dataset_from_arrays(X, Y, weights)
    scores = ml.train(data, LOGISTIC_REGRESSION, alpha=3).score(data)
    for label, is_known in enumerate(~np.isnan(Y.T)):
        expected = LogisticRegression(alpha=3).fit(X[is_known], Y[is_known, label], weights[is_known])
        np.testing.assert_allclose(scores[:, label], expected.predict_proba(X)[:, 1], atol=1e-4)


def test_estimator_without_sample_weight_gets_resampled_rows():
    Y = np.repeat([[1.0], [np.nan], [np.nan]], 100, axis=0)
    data = ml.dataset_from_arrays(np.random.default_rng(0).random((300, 2)), Y, np.repeat([3, 1, 0], 100))
    assert ml.train(data, UnknownRate()).score(data)[0] == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("estimator", [UnknownRate(), UnknownRateWithMixin(), UnknownRate])
def test_multi_label_estimator_receives_nan_for_unknown(estimator):
    X, Y, _ = make_toy_arrays()
    data = ml.dataset_from_arrays(X, Y)
    np.testing.assert_allclose(ml.train(data, estimator).score(data)[0], np.isnan(Y).mean(axis=0), rtol=1e-6)
    assert not hasattr(estimator, "rates")


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB(), LinearSVC(), RandomForestClassifier(10)])
def test_sparse_inputs_missing_values_and_single_class_labels_are_accepted(estimator):
    X, Y, _ = make_toy_arrays(is_sparse=True, feature_count=40)
    X = csr_array(X, dtype=float)
    X.data[::50] = np.nan
    Y[:, 0] = np.nan
    Y[:3, 0] = 0
    data = ml.dataset_from_arrays(X, Y)
    scores = ml.train(data, estimator).score(data)
    np.testing.assert_array_equal(scores[:, 0], 0.5 / 4)
    assert scores[Y[:, 1] == 1, 1].mean() > scores[Y[:, 1] == 0, 1].mean()


@pytest.mark.filterwarnings("always")
def test_repeated_warning_is_logged_once(caplog):
    ml.train(ml.dataset_from_arrays(*make_toy_arrays()[:2]), LogisticRegression(max_iter=1))
    assert len(caplog.messages) == 1 and "failed to converge" in caplog.messages[0]


def test_seed_determines_unset_random_state():
    data = ml.dataset_from_arrays(*make_toy_arrays()[:2])
    first, second, third = (ml.train(data, RandomForestClassifier(3), seed=seed).score(data) for seed in (1, 1, 2))
    assert (first == second).all() and (first != third).any()


def test_name_and_object_cross_validate_on_the_folds_of_built_in_methods():
    data = ml.dataset_from_arrays(*make_toy_arrays()[:2])
    by_name, by_object, built_in = (
        ml.cross_validate(data, method, folds=3, remove_rate=0.3)
        for method in (LOGISTIC_REGRESSION, LogisticRegression(), "random")
    )
    assert by_name.metrics == by_object.metrics
    np.testing.assert_array_equal(by_name.y_true, built_in.y_true)


def test_fingerprint_changes_with_parameters_source_and_imported_source(local_method, tmp_path):
    def get_fingerprint(**options):
        config = pickle.loads(pickle.dumps(TrainingConfig(local_method, options)))
        return serialise_settings(config.build_settings())["fingerprint"]

    fingerprints = [get_fingerprint(), get_fingerprint(scale=0.5)]
    assert get_fingerprint() == fingerprints[0]
    (tmp_path / "local_method.py").write_text(LOCAL_METHOD.replace("nanmean", "nanmedian"))
    fingerprints.append(get_fingerprint())
    (tmp_path / "local_constants.py").write_text("OFFSET = 0.1")
    assert len({*fingerprints, get_fingerprint()}) == 4


def test_external_model_is_not_saved(local_method, tmp_path):
    model = ml.train(ml.dataset_from_arrays(*make_toy_arrays()[:2]), local_method)
    with pytest.raises(ml.UsageError, match="local_method:Prior cannot be saved"):
        model.save("model.npz")
    assert not (tmp_path / "model.npz").exists()


def test_method_name_in_model_file_is_not_imported(local_method):
    model = ml.train(ml.dataset_from_arrays(*make_toy_arrays()[:2]), "random")
    model.method_name = local_method
    model.save("model.npz")
    with pytest.raises(ml.DataError, match="local_method:Prior"):
        ml.load("model.npz")
    assert "local_method" not in sys.modules


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("absent_module:Name", {}, "cannot import absent_module:Name"),
        ("builtins:print", {}, "no `fit` method"),
        ("sklearn.linear_model:Ridge", {}, "gives no scores"),
        (LOGISTIC_REGRESSION, {"depth": 3}, "cannot be built.*depth"),
    ],
)
def test_invalid_method_is_a_usage_error(method, options, message):
    with pytest.raises(ml.UsageError, match=message):
        TrainingConfig(method, options)


def test_estimator_failure_names_the_estimator(local_method):
    data = ml.dataset_from_arrays(*make_toy_arrays()[:2])
    with pytest.raises(ml.DataError, match="LogisticRegression failed in fit.*'alpha' parameter"):
        ml.train(data, LOGISTIC_REGRESSION, alpha=-1)
    with pytest.raises(ml.DataError, match=r"Prior returned scores.*outside \[0, 1\]"):
        ml.train(data, local_method, scale=100)
