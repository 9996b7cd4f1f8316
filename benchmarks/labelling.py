"""Learning curves of `suggest` against random sampling, as Markdown.

    python benchmarks/labelling.py [--seeds 0 1 2] [--sets emotions scene] [--by rows]

Each seed shuffles a set and keeps a quarter of its rows for testing. 5% of the training cells (or rows) start known,
and each round labels 1.25% more. The public labels are the oracle.
"""

import argparse

import numpy as np
from tasks import load_public_dataset
from timing import print_header, print_row

from mlincomplete.active_learning.suggestion import suggest_queries
from mlincomplete.evaluation.metrics import compute_metrics
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.training import train_model
from mlincomplete.numerics.arrays import UNKNOWN

DATASET_NAMES = "emotions", "scene", "yeast", "medical", "enron", "genbase"
INITIAL_FRACTION = 0.05
ROUND_FRACTION = 0.0125
ROUND_COUNT = 4
FRACTIONS = [INITIAL_FRACTION + ROUND_FRACTION * round_index for round_index in range(ROUND_COUNT + 1)]
RANDOM_FRACTIONS = [0.075, 0.1, 0.2]


class Trial:
    def __init__(self, data, seed, by):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(data))
        pool_size = int(0.75 * len(data))
        self.pool = data.take(order[:pool_size])
        self.test = data.take(order[pool_size:])
        self.seed = seed
        self.by = by
        self.unit_count = self.pool.labels.size if by == "cells" else pool_size
        self.random_ranks = rng.permutation(self.unit_count).reshape(
            pool_size, -1
        )  # the query order of random sampling

    def sample_labels(self, fraction):
        observed = self.random_ranks < round(fraction * self.unit_count)
        return self.pool.with_labels(np.where(observed, self.pool.labels, np.int8(UNKNOWN)))

    def compute_overall(self, model):
        prediction = model.predict(self.test)
        return compute_metrics(self.test.labels, prediction.chosen, prediction.scores).metrics["overall"]

    def compute_random_curve(self):
        return [
            self.compute_overall(train_model(self.sample_labels(fraction), TrainingConfig()))
            for fraction in RANDOM_FRACTIONS
        ]

    def compute_suggested_curve(self):
        data = self.sample_labels(INITIAL_FRACTION)
        models = [train_model(data, TrainingConfig())]
        for fraction in FRACTIONS[1:]:
            count = round(fraction * self.unit_count) - round((fraction - ROUND_FRACTION) * self.unit_count)
            queries = suggest_queries(data, models[-1], count, self.by)
            data.labels[queries.row_indices, queries.label_indices] = self.pool.labels[
                queries.row_indices, queries.label_indices
            ]
            models.append(train_model(data, TrainingConfig()))
        return [self.compute_overall(model) for model in models]


def print_curves(name, curves):
    """curves: (seeds, suggested fractions, then random fractions)."""
    gains = curves[:, ROUND_COUNT] - curves[:, len(FRACTIONS) + RANDOM_FRACTIONS.index(0.1)]
    error = f" ± {gains.std(ddof=1) / len(gains) ** 0.5:.3f}" if len(gains) > 1 else ""
    print_row(name, *curves.mean(axis=0), f"{gains.mean():+.3f}{error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sets", nargs="+", default=DATASET_NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--by", choices=["cells", "rows"], default="cells")
    options = parser.parse_args()
    headings = [
        "set",
        f"start, {INITIAL_FRACTION:.0%}",
        *(f"suggested, {100 * fraction:g}%" for fraction in FRACTIONS[1:]),
    ]
    headings += [*(f"random, {100 * fraction:g}%" for fraction in RANDOM_FRACTIONS), "gain at 10%"]
    print_header(*headings)
    results = []
    for name in options.sets:
        data = load_public_dataset(name)
        trials = (Trial(data, seed, options.by) for seed in options.seeds)
        results.append(np.array([trial.compute_suggested_curve() + trial.compute_random_curve() for trial in trials]))
        print_curves(name, results[-1])
    print_curves("mean", np.mean(results, axis=0))


if __name__ == "__main__":
    main()
