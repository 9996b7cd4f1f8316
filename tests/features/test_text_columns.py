from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from text_data import build_dataset, make_text_dataset, make_texts

import mlincomplete as ml
from mlincomplete.dataset.dataset import Column
from mlincomplete.dataset.identifiers import find_display_columns, find_unlearnable_columns
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.training import train_folds, train_model

TEST_DATA = make_text_dataset(150, seed=9)


def compute_auc(model, data=TEST_DATA):
    return roc_auc_score(data.labels, model.score(data))


@pytest.mark.parametrize(
    "method, options", [("auto", {}), ("mlp", {"epochs": 30}), ("maxent", {}), ("mlknn", {}), ("chain", {})]
)
def test_method_learns_from_text_alone(method, options, tmp_path):
    model = ml.train(make_text_dataset(300), method, **options)
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(ml.load(tmp_path / "model.npz").score(TEST_DATA), model.score(TEST_DATA))
    assert compute_auc(model) > 0.85
    assert len(model.encoding.describe_inputs()) == model.encoding.input_count


def test_language_without_spaces():
    topics = {"billing": ["发票", "退款"], "delivery": ["包裹", "快递"], "login": ["密码", "登录"]}
    options = {"topics": topics, "fillers": list("我的请你了吗今天还是谢"), "separator": ""}
    assert compute_auc(ml.train(make_text_dataset(200, **options)), make_text_dataset(100, 1, **options)) > 0.97


def test_misspelt_and_upper_case_text():
    texts = [" ".join(word[:-1] for word in text.upper().split()) for text in TEST_DATA.texts["text"]]
    assert compute_auc(ml.train(make_text_dataset(300)), build_dataset(TEST_DATA.labels, text=texts)) > 0.95


@pytest.mark.parametrize("method", ["auto", "mlp"])
def test_no_block_outweighs_another(method):
    def make_data(seed):
        rng = np.random.default_rng(seed)
        titles, labels = make_texts(300, seed)
        bodies = [" ".join(make_texts(8, rng.integers(1 << 30))[0]) for _ in titles]
        price = rng.normal(5000, 20, len(titles))
        return build_dataset(np.column_stack([labels, price > 5005]), "abcd", title=titles, body=bodies, price=price)

    test_data = make_data(1)
    assert roc_auc_score(test_data.labels, ml.train(make_data(0), method).score(test_data), average=None).min() > 0.9


def test_model_stores_no_rare_token(tmp_path):
    texts, labels = make_texts(100)
    texts[:4] = [text + " Zbygniew Qwortz 90417733" for text in texts[:4]]
    ml.train(build_dataset(labels, text=texts)).save(tmp_path / "model.npz")
    content = (tmp_path / "model.npz").read_bytes().lower()
    assert b" invoice " in content
    assert not [token for token in (b"zbyg", b"qwor", b"90417733") if token in content]


def test_unlabelled_rows_inform_the_vocabulary():
    texts, labels = make_texts(60)
    labels[20:] = -1
    texts[20:] = [text + " unicorn" for text in texts[20:]]
    assert " unicorn " in ml.train(build_dataset(labels, text=texts)).encoding.texts[0].tfidf.terms


@pytest.mark.parametrize(
    "name, make_cell, is_excluded",
    [
        ("link", lambda row: f"https://example.org/news/story-{row}", True),
        ("digest", lambda row: f"{(row + 1) * 0x9E3779B97F4A7C15:032x}", True),
        ("contact", lambda row: f"{'abcdefghij'[row % 10]}{'klmnopqrst'[row // 10]}@example.org", True),
        ("file", lambda row: f"IMG_{row}.jpg", True),
        ("reference", lambda row: f"Order {row}", True),
        ("name", lambda row: f"{'Abcdefghij'[row % 10]}an {'Klmnopqrst'[row // 10]}son", True),
        ("blank", lambda row: None, True),
        ("postcode", lambda row: f"N{row % 12}", False),
        ("note", lambda row: f"see https://example.org/{row} for {('the bill', 'my parcel')[row % 2]}", False),
    ],
)
def test_string_column_roles(name, make_cell, is_excluded, caplog):
    texts, labels = make_texts(100)
    data = build_dataset(labels, text=texts, **{name: [make_cell(row) for row in range(100)]})
    assert find_unlearnable_columns(data) == [name] * is_excluded
    assert find_display_columns(data) == ["text", name]
    assert ml.train(data, "random").excluded_columns == (name,) * is_excluded
    assert (repr(name) in caplog.text) == is_excluded


def test_repeated_sentences_that_were_read_as_nominal_are_text():
    texts, labels = make_texts(60)
    values, codes = np.unique(texts * 3, return_inverse=True)
    data = build_dataset(np.tile(labels, (3, 1)), text=codes.astype(float))
    data = replace(data, columns=(Column("text", "nominal", tuple(values.tolist())),))
    assert compute_auc(ml.train(data)) > 0.9


def test_blank_text_column_of_another_kind_scores_as_missing():
    model = ml.train(make_text_dataset(60))
    labels = np.zeros((2, 3))
    expected = model.score(build_dataset(labels, text=[None, ""]))
    np.testing.assert_array_equal(model.score(build_dataset(labels, text=np.full(2, np.nan))), expected)


def test_keep_overrides_identifier_detection(caplog):
    data = build_dataset(make_texts(40)[1], year=np.arange(1980.0, 2020), size=np.linspace(0, 1, 40))
    assert train_model(data, TrainingConfig("random")).excluded_columns == ("year",)
    assert [record.levelname for record in caplog.records if "keep" in record.getMessage()] == ["WARNING"]
    assert train_folds([data], TrainingConfig("random", keep=("year",)))[0].excluded_columns == ()
    with pytest.raises(ml.DataError, match="'yaer' to keep"):
        train_model(data, TrainingConfig("random", keep=("yaer",)))
