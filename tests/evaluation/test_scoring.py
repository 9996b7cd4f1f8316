import json
from dataclasses import replace

import numpy as np
import pytest

from mlincomplete.dataset.dataset import Column
from mlincomplete.dataset.from_arrays import dataset_from_arrays
from mlincomplete.dataset.observation_masks import apply_observation_mask
from mlincomplete.evaluation.metrics import compute_metrics
from mlincomplete.evaluation.scoring import cross_validate, evaluate_model, evaluate_predictions, evaluate_saved
from mlincomplete.evaluation.serialization import read_pairs, serialise_evaluation
from mlincomplete.formats.predictions.reading import SavedPredictions
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.model.training import train_model
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import log

CONFIG = TrainingConfig("mlknn")


def make_scored_dataset(row_count):
    """Return a data set, and the probabilities from which its labels were drawn."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(row_count, 4))
    scores = 1 / (1 + np.exp(1 - 2.5 * features))
    return dataset_from_arrays(features, rng.random(scores.shape) < scores), scores


DATA, SCORES = make_scored_dataset(100)
EXPECTED = evaluate_predictions(DATA, DATA.label_names, SCORES >= 0.5, SCORES).metrics
BY_SCORE = np.argsort(SCORES[:, 1])


@pytest.fixture
def warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(log, "warning", lambda message, *arguments: messages.append(message % arguments))
    return messages


def save_predictions(rows=slice(None), imputed=None, **columns):
    extra_columns = {name: [str(value) for value in np.array(values)[rows]] for name, values in columns.items()}
    return SavedPredictions(DATA.label_names, None, SCORES[rows], extra_columns=extra_columns, imputed=imputed)


@pytest.mark.parametrize(
    "columns",
    [{"row": range(1, 101)}, {"x2": DATA.features[:, 2]}, {"x2": [f"{value:.14g}" for value in DATA.features[:, 2]]}],
)
def test_reordered_predictions_are_matched(columns):
    assert evaluate_saved(save_predictions(BY_SCORE, **columns), DATA).metrics == EXPECTED


def test_reordered_predictions_are_matched_by_text_and_by_features():
    names = np.array([f"S{index}" for index in range(100)], object)
    named = replace(DATA, columns=(Column("name", "string"),), features=np.zeros((100, 1)), texts={"name": names})
    assert evaluate_saved(save_predictions(BY_SCORE, name=names), named).metrics == EXPECTED
    assert evaluate_saved(replace(save_predictions(BY_SCORE), dataset=DATA.take(BY_SCORE)), DATA).metrics == EXPECTED


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_predictions_without_a_key_are_refused(seed):
    rows = np.random.default_rng(seed).permutation(len(DATA))
    with pytest.raises(DataError, match="seem to be shuffled"):
        evaluate_saved(save_predictions(rows), DATA)
    assert evaluate_saved(save_predictions(rows, row=range(1, 101)), DATA).metrics == EXPECTED


def test_weak_predictions_without_a_key_are_scored():
    noise = np.random.default_rng(1).random(SCORES.shape)
    for scores in (noise, 0.3 + noise / 10, np.full_like(noise, 0.3), 1 - SCORES, (SCORES + 2 * noise) / 3):
        expected = evaluate_predictions(DATA, DATA.label_names, scores >= 0.5, scores).metrics
        assert evaluate_saved(SavedPredictions(DATA.label_names, None, scores), DATA).metrics == expected


def test_reordered_predictions_that_cannot_be_matched_are_refused():
    with pytest.raises(DataError, match="sorted by a score"):
        evaluate_saved(save_predictions(BY_SCORE), DATA)
    with pytest.raises(DataError, match="sorted by a score"):
        evaluate_saved(SavedPredictions(DATA.label_names, None, SCORES[BY_SCORE].round(1)), DATA)
    with pytest.raises(DataError, match="sorted by a score or label"):
        evaluate_saved(save_predictions(np.argsort(SCORES[:, 1] >= 0.5, kind="stable")), DATA)
    binary = replace(DATA, features=(DATA.features > 0).astype(float))
    with pytest.raises(DataError, match="reordered"):
        evaluate_saved(save_predictions(BY_SCORE, x0=binary.features[:, 0]), binary)
    with pytest.raises(DataError, match="row 1 of the predictions has other features"):
        evaluate_saved(save_predictions(x0=DATA.features[:, 1]), DATA)


@pytest.mark.parametrize(
    "decision, expected",
    [
        (Decision(), SCORES >= 0.5),
        (Decision(threshold=0.2), SCORES >= 0.2),
        (Decision(top_k=1), SCORES.max(axis=1, keepdims=True) == SCORES),
    ],
)
def test_decision_applies_to_scores_alone(decision, expected):
    np.testing.assert_array_equal(evaluate_saved(save_predictions(), DATA, decision).predicted, expected)


def test_correct_predictions_of_a_sorted_file_are_accepted():
    data = DATA.take(np.argsort(DATA.labels[:, 0]))
    assert evaluate_saved(SavedPredictions(data.label_names, data.labels > 0), data).metrics["f1"] == 1


def test_decision_is_rejected_for_saved_labels():
    with pytest.raises(UsageError, match="labels already"):
        evaluate_saved(SavedPredictions(DATA.label_names, SCORES > 0.5), DATA, Decision(top_k=1))


def test_infer_output_is_scored_on_imputed_cells_only(warnings):
    is_imputed = np.random.default_rng(0).random(SCORES.shape) < 0.5
    saved = replace(save_predictions(imputed=is_imputed), scores=np.where(is_imputed, SCORES, DATA.labels))
    np.testing.assert_array_equal(evaluate_saved(saved, DATA).y_true, np.where(is_imputed, DATA.labels, -1))
    assert "Only imputed cells" in warnings[0]
    for predictions in (saved, replace(saved, imputed=None)):
        with pytest.raises(DataError, match="its own input"):
            evaluate_saved(predictions, DATA.with_labels(np.where(is_imputed, -1, DATA.labels)))


def test_imputed_cells_are_not_ground_truth():
    imputed = replace(DATA, labels=np.full_like(DATA.labels, -1), imputed_labels=DATA.labels)
    with pytest.raises(DataError, match="trust_imputed"):
        cross_validate(imputed, CONFIG)
    assert evaluate_saved(save_predictions(), imputed.trust_imputed()).metrics == EXPECTED


@pytest.mark.parametrize(
    "mask, expected", [("0.7/0.15", "higher"), ("0.15/0.6", "lower"), ("0.4/0.4", None), ("blocks", None)]
)
def test_biased_sample_is_reported(warnings, mask, expected):
    data, scores = make_scored_dataset(1000)
    data = data.with_labels(apply_observation_mask(data.labels, mask, np.random.default_rng(1)))
    evaluate_saved(SavedPredictions(data.label_names, None, scores), data)
    cross_validate(data, CONFIG, fold_count=3)
    assert [f"are {expected} than" in message for message in warnings] == [True, True] * bool(expected)


def test_overlap_is_reported_when_nominal_values_are_reordered(warnings):
    features = np.column_stack([np.arange(100) % 3, DATA.features[:, 1:]])
    data = replace(DATA, columns=(Column("x0", "nominal", ("a", "b", "c")), *DATA.columns[1:]), features=features)
    reordered = replace(
        data,
        columns=(Column("x0", "nominal", ("c", "a", "b")), *DATA.columns[1:]),
        features=np.column_stack([(features[:, 0] + 1) % 3, features[:, 1:]]),
    )
    evaluate_model(train_model(data, CONFIG), reordered)
    assert "100% of the labelled rows" in warnings[-1]


def test_duplicates_do_not_inflate_cross_validation():
    noise = DATA.with_labels(np.random.default_rng(1).integers(0, 2, DATA.labels.shape, np.int8))
    config = TrainingConfig("mlknn", {"neighbours": 3})
    assert cross_validate(noise.take(np.arange(400) % 100), config, fold_count=4).metrics["macro_auc"] < 0.62


def test_results_on_other_folds_are_not_paired(tmp_path):
    document = json.loads(serialise_evaluation(cross_validate(DATA, CONFIG, fold_count=3), False))
    (tmp_path / "new.json").write_text(json.dumps(document))
    del document["pairing"]["split"]["assignment"]
    (tmp_path / "old.json").write_text(json.dumps(document))
    assert len(read_pairs(str(tmp_path / "old.json"), str(tmp_path / "old.json"), None).first) == 3
    with pytest.raises(DataError, match="folds differ"):
        read_pairs(str(tmp_path / "old.json"), str(tmp_path / "new.json"), None)


@pytest.mark.parametrize("heavy, light", [(1e300, 1e-300), (1.7e308, 1), (1e-300, 5e-324)])
def test_extreme_weights_score_the_heavy_rows(heavy, light):
    data = replace(DATA, weights=np.where(np.arange(100) < 30, heavy, light))
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        document = serialise_evaluation(evaluate_predictions(data, data.label_names, SCORES >= 0.5, SCORES), True)
    expected = compute_metrics(DATA.labels[:30], SCORES[:30] >= 0.5, SCORES[:30]).metrics
    assert json.loads(document)["metrics"] == pytest.approx(expected)
    assert None not in cross_validate(data, CONFIG, fold_count=3).metrics.values()
