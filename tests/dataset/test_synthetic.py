import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from mlincomplete.dataset.synthetic import generate_dataset
from mlincomplete.numerics.arrays import to_dense
from mlincomplete.support.errors import UsageError


def test_triclass_follows_its_rule():
    data = generate_dataset("triclass")
    assert data.labels.shape == (1500, 8)
    for (x, y), labels in zip(data.features, data.labels):
        assert np.flatnonzero(labels).tolist() == [int(3 * x), 3 + int(3 * y), 6 + (x + y > 1)]


def test_classoverlap_has_the_published_cardinality():
    counts = generate_dataset("classoverlap", rows=20_000).labels.sum(axis=1)
    assert (len(counts), counts.min()) == (20_000, 1)
    assert counts.mean() == pytest.approx(1.578, abs=0.015)


def test_darci_like_has_the_published_shape():
    data = generate_dataset("darci-like")
    assert (data.features.shape, data.labels.shape) == ((2101, 102), (2101, 211))
    assert (data.labels < 0).mean() == pytest.approx(0.953, abs=1e-5)
    assert (data.labels == 1).sum(axis=1).mean() == pytest.approx(3.535, abs=0.15)
    np.testing.assert_array_equal(data.features, data.features.round(6))


@pytest.mark.parametrize("sizes", [{}, {"features": 3000, "density": 0.02}])
def test_labels_are_learnable_and_correlated(sizes):
    data = generate_dataset("darci-like", rows=2000, labels=12, unknown_rate=0, **sizes)
    predictions = Ridge(30 if sizes else 1).fit(data.features[:1500], data.labels[:1500]).predict(data.features[1500:])
    assert 0.75 < roc_auc_score(data.labels[1500:], predictions) < 0.97
    assert np.abs(np.corrcoef(data.labels.T)[np.triu_indices(12, 1)]).mean() > 0.07


@pytest.mark.parametrize(("features", "density"), [(5000, 0.002), (333, 0.1), (40, 0.5)])
def test_density_approximates_requested_value(features, density):
    data = generate_dataset("darci-like", rows=800, features=features, labels=2, density=density)
    assert data.features.nnz / 800 / features == pytest.approx(density, rel=0.25)


def test_cardinality_approximates_requested_value():
    data = generate_dataset("darci-like", features=4, labels=100, cardinality=2, unknown_rate=0)
    assert data.labels.sum(axis=1).mean() == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("density", [None, 1, 1e-9])
def test_minimum_sizes(density):
    assert generate_dataset("darci-like", rows=1, features=1, labels=1, density=density).features.shape == (1, 1)


@pytest.mark.parametrize(
    ("name", "sizes"), [("triclass", {}), ("classoverlap", {}), ("darci-like", {}), ("darci-like", {"density": 0.1})]
)
def test_rows_depend_on_the_seed_and_not_on_the_unknown_rate(name, sizes):
    complete, partial, other = (
        generate_dataset(name, rows=50, unknown_rate=rate, seed=seed, **sizes)
        for rate, seed in [(0, 1), (0.5, 1), (0, 2)]
    )
    np.testing.assert_array_equal(to_dense(complete.features), to_dense(partial.features))
    assert (complete.labels == partial.labels).mean() == (partial.labels < 0).mean() == 0.5
    assert (complete.labels != other.labels).any()


@pytest.mark.parametrize(
    ("name", "sizes", "message"),
    [
        ("yeast", {}, "no generated set"),
        ("triclass", {"labels": 3}, "use darci-like"),
        ("triclass", {"rows": 0}, "at least 1"),
        ("triclass", {"rows": 10**400}, "lower rows"),
        ("darci-like", {"cardinality": 200}, "half the labels"),
        ("darci-like", {"density": 0}, "density=0 must be above 0"),
        ("darci-like", {"unknown_rate": float("nan")}, "unknown_rate=nan must be from 0 to 1"),
        ("darci-like", {"rows": 1, "features": 10**7}, "at most"),
    ],
)
def test_invalid_sizes_are_rejected(name, sizes, message):
    with pytest.raises(UsageError, match=message):
        generate_dataset(name, **sizes)
