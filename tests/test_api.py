import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from toy import make_toy_arrays

import mlincomplete as ml


def test_library_and_command_write_identical_models(mlinc, files):
    mlinc("train", "--arff", "train.arff", "--seed", 2)
    data = ml.read("train.arff")
    ml.train(data, seed=2).save("library.npz")
    ml.Classifier(seed=2).fit(data.X, data.Y).model_.save("estimator.npz")
    assert len({(files / name).read_bytes() for name in ("model.npz", "library.npz", "estimator.npz")}) == 1
    assert ml.evaluate(ml.load("model.npz"), ml.read("test.arff")).metrics["overall"] > 0.8


@pytest.mark.parametrize("layout", [{}, {"is_sparse": True, "feature_count": 40}])
def test_classifier_works_in_sklearn_pipeline(layout):
    X, Y, _ = make_toy_arrays(row_count=400, **layout)
    X_test, _, y_true = make_toy_arrays(seed=1, **layout)
    pipeline = clone(make_pipeline(StandardScaler(with_mean=False), ml.Classifier(optimize="hamming"))).fit(X, Y)
    assert np.mean(pipeline.predict(X_test) == y_true) > 0.75
    np.testing.assert_array_equal(pipeline.predict(X_test), pipeline.predict_proba(X_test) >= 0.5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X_test), pipeline.predict(X_test))


def test_grid_search_sets_method_options():
    X, Y, _ = make_toy_arrays()
    search = GridSearchCV(ml.Classifier("mlp", hidden=16), {"epochs": [1, 200]}, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"epochs": 200} and search.best_estimator_.model_.method.settings.hidden == 16


def test_errors_name_their_cause():
    X, Y, _ = make_toy_arrays()
    with pytest.raises(ml.DataError, match=r"is -1; write 1"):
        ml.Classifier().fit(X, np.nan_to_num(Y, nan=-1))
    with pytest.raises(ml.UsageError, match="not fitted"):
        ml.Classifier().predict(X)
    with pytest.raises(ml.DataError, match="6 features"):
        ml.Classifier("random").fit(X, Y).predict(np.hstack([X, X]))
    with pytest.raises(ml.UsageError, match="no parameter 'epoch'"):
        ml.Classifier(epoch=3)


def test_library_imports_neither_sklearn_nor_cli_dependencies():
    script = "import sys, mlincomplete as ml; ml.Classifier().fit([[0], [1]], [[0], [1]]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "click", "rich"} & set(modules)


def test_invalid_option_is_named_as_parameter_in_python_and_as_flag_in_command(mlinc, files):
    result = mlinc("train", "--arff", "train.arff", "--method", "mlp", "--hidden", 0, status=2)
    assert "Error: --hidden must be an integer >= 1 and <= 65,536, not 0" in result.stderr
    X, Y, _ = make_toy_arrays()
    with pytest.raises(ml.UsageError, match=r"^hidden must be an integer >= 1 and <= 65,536, not 0$"):
        ml.Classifier("mlp", hidden=0).fit(X, Y)


def test_masked_array_cells_are_unknown():
    X, Y, y_true = make_toy_arrays()
    np.testing.assert_array_equal(ml.dataset_from_arrays(X, np.ma.masked_array(y_true, np.isnan(Y))).Y, Y)


def test_label_array_omits_imputed_cells(files):
    data = ml.read(files / "train.arff")
    imputed = ml.infer(data, "mlknn")
    np.testing.assert_array_equal(imputed.Y, data.Y)
    np.testing.assert_array_equal(imputed.trust_imputed().Y, imputed.completed_labels)


def test_scores_in_columns_named_after_the_labels_are_evaluated(files):
    test = ml.read(files / "test.arff")
    model = ml.train(files / "train.arff", "mlknn")
    np.savetxt(files / "scores.csv", model.score(test), delimiter=",", header=",".join(test.label_names), comments="")
    expected = ml.evaluate(model, test, ml.Decision(threshold=0.5)).metrics
    for truth in (test, files / "test.arff"):
        assert ml.evaluate_predictions(files / "scores.csv", truth).metrics == pytest.approx(expected)


def test_predictions_do_not_replace_their_input(files):
    path = files / "train.arff"
    content = path.read_bytes()
    with pytest.raises(ml.UsageError, match="would replace the observed labels"):
        ml.predict(ml.train(path, "mlknn"), path, output=path)
    assert path.read_bytes() == content
