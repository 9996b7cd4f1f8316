"""The precision that `predict --precision 0.9` delivers on held-out rows, and its yield, as Markdown.

    python benchmarks/prediction_precision.py [--seed 0] [--sets small]

Three quarters of the rows are masked as in stated_accuracy.py, and train a model. The yield is the true positives
found, over those of the best threshold in hindsight. Counts are summed over the data sets.
"""

import argparse

import numpy as np
from stated_accuracy import MASKS, REQUESTED_PRECISION, count_positives, mask_dataset
from tasks import expand_suites, load_public_dataset
from timing import print_header, print_row

import mlincomplete as ml
from mlincomplete.numerics.arrays import POSITIVE


def count_precise_predictions(data, mask, seed):
    """Return the true and the predicted positives, and the most attainable."""
    data = data.take(np.random.default_rng(seed).permutation(len(data)))
    test = data.take(slice(len(data) // 4))
    model = ml.train(mask_dataset(data.take(slice(len(test), None)), mask, seed)[0], seed=seed)
    y_true = test.labels == POSITIVE
    predicted = ml.predict(model, test, precision=REQUESTED_PRECISION).imputed_labels == POSITIVE
    return count_positives(y_true.ravel(), predicted.ravel(), model.score(test).ravel())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=["small"])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    datasets = [load_public_dataset(name) for name in expand_suites(args.sets)]
    print_header("mask", "precision delivered", "yield")
    for mask in MASKS:
        counts = [count_precise_predictions(data, mask, args.seed) for data in datasets]
        true_count, predicted_count, attainable_count = np.sum(counts, axis=0)
        print_row(mask, true_count / max(predicted_count, 1), min(true_count / attainable_count, 1.0))


if __name__ == "__main__":
    main()
