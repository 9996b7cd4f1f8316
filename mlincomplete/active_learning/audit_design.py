"""The statistics of an audit: a stratified sample of cells, and precision and recall from its answers.

The cells form two classes: those imputed as positive, and the others. Scores only decide the strata, so the estimates
hold however wrong the scores are.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlincomplete.model.imputation_quality import CONFIDENCE
from mlincomplete.numerics.arrays import Array

MIN_STRATUM_SAMPLE_SIZE = 12
MAX_STRATUM_COUNT = 8  # per class
POSITIVE_SHARE_RANGE = 0.3, 0.6  # of the sample
UNIFORM_SHARE = 0.25  # of a class's sample, which is spread without regard to the scores
DRAW_COUNT = 2000


class Sample(NamedTuple):
    """All (sample_size,). indices: of the cells. strata: numbered within a class. stratum_sizes: in cells."""

    indices: Array
    strata: Array
    stratum_sizes: Array


def draw_sample(
    scores: Array, is_predicted: Array, label_indices: Array, count: int, rng: np.random.Generator
) -> Sample:
    """Return `count` cells in random order. The arguments are (cells,), and `is_predicted` is the class."""
    deviations = np.sqrt(scores * (1 - scores)) + 1e-3
    positive_count = _allocate_positives(scores, deviations, is_predicted, count)
    parts = []
    for is_member, class_count in (is_predicted, positive_count), (~is_predicted, count - positive_count):
        members = rng.permutation(np.flatnonzero(is_member))
        members = members[np.argsort(-scores[members], kind="stable")]
        for stratum, (span, sample_size) in enumerate(_divide_class(deviations[members], class_count)):
            # A systematic sample in label order gives each label its share of the stratum.
            cells = rng.permutation(members[span])
            cells = cells[np.argsort(label_indices[cells], kind="stable")]
            positions = (rng.integers(len(cells)) + len(cells) * np.arange(sample_size)) // sample_size
            parts.append(np.array(np.broadcast_arrays(cells[positions], stratum, len(cells))))
    return Sample(*rng.permutation(np.hstack(parts), axis=1))


def _allocate_positives(scores: Array, deviations: Array, is_predicted: Array, count: int) -> int:
    """Neyman allocation for the sum of the variances of precision and recall."""
    predicted_count = int(is_predicted.sum())
    true_positives = scores[is_predicted].sum() + 1
    false_negatives = scores[~is_predicted].sum() + 1
    squared_total = (true_positives + false_negatives) ** 2
    positive_weight = deviations[is_predicted].sum() * np.hypot(
        1 / max(predicted_count, 1), false_negatives / squared_total
    )
    other_weight = deviations[~is_predicted].sum() * true_positives / squared_total
    share = np.clip(positive_weight / (positive_weight + other_weight), *POSITIVE_SHARE_RANGE)
    return int(np.clip(round(share * count), count - (len(scores) - predicted_count), predicted_count))


def _divide_class(deviations: Array, count: int) -> list[tuple[slice, int]]:
    """Cut cells in score order into strata of equal total deviation. Return each one's span and sample size."""
    if not count:
        return []
    stratum_count = int(np.clip(count // MIN_STRATUM_SAMPLE_SIZE, 1, MAX_STRATUM_COUNT))
    cumulative = np.cumsum((1 - UNIFORM_SHARE) * deviations / deviations.sum() + UNIFORM_SHARE / len(deviations))
    strata = []
    start = 0
    for index in range(stratum_count):
        sample_size = count // (stratum_count - index)
        count -= sample_size
        end = int(np.searchsorted(cumulative, (index + 1) / stratum_count)) + 1
        end = min(max(end, start + sample_size), len(deviations) - count) if count else len(deviations)
        strata.append((slice(start, end), sample_size))
        start = end
    return strata


@dataclass(frozen=True, eq=False)
class Answers:
    """The answered cells of a sample. All (answers,); `strata` and `stratum_sizes` are as in Sample."""

    is_positive: Array
    is_predicted: Array
    label_indices: Array
    strata: Array
    stratum_sizes: Array


class _PositiveCount(NamedTuple):
    """estimate: NaN if some cells have no answer to represent them. draws: (DRAW_COUNT,)."""

    estimate: float
    draws: Array


def estimate_overall_metrics(answers: Answers, class_sizes: Array) -> dict[str, Any]:
    """Return precision and recall as JSON values. class_sizes: (2,), the other cells and the imputed positives."""
    rng = np.random.default_rng(0)
    counts = []
    for is_predicted, class_size in enumerate(class_sizes):
        is_member = answers.is_predicted == is_predicted
        _, first, strata = np.unique(answers.strata[is_member], return_index=True, return_inverse=True)
        sizes = answers.stratum_sizes[is_member][first]
        answer_counts = np.bincount(strata, minlength=len(sizes))
        positive_counts = np.bincount(strata, answers.is_positive[is_member], len(sizes))
        counts.append(_count_stratified_positives(sizes, answer_counts, positive_counts, int(class_size), rng))
    return _summarise_counts(counts, int(class_sizes[1]), answers.is_predicted)


def estimate_label_metrics(answers: Answers, label_index: int, class_sizes: Array) -> dict[str, Any]:
    """As `estimate_overall_metrics`, for one label with these `class_sizes`."""
    rng = np.random.default_rng(0)
    is_in_label = answers.label_indices == label_index
    counts = []
    for is_predicted, class_size in enumerate(class_sizes):
        is_member = answers.is_predicted == is_predicted
        strata = answers.strata[is_member]
        weights = answers.stratum_sizes[is_member] / np.bincount(strata)[strata]
        y_true = answers.is_positive[is_member & is_in_label]
        counts.append(_count_weighted_positives(y_true, weights[is_in_label[is_member]], weights, int(class_size), rng))
    return _summarise_counts(counts, int(class_sizes[1]), answers.is_predicted[is_in_label])


def _count_stratified_positives(
    sizes: Array, answer_counts: Array, positive_counts: Array, class_size: int, rng: np.random.Generator
) -> _PositiveCount:
    """The arrays are (strata,). Each draw adds one pseudo-answer, yes or no, to a stratum chosen by its weight.

    For one stratum, that is the mid-p form of the Clopper-Pearson interval.
    """
    unrepresented_count = class_size - int(sizes.sum())
    is_pseudo_positive = rng.random((DRAW_COUNT, 1)) < 0.5
    draws = unrepresented_count * is_pseudo_positive[:, 0] + positive_counts.sum()
    weights = (sizes - answer_counts) / answer_counts
    if weights.any():
        is_chosen = rng.choice(len(sizes), (DRAW_COUNT, 1), p=weights / weights.sum()) == np.arange(len(sizes))
        positives = rng.gamma(positive_counts + (is_chosen & is_pseudo_positive))
        negatives = rng.gamma(answer_counts - positive_counts + (is_chosen & ~is_pseudo_positive))
        draws = draws + rng.binomial(sizes - answer_counts, positives / (positives + negatives)).sum(axis=1)
    return _PositiveCount(np.nan if unrepresented_count else float(positive_counts @ (sizes / answer_counts)), draws)


def _count_weighted_positives(
    y_true: Array, weights: Array, class_weights: Array, cell_count: int, rng: np.random.Generator
) -> _PositiveCount:
    """A Bayesian bootstrap of one label's answers, with a pseudo-answer of the largest of `class_weights`."""
    is_pseudo_positive = rng.random(DRAW_COUNT) < 0.5
    pseudo_mass = class_weights.max(initial=1) * rng.standard_exponential(DRAW_COUNT)
    positive_mass, negative_mass = (
        rng.gamma(multiplicities, values, (DRAW_COUNT, len(values))).sum(axis=1)
        for values, multiplicities in (np.unique(weights[mask], return_counts=True) for mask in (y_true, ~y_true))
    )
    rates = (positive_mass + pseudo_mass * is_pseudo_positive) / (positive_mass + negative_mass + pseudo_mass)
    unanswered_count = cell_count - len(y_true)
    draws = y_true.sum() + rng.binomial(unanswered_count, np.minimum(rates, 1))
    if not len(y_true):
        return _PositiveCount(np.nan if cell_count else 0.0, draws)
    return _PositiveCount(cell_count * float(weights @ y_true / weights.sum()), draws)


def _summarise_counts(counts: list[_PositiveCount], predicted_count: int, is_predicted: Array) -> dict[str, Any]:
    false_negatives, true_positives = counts
    fractions: dict[str, tuple[Any, float, Any]] = {
        "precision": (true_positives, predicted_count, predicted_count),
        "recall": (
            true_positives,
            true_positives.estimate + false_negatives.estimate,
            true_positives.draws + false_negatives.draws,
        ),
    }
    summary: dict[str, Any] = {"intervals": {}}
    for name, (numerator, denominator, denominator_draws) in fractions.items():
        estimate = numerator.estimate / denominator if denominator > 0 else np.nan
        summary[name] = None if np.isnan(estimate) else round(estimate, 4)
        summary["intervals"][name] = None
        if np.any(denominator_draws):
            # A draw without positives has no recall, so it counts towards both tails.
            draws = numerator.draws / np.maximum(denominator_draws, 1)
            low = np.quantile(draws, (1 - CONFIDENCE) / 2, method="lower")
            high = np.quantile(np.where(denominator_draws, draws, 1), (1 + CONFIDENCE) / 2, method="higher")
            bounds = np.fmin(low, estimate), np.fmax(high, estimate)
            summary["intervals"][name] = [round(float(bound), 4) for bound in bounds]
    return summary | {
        "answers": len(is_predicted),
        "answered_positives": int(is_predicted.sum()),
        "imputed_positives": predicted_count,
    }
