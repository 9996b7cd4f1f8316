import numpy as np
import pytest
from scipy import stats

from mlincomplete.evaluation.permutation import run_permutation_test


def compute_scipy_p_value(differences, alternative, resamples):
    return stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", alternative=alternative, n_resamples=resamples, rng=1
    ).pvalue


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("pairs", [2, 7, 12])
def test_exact_agrees_with_scipy(alternative, pairs):
    differences = np.random.default_rng(pairs).integers(-3, 6, pairs) / 8  # with ties and zeros
    actual = run_permutation_test(differences, alternative)
    assert actual.is_exact and actual.p_value == pytest.approx(compute_scipy_p_value(differences, alternative, np.inf))


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_sampled_is_close_to_scipy(alternative):
    differences = np.random.default_rng(0).normal(0.1, 1, 45)
    actual = run_permutation_test(differences, alternative)
    assert not actual.is_exact and actual.p_value == pytest.approx(
        compute_scipy_p_value(differences, alternative, 9999), abs=0.025
    )
    assert actual == run_permutation_test(differences, alternative)


def test_p_value_for_same_sign_differences():
    assert run_permutation_test(np.full(10, 0.1)).p_value == 2 / 2**10
    assert run_permutation_test(np.full(20, 0.1)).p_value == 2 / 2**20
    assert run_permutation_test(np.full(200, 0.1)).p_value == 1 / 10_000


def test_zero_differences_give_p_value_one():
    assert run_permutation_test(np.zeros(30)).p_value == 1
