"""Per-label observation rates, shrunk towards the pooled ones by a hierarchical prior on a grid."""

from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.observation.co_observation import analyse_co_observation
from mlincomplete.methods.observation.likelihood import StateCounts, count_states, fit_profile
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import select_most_frequent, sigmoid

POSITIVE_ONLY_LOG_RATIO = 40.0  # stands for ln(a / 0)
LOG_RATIO_GRID = np.array([-3, -2.5, -2, *np.arange(-1.75, 3.1, 0.25), 3.5, 4, 4.5, 5, 6, 7])
LOG_RATIO_DEVIATIONS = (0.0, 0.3, 0.6, 1.0)  # candidates for the standard deviation between labels
RATE_GRID = np.array([0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, *np.arange(0.3, 0.95, 0.1), 0.95, 0.98, 0.998])
LOG_RATE_DEVIATIONS = (0.0, 0.1, 0.2, 0.4)
DEVIATION_PRIOR = np.array([0.55, 0.15, 0.15, 0.15])
SHARED_RATE_PRIOR_ODDS = 0.3  # that labels have similar a, rather than similar a / b
RANDOM_PRIOR_ODDS = 10.0  # that every label has a = b
OUTLIER_PRIOR = 0.02  # that a label's parameter is unrelated to the others'
COMPLETE_PRIOR_EXPONENT = 4.0  # where b = 0, the prior on a is proportional to this power of a
PREVALENCE_PRIOR_EXPONENT = 2.0  # and the prior on the implied prevalence to this power of 1 - prevalence
SATURATION_SLOPE_PRECISION = 1.0  # a low rate needs a steep curve, which then saturates
MIN_QUOTA_ROWS = 30
MAX_PAIRED_LABELS = 50
BOUND_Z = 1.5
POSITIVE_ONLY_PRIOR = 0.03  # that a column holds only positives by design


@dataclass(frozen=True, eq=False)
class RateEstimate:
    """Arrays are (labels,). The true log odds are `intercepts + slopes * scores`.

    log_ratio_errors: posterior standard deviations. depends_on_features: whether a row's features scale both rates.
    """

    intercepts: Array
    slopes: Array
    positive_rates: Array
    log_ratios: Array
    log_ratio_errors: Array
    depends_on_features: bool = False


def find_positive_only_labels(labels: Array) -> Array:
    """Return bool (labels,): whether a label lacks observed negatives because b = 0, rather than by chance."""
    positive_counts = np.count_nonzero(labels == POSITIVE, axis=0)
    negative_counts = np.count_nonzero(labels == NEGATIVE, axis=0)
    observed_counts = positive_counts + negative_counts
    has_negatives = negative_counts > 0
    if not has_negatives.any() or _has_fixed_counts(labels):
        return observed_counts < len(labels)
    # Under a = b, the label's prevalence is that of another label, uniform, or exactly 1.
    prevalences = (positive_counts / np.maximum(observed_counts, 1))[has_negatives]
    is_candidate = ~has_negatives & (observed_counts < len(labels))
    counts = positive_counts[is_candidate]
    likelihoods = 0.795 * (prevalences ** counts[:, None]).mean(axis=1) + 0.2 / (counts + 1) + 0.005
    # It then probably has as many observed cells as the others, whereas under b = 0 any number is plausible.
    mean = observed_counts[has_negatives].mean()
    variance = max(observed_counts[has_negatives].var(), mean)
    density = np.exp(-((counts - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    is_candidate[is_candidate] = likelihoods * (0.3 + 0.7 * density * len(labels)) < POSITIVE_ONLY_PRIOR
    return is_candidate


def _has_fixed_counts(labels: Array) -> bool:
    """Return whether every row shows about equally many positives, and equally many negatives, beside blank cells.

    The negatives then say nothing about b, since their number was fixed whatever the row's labels are. Whole
    groups of mutually exclusive labels give fixed counts too, but then most labels are tied to others of their group.
    """
    counts = [np.count_nonzero(labels == state, axis=1) for state in (POSITIVE, NEGATIVE)]
    has_blanks = (labels == UNKNOWN).any(axis=0).all()
    if not (has_blanks and len(labels) >= MIN_QUOTA_ROWS and all(row.var() < 0.05 * row.mean() for row in counts)):
        return False
    source_labels = select_most_frequent(np.count_nonzero(labels != UNKNOWN, axis=0), 1, MAX_PAIRED_LABELS)
    return bool(analyse_co_observation(labels, source_labels).is_tied.any(axis=1).mean() < 0.5)


def estimate_rates(scores: Array, labels: Array, weights: Array) -> RateEstimate:
    """Estimate both rates from held-out log odds `scores`. A label that probably has a = b gets a log ratio of 0.

    scores, labels: (rows, labels). weights: (rows,).
    """
    counts = count_states(scores, labels, weights)
    fit = fit_profile(counts, LOG_RATIO_GRID[None])
    mean_prior = np.exp(-(((LOG_RATIO_GRID - 1) / 2) ** 2) / 2) * np.gradient(LOG_RATIO_GRID)
    hyperprior = np.outer(DEVIATION_PRIOR, mean_prior / mean_prior.sum())
    zero_index = int(np.abs(LOG_RATIO_GRID).argmin())
    shared_rate_hyperprior = SHARED_RATE_PRIOR_ODDS * hyperprior[1:] / hyperprior[1:].sum()
    hyperprior[0, zero_index] = RANDOM_PRIOR_ODDS
    posterior, log_evidence = _compute_posterior(fit.log_likelihoods, LOG_RATIO_GRID, LOG_RATIO_DEVIATIONS, hyperprior)
    # If labels have similar a, a label's ln(a / b) is as far above the mean as its ln b is below.
    log_negative_rates = np.vecdot(posterior, np.log(fit.negative_rates))
    shifts = np.round(4 * (log_negative_rates.mean() - log_negative_rates)) / 4
    shared_rate_posterior, shared_rate_log_evidence = _compute_posterior(
        fit.log_likelihoods, LOG_RATIO_GRID, LOG_RATIO_DEVIATIONS[1:], shared_rate_hyperprior, shifts
    )
    posterior += sigmoid(np.array(shared_rate_log_evidence - log_evidence)) * (shared_rate_posterior - posterior)
    means = posterior @ LOG_RATIO_GRID
    errors = np.sqrt(np.maximum(posterior @ LOG_RATIO_GRID**2 - means**2, 0))
    is_random = posterior[:, zero_index] > 0.5
    # The grid's spacing bounds the precision of a non-zero estimate.
    return _fit_at(counts, np.where(is_random, 0, means), np.where(is_random, 0, np.hypot(errors, 0.07)), None)


def estimate_positive_rates(scores: Array, labels: Array, weights: Array, pooled_rate: float | None) -> RateEstimate:
    """Estimate a where b = 0, unless `pooled_rate` fixes it.

    Only the level at which the recorded fraction saturates identifies a. The prior favours a = 1, under which a
    blank cell is negative, so that no positive is imputed without evidence.
    """
    counts = count_states(scores, np.where(labels == POSITIVE, labels, UNKNOWN), weights)
    log_ratios = np.full(labels.shape[1], POSITIVE_ONLY_LOG_RATIO)
    if pooled_rate is None:
        grid = np.log(RATE_GRID)
        fit = fit_profile(counts, log_ratios[:, None], RATE_GRID[None], SATURATION_SLOPE_PRECISION)
        hyperprior = np.outer(DEVIATION_PRIOR, RATE_GRID**COMPLETE_PRIOR_EXPONENT)
        hyperprior[:, _bound_rate_by_cooccurrence(labels) > RATE_GRID] = 1e-300
        prevalences = np.minimum((weights @ (labels == POSITIVE) / weights.sum())[:, None] / RATE_GRID, 0.999)
        log_likelihoods = fit.log_marginal_likelihoods + PREVALENCE_PRIOR_EXPONENT * np.log1p(-prevalences)
        posterior, _ = _compute_posterior(log_likelihoods, grid, LOG_RATE_DEVIATIONS, hyperprior)
        rates = np.exp(posterior @ grid)
    else:
        rates = np.full(labels.shape[1], np.clip(pooled_rate, 1e-4, RATE_GRID[-1]))
    return _fit_at(counts, log_ratios, np.zeros_like(log_ratios), rates[:, None])


def _bound_rate_by_cooccurrence(labels: Array) -> float:
    """Return a lower bound on a: no label can be recorded more often than that, even in the rows of another label."""
    is_positive = labels == POSITIVE
    recorded = is_positive[:, select_most_frequent(is_positive.sum(axis=0), 1, MAX_PAIRED_LABELS)].astype(np.float32)
    pair_counts = recorded.T @ recorded
    label_counts = pair_counts.diagonal().copy()
    np.fill_diagonal(pair_counts, 0)
    fractions = pair_counts / (label_counts + BOUND_Z**2)  # Wilson's lower bound, for fractions near 1
    margins = BOUND_Z * np.sqrt(pair_counts * (1 - pair_counts / label_counts)) / (label_counts + BOUND_Z**2)
    return float(min((fractions - margins).max(initial=0), RATE_GRID[-1]))


def _fit_at(counts: StateCounts, log_ratios: Array, errors: Array, fixed_rates: Array | None) -> RateEstimate:
    fit = fit_profile(counts, log_ratios[:, None], fixed_rates)
    return RateEstimate(fit.intercepts[:, 0], fit.slopes[:, 0], fit.positive_rates[:, 0], log_ratios, errors)


def _compute_posterior(
    log_likelihoods: Array, grid: Array, deviations: tuple[float, ...], hyperprior: Array, shifts: Array | None = None
) -> tuple[Array, float]:
    """Return each label's posterior on `grid`, (labels, grid), and the log evidence, up to a constant of the data.

    Labels are Gaussian around a pooled mean plus their `shifts`, (labels,), which have few distinct values.
    log_likelihoods: (labels, grid). hyperprior: (deviations, grid), on the standard deviation and the pooled mean.
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    widths = np.gradient(grid)
    scales = np.array(deviations)[:, None, None] + 1e-4
    outlier_prior = min(OUTLIER_PRIOR, 0.1 / len(likelihoods))
    shifts = np.zeros(len(likelihoods)) if shifts is None else shifts
    groups = []
    evidence = np.empty((len(likelihoods), hyperprior.size))
    for shift in np.unique(shifts):
        means = np.clip(grid + shift, grid[0], grid[-1])[:, None]
        priors = (np.exp(-(((grid - means) / scales) ** 2) / 2) * widths).reshape(-1, len(grid))
        priors /= priors.sum(axis=1, keepdims=True)
        priors += outlier_prior * (widths / widths.sum() - priors)
        groups.append((is_member := shifts == shift, priors))
        evidence[is_member] = likelihoods[is_member] @ priors.T
    log_hyperposterior = np.log(evidence).sum(axis=0) + np.log(hyperprior.ravel())
    log_evidence = float(np.logaddexp.reduce(log_hyperposterior))
    for is_member, priors in groups:
        likelihoods[is_member] *= (np.exp(log_hyperposterior - log_evidence) / evidence[is_member]) @ priors
    return likelihoods, log_evidence
