"""Test whether tri-training over C4.5 fails to gain from unlabelled rows because its error estimates are optimistic.

    python benchmarks/tri_training_errors.py --seeds 5

Each label is learnt independently on the `rows` track. Every variant starts from the same three bootstrap samples.
"""

import argparse
from unittest.mock import patch

import numpy as np
from tasks import load_public_dataset, make_task
from timing import print_header, print_row

from mlincomplete.methods.chain import tri_training
from mlincomplete.methods.chain.c45.learner import C45
from mlincomplete.methods.chain.learner import BinaryTask, is_positive
from mlincomplete.methods.chain.table import FeatureTable

SET_NAMES = ["emotions", "scene", "yeast"]


class BaggingState(tri_training.TriTrainingState):
    """Never pseudo-labels."""

    def build_pseudo_labelled_task(self, member_index):
        return None


class OutOfBagState(tri_training.TriTrainingState):
    """Estimates a pair's error on the rows in neither bootstrap sample. Refits keep the samples."""

    def __init__(self, task):
        super().__init__(task)
        self.sample_weights = {}

    def draw_bootstrap_sample(self, member_index):
        sample = super().draw_bootstrap_sample(member_index)
        self.sample_weights[member_index] = sample.weights
        return sample

    def estimate_error(self, member_index, agreed_rows):
        first_weights, second_weights = (self.sample_weights[(member_index - offset) % 3] for offset in (1, 2))
        rows = agreed_rows[(first_weights + second_weights)[agreed_rows] == 0]
        return super().estimate_error(member_index, rows) if len(rows) else 0.5

    def build_pseudo_labelled_task(self, member_index):
        task = super().build_pseudo_labelled_task(member_index)
        return task and BinaryTask(task.targets, self.sample_weights[member_index] + self.task.unlabelled_weights)


class ZeroErrorState(tri_training.TriTrainingState):
    """The most optimistic estimate, which accepts every agreed row in one round."""

    def estimate_error(self, member_index, agreed_rows):
        return 0.0


VARIANTS = {
    "no unlabelled rows": BaggingState,
    "error on the training rows": tri_training.TriTrainingState,
    "out-of-bag error": OutOfBagState,
    "zero error": ZeroErrorState,
}


def measure_variant(state_class, split, seed):
    """Return the F1 of the mean precision and recall, the Hamming loss, and the mean pseudo-labels per tree."""
    states = []

    def create_state(task):
        states.append(state_class(task))
        return states[-1]

    training, test = split
    weights = np.ones(len(training))
    tasks = [BinaryTask(targets, weights, (seed, label)) for label, targets in enumerate(training.labels.T.copy())]
    with patch.object(tri_training, "TriTrainingState", create_state):
        classifiers = tri_training.TriTraining(C45()).fit(FeatureTable(training.features.astype(np.float32)), tasks)
    test_table = FeatureTable(test.features.astype(np.float32))
    predictions = np.column_stack([is_positive(classifier.predict_proba(test_table)) for classifier in classifiers])
    hit_counts = (predictions * test.labels).sum(axis=1)
    precision, recall = ((hit_counts / np.maximum(cells.sum(axis=1), 1)).mean() for cells in (predictions, test.labels))
    pseudo_label_count = np.mean([state.pseudo_label_counts for state in states])
    return 2 * precision * recall / (precision + recall), (predictions != test.labels).mean(), pseudo_label_count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    splits = [
        (make_task(data, "rows", "0.2", seed), seed) for data in map(load_public_dataset, SET_NAMES) for seed in seeds
    ]
    print_header("variant", "F1", "gain ± standard error", "Hamming loss", "pseudo-labels per tree")
    baseline_scores = None
    for name, state_class in VARIANTS.items():
        scores, losses, counts = np.transpose([measure_variant(state_class, *split) for split in splits])
        baseline_scores = scores if baseline_scores is None else baseline_scores
        gains = scores - baseline_scores
        gain = f"{gains.mean():+.3f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.3f}"
        print_row(name, f"{scores.mean():.3f}", gain, f"{losses.mean():.3f}", f"{counts.mean():.0f}")


if __name__ == "__main__":
    main()
