import numpy as np

from mlincomplete.methods.thresholding import select_f1_optimal_labels, select_top_k_labels


def test_top_k_breaks_ties_by_label_index():
    scores = np.array([[0.5, 0.9, 0.5, 0.5], [0.1, 0.1, 0.1, 0.1]])
    assert select_top_k_labels(scores, 2).tolist() == [[True, True, False, False]] * 2
    assert select_top_k_labels(scores, np.array([0, 9])).sum(axis=1).tolist() == [0, 4]


def test_f1_optimal_labels_match_hand_calculation():
    # The sum is 1.05, so the expected F1 for k = 1, 2, 3 is 1.2 / 2.05, 2 / 3.05 and 2.1 / 4.05.
    assert select_f1_optimal_labels(np.array([[0.4, 0.05, 0.6]])).tolist() == [[True, False, True]]


def test_empty_set_is_selected_when_its_expected_f1_is_highest():
    scores = np.array([[0.1, 0.01]] * 2)  # the expected F1 of the top label is 0.2 / 1.11
    assert select_f1_optimal_labels(scores).sum(axis=1).tolist() == [1, 1]
    assert select_f1_optimal_labels(scores, np.array([0.17, 0.19])).sum(axis=1).tolist() == [1, 0]
