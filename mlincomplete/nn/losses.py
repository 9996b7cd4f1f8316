"""Loss functions of a network's logits. Arrays are (..., rows, outputs).

`signs` are targets rescaled to [-1, 1]. A cell whose weight is 0 contributes to neither the loss nor its gradient.
"""

from abc import ABC, abstractmethod

import numpy as np

from mlincomplete.nn.activations import HALF, ONE
from mlincomplete.numerics.arrays import Array

type PreparedTargets = tuple[Array, ...]


class Loss(ABC):
    @abstractmethod
    def compute_loss(self, logits: Array, signs: Array, weights: Array) -> Array:
        """Return each row's loss, (..., rows)."""

    @abstractmethod
    def prepare_targets(self, signs: Array, weights: Array) -> PreparedTargets:
        """Return the terms of the gradient that do not depend on the logits, for many steps at once."""

    @abstractmethod
    def compute_gradient(self, logits: Array, prepared: PreparedTargets) -> Array:
        """Return the gradient of the summed loss with respect to `logits`, which may be overwritten."""


class CrossEntropy(Loss):
    """-t log(o) - (1 - t) log(1 - o), for logistic outputs o."""

    def compute_loss(self, logits: Array, signs: Array, weights: Array) -> Array:
        magnitudes = np.abs(logits)
        return np.vecdot(np.log1p(np.exp(-magnitudes)) + (magnitudes - signs * logits) / 2, weights)

    def prepare_targets(self, signs: Array, weights: Array) -> PreparedTargets:
        complements = ONE - signs
        complements *= HALF
        return complements, weights

    def compute_gradient(self, logits: Array, prepared: PreparedTargets) -> Array:
        # o - t = (1 - t) - 1 / (1 + exp(z)), which also holds if exp overflows. exp is twice as fast as tanh.
        complements, weights = prepared
        np.exp(logits, logits)
        logits += ONE
        np.divide(ONE, logits, logits)
        np.subtract(complements, logits, logits)
        logits *= weights
        return logits


class SquaredError(Loss):
    """(t - o)² / 2, for logistic outputs o."""

    def compute_loss(self, logits: Array, signs: Array, weights: Array) -> Array:
        return np.vecdot((np.tanh(logits / 2) - signs) ** 2, weights) / 8

    def prepare_targets(self, signs: Array, weights: Array) -> PreparedTargets:
        return signs, weights / 8

    def compute_gradient(self, logits: Array, prepared: PreparedTargets) -> Array:
        # With a = tanh(z / 2) = 2o - 1, the gradient o (1 - o)(o - t) is (1 - a²)(a - sign) / 8.
        signs, factors = prepared
        logits *= HALF
        np.tanh(logits, logits)
        derivatives = ONE - logits * logits
        logits -= signs
        logits *= derivatives
        logits *= factors
        return logits


class PairwiseRanking(Loss):
    """The mean of exp(c_l - c_k) over a row's pairs of a positive k and a negative l, for tanh outputs c.

    The sum over pairs is Σ exp(-c_k) times Σ exp(c_l), so its cost is linear in the labels. Targets must be hard,
    and the observed cells of a row must have equal weights.
    """

    def compute_loss(self, logits: Array, signs: Array, weights: Array) -> Array:
        negated_signs, class_masks, factors = self.prepare_targets(signs, weights)
        terms = np.exp(np.tanh(logits) * negated_signs)
        return np.vecdot(np.matvec(class_masks, terms)[..., 0, None] * terms, factors[..., 0, :])

    def prepare_targets(self, signs: Array, weights: Array) -> PreparedTargets:
        """Return -signs, the masks of the positives and negatives, (..., 2, outputs), and each class's factors."""
        observed = weights != 0
        class_masks = np.stack([observed & (signs > 0), observed & (signs < 0)], axis=-2).astype(weights.dtype)
        pair_counts = np.maximum(class_masks.sum(axis=-1).prod(axis=-1, keepdims=True), 1)
        return -signs, class_masks, class_masks[..., ::-1, :] * (-signs * weights / pair_counts)[..., None, :]

    def compute_gradient(self, logits: Array, prepared: PreparedTargets) -> Array:
        # The gradient at c is -sign * (the label's term) * (the opposite class's sum of terms) / (the pair count).
        negated_signs, class_masks, factors = prepared
        np.tanh(logits, logits)
        terms = np.exp(logits * negated_signs)
        terms *= np.vecmat(np.matvec(class_masks, terms), factors)
        terms *= ONE - logits * logits
        return terms
