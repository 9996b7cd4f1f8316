from fractions import Fraction

import numpy as np
import pytest

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.baselines import naive_bayes
from mlincomplete.methods.baselines.naive_bayes import NaiveBayes, NaiveBayesSettings, infer_labels
from mlincomplete.support.errors import DataError

EXAMPLE = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, -1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 0]], np.int8)


def compute_exact_products(labels, row, label):
    """f(0) and f(1) in exact fractions, straight from the definition."""
    classes = [labels[labels[:, label] == state] for state in (0, 1)]
    products = [Fraction(len(rows), sum(map(len, classes)) or 1) for rows in classes]
    for other in np.flatnonzero(labels[row] >= 0):
        known_values = [[cell for cell in rows[:, other].tolist() if cell >= 0] for rows in classes]
        if all(known_values):
            products = [
                product * Fraction(cells.count(labels[row, other]), len(cells))
                for product, cells in zip(products, known_values)
            ]
    return products


def impute_reference_label(labels, row, label, theta):
    negative, positive = compute_exact_products(labels, row, label)
    return int(positive > negative) if abs(positive - negative) > Fraction(str(theta)) else -1


def compute_scores(labels, theta, weights=None):
    method = NaiveBayes(NaiveBayesSettings(theta))
    inputs = np.zeros((len(labels), 0), np.float32)
    method.fit(TrainingSet(inputs, labels, weights))
    return method.predict_proba_given_labels(inputs, labels)


@pytest.mark.parametrize(("theta", "expected"), [(0, 1), (0.1, 1), (0.2499, 1), (0.25, -1), (1, -1)])
def test_the_papers_example(theta, expected):
    # f(1) = 0.5 * 1 * 0.5 * 1 = 0.25 and f(0) = 0.5 * 0 * 0 * 0 = 0
    np.testing.assert_array_equal(infer_labels(EXAMPLE, theta), np.where(EXAMPLE < 0, expected, EXAMPLE))
    np.testing.assert_equal(compute_scores(EXAMPLE, theta)[2, 1], 1 if expected == 1 else np.nan)


@pytest.mark.parametrize("theta", [0, 0.1, 0.5])
@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_exact_arithmetic(seed, theta):
    labels = np.random.default_rng(seed).choice(np.array([-1, 0, 1], np.int8), (14, 5), p=[0.5, 0.3, 0.2])
    labels[:, 4] = -1 if seed % 2 else np.minimum(labels[:, 4], 0)
    imputed = infer_labels(labels, theta)
    actual_scores = compute_scores(labels, theta)
    for row, label in np.argwhere(labels < 0):
        assert imputed[row, label] == impute_reference_label(labels, row, label, theta)
        negative, positive = compute_exact_products(labels, row, label)
        expected = float(positive / (positive + negative)) if imputed[row, label] >= 0 else np.nan
        np.testing.assert_allclose(actual_scores[row, label], expected)


@pytest.mark.parametrize(("row_count", "label_count", "known_fraction"), [(40, 1300, 0.99), (2200, 250, 0.03)])
def test_wide_tables_neither_underflow_nor_differ_when_sparse(row_count, label_count, known_fraction):
    rng = np.random.default_rng(0)
    labels = np.where(
        rng.random((row_count, label_count)) < known_fraction, rng.integers(0, 2, (row_count, label_count)), -1
    ).astype(np.int8)
    imputed = infer_labels(labels, 0)
    cells = np.argwhere(labels < 0)[:6]
    assert [imputed[row, label] for row, label in cells] == [impute_reference_label(labels, *cell, 0) for cell in cells]
    assert (imputed[labels < 0] >= 0).mean() > 0.25


def test_integer_weights_equal_repeated_rows():
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 2, (20, 3), np.int8)
    copies = rng.integers(1, 4, 20)
    repeated = compute_scores(labels.repeat(copies, axis=0), 0.02)[copies.cumsum() - 1]
    np.testing.assert_allclose(compute_scores(labels, 0.02, copies.astype(np.float32)), repeated)


def test_rejects_too_many_labels():
    with pytest.raises(DataError, match="at most 5,000 labels"):
        infer_labels(np.full((1, naive_bayes.MAX_LABEL_COUNT + 1), -1, np.int8), 0.1)
