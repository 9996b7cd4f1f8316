import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mlincomplete.methods.chain.learner import BinaryLearner, BinaryTask, ConstantClassifier
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.methods.chain.tri_training import MajorityVote, TriTraining, count_pseudo_labels
from mlincomplete.methods.chain.yatsi import NeighbourSearch, Yatsi


class StubClassifier:
    def __init__(self, scores):
        self.scores = np.array(scores, float)

    def predict_proba(self, table):
        return self.scores


class StubLearner(BinaryLearner):
    """Returns classifiers with `scores` in sequence, repeating the last, and records its tasks."""

    def __init__(self, *scores):
        self.scores = list(scores)
        self.tasks = []

    def fit(self, table, tasks, warm_starts=()):
        self.tasks += tasks
        return [StubClassifier(self.scores.pop(0) if len(self.scores) > 1 else self.scores[0]) for _ in tasks]

    def load_classifier(self, arrays):
        raise NotImplementedError


def make_one_column_table(*values):
    rows = np.array(values, np.float32)[:, None]
    return FeatureTable(rows, rows)


@pytest.mark.parametrize(
    ("error", "previous_error", "previous_count", "agreed_count", "expected"),
    [
        (0.0, 0.5, 0, 100, 100),
        (0.1, 0.5, 0, 100, 4),  # previous_count starts at 1; 4 is the largest count with 0.1 × count < 0.5 × 1
        (0.1, 0.5, 0, 1, 0),
        (0.1, 0.2, 30, 50, 50),
        (0.1, 0.2, 30, 80, 59),
        (0.19, 0.2, 10, 80, 0),
        (0.2, 0.2, 30, 80, 0),
    ],
)
def test_pseudo_label_count(error, previous_error, previous_count, agreed_count, expected):
    assert count_pseudo_labels(error, previous_error, previous_count, agreed_count) == expected


def test_two_members_pseudo_label_agreed_rows_for_the_third():
    base = StubLearner([0, 1, 1, 0, 0, 1], [0, 1, 1, 0, 1, 1], [0, 1, 1, 1, 1, 1])
    task = BinaryTask(np.array([0, 1, -1, -1, -1, -1]), np.array([1, 1, 1, 1, 1, 0.0]))
    TriTraining(base).fit(make_one_column_table(*range(6)), [task])
    assert all(sample.has_both_classes and sample.weights.sum() == 2 for sample in base.tasks[:3])
    assert [pseudo_labelled_task.targets.tolist() for pseudo_labelled_task in base.tasks[3:]] == [
        [0, 1, 1, -1, 1, -1],  # for the first member
        [0, 1, 1, 0, -1, -1],  # for the third; the second's peers agree on one row, which is too few
        [0, 1, 1, 1, 1, -1],  # for the second, a round later
    ]


def test_majority_vote_returns_median():
    assert MajorityVote([ConstantClassifier(0.6), ConstantClassifier(0.0), ConstantClassifier(0.55)]).predict_proba(
        make_one_column_table(0)
    ).tolist() == [0.55]


def test_yatsi_gives_pseudo_labelled_and_labelled_rows_equal_total_weight():
    table = make_one_column_table(0, 10, 1, 2, 3.5, 9)
    task = BinaryTask(np.array([1, 0, -1, -1, -1, -1]), np.ones(6))
    classifier = Yatsi(StubLearner([0, 1, 0, 1, 0, 1]), 2).fit(table, [task])[0]
    assert classifier.votes.tolist() == [1, -1, -0.5, 0.5, -0.5, 0.5]
    assert classifier.predict_proba(table) == pytest.approx([0.5, 0.5, 1, 0, 0.5, 0])  # no row votes for itself
    query_table = make_one_column_table(0.2)
    assert classifier.predict_proba(
        FeatureTable(query_table.values, query_table.scaled, reference_rows=table.scaled)
    ) == pytest.approx([1 / 1.5])


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
def test_cached_neighbours_match_full_search(matrix_type):
    rng = np.random.default_rng(0)
    neighbour_search = NeighbourSearch(3)
    rows = np.hstack([rng.random((100, 4)), rng.random((100, 3)) < 0.1]).astype(np.float32)
    training_table = FeatureTable(matrix_type(rows[:70, :4]), matrix_type(rows[:70, :4]))
    query_table = FeatureTable(
        matrix_type(rows[70:, :4]), matrix_type(rows[70:, :4]), reference_rows=matrix_type(rows[:70])
    )
    for width in range(4, 8):
        distances = cdist(rows[:, :width], rows[:70, :width])
        np.fill_diagonal(distances, np.inf)
        assert (
            np.vstack([training_table.get_cached(neighbour_search), query_table.get_cached(neighbour_search)])
            == distances.argsort(axis=1)[:, :3]
        ).all()
        if width < 7:
            training_table = training_table.append_column(rows[:70, width])
            query_table = query_table.append_column(rows[70:, width])
