import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from mlincomplete.methods.chain.learner import BinaryTask
from mlincomplete.methods.chain.svm import Svm
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.methods.chain.tsvm import TransductiveSvm, switch_pairs


def make_table(rows):
    return FeatureTable(rows.astype(np.float32), rows.astype(np.float32))


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", [None, 1e-3, 1.0])
@pytest.mark.parametrize("column_count", [8, 150])
def test_the_svm_agrees_with_liblinear(matrix_type, penalty, column_count):
    rng = np.random.default_rng(column_count)
    rows = rng.random((120, column_count)) * (rng.random((120, column_count)) < 0.4)
    signals = rng.normal(size=(3, column_count)) @ (rows - 0.2).T + rng.normal(size=(3, 120)) / 2
    tasks = [
        BinaryTask(np.where(rng.random(120) < 0.3, -1, signal > 0), rng.uniform(0.5, 2, 120)) for signal in signals
    ]
    for task, hyperplane in zip(tasks, Svm(penalty).fit(make_table(matrix_type(rows)), tasks)):
        known = task.targets >= 0
        cost = 1 if penalty is None else 1 / (2 * penalty * task.weights[known].sum())
        reference = LinearSVC(C=cost, dual=False, tol=1e-10).fit(rows[known], task.targets[known], task.weights[known])
        assert hyperplane.weights == pytest.approx(np.append(reference.coef_, reference.intercept_), abs=3e-3)


def test_warm_start_reaches_same_optimum():
    rows = np.random.default_rng(0).normal(size=(80, 5))
    table = make_table(rows)
    first, second = (BinaryTask((rows[:, k] + rows[:, 2] > 0) * 1, np.ones(80)) for k in (0, 1))
    warm = Svm(0.1).fit(table, [second], Svm(0.1).fit(table, [first]))[0]
    assert warm.weights == pytest.approx(Svm(0.1).fit(table, [second])[0].weights, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_tsvm_finds_the_gap_between_two_clusters_from_one_labelled_row_each(seed):
    y_true = np.arange(200) % 2
    rows = np.random.default_rng(seed).normal(size=(200, 2)) * [0.15, 1]
    rows[:2] = [[0, -1], [0, 1]]  # the line between the labelled rows is oblique to the gap
    rows[:, 0] += 2 * y_true - 1
    table = make_table(rows)
    task = BinaryTask(np.where(np.arange(200) < 2, y_true, -1), np.ones(200))
    supervised_accuracy, transductive_accuracy = (
        np.mean((learner(0.01).fit(table, [task])[0].predict_proba(table) > 0.5) == y_true)
        for learner in (Svm, TransductiveSvm)
    )
    assert supervised_accuracy < 0.9
    assert transductive_accuracy == 1


def test_tsvm_preserves_positive_fraction():
    rows = np.random.default_rng(0).normal(size=(600, 3))
    targets = np.where(np.arange(600) < 40, rows[:, 0] > 0.7, -1)
    table = make_table(rows)
    task = BinaryTask(targets, np.ones(600))
    predicted = TransductiveSvm(1e-3).fit(table, [task])[0].predict_proba(table) > 0.5
    assert predicted[40:].mean() == pytest.approx(task.positive_fraction, abs=0.03)


def test_only_pairs_out_of_order_and_inside_the_margin_are_switched():
    outputs = np.array([-0.8, 0.1, 0.9, 0.5, 0.0, -2.0, 3.0])
    signs = np.array([1, 1, 1, -1, -1, -1, -1])
    assert switch_pairs(signs, outputs, np.arange(6)) == 1  # -0.8 with 0.5; 0.1 is above 0.0; the last is labelled
    assert signs.tolist() == [-1, 1, 1, 1, -1, -1, -1]
