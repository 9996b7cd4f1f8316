"""How the context of a label's unknown cells differs from that of its known cells, on which a model is fitted."""

import math
from typing import NamedTuple

import numpy as np

from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array
from mlincomplete.numerics.logistic import logit

RATE_RATIO = 20.0  # between a source's observation rates beside known and unknown cells, in an atypical pair
ATYPICAL_FRACTIONS = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9])  # candidates, of all pairs
MIN_LOG_LIKELIHOOD_GAIN = 5.0  # of the best candidate over no atypical pair
MAX_SAMPLE_PAIRS = 1 << 16
MIN_ABSENT_FRACTION = 0.02  # of a label's known cells, for them to represent rows that lack a source
MIN_RELATIVE_ODDS = 0.2  # of a label being unknown, relative to the median over the unknown cells


class CoObservation(NamedTuple):
    """Under masking at random, no pair is separated or tied, and every label is incomplete.

    is_separated: bool (source labels, labels), the source is seldom known where the label is known.
    is_tied: bool (source labels, labels), the source is seldom known where the label is unknown.
    is_incomplete: bool (labels,), the label is not observed far more often than those with most of the unknown cells.
    """

    is_separated: Array
    is_tied: Array
    is_incomplete: Array


def analyse_co_observation(labels: Array, source_labels: Array) -> CoObservation:
    """Test whether each source is known as often beside a label's known cells as beside its unknown ones.

    Rows in which both are positive do not count, since those depend on the values if positives are favoured.
    """
    is_known, is_positive = (labels != UNKNOWN).astype(np.float32), (labels == POSITIVE).astype(np.float32)
    known_counts = is_known.sum(axis=0)
    blank_count, one_count, two_count = np.bincount(is_known.sum(axis=1).astype(np.intp), minlength=3)[:3].tolist()
    skipped_count = max(blank_count - one_count**2 / (2 * two_count + 2), 0)  # beyond Chao's estimate of chance
    unknown_counts = np.maximum(len(labels) - skipped_count - known_counts, 0)
    positive_rates = is_positive.sum(axis=0) / np.maximum(known_counts, 1)
    both_positive_counts = is_positive[:, source_labels].T @ is_positive
    pair_counts = is_known[:, source_labels].T @ is_known - both_positive_counts
    source_counts = known_counts[source_labels, None] - both_positive_counts
    exposures = known_counts * (1 - np.outer(positive_rates[source_labels], positive_rates))
    expected_fractions = exposures / np.maximum(exposures + unknown_counts, 1)
    is_other = source_labels[:, None] != np.arange(labels.shape[1])

    def find_pairs(rate_ratio: float) -> Array:
        """`pair_counts` is binomial in `source_counts`, with its expected odds multiplied by 1 or `rate_ratio`."""
        normalisers = np.log1p((rate_ratio - 1) * expected_fractions)
        return _select_atypical_pairs(pair_counts * math.log(rate_ratio) - source_counts * normalisers, is_other)

    odds = (unknown_counts + 5) / (known_counts + 5)
    median_odds = np.quantile(odds, 0.5, weights=unknown_counts + 1, method="inverted_cdf")
    is_incomplete = (odds >= MIN_RELATIVE_ODDS * median_odds) | (positive_rates == 1)
    is_absent = (known_counts == 0) & (known_counts.mean() >= MIN_LOG_LIKELIHOOD_GAIN + math.log(len(known_counts)))
    is_separated = find_pairs(1 / RATE_RATIO) | is_other & (is_absent | is_absent[source_labels, None])
    return CoObservation(is_separated, find_pairs(RATE_RATIO) & ~is_separated, is_incomplete)


def find_required_sources(labels: Array, source_labels: Array) -> Array:
    """Return bool (source labels, labels): whether a source is known beside nearly all another label's known cells."""
    is_known = labels != UNKNOWN
    absent_counts = (~is_known[:, source_labels]).T.astype(np.float32) @ is_known
    is_required = absent_counts < MIN_ABSENT_FRACTION * is_known.sum(axis=0)
    is_required[np.arange(len(source_labels)), source_labels] = False
    return is_required


def _select_atypical_pairs(log_likelihood_ratios: Array, is_candidate: Array) -> Array:
    """Fit the fraction of atypical pairs to all candidates, and return those with a posterior probability over 0.5."""
    sample = log_likelihood_ratios[is_candidate]
    if len(sample) > MAX_SAMPLE_PAIRS:
        sample = np.random.default_rng(0).choice(sample, MAX_SAMPLE_PAIRS)
    gains = [np.logaddexp(np.log1p(-fraction), np.log(fraction) + sample).sum() for fraction in ATYPICAL_FRACTIONS]
    if max(gains) < MIN_LOG_LIKELIHOOD_GAIN:
        return np.zeros_like(is_candidate)
    return is_candidate & (log_likelihood_ratios > max(-logit(ATYPICAL_FRACTIONS)[np.argmax(gains)], 0.01))
