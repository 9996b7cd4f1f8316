"""The effect on the old labels of an update that contains only new labels, as Markdown.

    python benchmarks/new_labels.py [METHOD]

The model is trained on half of the training rows and every second label, with half of those cells masked. It is then
updated on the other rows and labels. The metric is the overall average on the old labels of the test rows.
"""

import sys
from dataclasses import replace

import numpy as np
from tasks import DATASET_NAMES, load_public_dataset, make_task
from timing import print_header, print_row

import mlincomplete as ml
from mlincomplete.evaluation.metrics import compute_metrics
from mlincomplete.methods.thresholding import select_f1_optimal_labels

OLD = slice(0, None, 2)
NEW = slice(1, None, 2)


def measure_forgetting(data, method, seed):
    training, test = make_task(data, "missing", "0.5", seed)
    first, second = (
        replace(training.take(part), labels=training.labels[part, part], label_names=training.label_names[part])
        for part in (OLD, NEW)
    )
    model = ml.train(first, method, seed=seed)
    scores = model.score(test), ml.update(model, second).score(test)[:, : len(first.label_names)]
    return [
        compute_metrics(test.labels[:, OLD], select_f1_optimal_labels(part), part).metrics["overall"] for part in scores
    ]


def main(method="auto"):
    print_header("set", "before", "after", "change")
    for name in DATASET_NAMES:
        before, after = np.mean(
            [measure_forgetting(load_public_dataset(name), method, seed) for seed in (0, 1)], axis=0
        )
        print_row(name, before, after, f"{after - before:+.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
