"""Exact inference in P(y) ∝ exp(Σ y_k s_k + Σ_{k<l} R_kl y_k y_l), over all 2^labels vectors y.

Split y into halves a and b. The probability is then u(a) T(a, b) v(b), where only u and v depend on the row, so
the sum over every vector is a matrix product with one table that all rows share.
"""

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, Array

CONSTRAINT_PENALTY = 1e30  # subtracted from a vector's log-potential for each observed label that it contradicts


class PairwiseMrf:
    """A pairwise Markov random field over `label_count` binary labels.

    unary_potentials (s): float64 (rows, labels). couplings (R): (labels, labels), symmetric with a zero diagonal.
    """

    def __init__(self, label_count: int) -> None:
        half_size = (label_count + 1) // 2
        bits = np.arange(2**half_size)[:, None] >> np.arange(half_size) & 1
        # states[h, i]: the i-th vector that is zero outside half h. An odd count repeats the second half's vectors,
        # which doubles every sum and changes no probability.
        states = np.zeros((2, 2**half_size, 2 * half_size))
        states[0, :, :half_size] = states[1, :, half_size:] = bits
        self.states = np.ascontiguousarray(states[:, :, :label_count])
        self._half_states = self.states.reshape(-1, label_count)
        in_half = self.states.max(axis=1, keepdims=True)
        self._contradicted = np.concatenate([self.states, in_half - self.states], axis=2).reshape(-1, 2 * label_count).T

    def compute_constraint_penalties(self, labels: Array) -> Array:
        """Return (rows, half-vectors): penalties on the half-vectors that contradict the observed int8 `labels`."""
        return np.hstack([labels == NEGATIVE, labels == POSITIVE]) * CONSTRAINT_PENALTY @ self._contradicted

    def compute_marginals(self, unary_potentials: Array, couplings: Array, barriers: Array | float = 0) -> Array:
        """Return (rows, labels): each label's probability, conditioned by `constraint_penalties`."""
        return (
            self._compute_factors(unary_potentials @ self._half_states.T - barriers, couplings)[0] @ self._half_states
        )

    def compute_gradients(
        self, unary_potentials: Array, couplings: Array, barriers: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return the gradients of Σ weight · log P(observed labels) for `unary_potentials` and `couplings`.

        Each is a conditional expectation minus the unconditional one: of y_k, and of y_k y_l.
        """
        row_count = len(unary_potentials)
        energies = unary_potentials @ self._half_states.T
        half_probabilities, cross_factor, first_factor, second_factor = self._compute_factors(
            np.concatenate([energies - barriers, energies]), couplings
        )
        probability_difference = (half_probabilities[:row_count] - half_probabilities[row_count:]) * weights[:, None]
        cross_factor *= (first_factor.T * np.concatenate([weights, -weights])) @ second_factor
        cross_moments = self.states[0].T @ cross_factor @ self.states[1]
        coupling_gradient = (
            (self._half_states.T * probability_difference.sum(axis=0)) @ self._half_states
            + cross_moments
            + cross_moments.T
        )
        coupling_gradient.flat[:: len(coupling_gradient) + 1] = 0
        return probability_difference @ self._half_states, coupling_gradient

    def _compute_factors(self, energies: Array, couplings: Array) -> tuple[Array, Array, Array, Array]:
        """Return the probability of each half-vector, then T, u and v, normalised so that u T v = 1 in each row."""
        interactions = self._half_states @ couplings
        energies = (energies + np.einsum("ij,ij->i", interactions, self._half_states) / 2).reshape(len(energies), 2, -1)
        energies -= energies.max(axis=2, keepdims=True)
        factors = np.exp(energies, out=np.zeros_like(energies), where=energies > -600)
        cross_factor = np.exp(interactions[: len(interactions) // 2] @ self.states[1].T)
        first_factor = factors[:, 0]
        second_factor = factors[:, 1]
        half_probabilities = np.concatenate(
            [first_factor * (second_factor @ cross_factor.T), second_factor * (first_factor @ cross_factor)], axis=1
        )
        partition_function = half_probabilities.sum(axis=1, keepdims=True) / 2
        return half_probabilities / partition_function, cross_factor, first_factor / partition_function, second_factor
