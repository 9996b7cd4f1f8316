"""Coverage and width of the audit's 95% intervals, beside a simple random sample's, as Markdown.

    python benchmarks/audit_coverage.py [--count 200] [--trials 100] [--seed 0] [--sets small]

Each data set is masked as in stated_accuracy.py and imputed once, and then audited `trials` times against the masked
truth. The simple random sample has the same size and Wilson intervals.
"""

import argparse

import numpy as np
from scipy.stats import binomtest
from stated_accuracy import MASKS, mask_dataset
from tasks import expand_suites, load_public_dataset
from timing import print_header, print_row

from mlincomplete.active_learning.audit_design import (
    Answers,
    draw_sample,
    estimate_label_metrics,
    estimate_overall_metrics,
)
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.imputation import impute_labels
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN

METRICS = "precision", "recall"


def select_trials(y_true, is_predicted):
    """Return, for precision and for recall, the outcomes whose mean it is."""
    return y_true[is_predicted], is_predicted[y_true]


def check_coverage(summary, y_true, is_predicted):
    """Return whether each metric's interval covers the truth, or NaN if the metric is undefined."""
    return [
        low <= round(outcomes.mean(), 4) <= high if len(outcomes) else np.nan
        for name, outcomes in zip(METRICS, select_trials(y_true, is_predicted))
        for low, high in [summary["intervals"][name] or (0, 1)]
    ]


def compute_wilson_width(outcomes):
    if not len(outcomes):
        return 1.0
    interval = binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(method="wilson")
    return interval.high - interval.low


def simulate_audit(scores, is_predicted, label_indices, y_true, count, rng):
    """Return (overall coverage, a random label's coverage, width, the simple sample's width) for each metric."""
    indices, strata, stratum_sizes = draw_sample(scores, is_predicted, label_indices, count, rng)
    answers = Answers(y_true[indices], is_predicted[indices], label_indices[indices], strata, stratum_sizes)
    overall = estimate_overall_metrics(answers, np.bincount(is_predicted, minlength=2))
    label = rng.choice(np.unique(label_indices))
    is_in_label = label_indices == label
    per_label = estimate_label_metrics(answers, label, np.bincount(is_predicted[is_in_label], minlength=2))
    simple = rng.choice(len(scores), count, replace=False)
    return [
        *check_coverage(overall, y_true, is_predicted),
        *check_coverage(per_label, y_true[is_in_label], is_predicted[is_in_label]),
        *(np.ptp(overall["intervals"][name]) for name in METRICS),
        *map(compute_wilson_width, select_trials(y_true[simple], is_predicted[simple])),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=["small"])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    datasets = [load_public_dataset(name) for name in expand_suites(args.sets)]
    quantities = "coverage", "per-label coverage", "width", "simple width"
    print_header("mask", *(f"{quantity}, {name}" for quantity in quantities for name in METRICS))
    rng = np.random.default_rng(args.seed)
    for mask in MASKS:
        results = []
        for data, y_true in (mask_dataset(data, mask, args.seed) for data in datasets):
            imputation = impute_labels(data, TrainingConfig())
            cells = np.nonzero(data.labels == UNKNOWN)
            population = imputation.scores[cells].astype(float), imputation.labels[cells] == POSITIVE, cells[1], y_true
            results += [simulate_audit(*population, args.count, rng) for _ in range(args.trials)]
        print_row(mask, *np.nanmean(results, axis=0))


if __name__ == "__main__":
    main()
