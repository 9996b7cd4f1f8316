import numpy as np
import pytest
from scipy import stats
from study_tools import write_fake_results

from mlincomplete.reporting.comparison import adjust_p_values_holm, compare_methods, pair_by_dataset
from mlincomplete.reporting.results import load_results
from mlincomplete.support.errors import UsageError

VALUES = np.random.default_rng(0).random((3, 6, 4)) / 4 + np.array([0.5, 0.4, 0.1])[:, None, None]
FOLD_VALUES = {
    (f"set{dataset_index}", method, 0.5): VALUES[method_index, dataset_index]
    for method_index, method in enumerate("abc")
    for dataset_index in range(6)
}


def compare_fake_results(directory, fold_values=FOLD_VALUES, metric="overall", **options):
    (group,) = load_results(write_fake_results(directory, fold_values, metric))
    return {comparison.method_label: comparison for comparison in compare_methods(group, metric, **options)}


def compute_scipy_p_value(first, second):
    test = stats.permutation_test((first - second,), np.mean, permutation_type="samples", n_resamples=np.inf)
    return test.pvalue


def test_holm_matches_worked_example():
    # 0.005 x 4, 0.01 x 3, 0.03 x 2, and 0.04 x 1 raised to the one before it.
    adjusted = adjust_p_values_holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005})
    assert adjusted == pytest.approx({"a": 0.03, "b": 0.06, "c": 0.06, "d": 0.02})
    assert adjust_p_values_holm({"a": 0.6, "b": 0.7}) == {"a": 1, "b": 1}


def test_baseline_is_best_other_method_paired_by_dataset(tmp_path):
    actual = compare_fake_results(tmp_path)
    means = VALUES.mean(axis=2)
    assert [comparison.baseline for comparison in actual.values()] == ["b", "a", "a"]
    assert actual["b"].summary.mean == pytest.approx(means[1].mean())
    assert actual["b"].summary.standard_deviation == pytest.approx(means[1].std(ddof=1))
    assert actual["b"].test.p_value == pytest.approx(compute_scipy_p_value(means[1], means[0]))
    assert actual["c"].holm_p_value == 2 * 2 / 64  # a against b counts once, so there are two tests


def test_the_best_loss_is_the_lowest(tmp_path):
    assert compare_fake_results(tmp_path, metric="hamming_loss")["a"].baseline == "c"


def test_against_selects_the_baselines(tmp_path):
    assert [comparison.baseline for comparison in compare_fake_results(tmp_path, against=["c"]).values()] == [
        "c",
        "c",
        None,
    ]


def test_one_set_is_paired_by_fold(tmp_path):
    actual = compare_fake_results(
        tmp_path, {result_key: folds for result_key, folds in FOLD_VALUES.items() if result_key[0] == "set1"}
    )
    assert actual["a"].test.pair_count == 4
    assert actual["a"].test.p_value == pytest.approx(compute_scipy_p_value(VALUES[0, 1], VALUES[1, 1]))


def test_a_fold_without_a_value_is_not_paired(tmp_path):
    actual = compare_fake_results(tmp_path, {("s", "a", 0): [0.5, None, 0.7], ("s", "b", 0): [0.4, 0.9, 0.5]})
    assert (actual["a"].test.pair_count, actual["a"].test.mean_difference) == (2, pytest.approx(0.15))


def test_a_method_that_lacks_a_set_has_no_mean(tmp_path):
    actual = compare_fake_results(
        tmp_path, {result_key: folds for result_key, folds in FOLD_VALUES.items() if result_key[:2] != ("set0", "a")}
    )
    assert list(actual) == ["b", "c"]


def test_pairs_by_set_need_one_rate(tmp_path):
    write_fake_results(tmp_path, FOLD_VALUES | {("set0", "a", 0.9): VALUES[0, 0], ("set0", "b", 0.9): VALUES[0, 0]})
    with pytest.raises(UsageError, match=r"remove_rate=0\.5; .* remove_rate=0\.9"):
        pair_by_dataset(tmp_path, "a", "b")
    pairs = pair_by_dataset(tmp_path, "b", "a", rate=0.5)
    assert np.allclose([pairs.first, pairs.second], VALUES.mean(axis=2)[[1, 0]]) and pairs.metric == "overall"
    assert len(pair_by_dataset(tmp_path, "a", "c").first) == 6


def test_protocol_selects_its_group(tmp_path):
    write_fake_results(tmp_path, {("s", "a", None): [0.2], ("s", "b", None): [0.1]}, protocol="native")
    write_fake_results(tmp_path, {("s", "a", 0.5): [0.7], ("s", "b", 0.5): [0.6]})
    assert pair_by_dataset(tmp_path, "a", "b", protocol="native").first.tolist() == [0.2]
    assert pair_by_dataset(tmp_path, "a", "b", protocol="cells").first.tolist() == [0.7]
