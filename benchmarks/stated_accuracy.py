"""What `infer` states about its output, against the masked truth, as Markdown.

    python benchmarks/stated_accuracy.py [--seed 0] [--sets small]

`random` masks 70% of the cells and `rows` 70% of the rows; tasks.py defines the other masks.
"""

import argparse

import numpy as np
from tasks import SETTINGS, draw_observation_rates, expand_suites, load_public_dataset
from timing import print_header, print_row

from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation import impute_labels
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN

MASKS = "random", "rows", *SETTINGS["biased"]
REQUESTED_PRECISION = 0.9


def mask_dataset(data, mask, seed):
    """Return the shuffled, masked data set, and the truth of its blank cells, bool (cells,)."""
    data = data.take(np.random.default_rng(seed).permutation(len(data)))
    rng = np.random.default_rng([seed, 1])
    draws = rng.random((len(data), 1) if mask == "rows" else data.labels.shape)
    rates = 0.3 if mask in ("random", "rows") else draw_observation_rates(data.labels, mask, rng)
    labels = np.where(draws < rates, data.labels, np.int8(UNKNOWN))
    return data.with_labels(labels), data.labels[labels == UNKNOWN] == POSITIVE


def compare_estimates(data, y_true):
    """Return, for precision and for recall, the absolute error and whether the interval covers the truth."""
    result = impute_labels(data, TrainingConfig())
    predicted = result.labels[data.labels == UNKNOWN] == POSITIVE
    estimate = result.summarise()["estimate"]
    actual = {"precision": y_true[predicted].mean(), "recall": predicted[y_true].mean()}
    return [
        (abs(estimate[name] - value), estimate["intervals"][name][0] <= value <= estimate["intervals"][name][1])
        for name, value in actual.items()
    ]


def count_precise_positives(data, y_true):
    """Return the true and the imputed positives at the requested precision, and the most attainable."""
    result = impute_labels(data, TrainingConfig(), precision=REQUESTED_PRECISION)
    is_blank = data.labels == UNKNOWN
    return count_positives(y_true, result.labels[is_blank] == POSITIVE, result.scores[is_blank])


def count_positives(y_true, predicted, scores):
    """Return the true and the predicted positives, and the most true ones that any precise enough threshold gives."""
    true_positives = y_true[np.argsort(-scores)].cumsum()
    is_precise = true_positives >= REQUESTED_PRECISION * np.arange(1, len(y_true) + 1)
    return y_true[predicted].sum(), predicted.sum(), true_positives[is_precise].max(initial=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=["small"])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    datasets = [load_public_dataset(name) for name in expand_suites(args.sets)]
    print_header("mask", "error of precision and recall", "coverage", "precision delivered", "yield")
    for mask in MASKS:
        tasks = [mask_dataset(data, mask, args.seed) for data in datasets]
        error, coverage = np.mean([compare_estimates(*task) for task in tasks], axis=(0, 1))
        true_count, imputed_count, attainable_count = np.sum([count_precise_positives(*task) for task in tasks], axis=0)
        print_row(mask, error, coverage, true_count / max(imputed_count, 1), min(true_count / attainable_count, 1.0))


if __name__ == "__main__":
    main()
