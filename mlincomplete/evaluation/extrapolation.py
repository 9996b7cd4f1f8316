"""Extrapolate a learning curve by an inverse power law, averaged over its exponent."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import stdtrit

from mlincomplete.numerics.arrays import Array

CONFIDENCE_LEVEL = 0.95
_EXPONENTS = np.linspace(0.025, 0.975, 20)  # a uniform prior, from a logarithmic curve to an error that falls as 1 / n
_MISFIT_PER_HALVING = 0.03  # a power law holds only locally: its error, as a fraction of the curve's range
_RELATIVE_GAIN_ERROR = 0.25  # the same error beyond the last point, as a fraction of the gain


@dataclass(frozen=True)
class Interval:
    """An estimate with the bounds of its interval at CONFIDENCE_LEVEL."""

    value: float
    lower: float
    upper: float

    def clip_to_range(self, minimum: float, maximum: float) -> Interval:
        return Interval(*(min(max(bound, minimum), maximum) for bound in (self.value, self.lower, self.upper)))


def estimate_mean(fold_values: Array) -> Interval:
    """Return the mean of `fold_values`, (fold_count,), with Student's interval."""
    return _make_interval(fold_values.mean(), _compute_variance_of_mean(fold_values), len(fold_values) - 1)


def extrapolate_curve(sizes: Array, fold_values: Array, current_size: float, size: float) -> tuple[Interval, Interval]:
    """Return the metric at `size`, and its change from `current_size` to `size`.

    sizes: (point_count,), ascending. fold_values: (point_count, fold_count), from the same folds at every point.
    """
    point_count, fold_count = fold_values.shape
    means = fold_values.mean(axis=1)
    # A fold's difficulty is common to all points, so it affects the level of the curve and not its shape.
    residuals = fold_values - means[:, None] - fold_values.mean(axis=0) + means.mean()
    residual_degrees = (point_count - 1) * (fold_count - 1)
    noise_variance = (residuals**2).sum() / residual_degrees / fold_count
    misfit = _MISFIT_PER_HALVING * np.ptp(means) * np.log2(sizes[-1] / sizes)
    precisions = 1 / (noise_variance + misfit**2 + 1e-12)

    # For each exponent c, a weighted linear regression on (1 - n^-c) / c.
    exponents = _EXPONENTS[:, None]
    terms = (1 - (np.append(sizes, [current_size, size]) / sizes[-1]) ** -exponents) / exponents
    terms -= np.average(terms[:, :-2], axis=1, weights=precisions, keepdims=True)
    fitted_terms = terms[:, :-2]
    current_terms = terms[:, -2]
    target_terms = terms[:, -1]
    intercept = np.average(means, weights=precisions)
    slope_variances = 1 / (fitted_terms**2 @ precisions)
    slopes = slope_variances * (fitted_terms @ (precisions * means))
    chi_squares = (means - intercept - slopes[:, None] * fitted_terms) ** 2 @ precisions
    posterior = np.exp((chi_squares.min() - chi_squares) / 2)
    posterior /= posterior.sum()
    slope_variances *= max(chi_squares.min() / (point_count - 2), 1)

    def compute_moments(differences: Array) -> tuple[float, float]:
        mean = posterior @ (slopes * differences)
        return mean, posterior @ ((slopes * differences - mean) ** 2 + slope_variances * differences**2)

    gain, gain_variance = compute_moments(target_terms - current_terms)
    offset, offset_variance = compute_moments(target_terms)
    model_variance = (_RELATIVE_GAIN_ERROR * gain) ** 2
    variance = offset_variance + model_variance + _compute_variance_of_mean(fold_values[-1])
    return (
        _make_interval(intercept + offset, variance, residual_degrees),
        _make_interval(gain, gain_variance + model_variance, residual_degrees),
    )


def _compute_variance_of_mean(values: Array) -> float:
    return float(values.var(ddof=1) / len(values))


def _make_interval(mean: float, variance: float, degrees_of_freedom: int) -> Interval:
    margin = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(variance)
    return Interval(float(mean), float(mean - margin), float(mean + margin))
