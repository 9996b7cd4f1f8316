"""Time `mlknn` against scikit-learn's brute-force neighbour search, on one thread.

Both find 10 neighbours for every training row and test row of a 70/30 split. scikit-learn gets rows that are already
scaled, in float32 and float64 if they are dense and as CSR and dense float32 if they are sparse, and its shorter time
counts. Ours is timed three ways: the search alone; the method, which also scales, learns its tables and scores; and
from data set to scores, which adds the encoding of columns and the row hashes that every model has.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors
from tasks import load_public_dataset
from timing import measure_seconds, print_header, print_row

from mlincomplete.dataset.splits import split_train_test
from mlincomplete.dataset.synthetic import generate_dataset
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.training import prepare_training, train_model
from mlincomplete.numerics.arrays import is_sparse, to_dense
from mlincomplete.numerics.neighbours import NeighbourIndex

NEIGHBOUR_COUNT = 10


def run_peer_search(rows, queries):
    index = NearestNeighbors(n_neighbors=NEIGHBOUR_COUNT, algorithm="brute").fit(rows)
    return index.kneighbors(), index.kneighbors(queries)


def run_own_search(rows, queries):
    index = NeighbourIndex(rows)
    return index.search(NEIGHBOUR_COUNT), index.search(NEIGHBOUR_COUNT, queries)


def run_own_method(method, training, queries):
    method.fit(training)
    return method.predict_proba(queries)


def compare_times(name, data):
    training, test = map(data.take, split_train_test(data, 0.3, np.random.default_rng(0)))
    config = TrainingConfig("mlknn", {"neighbours": NEIGHBOUR_COUNT})
    model, encoded = prepare_training(training, config)
    method = measure_seconds(run_own_method, model.method, encoded, model.encode_inputs(test))
    scaled = [model.method.scaler(model.encode_inputs(part)) for part in (training, test)]
    layouts = [scaled]
    if data.features.shape[1] < 5000:
        layouts.append([to_dense(part) if is_sparse(part) else part.astype(np.float64) for part in scaled])
    peer = min(measure_seconds(run_peer_search, *layout) for layout in layouts)
    search = measure_seconds(run_own_search, *scaled)
    end_to_end = measure_seconds(lambda: train_model(training, config).score(test))
    print_row(name, f"{1e3 * peer:.1f}", *(f"{peer / time:.1f}x" for time in (search, method, end_to_end)))


def main():
    print_header("set", "scikit-learn, ms", "our search", "`mlknn`", "with encoding")
    for name in ("emotions", "yeast", "scene", "medical", "enron", "corel5k", "bibtex"):
        compare_times(name, load_public_dataset(name))
    compare_times("generated, 15,000 x 120", generate_dataset("darci-like", 15_000, 120, 101))
    compare_times(
        "generated, 10,000 x 50,000 sparse", generate_dataset("darci-like", 10_000, 50_000, 101, density=0.001)
    )


if __name__ == "__main__":
    main()
