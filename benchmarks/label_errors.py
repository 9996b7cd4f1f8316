"""Precision at N of `find-errors` beside cleanlab, as Markdown. It needs `pip install cleanlab`.

    python benchmarks/label_errors.py [--seed 0] [--sets small]

The data is fully labelled, as cleanlab requires. A tenth of the positives are flipped, and as many negatives; N is
their total. cleanlab scores each cell by self-confidence, from 5-fold probabilities of a logistic regression plus a
random forest, and `issues` ranks the cells that its multi-label filter flags first.
"""

import argparse

import numpy as np
from cleanlab.multilabel_classification.filter import find_multilabel_issues_per_class
from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from tasks import expand_suites, load_public_dataset
from timing import print_header, print_row

import mlincomplete as ml
from mlincomplete.numerics.arrays import is_sparse

FLIP_RATE = 0.1


def flip_labels(labels, rng):
    """Return the noisy labels and the flipped cells."""
    is_flipped = np.zeros(labels.shape, bool)
    for value in (1, 0):
        is_flipped.flat[rng.choice(np.flatnonzero(labels == value), int(FLIP_RATE * labels.sum()), False)] = True
    return np.where(is_flipped, 1 - labels, labels), is_flipped


def predict_out_of_fold(features, labels, seed):
    features = (MaxAbsScaler() if is_sparse(features) else StandardScaler()).fit_transform(features)
    probabilities = np.zeros(labels.shape)
    for training, test in KFold(5, shuffle=True, random_state=seed).split(labels):
        forest = RandomForestClassifier(min_samples_leaf=2, random_state=seed).fit(features[training], labels[training])
        for label, forest_scores in enumerate(forest.predict_proba(features[test])):
            if forest_scores.shape[1] == 2:
                linear = LogisticRegression(max_iter=500).fit(features[training], labels[training, label])
                probabilities[test, label] = (forest_scores[:, 1] + linear.predict_proba(features[test])[:, 1]) / 2
    return probabilities


def rank_with_cleanlab(labels, probabilities):
    """Return two orders of the flat cell indices: by quality score, and with the flagged cells first."""
    label_lists = [np.flatnonzero(row).tolist() for row in labels]
    quality = get_label_quality_scores_per_class(label_lists, probabilities)
    is_flagged = find_multilabel_issues_per_class(label_lists, probabilities, n_jobs=1)
    return np.argsort(quality, axis=None), np.argsort(quality - is_flagged, axis=None)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=["small"])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print_header("data set", "mlinc", "cleanlab scores", "cleanlab issues", "estimated / flipped")
    results = []
    for name in expand_suites(args.sets):
        data = load_public_dataset(name)
        labels, is_flipped = flip_labels(data.labels, np.random.default_rng(args.seed))
        count = int(is_flipped.sum())
        suspects = ml.find_errors(data.with_labels(labels), count, seed=args.seed)
        found = [is_flipped[cell["row"] - 1, data.label_names.index(cell["label"])] for cell in suspects.cells]
        orders = rank_with_cleanlab(labels, predict_out_of_fold(data.features, labels, args.seed))
        peers = [is_flipped.flat[order[:count]].mean() for order in orders]
        results.append((np.mean(found), *peers, suspects.summary["expected_errors"] / count))
        print_row(name, *results[-1])
    print_row("mean", *np.mean(results, axis=0))


if __name__ == "__main__":
    main()
