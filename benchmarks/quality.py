"""Predictive quality of a method and its peers with incomplete labels, as Markdown.

    python benchmarks/quality.py missing --settings 0.9 --peers forest

A peer is scored at a threshold of 0.5 and, as +f1, with the F1-optimal decision rule. On the `positive` track it
reads unknown as negative. On `infer` it also sees the row's other labels. The peers take hours over all tracks.
"""

import argparse

import numpy as np
from per_label import PEERS, build_peer_inputs, compute_peer_scores
from tasks import SETTINGS, SUITES, expand_suites, load_public_dataset, make_task
from timing import print_header, print_row

import mlincomplete as ml
from mlincomplete.evaluation.metrics import compute_metrics
from mlincomplete.methods.thresholding import select_f1_optimal_labels
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.imputation import score_unknown_cells
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN

METRICS = {
    "missing": ["overall", "average_precision"],
    "positive": ["overall", "average_precision"],
    "rows": ["f1", "accuracy", "hamming_loss"],
    "infer": ["cell_average_precision", "log_loss"],
    "biased": ["overall", "count_error"],  # count_error is |ln(expected positives / true positives)|
}


def iter_predictions(task, seed, args):
    """Yield each learner's name, predicted labels and scores."""
    if args.track == "infer":
        scores = score_unknown_cells(TrainingConfig(args.method, dict(args.option), seed), task.training)
        yield args.method, scores >= 0.5, scores
    else:
        first, *later = map(task.training.take, np.array_split(np.arange(len(task.training)), args.batches))
        model = ml.train(first, args.method, seed=seed, **dict(args.option))
        for batch in later:
            model = ml.update(model, batch, seed=seed)
        prediction = model.predict(task.test, Decision(args.optimize))
        yield args.method, prediction.chosen, prediction.scores
    labels = np.nan_to_num(task.training.Y) if args.track == "positive" else task.training.Y
    peer_scores = {
        peer: compute_peer_scores(peer, *build_peer_inputs(task), labels, seed, args.track == "infer")
        for peer in args.peers
    }
    if len(peer_scores) > 1:
        peer_scores["average"] = np.mean(list(peer_scores.values()), axis=0)
    for peer, scores in peer_scores.items():
        yield peer, scores >= 0.5, scores
        yield f"{peer}+f1", select_f1_optimal_labels(scores), scores


def score_learners(data, setting, seed, args):
    """Return the track's metrics for each learner."""
    task = make_task(data, args.track, setting, seed)
    y_true = task.test.labels
    if args.track == "infer":
        y_true = np.where(task.training.labels == UNKNOWN, y_true, np.int8(UNKNOWN))
    measured = {
        name: compute_metrics(y_true, predicted, scores).metrics
        | {"count_error": abs(np.log(scores[y_true != UNKNOWN].sum() / np.sum(y_true == POSITIVE)))}
        for name, predicted, scores in iter_predictions(task, seed, args)
    }
    return {name: [metrics[metric] for metric in args.metrics] for name, metrics in measured.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("track", choices=SETTINGS)
    parser.add_argument("--settings", nargs="+", help="default: all of the track's; see tasks.py")
    parser.add_argument("--sets", nargs="+", default=["mulan"], help=f"data sets, or suites: {', '.join(SUITES)}")
    parser.add_argument("--metrics", nargs="+", help="default: the track's own")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--option", nargs=2, action="append", default=[], help="of the method, such as: wrapper yatsi")
    parser.add_argument("--optimize", choices=["f1", "hamming"])
    parser.add_argument(
        "--batches", type=int, default=1, help="train on one part of the rows, and update on the others"
    )
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[])
    args = parser.parse_args()
    args.sets = expand_suites(args.sets)
    args.metrics = args.metrics or METRICS[args.track]
    datasets = [load_public_dataset(name) for name in args.sets]
    print_header(args.track, "metric", "learner", "mean", *args.sets)
    for setting in args.settings or SETTINGS[args.track]:
        runs = [[score_learners(data, setting, seed, args) for seed in args.seeds] for data in datasets]
        for metric_index, metric in enumerate(args.metrics):
            for learner in runs[0][0]:
                means = [np.mean([run[learner][metric_index] for run in dataset_runs]) for dataset_runs in runs]
                print_row(setting, metric, learner, np.mean(means), *means)


if __name__ == "__main__":
    main()
