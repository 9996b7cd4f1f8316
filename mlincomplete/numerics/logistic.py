"""Label counts and priors, and logistic regression over the known cells of a label matrix."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array, iter_row_blocks

MAX_CELLS_PER_CLASS = 50_000  # in one regression
MIN_PROBABILITY = 1e-7
MAX_NEWTON_STEPS = 30
MIN_NEWTON_DECREMENT = 1e-3


def sigmoid(logits: Array) -> Array:
    """Return 1 / (1 + exp(-logits)). It keeps the precision of small results and cannot overflow."""
    return 1 / (1 + np.exp(np.minimum(-logits, 80)))


def logit(probabilities: Array) -> Array:
    probabilities = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(probabilities / (1 - probabilities))


def compute_soft_logit(scores: Array, width: Array) -> Array:
    """Return log odds, extended smoothly below 0 and above 1."""
    return np.arcsinh(scores / width) - np.arcsinh((1 - scores) / width)


def select_most_frequent(counts: Array, min_count: int, max_size: int) -> Array:
    """Return the sorted indices of the `max_size` largest counts that are at least `min_count`."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(max_size, np.count_nonzero(counts >= min_count))])


def sum_other_columns(values: Array) -> Array:
    """Return, for each cell, the sum of the other cells in its row."""
    return values.sum(axis=-1, keepdims=True) - values


def count_labels(labels: Array, sample_weights: Array) -> Array:
    """Return each label's weighted count of positive cells and of known cells, float64 (2, labels)."""
    counts = np.zeros((2, labels.shape[1]))
    for block in iter_row_blocks(*labels.shape):
        masks = labels[block] == POSITIVE, labels[block] >= 0
        counts += [sample_weights[block].astype(np.float64) @ mask for mask in masks]
    return counts


def estimate_label_priors(label_counts: Array, labels: Array, sample_weights: Array) -> tuple[Array, ...]:
    """Return each label's positive rate, (labels,), and its leave-one-out rate at each cell, (rows, labels).

    label_counts: from `count_labels`. A pseudo-count of half a positive shrinks both towards the pooled rate.
    """
    pooled_rate = (label_counts[0].sum() + 0.5) / (label_counts[1].sum() + 1)
    positive_counts = label_counts[0] + 0.5
    known_counts = label_counts[1] + 0.5 / pooled_rate
    cell_weights = (labels != UNKNOWN) * sample_weights[:, None]
    priors = positive_counts / known_counts
    held_out_priors = (positive_counts - cell_weights * labels) / (known_counts - cell_weights)
    return tuple(np.clip(rates, MIN_PROBABILITY, 1 - 1e-4).astype(np.float32) for rates in (priors, held_out_priors))


def fit_logistic_regression(
    features: Sequence[Array],
    labels: Array,
    sample_weights: Array,
    prior_mean: Array,
    prior_precision: Array,
    offset: Array,
    blank_offsets: Array | None = None,
) -> Array:
    """Return the MAP coefficients, float32 (features,), by damped Newton steps. Each known cell is one sample.

    features, offset: broadcastable to `labels`, (rows, labels). sample_weights: (rows,).
    prior_mean, prior_precision: (features,), of the Gaussian prior on each coefficient.
    blank_offsets: (rows, labels), what being unknown adds to a cell's log odds. With it, unknown cells are samples too.
    """
    states = (POSITIVE, NEGATIVE) if blank_offsets is None else (POSITIVE, NEGATIVE, UNKNOWN)
    row_indices, label_indices, sampling_rates = _sample_cells(labels, states)
    sampled = [np.broadcast_to(feature, labels.shape)[row_indices, label_indices] for feature in (*features, offset)]
    design = np.array(sampled[:-1], np.float64)
    cell_offsets = sampled[-1].astype(np.float64)
    y_true = labels[row_indices, label_indices] == POSITIVE
    cell_weights = sample_weights[row_indices] / sampling_rates
    blank = np.flatnonzero(labels[row_indices, label_indices] == UNKNOWN)
    shifts = 0 if blank_offsets is None else blank_offsets[row_indices[blank], label_indices[blank]]

    def compute_loss(coefficients: Array) -> float:
        logits = coefficients @ design + cell_offsets
        cell_losses = _softplus(logits) - y_true * logits
        cell_losses[blank] -= _softplus(logits[blank] + shifts)
        return float(cell_weights @ cell_losses + prior_precision @ (coefficients - prior_mean) ** 2 / 2)

    coefficients = prior_mean
    loss = compute_loss(coefficients)
    for _ in range(MAX_NEWTON_STEPS):
        logits = coefficients @ design + cell_offsets
        probabilities = sigmoid(logits)
        targets = y_true.astype(np.float64)
        targets[blank] = sigmoid(logits[blank] + shifts)
        gradient = design @ (cell_weights * (probabilities - targets)) + prior_precision * (coefficients - prior_mean)
        # An unknown cell's loss can be concave; dropping that curvature keeps the step a descent direction.
        curvature = np.maximum(probabilities * (1 - probabilities) - targets * (1 - targets), 0)
        hessian = (design * (cell_weights * curvature)) @ design.T + np.diag(prior_precision)
        step = np.linalg.solve(hessian, gradient)
        while step @ gradient > MIN_NEWTON_DECREMENT and (new_loss := compute_loss(coefficients - step)) >= loss:
            step /= 2
        if step @ gradient <= MIN_NEWTON_DECREMENT:
            break
        coefficients = coefficients - step
        loss = new_loss
    return coefficients.astype(np.float32)


def predict_logistic(features: Sequence[Array], coefficients: Array, offset: Array) -> Array:
    """Return the probabilities, (rows, labels), of a model from `fit_logistic_regression`."""
    terms = (coefficient * feature for coefficient, feature in zip(coefficients.tolist(), features, strict=True))
    return sigmoid(sum(terms, offset))


def _softplus(logits: Array) -> Array:
    return np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0)


def _sample_cells(labels: Array, states: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Return the row indices, label indices and sampling rates of a stratified sample of the cells in `states`."""
    cell_indices = []
    sampling_rates = []
    for state in states:
        candidates = np.flatnonzero(labels == state)
        sampling_rate = min(1, MAX_CELLS_PER_CLASS / max(len(candidates), 1))
        cell_indices.append(candidates[np.random.default_rng(0).random(len(candidates), np.float32) < sampling_rate])
        sampling_rates.append(np.full(len(cell_indices[-1]), sampling_rate))
    row_indices, label_indices = np.divmod(np.concatenate(cell_indices), labels.shape[1])
    return row_indices, label_indices, np.concatenate(sampling_rates)
