"""Synthetic substitutes for datasets that are not public. They match published statistics but are different data."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.dataset.catalogue import GENERATED_SETS
from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.masking import mask_labels
from mlincomplete.numerics.arrays import Array, Matrix, iter_row_blocks, stack_rows, to_dense
from mlincomplete.support.errors import UsageError
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import report_progress

DECIMAL_PLACES = 6
MAX_CELLS = 1_000_000_000  # stored feature values, or label cells
MAX_COLUMNS = 1_000_000
DISC_RADIUS = 0.732
DARCI_POSITIVE_RATE = 3.535 / (0.047 * 211)  # known positives per row / known cells per row
TOPIC_COUNT = 16
SIGNAL_CORRELATION = 0.9  # correlation between a label's latent score and its projection of the topics


def generate_dataset(
    name: str,
    rows: int | None = None,
    features: int | None = None,
    labels: int | None = None,
    unknown_rate: float | None = None,
    density: float | None = None,
    seed: int = 0,
    cardinality: float | None = None,
) -> Dataset:
    """Generate the dataset `name`. Parameters are named after the options of `mlinc datasets generate`.

    rows, features, labels: counts, which default to those of the original dataset.
    unknown_rate: fraction of label cells to mask. It does not affect the rows, so 0 gives the ground truth.
    density: fraction of non-zero features; makes the features sparse.
    cardinality: mean number of true labels per row, before masking.
    """
    if name not in GENERATED_SETS:
        raise UsageError(f"there is no generated set {name!r}; choose from {', '.join(GENERATED_SETS)}")
    defaults = GENERATED_SETS[name]
    toy_generator = _TOY_GENERATORS.get(name)
    row_count = defaults.row_count if rows is None else rows
    feature_count = defaults.feature_count if features is None else features
    label_count = defaults.label_count if labels is None else labels
    unknown_rate = defaults.unknown_rate if unknown_rate is None else unknown_rate
    if toy_generator and (feature_count, label_count, density, cardinality) != (
        defaults.feature_count,
        defaults.label_count,
        None,
        None,
    ):
        raise UsageError(f"{name} has 2 dense features and 8 labels with fixed rules; use darci-like for other shapes")
    _validate_sizes(row_count, feature_count, label_count, unknown_rate, density)
    if cardinality is not None and not 0 < cardinality <= label_count / 2:
        raise UsageError(
            f"{format_parameter('cardinality', cardinality)} must be above 0 "
            f"and at most half the labels, {label_count / 2:g}"
        )
    positive_rate = DARCI_POSITIVE_RATE if cardinality is None else cardinality / label_count

    rng = np.random.default_rng(seed)
    values, y_true = (
        toy_generator(row_count, rng)
        if toy_generator
        else _generate_from_topics(row_count, feature_count, label_count, positive_rate, density, rng)
    )
    return Dataset(
        columns=tuple(Column(f"x{index + 1}") for index in range(feature_count)),
        features=values,
        label_names=tuple(f"label{index + 1}" for index in range(label_count)),
        labels=mask_labels(y_true.view(np.int8), unknown_rate, rng) if unknown_rate else y_true.view(np.int8),
        relation=f"{name} (generated stand-in, seed {seed})",
        source=name,
    )


def _validate_sizes(
    row_count: int, feature_count: int, label_count: int, unknown_rate: float, density: float | None
) -> None:
    for name, count in {"rows": row_count, "features": feature_count, "labels": label_count}.items():
        if count < 1:
            raise UsageError(f"{format_parameter(name, count)} must be at least 1")
    if not 0 <= unknown_rate <= 1:
        raise UsageError(f"{format_parameter('unknown_rate', unknown_rate)} must be from 0 to 1")
    if density is not None and not 0 < density <= 1:
        raise UsageError(f"{format_parameter('density', density)} must be above 0 and at most 1")
    if max(feature_count, label_count) > MAX_COLUMNS:
        raise UsageError(
            f"{format_parameter('features')} and {format_parameter('labels')} can be at most {MAX_COLUMNS:,}"
        )
    if row_count >= MAX_CELLS / max(label_count, feature_count * (density or 1)):
        raise UsageError(
            f"a set must have under {MAX_CELLS:,} feature values and label cells; lower {format_parameter('rows')}"
        )


def _generate_triclass(row_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sample the unit square uniformly. Labels encode the third of each coordinate and the side of a diagonal."""
    points = rng.random((row_count, 2)).round(DECIMAL_PLACES)
    thirds = np.minimum(3 * points, 2).astype(int)[:, :, None] == np.arange(3)
    above = points.sum(axis=1, keepdims=True).round(DECIMAL_PLACES) > 1
    return points, np.hstack([thirds.reshape(row_count, 6), ~above, above])


def _generate_classoverlap(row_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Uniform on the union of eight discs around the unit circle, each of which is a label."""
    centres = np.exp(1j * np.pi / 4 * np.arange(8))
    points: list[Array] = []
    inside: list[Array] = []
    while sum(map(len, points)) < row_count:
        candidates = rng.uniform(-1 - DISC_RADIUS, 1 + DISC_RADIUS, (4096, 2)).round(DECIMAL_PLACES)
        discs = np.abs(candidates.view(complex) - centres) <= DISC_RADIUS
        points.append(candidates[discs.any(axis=1)])
        inside.append(discs[discs.any(axis=1)])
    return np.concatenate(points)[:row_count], np.concatenate(inside)[:row_count]


_TOY_GENERATORS = {"triclass": _generate_triclass, "classoverlap": _generate_classoverlap}


def _generate_from_topics(
    row_count: int,
    feature_count: int,
    label_count: int,
    positive_rate: float,
    density: float | None,
    rng: np.random.Generator,
) -> tuple[Matrix, Array]:
    """Generate features and labels from shared latent topics, which also correlates the labels."""
    topic_count = min(TOPIC_COUNT, feature_count)
    sample_features = (
        _make_dense_sampler(topic_count, feature_count, rng)
        if density is None
        else _make_word_sampler(topic_count, feature_count, density, rng)
    )
    loadings = (
        rng.standard_normal((topic_count, label_count), np.float32)
        * np.linspace(1, 0.2, topic_count, dtype="f4")[:, None]
    )
    loadings *= SIGNAL_CORRELATION / np.linalg.norm(loadings, axis=0)
    prevalence = positive_rate * (0.1 + 1.8 * (rng.permutation(label_count) + 0.5) / label_count)  # from rare to common
    thresholds = np.array([-NormalDist().inv_cdf(max(rate, 1e-30)) for rate in prevalence], np.float32)

    dense = np.empty((row_count if density is None else 0, feature_count))
    parts: list[Matrix] = []
    y_true = np.empty((row_count, label_count), bool)
    with report_progress("Generating", row_count) as advance:
        for block in iter_row_blocks(row_count, label_count + topic_count + round(feature_count * (density or 1))):
            latent = rng.standard_normal((block.stop - block.start, topic_count), np.float32)
            noise = rng.standard_normal((len(latent), label_count), np.float32)
            y_true[block] = latent @ loadings + (1 - SIGNAL_CORRELATION**2) ** 0.5 * noise > thresholds
            if density is None:
                dense[block] = to_dense(sample_features(latent))
            else:
                parts.append(sample_features(latent))
            advance(len(latent))
    return stack_rows(parts) if parts else dense, y_true


def _make_dense_sampler(topic_count: int, feature_count: int, rng: np.random.Generator) -> Callable[[Array], Array]:
    """Return a sampler from topics, (row_count, topic_count), to dense features: noisy tanh mixtures in (0, 1)."""
    mixing = rng.standard_normal((topic_count, feature_count)) / topic_count**0.5
    offsets = rng.uniform(-0.7, 0.7, feature_count)

    def sample_features(latent: Array) -> Array:
        mixed = latent @ mixing + offsets + 0.7 * rng.standard_normal((len(latent), feature_count), np.float32)
        return (0.5 + 0.5 * np.tanh(0.6 * mixed)).round(DECIMAL_PLACES)

    return sample_features


def _make_word_sampler(
    topic_count: int, feature_count: int, density: float, rng: np.random.Generator
) -> Callable[[Array], Matrix]:
    """Return a sampler from topics to word counts. Each sign of each topic has its own Zipf-distributed words."""
    group_count = min(2 * topic_count, feature_count)
    probabilities = 1 / (np.arange(feature_count) // group_count + 1.0)
    probabilities /= probabilities.sum()
    # Words repeat, so solve for the document length that gives `density` distinct words.
    candidate_lengths = np.geomspace(0.1, 50 * feature_count, 200)
    distinct_probabilities, multiplicities = np.unique(probabilities, return_counts=True)
    length = np.interp(
        density * feature_count,
        [multiplicities @ -np.expm1(-count * distinct_probabilities) for count in candidate_lengths],
        candidate_lengths,
    )
    cumulative_probabilities = np.cumsum(probabilities[::group_count])
    column_indices = rng.permutation(feature_count).astype(np.int32)

    def sample_features(latent: Array) -> Matrix:
        group_weights = np.exp(np.hstack([latent, -latent])[:, :group_count], dtype=np.float64)
        counts = rng.poisson(length * group_weights / group_weights.sum(axis=1, keepdims=True))
        row, group = np.divmod(np.arange(counts.size, dtype=np.int32).repeat(counts.ravel()), group_count)
        words = (
            cumulative_probabilities.searchsorted(rng.random(len(row)) * cumulative_probabilities[-1]) * group_count
            + group
        ) % feature_count
        return csr_array((np.ones(len(row)), (row, column_indices[words])), shape=(len(latent), feature_count))

    return sample_features
