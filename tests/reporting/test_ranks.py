import numpy as np
import pytest
from scipy import stats
from study_tools import write_fake_results

from mlincomplete.reporting.comparison import compare_methods
from mlincomplete.reporting.ranks import (
    MethodRanking,
    compute_critical_difference,
    compute_ranks,
    rank_methods,
    run_friedman_test,
)
from mlincomplete.reporting.results import load_results


@pytest.mark.parametrize("seed", range(5))
def test_ranks_and_friedman_test_match_scipy_with_ties(seed):
    losses = np.random.default_rng(seed).integers(0, 5, (9, 4)) / 10
    ranks = compute_ranks(losses)
    assert np.array_equal(ranks, stats.rankdata(losses, axis=1))
    assert run_friedman_test(ranks) == pytest.approx(stats.friedmanchisquare(*losses.T).pvalue)


def test_identical_methods_have_p_value_one():
    assert run_friedman_test(compute_ranks(np.array([[0.1 + 0.2, 0.3]] * 8))) == 1


@pytest.mark.parametrize("method_count", [2, 4, 10, 50])
def test_critical_difference_matches_the_studentised_range(method_count):
    quantile = stats.studentized_range.ppf(0.95, method_count, np.inf) / np.sqrt(2)
    expected = quantile * np.sqrt(method_count * (method_count + 1) / (6 * 14))
    assert compute_critical_difference(method_count, 14) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("p_value", "expected"), [(0.01, [(0, 2), (2, 3)]), (0.2, [(0, 4)]), (None, [(0, 4)])])
def test_cliques_are_maximal_and_need_a_significant_friedman_test(p_value, expected):
    ranking = MethodRanking(None, dict(zip("abcde", (1.5, 2, 2.6, 3.7, 5))), 20, p_value, 1.2)
    assert ranking.find_cliques() == expected


@pytest.mark.parametrize(("metric", "expected"), [("f1", {"a": 1.25, "b": 1.75}), ("log_loss", {"b": 1.25, "a": 1.75})])
def test_ranks_follow_the_metric_direction_and_omit_incomplete_methods(tmp_path, metric, expected):
    values = {("x", "a"): 0.9, ("x", "b"): 0.1, ("y", "a"): 0.5, ("y", "b"): 0.5, ("x", "partial"): 1}
    write_fake_results(tmp_path, {(*names, 0.5): [value] * 2 for names, value in values.items()}, metric)
    (ranking,) = rank_methods(load_results(tmp_path)[0], metric, by_folds=False)
    assert list(ranking.mean_ranks.items()) == list(expected.items()) and ranking.friedman_p_value is None


def test_standard_error_excludes_differences_between_sets(tmp_path):
    write_fake_results(tmp_path, {("x", "a", 0.5): [0.1, 0.16], ("y", "a", 0.5): [0.8, 0.88]})
    (comparison,) = compare_methods(load_results(tmp_path)[0], "overall")
    assert comparison.standard_error == pytest.approx(np.hypot(0.03, 0.04) / 2)
