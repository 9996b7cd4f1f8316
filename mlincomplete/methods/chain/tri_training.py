"""Zhou and Li's tri-training: where two classifiers agree on an unlabelled row, they pseudo-label it for the third."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlincomplete.methods.chain.learner import BinaryClassifier, BinaryLearner, BinaryTask, is_positive
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.numerics.arrays import Array

MEMBER_INDICES = range(3)


@dataclass(frozen=True, eq=False)
class MajorityVote:
    members: Sequence[BinaryClassifier]

    def predict_proba(self, table: FeatureTable) -> Array:
        """Return the median probability, which exceeds the threshold exactly when the majority do."""
        return np.sort([member.predict_proba(table) for member in self.members], axis=0)[1]

    def to_arrays(self) -> dict[str, Array]:
        return {
            f"{key}_{index}": array
            for index in MEMBER_INDICES
            for key, array in self.members[index].to_arrays().items()
        }


def count_pseudo_labels(error: float, previous_error: float, previous_count: int, agreed_count: int) -> int:
    """Return how many of `agreed_count` rows to pseudo-label: 0, or more than before with fewer expected errors."""
    if not error < previous_error:
        return 0
    break_even = error / (previous_error - error)
    previous_count = previous_count or math.floor(break_even + 1)
    if previous_count >= agreed_count:
        return 0
    if error * agreed_count < previous_error * previous_count:
        return agreed_count
    return math.ceil(previous_error * previous_count / error - 1) if previous_count > break_even else 0


class TriTrainingState:
    """The three classifiers of one task, with their votes and their error estimates from the previous round."""

    def __init__(self, task: BinaryTask) -> None:
        self.task = task
        self.rng = np.random.default_rng(task.seed)
        self.labelled_rows = np.flatnonzero(task.labelled_weights)
        self.unlabelled_rows = np.flatnonzero(task.unlabelled_weights)
        self.members: dict[int, BinaryClassifier] = {}
        self.votes = np.zeros((3, len(task.targets)), bool)
        self.errors = [0.5] * 3
        self.pseudo_label_counts = [0] * 3

    def draw_bootstrap_sample(self, member_index: int) -> BinaryTask:
        task = self.task
        while True:
            draw_counts = np.bincount(
                self.rng.choice(self.labelled_rows, len(self.labelled_rows)), minlength=len(task.targets)
            )
            sample = BinaryTask(task.targets, task.weights * draw_counts, (*task.seed, member_index))
            if sample.has_both_classes:
                return sample

    def estimate_error(self, member_index: int, agreed_rows: Array) -> float:
        """Return the error rate of the other two members on `agreed_rows`, the labelled rows where they agree."""
        is_wrong = self.votes[member_index - 1, agreed_rows] != self.task.targets[agreed_rows]
        return float(np.average(is_wrong, weights=self.task.weights[agreed_rows]))

    def build_pseudo_labelled_task(self, member_index: int) -> BinaryTask | None:
        """Return the labelled rows plus those that the other two members pseudo-label, or None to skip refitting."""
        task = self.task
        votes = self.votes[member_index - 1]
        is_agreed = votes == self.votes[member_index - 2]
        agreed_labelled_rows = self.labelled_rows[is_agreed[self.labelled_rows]]
        agreed_unlabelled_rows = self.unlabelled_rows[is_agreed[self.unlabelled_rows]]
        if not len(agreed_labelled_rows):
            return None
        error = self.estimate_error(member_index, agreed_labelled_rows)
        pseudo_label_count = count_pseudo_labels(
            error, self.errors[member_index], self.pseudo_label_counts[member_index], len(agreed_unlabelled_rows)
        )
        if not pseudo_label_count:
            return None
        self.errors[member_index] = error
        self.pseudo_label_counts[member_index] = pseudo_label_count
        pseudo_labelled_rows = self.rng.choice(agreed_unlabelled_rows, pseudo_label_count, replace=False)
        targets = task.targets.copy()
        targets[pseudo_labelled_rows] = votes[pseudo_labelled_rows]
        return BinaryTask(targets, task.weights, (*task.seed, member_index))


class TriTraining(BinaryLearner):
    def __init__(self, base: BinaryLearner) -> None:
        self.base = base
        self.task_batch_size = min(base.task_batch_size, 5)

    def prepare_cache(self, table: FeatureTable) -> None:
        self.base.prepare_cache(table)

    def fit(
        self, table: FeatureTable, tasks: Sequence[BinaryTask], warm_starts: Sequence[BinaryClassifier] = ()
    ) -> list[MajorityVote]:
        states = [TriTrainingState(task) for task in tasks]
        state_members = [(state, member_index) for state in states for member_index in MEMBER_INDICES]
        pending = [
            (state, member_index, state.draw_bootstrap_sample(member_index)) for state, member_index in state_members
        ]
        while pending:
            warm_starts = [state.members[member_index] for state, member_index, _ in pending if state.members]
            classifiers = self.base.fit(table, [task for *_, task in pending], warm_starts)
            for (state, member_index, _), classifier in zip(pending, classifiers):
                state.members[member_index] = classifier
                if len(state.unlabelled_rows):
                    state.votes[member_index] = is_positive(classifier.predict_proba(table))
            pending = [
                (state, member_index, task)
                for state, member_index in state_members
                if (task := state.build_pseudo_labelled_task(member_index))
            ]
        return [MajorityVote([state.members[member_index] for member_index in MEMBER_INDICES]) for state in states]

    def load_classifier(self, arrays: Mapping[str, Array]) -> MajorityVote:
        member_arrays = [
            {key[:-2]: array for key, array in arrays.items() if key.endswith(f"_{index}")} for index in MEMBER_INDICES
        ]
        return MajorityVote([self.base.load_classifier(part) for part in member_arrays])
