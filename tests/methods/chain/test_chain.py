import json
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse, stats
from toy import make_toy_arrays

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.chain import fitting
from mlincomplete.methods.chain.c45.learner import C45
from mlincomplete.methods.chain.method import Chain
from mlincomplete.methods.chain.ordering import FOLD_COUNT, AccuracyEstimates
from mlincomplete.methods.chain.relations import find_related_labels
from mlincomplete.methods.chain.settings import ChainSettings
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.support.errors import UsageError
from mlincomplete.support.progress import progress_display

WRAPPER_BASE_PAIRS = [(wrapper, base) for wrapper in ("none", "tri", "yatsi") for base in ("c45", "svm", "net")] + [
    ("tsvm", "svm")
]
parametrise_wrapper_and_base = pytest.mark.parametrize(("wrapper", "base"), WRAPPER_BASE_PAIRS)


def make_toy_training_set(**settings):
    inputs, labels, y_true = make_toy_arrays(**{"label_count": 3} | settings)
    return TrainingSet(inputs.astype(np.float32), np.nan_to_num(labels, nan=-1).astype(np.int8)), y_true


def fit_chain(data, jobs=1, **settings):
    chain = Chain(ChainSettings(**settings), jobs=jobs)
    chain.fit(data)
    return chain


def reload_chain(chain, data, **replaced_arrays):
    loaded_chain = Chain(chain.settings)
    loaded_chain.load_arrays(chain.to_arrays() | replaced_arrays, data.inputs.shape[1], data.labels.shape[1])
    return loaded_chain


def make_correlated_labels(row_count=200):
    """Label 0 is noise, label 1 follows the input, label 2 is noisy but label 3 repeats it."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(row_count, 2)).astype(np.float32)
    noisy = inputs[:, 1] + 2 * rng.normal(size=row_count) > 0
    random_label = rng.random(row_count) < 0.5
    return TrainingSet(inputs, np.column_stack([random_label, inputs[:, 0] > 0, noisy, noisy]).astype(np.int8))


@parametrise_wrapper_and_base
@pytest.mark.parametrize("mostly_zero", [False, True])
def test_chain_beats_majority_class_and_round_trips(wrapper, base, mostly_zero):
    data, _ = make_toy_training_set(is_sparse=mostly_zero)
    test_data, y_true = make_toy_training_set(seed=1, is_sparse=mostly_zero)
    chain = fit_chain(data, wrapper=wrapper, base=base, independent=mostly_zero and base == "net")
    scores = chain.predict_proba(test_data.inputs)
    majority_accuracy = np.maximum(y_true.mean(axis=0), 1 - y_true.mean(axis=0)).mean()
    assert (chain.threshold_scores(scores) == y_true).mean() > majority_accuracy + 0.05
    assert (reload_chain(chain, data).predict_proba(test_data.inputs) == scores).all()
    assert chain.predict_proba(test_data.inputs[:1]) == pytest.approx(scores[:1], abs=1e-5)


@parametrise_wrapper_and_base
@pytest.mark.parametrize("row_count", [1, 2, 7])
def test_tiny_tables_and_labels_with_one_class_or_none(wrapper, base, row_count):
    inputs = np.array([[0, 5, np.nan], [1, 5, np.nan], [np.nan, 5, np.nan]] * 3, np.float32)[:row_count]
    labels = np.array([[1, 0, -1, 1], [1, 0, -1, 0], [-1, 0, -1, -1]] * 3, np.int8)[:row_count]
    data = TrainingSet(inputs, labels)
    epoch_settings = {"epochs": 1} if base == "net" else {}
    scores = reload_chain(fit_chain(data, wrapper=wrapper, base=base, **epoch_settings), data).predict_proba(inputs)
    assert (scores[:, :3] == [1, 0, 0]).all()
    assert ((scores[:, 3] >= 0) & (scores[:, 3] <= 1)).all()


@parametrise_wrapper_and_base
def test_row_weights_determine_prediction_at_any_scale(wrapper, base):
    inputs = np.tile([[0], [0], [1], [1]], (15, 1)).astype(np.float32)
    labels = np.tile([[0], [1], [0], [1]], (15, 1)).astype(np.int8)
    for scale in (1e-20, 1, 1e20):
        weights = np.tile([9, 1, 1, 9], 15).astype(np.float32) * np.float32(scale)
        chain = fit_chain(TrainingSet(inputs, labels, weights), wrapper=wrapper, base=base)
        assert chain.threshold_scores(chain.predict_proba(inputs[1:3])).tolist() == [[False], [True]]


def test_related_labels_are_those_that_pass_scipys_g_test():
    rng = np.random.default_rng(0)
    labels = (rng.normal(size=(150, 1)) * rng.random(8) + rng.normal(size=(150, 8)) > 0).astype(np.int8)
    labels[rng.random(labels.shape) < 0.2] = -1
    weights = rng.integers(1, 3, 150)
    related = find_related_labels(labels, weights)
    assert 0 < related.sum() < 56
    for first, second in np.ndindex(8, 8):
        pair_labels = labels[:, [first, second]].repeat(weights, axis=0)
        counts = stats.contingency.crosstab(*pair_labels[(pair_labels >= 0).all(axis=1)].T).count
        p_value = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue
        assert related[first, second] == (first != second and p_value < 0.05 / 7)


def test_most_accurate_label_is_first_and_related_labels_are_adjacent():
    summary = fit_chain(make_correlated_labels(), wrapper="none").describe("abcd")
    assert summary["order"][0] == "b"
    assert abs(summary["order"].index("c") - summary["order"].index("d")) == 1
    assert summary["related_labels"] == {"a": [], "b": [], "c": ["d"], "d": ["c"]}


@pytest.mark.parametrize("seed", range(5))
def test_branch_and_bound_matches_exhaustive_order(seed):
    rng = np.random.default_rng(seed)
    accuracies = rng.integers(0, 9, (12, FOLD_COUNT)) / 8
    accuracies[rng.random(len(accuracies)) < 0.3, -1] = np.nan
    accuracies[7] = accuracies[2]
    evaluated = []

    def evaluate_folds(label_folds):
        evaluated.extend(label_folds)
        return [accuracies[label_fold] for label_fold in label_folds]

    estimates = AccuracyEstimates(len(accuracies))
    remaining_labels = np.arange(len(accuracies))
    for expected_label in np.argsort(-np.nanmean(accuracies, axis=1), kind="stable"):
        assert estimates.find_best_label(remaining_labels, evaluate_folds) == expected_label
        remaining_labels = remaining_labels[remaining_labels != expected_label]
    assert len(evaluated) == len(set(evaluated))


def test_folds_of_a_label_that_cannot_win_are_skipped():
    estimates = AccuracyEstimates(2)
    assert estimates.find_best_label(np.arange(2), lambda pairs: [(0.5, 0.9)[label] for label, _ in pairs]) == 1
    assert estimates.discard_folds(np.arange(2)) == FOLD_COUNT - 1


@pytest.mark.parametrize(("wrapper", "base"), [("tri", "c45"), ("yatsi", "svm"), ("none", "net")])
def test_long_chain_adds_only_related_labels_as_features(monkeypatch, wrapper, base):
    monkeypatch.setattr(fitting, "MAX_FULL_CHAIN_LABEL_COUNT", 3)
    data = make_correlated_labels()
    chain = fit_chain(data, wrapper=wrapper, base=base)
    earlier, later = (label for label in chain.order if label >= 2)
    assert np.flatnonzero(chain.is_feature).tolist() == [earlier]
    scores = reload_chain(chain, data).predict_proba_given_labels(data.inputs, data.labels)
    assert (scores == chain.predict_proba_given_labels(data.inputs, data.labels)).all()
    assert (chain.threshold_scores(scores)[:, later] == data.labels[:, later]).mean() > 0.9
    with pytest.raises(ValueError, match="is_feature"):
        reload_chain(chain, data, is_feature=chain.is_feature[1:])


def test_only_related_labels_are_reestimated_and_known_labels_become_features(monkeypatch):
    evaluated = []
    test = fitting.ChainTrainingData.evaluate_folds
    monkeypatch.setattr(
        fitting.ChainTrainingData,
        "evaluate_folds",
        lambda self, label_folds: evaluated.extend(label_folds) or test(self, label_folds),
    )
    labels = make_correlated_labels().labels.copy()
    labels[:20, 1] = -1
    labels[20, 1] ^= 1
    chain_data = fitting.ChainTrainingData(
        C45(), FeatureTable(make_correlated_labels().inputs), labels, np.ones(200), 0
    )
    related = np.zeros((4, 4), bool)
    related[1, 3] = related[3, 1] = True
    order, classifiers, _, table = fitting.fit_chain(chain_data, related, 1)
    assert {label for label, fold in evaluated if evaluated.count((label, fold)) > 1} == {3}
    assert order[0] == 1
    assert (table.values[20:, 2] == labels[20:, 1]).all()
    assert (table.values[:20, 2] == (classifiers[0].predict_proba(chain_data.table)[:20] > 0.5)).all()


@pytest.mark.parametrize(("wrapper", "base"), [("tri", "c45"), ("yatsi", "svm"), ("none", "net")])
def test_known_labels_condition_later_classifiers(wrapper, base):
    data = make_correlated_labels()
    chain = fit_chain(data, wrapper=wrapper, base=base)
    earlier, later = (label for label in chain.order if label >= 2)
    known_labels = np.full(data.labels.shape, -1, np.int8)
    known_labels[:, earlier] = 1 - data.labels[:, earlier]
    assert (
        chain.threshold_scores(chain.predict_proba_given_labels(data.inputs, known_labels))[:, later]
        == known_labels[:, earlier]
    ).mean() > 0.9
    independent_chain = fit_chain(data, wrapper=wrapper, base=base, independent=True)
    assert (
        independent_chain.predict_proba_given_labels(data.inputs, known_labels)
        == independent_chain.predict_proba(data.inputs)
    ).all()


def test_yatsi_imputation_excludes_each_row_from_its_neighbours():
    data = TrainingSet(np.array([[0], [1], [3], [4]], np.float32), np.array([[1], [0], [1], [-1]], np.int8))
    chain = Chain(ChainSettings("yatsi", neighbours=1))
    assert chain.fit_and_impute(data).scores[:2, 0].tolist() == [0, 1]
    assert chain.predict_proba(data.inputs)[:2, 0].tolist() == [1, 0]
    assert chain.describe(["a"])["stored_rows"] == 4


@pytest.mark.parametrize(("wrapper", "base"), [("tri", "c45"), ("yatsi", "svm"), ("none", "net")])
def test_fit_is_independent_of_job_count(monkeypatch, wrapper, base):
    monkeypatch.setattr(fitting._BatchExecutor, "MIN_SERIAL_SECONDS", 0)
    monkeypatch.setattr(fitting._BatchExecutor, "CHUNK_SECONDS", 1e-9)
    data, _ = make_toy_training_set(row_count=60, label_count=6)
    serial_arrays, parallel_arrays = (fit_chain(data, jobs, wrapper=wrapper, base=base).to_arrays() for jobs in (1, 2))
    assert {name: array.tobytes() for name, array in serial_arrays.items()} == {
        name: parallel_arrays[name].tobytes() for name in parallel_arrays
    }


@pytest.mark.parametrize("independent", [False, True])
def test_progress_reaches_total(independent):
    steps = []

    @contextmanager
    def record_progress(description, total):
        steps.append(-total)
        yield steps.append

    token = progress_display.set(record_progress)
    fit_chain(make_toy_training_set(label_count=5)[0], wrapper="none", independent=independent)
    progress_display.reset(token)
    assert len(steps) > 5
    assert sum(steps) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wrapper": "tsvm", "base": "c45"}, "cannot wrap base='c45'"),
        ({"wrapper": "tsvm", "base": "net"}, "cannot wrap base='net'"),
        ({"penalty": 1.0}, "base='c45' does not use penalty; drop it, or pass base='svm'"),
        ({"neighbours": 3}, "wrapper='tri' does not use neighbours"),
        ({"wrapper": "tsvm", "dropout": 0.0}, "base='svm' does not use dropout"),
    ],
)
def test_incompatible_options_are_rejected(settings, message):
    with pytest.raises(UsageError, match=message):
        ChainSettings(**settings)


def test_network_options_shape_the_networks():
    data, _ = make_toy_training_set(label_count=1)
    chain = fit_chain(data, wrapper="none", base="net", hidden=3, members=2, epochs=1)
    assert [array.shape for array in reload_chain(chain, data).classifiers[0].arrays[:2]] == [(2, 6, 3), (2, 1, 3)]


@pytest.mark.parametrize(
    ("wrapper", "name", "corrupt"),
    [
        ("none", "order", np.zeros_like),
        ("none", "order", lambda order: order - 1),
        ("none", "links_column", lambda columns: np.append(columns[:-1], np.int32(99))),
        ("none", "links_column", lambda columns: columns - 1),
        ("none", "links_branches", lambda branches: branches[::-1]),
        ("none", "links_share", lambda shares: shares * 7),
        ("none", "sizes_cut", lambda sizes: sizes + 2**40),
        ("none", "constants", lambda constants: constants[1:]),
        ("yatsi", "pool_columns", lambda columns: columns + 99),
        ("yatsi", "pool_starts", lambda warm_starts: warm_starts[::-1]),
        ("yatsi", "pool_starts", lambda warm_starts: warm_starts[:-5]),
    ],
)
def test_corrupt_arrays_raise_on_load_or_first_prediction(wrapper, name, corrupt):
    data, _ = make_toy_training_set(is_sparse=True)
    chain = fit_chain(data, wrapper=wrapper)
    with pytest.raises(ValueError):
        reload_chain(chain, data, **{name: corrupt(chain.to_arrays()[name])}).predict_proba(
            sparse.csr_array((1, 6), dtype="f4")
        )


@pytest.mark.parametrize("wrapper", ["none", "tri", "yatsi"])
def test_unused_classifier_array_is_rejected(wrapper):
    data, _ = make_toy_training_set()
    chain = fit_chain(data, wrapper=wrapper)
    with pytest.raises(ValueError, match="unexpected array 'links_extra'"):
        reload_chain(chain, data, links_extra=np.zeros(3), sizes_extra=np.ones(3, np.int64))


def test_command_line_trains_and_evaluates_chain(mlinc):
    mlinc("datasets", "generate", "triclass", "--rows", 80, "-o", "data.arff")
    mlinc("train", "--arff", "data.arff", "--method", "chain", "--wrapper", "tsvm")
    assert "related_labels" in mlinc("info", "--model", "model.npz", "--json").stdout
    assert json.loads(mlinc("evaluate", "--arff", "data.arff", "--json").stdout)["metrics"]["hamming_loss"] < 0.25
    result = mlinc("train", "--arff", "data.arff", "--method", "chain", "--penalty", 1, status=2)
    assert "--base c45 does not use --penalty; drop it, or pass --base svm" in result.stderr
