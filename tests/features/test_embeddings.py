"""These tests download the real encoder, and need the extra `embeddings`."""

import json
import re
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from text_data import build_dataset, make_text_dataset

import mlincomplete as ml
from mlincomplete.features import embeddings
from mlincomplete.features.embeddings import SentenceEncoder
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.training import score_without_labels, train_model

ENCODER_NAME = "sentence-transformers/all-MiniLM-L6-v2"
CONFIG = TrainingConfig(embeddings=ENCODER_NAME)
DATA = make_text_dataset(120)
requires_encoder = pytest.mark.skipif(find_spec("sentence_transformers") is None, reason="needs the extra embeddings")


@pytest.fixture
def network():
    return embeddings._load_network(SentenceEncoder.resolve_name(ENCODER_NAME))


@pytest.fixture
def encoded_texts(network, monkeypatch):
    """The texts that reach the encoder during the test."""
    encoded = []
    encode_texts = network.encode
    monkeypatch.setattr(
        network, "encode", lambda texts, **options: encoded.extend(texts) or encode_texts(texts, **options)
    )
    return encoded


@pytest.fixture
def encoder_directory(network, tmp_path):
    network.save(str(tmp_path / "encoder"), create_model_card=False)
    return tmp_path / "encoder"


@requires_encoder
def test_model_records_the_revision_and_loads_without_the_encoder(tmp_path, monkeypatch):
    model = train_model(DATA, CONFIG)
    model.save(tmp_path / "model.npz")
    with monkeypatch.context() as patch:
        patch.delattr(embeddings, "_load_network")
        loaded = ml.load(tmp_path / "model.npz")
    summary = loaded.describe()["texts"]["text"]
    assert summary["encoder"] == ENCODER_NAME and re.fullmatch("[0-9a-f]{40}", summary["revision"])
    embeddings._networks.clear()
    np.testing.assert_array_equal(loaded.score(DATA), model.score(DATA))


@requires_encoder
def test_label_without_a_known_cell_is_ranked_by_its_name():
    areas = []
    for label in range(3):
        partial = DATA.with_labels(np.where(np.arange(3) == label, -1, DATA.labels).astype(np.int8))
        areas.append(roc_auc_score(DATA.labels[:, label], train_model(partial, CONFIG).score(DATA)[:, label]))
    assert np.mean(areas) > 0.8  # tf-idf alone gives about 0.55, since no text contains a label's name


@requires_encoder
def test_scores_before_any_label_is_known():
    _, scores = score_without_labels(DATA.with_labels(np.full_like(DATA.labels, -1)), CONFIG)
    assert roc_auc_score(DATA.labels, scores) > 0.8


@requires_encoder
def test_each_text_is_encoded_once(encoded_texts):
    texts = [f"message number {row % 20}" for row in range(39)]
    data = replace(build_dataset(DATA.labels[:40], text=[*texts, None]), label_names=("red", "green", "blue"))
    data.texts["text"][:5] = "another message"
    train_model(data, CONFIG).score(data)
    assert sorted(encoded_texts) == sorted({*texts, "another message", *data.label_names})


@requires_encoder
def test_folds_of_cross_val_predict_share_the_embeddings(encoded_texts):
    texts = [f"the {first} and the {second}" for first in "abcdef" for second in "ghijkl"]
    pipeline = make_pipeline(ml.Classifier("mlknn", embeddings=ENCODER_NAME))
    ml.cross_val_predict(pipeline, pd.DataFrame({"text": texts}), DATA.Y[: len(texts)], cv=3, jobs=2)
    assert [encoded_texts.count(text) for text in texts] == [1] * len(texts)


@requires_encoder
def test_changed_encoder_directory_is_refused(encoder_directory):
    model = train_model(DATA, TrainingConfig(embeddings=str(encoder_directory)))
    (encoder_directory / "model.safetensors").write_bytes(b"")
    embeddings._networks.clear()
    with pytest.raises(ml.DataError, match="has changed since training"):
        model.score(DATA)


@requires_encoder
def test_code_of_an_encoder_is_not_run(encoder_directory, tmp_path):
    (encoder_directory / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()\nclass Layer: ...\n")
    modules = json.loads((encoder_directory / "modules.json").read_text())
    modules[-1]["type"] = "custom.Layer"
    (encoder_directory / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(ml.DataError, match="cannot load the sentence encoder"):
        train_model(DATA, TrainingConfig(embeddings=str(encoder_directory)))
    assert not (tmp_path / "marker").exists()


def test_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setattr(embeddings, "find_spec", lambda name: None)
    with pytest.raises(ml.UsageError, match=r"mlincomplete\[embeddings\]"):
        train_model(DATA, TrainingConfig(embeddings="another/encoder"))


def test_embeddings_need_a_text_column():
    with pytest.raises(ml.DataError, match="has no text column"):
        train_model(build_dataset(DATA.labels, size=np.linspace(0, 1, len(DATA))), CONFIG)
