"""Mean ranks, with the Friedman test and the Nemenyi critical difference (Demšar, JMLR 2006)."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
lazy from scipy.special import chdtrc, ndtr

from mlincomplete.evaluation.metrics import LOSSES
from mlincomplete.numerics.arrays import Array
from mlincomplete.reporting.comparison import SIGNIFICANCE_LEVEL, collect_unit_values, compute_min_p_value
from mlincomplete.reporting.results import ProtocolGroup

TIE_DECIMAL_PLACES = 12  # means that differ only by floating-point error are tied


@dataclass(frozen=True)
class MethodRanking:
    """The methods' mean ranks at one rate, best first.

    friedman_p_value: None if `unit_count` is too small for a paired test to be significant.
    """

    rate: float | None
    mean_ranks: dict[str, float]
    unit_count: int
    friedman_p_value: float | None
    critical_difference: float

    def find_cliques(self) -> list[tuple[int, int]]:
        """Return the first and last index of each maximal group of methods that do not differ significantly."""
        ranks = np.array([*self.mean_ranks.values()])
        if self.friedman_p_value is None or self.friedman_p_value >= SIGNIFICANCE_LEVEL:
            return [(0, len(ranks) - 1)]
        last_indices = (np.searchsorted(ranks, ranks + self.critical_difference) - 1).tolist()
        return [
            (first, last)
            for first, last in enumerate(last_indices)
            if first < last and last_indices.index(last) == first
        ]


def rank_methods(group: ProtocolGroup, metric: str, by_folds: bool) -> list[MethodRanking]:
    """Rank the methods that have `metric` on every data set, at each rate with at least two methods and two units."""
    rankings = []
    for rate in group.rates:
        values = collect_unit_values(group, rate, metric, by_folds)
        units = [unit for unit in next(iter(values.values()), {}) if all(unit in other for other in values.values())]
        if len(values) < 2 or len(units) < 2:
            continue
        scores = np.array([[method_values[unit] for method_values in values.values()] for unit in units])
        ranks = compute_ranks(scores if metric in LOSSES else -scores)
        mean_ranks = dict(sorted(zip(values, ranks.mean(axis=0).tolist()), key=lambda pair: pair[1]))
        p_value = run_friedman_test(ranks) if compute_min_p_value(len(units)) < SIGNIFICANCE_LEVEL else None
        critical_difference = compute_critical_difference(len(values), len(units))
        rankings.append(MethodRanking(rate, mean_ranks, len(units), p_value, critical_difference))
    return rankings


def compute_ranks(losses: Array) -> Array:
    """Rank each row of `losses`, (unit_count, method_count), from 1 for the lowest. Ties get their mean rank."""
    losses = losses.round(TIE_DECIMAL_PLACES)
    return np.array(
        [
            (np.searchsorted(ordered, row, "left") + np.searchsorted(ordered, row, "right") + 1) / 2
            for row, ordered in zip(losses, np.sort(losses, axis=1))
        ]
    )


def run_friedman_test(ranks: Array) -> float:
    """Return the chi-squared p-value for `ranks`, (unit_count, method_count), corrected for ties."""
    degrees_of_freedom = ranks.shape[1] - 1
    centred = ranks - ranks.mean()
    if not centred.any():
        return 1.0
    statistic = degrees_of_freedom * np.square(centred.sum(axis=0)).sum() / np.square(centred).sum()
    return float(chdtrc(degrees_of_freedom, statistic))


def compute_critical_difference(method_count: int, unit_count: int) -> float:
    return _compute_range_quantile(method_count) * math.sqrt(method_count * (method_count + 1) / (12 * unit_count))


@cache
def _compute_range_quantile(sample_size: int) -> float:
    """Return the upper SIGNIFICANCE_LEVEL quantile of the range of `sample_size` standard normal variables."""
    minima = np.linspace(-8, 8, 161)
    ranges = np.linspace(2, 9, 701)
    densities = np.exp(-np.square(minima) / 2) / math.sqrt(math.tau)
    integrands = sample_size * densities * (ndtr(minima + ranges[:, None]) - ndtr(minima)) ** (sample_size - 1)
    return float(np.interp(1 - SIGNIFICANCE_LEVEL, np.trapezoid(integrands, minima), ranges))
