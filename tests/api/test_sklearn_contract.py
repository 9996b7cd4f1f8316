import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from toy import make_toy_arrays

import mlincomplete as ml


class BinarisingClassifier(ml.Classifier):
    """scikit-learn's checks generate classes 0, 1, 2, ...; this reduces them to the 0 and 1 of a label."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, binarise_targets(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, binarise_targets(y), sample_weight)


def binarise_targets(y):
    return None if y is None else np.asarray(y).real.astype(float) % 2 // 1


INAPPLICABLE_CHECKS = {
    "check_do_not_raise_errors_in_init_or_set_params": "a misspelt method option is rejected at once",
    "check_dtype_object": "a value that is not a number raises DataError, not TypeError",
    "check_estimator_sparse_array": "expects a probability for each class, not for each label",
    "check_estimator_sparse_matrix": "expects a probability for each class, not for each label",
    "check_sample_weight_equivalence_on_dense_data": "a weight is not a repetition of the row",
    "check_sample_weight_equivalence_on_sparse_data": "a weight is not a repetition of the row",
}
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*does not inherit from")  # scikit-learn is optional
    parametrize_checks = parametrize_with_checks(
        [BinarisingClassifier("mlknn")], expected_failed_checks=lambda _: INAPPLICABLE_CHECKS
    )


@parametrize_checks
def test_estimator_check_passes(estimator, check):
    check(estimator)


def test_fit_accepts_y_in_either_case_and_unfitted_use_raises():
    X, Y, _ = make_toy_arrays()
    with pytest.raises(NotFittedError):
        ml.Classifier().predict_proba(X)
    assert ml.Classifier("mlknn").fit(X, y=Y).score(X, y=Y) == ml.Classifier("mlknn").fit(X, Y=Y).score(X, Y=Y)


def test_frame_columns_and_labels_match_by_name():
    X, Y, _ = make_toy_arrays()
    features, labels = pd.DataFrame(X).add_prefix("f"), pd.DataFrame(Y).add_prefix("l")
    classifier = ml.Classifier("mlknn").fit(features, labels)
    assert list(classifier.feature_names_in_) == list(features)
    assert classifier.score(features.iloc[:, ::-1], labels.iloc[:, ::-1]) == classifier.score(X, Y)
    assert not hasattr(classifier.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_no_column_of_an_array_is_dropped(wrap):
    X = np.column_stack([np.arange(100), np.zeros(100)])
    assert ml.Classifier("mlknn").fit(wrap(X), X[:, :1] > 50).model_.excluded_columns == ()


def test_scorer_equals_sklearn_metric_on_known_cells():
    X, Y, _ = make_toy_arrays()
    classifier = ml.Classifier("mlknn").fit(X, Y)
    is_known = ~np.isnan(Y)
    weights = np.arange(len(X)) % 3 + 1
    cell_weights = np.broadcast_to(weights[:, None], Y.shape)[is_known]
    expected_f1 = f1_score(Y[is_known], classifier.predict(X)[is_known], sample_weight=cell_weights)
    assert ml.make_scorer("micro_f1")(classifier, X, Y, weights) == pytest.approx(expected_f1)
    expected_loss = log_loss(Y[is_known], classifier.predict_proba(X)[is_known])
    assert ml.make_scorer("log_loss")(classifier, X, Y) == pytest.approx(-expected_loss, rel=1e-4)


def test_search_tunes_threshold_and_nested_parameter():
    X, Y, _ = make_toy_arrays()
    grid = {"threshold": [0.0, 0.5, 1.0], "method__alpha": [1e9, 1]}
    search = GridSearchCV(ml.Classifier(LogisticRegression()), grid, scoring=ml.make_scorer("micro_f1"), cv=2)
    assert search.fit(X, Y).best_params_ == {"threshold": 0.5, "method__alpha": 1}


def test_sample_weight_is_routed_to_fit_and_scorer():
    X, Y, _ = make_toy_arrays()
    weights = np.arange(len(X)) % 3
    training, test = np.arange(100), np.arange(100, len(X))
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = clone(ml.Classifier("mlknn").set_fit_request(sample_weight=True))
        scorer = ml.make_scorer("micro_f1").set_score_request(sample_weight=True)
        result = cross_validate(
            classifier, X, Y, cv=[(training, test)], scoring=scorer, params={"sample_weight": weights}
        )
    expected = ml.Classifier("mlknn").fit(X[training], Y[training], weights[training])
    assert result["test_score"][0] == scorer(expected, X[test], Y[test], weights[test])


def test_cross_val_predict_returns_out_of_fold_scores_in_row_order():
    X, Y, y_true = make_toy_arrays()
    pipeline = make_pipeline(StandardScaler(), ml.Classifier("mlknn"))
    splitter = KFold(3, shuffle=True, random_state=0)
    scores = ml.cross_val_predict(pipeline, X, Y, cv=splitter)
    for training, test in splitter.split(X):
        np.testing.assert_array_equal(
            scores[test], clone(pipeline).fit(X[training], Y[training]).predict_proba(X[test])
        )
    assert roc_auc_score(y_true, ml.cross_val_predict(ml.Classifier("mlknn"), pd.DataFrame(X), pd.DataFrame(Y))) > 0.7
    np.testing.assert_array_equal(ml.cross_val_predict(pipeline, X, Y, cv=splitter, jobs=2), scores)
    groups = np.arange(len(X)) % 4
    predicted = ml.cross_val_predict(pipeline, X, Y, cv=GroupKFold(2), groups=groups, method="predict")
    assert set(np.unique(predicted)) == {0, 1}


@pytest.mark.parametrize("jobs", [None, 2])
def test_sklearn_cross_val_predict_with_unknown_cells_is_rejected(jobs):
    X, Y, _ = make_toy_arrays()
    pipeline = make_pipeline(StandardScaler(), ml.Classifier("mlknn"))
    with joblib.parallel_config("threading"):
        for targets in (Y, np.where(Y == 1, 1, np.nan)):
            with pytest.raises(ml.UsageError, match="mlincomplete.cross_val_predict"):
                cross_val_predict(pipeline, X, targets, method="predict_proba", n_jobs=jobs)


def test_sklearn_cross_val_predict_works_where_it_does_not_alter_y():
    X, Y, y_true = make_toy_arrays()
    classifier = ml.Classifier("mlknn")
    np.testing.assert_array_equal(
        cross_val_predict(classifier, X, y_true, cv=KFold(2), method="predict_proba"),
        ml.cross_val_predict(classifier, X, y_true, cv=KFold(2)),
    )
    assert cross_val_predict(classifier, X, Y, cv=2).shape == Y.shape
