from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from text_data import make_texts

from mlincomplete.features import tfidf
from mlincomplete.features.tfidf import TfidfEncoder
from mlincomplete.features.tokenizer import extract_terms, hash_terms


def list_terms(occurrences):
    return [occurrences.get_term(index) for index in range(len(occurrences.hashes))]


def test_terms_of_a_short_text():
    words, ngrams = map(list_terms, extract_terms(["Ｏk, a7", "猫"]))
    assert Counter(words) == Counter([" ok ", " , ", " a7 ", " 猫 ", " ok  , ", " ,  a7 "])
    expected = [" o", "ok", "k ", " ok", "ok ", " ok ", " a", "猫", " 猫", "猫 ", " 猫 "]
    assert Counter(ngrams) == Counter(expected)


def test_combining_marks_stay_in_their_word():
    assert list_terms(extract_terms(["हिन्दी"])[0]) == [" हिन्दी "]


@given(st.lists(st.text(st.characters(), max_size=12), max_size=4))
def test_stored_terms_have_the_hashes_of_their_occurrences(texts):
    for occurrences in extract_terms(texts):
        np.testing.assert_array_equal(hash_terms(list_terms(occurrences)), occurrences.hashes)


def test_weights_match_scikit_learn():
    texts, _ = make_texts(80)
    encoder = TfidfEncoder.fit(texts)
    options = {"min_df": 5, "sublinear_tf": True, "smooth_idf": False}
    words = TfidfVectorizer(ngram_range=(1, 2), **options).fit_transform(texts)
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **options).fit_transform(texts)
    actual = encoder.encode_texts(texts)
    assert actual.dtype == np.float32 and actual.shape[1] == words.shape[1] + ngrams.shape[1]
    expected_gram = (words @ words.T + ngrams @ ngrams.T) / 2
    np.testing.assert_allclose((actual @ actual.T).toarray(), expected_gram.toarray(), atol=1e-5)


def test_batching_does_not_change_a_row(monkeypatch):
    texts = [*make_texts(40)[0], "", "\0\ud800"]
    encoder = TfidfEncoder.fit(texts)
    expected = encoder.encode_texts(texts).toarray()
    monkeypatch.setattr(tfidf, "BATCH_CHARACTERS", 50)
    np.testing.assert_array_equal(encoder.encode_texts(texts).toarray(), expected)
    assert not expected[-2:].any()
    assert encoder.encode_texts([]).shape == (0, expected.shape[1])


def test_long_text_keeps_its_heaviest_terms(monkeypatch):
    texts, _ = make_texts(80)
    encoder = TfidfEncoder.fit(texts)
    long_text = " ".join(texts) * 200
    word_count = len(encoder.words.terms)
    monkeypatch.setattr(tfidf, "MAX_WORD_TERMS_PER_TEXT", word_count)
    complete = encoder.encode_texts([long_text]).toarray()[0, :word_count]
    monkeypatch.setattr(tfidf, "MAX_WORD_TERMS_PER_TEXT", 10)
    pruned = encoder.encode_texts([long_text]).toarray()[0, :word_count]
    np.testing.assert_array_equal(pruned > 0, complete >= np.sort(complete)[-10])
    assert np.square(pruned).sum() == pytest.approx(0.5, abs=1e-4)
