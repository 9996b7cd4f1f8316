"""The paired permutation test: under the null hypothesis, both signs of each difference are equally likely."""

from dataclasses import dataclass

import numpy as np

from mlincomplete.numerics.arrays import Array, iter_row_blocks

MAX_EXACT_PAIRS = 20  # non-zero differences
DEFAULT_RESAMPLE_COUNT = 9_999


@dataclass(frozen=True)
class PermutationTestResult:
    p_value: float
    pair_count: int
    mean_difference: float
    is_exact: bool


def run_permutation_test(
    differences: Array, alternative: str = "two-sided", seed: int = 0, resample_count: int = DEFAULT_RESAMPLE_COUNT
) -> PermutationTestResult:
    """Test `differences`, (pair_count,), first minus second. `alternative` is two-sided, greater or less."""
    differences = np.asarray(differences, np.float64)
    non_zero = differences[differences != 0]  # a zero has no sign to flip
    is_exact = len(non_zero) <= MAX_EXACT_PAIRS
    sums = (
        _compute_signed_sums(non_zero)
        if is_exact
        else _sample_signed_sums(non_zero, resample_count, np.random.default_rng(seed))
    )
    statistic = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    extreme_count = np.count_nonzero(statistic(sums) >= statistic(non_zero.sum()) - 1e-11 * np.abs(non_zero).sum())
    p_value = extreme_count / len(sums) if is_exact else (extreme_count + 1) / (len(sums) + 1)
    return PermutationTestResult(float(p_value), len(differences), float(differences.mean()), is_exact)


def _compute_signed_sums(values: Array) -> Array:
    """Return (..., 2**n): the sums of (..., n) `values` under every sign assignment."""
    sums = np.zeros((*values.shape[:-1], 1))
    for value in np.moveaxis(values, -1, 0):
        sums = np.concatenate([sums + value[..., None], sums - value[..., None]], axis=-1)
    return sums


def _sample_signed_sums(values: Array, resample_count: int, rng: np.random.Generator) -> Array:
    """Return (resample_count,) signed sums. One random byte indexes the 256 sums of eight values."""
    octets = np.pad(values, (0, -len(values) % 8)).reshape(-1, 8)
    sums = np.zeros(resample_count)
    for block in iter_row_blocks(len(octets), resample_count):
        tables = _compute_signed_sums(octets[block])
        table_indices = np.frombuffer(rng.bytes(len(tables) * resample_count), np.uint8).reshape(
            len(tables), resample_count
        )
        for table, indices in zip(tables, table_indices):
            sums += table.take(indices)
    return sums
