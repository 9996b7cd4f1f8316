"""Tf-idf encoding of one text column, with a pruned vocabulary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import hstack

from mlincomplete.features.tokenizer import TermOccurrences, extract_terms, find_distinct_hashes, hash_terms
from mlincomplete.numerics.arrays import (
    Array,
    SparseMatrix,
    compute_squared_norms,
    replace_sparse_values,
    stack_rows,
    to_sparse,
)
from mlincomplete.numerics.logistic import select_most_frequent

MIN_DOCUMENT_FREQUENCY = 5  # a rarer term may be a name or an account number, and is never stored
MAX_WORD_TERMS = 8_000
MAX_NGRAM_TERMS = 14_000
MAX_WORD_TERMS_PER_TEXT = 160
MAX_NGRAM_TERMS_PER_TEXT = 256
MAX_SAMPLE_CHARACTERS = 6_000_000  # of the texts from which the vocabulary is fitted
MAX_SAMPLE_TEXT_LENGTH = 20_000
BATCH_CHARACTERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """idf: float32 (terms,), each term's inverse document frequency."""

    terms: tuple[str, ...]
    idf: Array

    @classmethod
    def fit(cls, occurrences: TermOccurrences, max_term_count: int) -> Vocabulary:
        """Keep the terms that occur in the most texts, in alphabetical order."""
        examples, term_indices = find_distinct_hashes(occurrences.hashes)
        counts = occurrences.count_terms(np.arange(len(term_indices)), term_indices, len(examples))
        frequencies = np.bincount(counts.indices, minlength=len(examples))
        kept = select_most_frequent(frequencies, MIN_DOCUMENT_FREQUENCY, max_term_count)
        terms = list(map(occurrences.get_term, examples[kept].tolist()))
        order = sorted(range(len(terms)), key=terms.__getitem__)
        idf = 1 + np.log(counts.shape[0] / frequencies[kept[order]])
        return cls(tuple(terms[index] for index in order), idf.astype(np.float32))

    @cached_property
    def _sorted_hashes(self) -> tuple[Array, Array]:
        hashes = hash_terms(self.terms)
        order = np.argsort(hashes)
        return hashes[order], order.astype(np.int32)

    def compute_weights(self, occurrences: TermOccurrences, max_terms_per_text: int) -> SparseMatrix:
        """Return float32 (texts, terms): each text's largest values of (1 + log count) * idf, with unit norm."""
        hashes, term_indices = self._sorted_hashes
        positions = hashes.searchsorted(occurrences.hashes)
        matches = np.flatnonzero(positions < len(hashes))
        matches = matches[hashes[positions[matches]] == occurrences.hashes[matches]]
        counts = occurrences.count_terms(matches, term_indices[positions[matches]], len(hashes))
        weights = replace_sparse_values(counts, (1 + np.log(counts.data)) * self.idf[counts.indices])
        _prune_rows(weights, max_terms_per_text)
        weights.sort_indices()
        return _normalise_rows(weights)


@dataclass(frozen=True, eq=False)
class TfidfEncoder:
    """The inputs are those of `words` (words and bigrams), then those of `ngrams` (character n-grams)."""

    words: Vocabulary
    ngrams: Vocabulary

    @classmethod
    def fit(cls, texts: Sequence[str]) -> TfidfEncoder:
        sample = [text[:MAX_SAMPLE_TEXT_LENGTH] for text in texts if text]
        if (character_count := sum(map(len, sample))) > MAX_SAMPLE_CHARACTERS:
            is_sampled = np.random.default_rng(0).random(len(sample)) < MAX_SAMPLE_CHARACTERS / character_count
            sample = [sample[index] for index in np.flatnonzero(is_sampled)]
        word_terms, ngram_terms = extract_terms(sample)
        return cls(Vocabulary.fit(word_terms, MAX_WORD_TERMS), Vocabulary.fit(ngram_terms, MAX_NGRAM_TERMS))

    @property
    def terms(self) -> tuple[str, ...]:
        return self.words.terms + self.ngrams.terms

    def encode_texts(self, texts: Sequence[str]) -> SparseMatrix:
        """Return float32 (texts, terms). A row has norm 1, or 0 if the text has no known term."""
        return to_sparse(stack_rows([self._encode_batch(batch) for batch in _iter_batches(texts)]))

    def _encode_batch(self, texts: Sequence[str]) -> SparseMatrix:
        word_terms, ngram_terms = extract_terms(texts)
        parts = [
            self.words.compute_weights(word_terms, MAX_WORD_TERMS_PER_TEXT),
            self.ngrams.compute_weights(ngram_terms, MAX_NGRAM_TERMS_PER_TEXT),
        ]
        return _normalise_rows(hstack(parts, format="csr"))


def _iter_batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield at least one batch. Each has about BATCH_CHARACTERS characters, which bounds the temporary arrays."""
    batch_indices = np.cumsum([len(text) + 1 for text in texts]) // BATCH_CHARACTERS
    starts = [0, *(np.flatnonzero(np.diff(batch_indices)) + 1).tolist()]
    return (texts[start:end] for start, end in zip(starts, [*starts[1:], len(texts)]))


def _prune_rows(weights: SparseMatrix, max_count: int) -> None:
    """Keep the `max_count` largest values of each row, and any that tie with them, in place."""
    for row in np.flatnonzero(np.diff(weights.indptr) > max_count):
        values = weights.data[weights.indptr[row] : weights.indptr[row + 1]]
        values[values < np.partition(values, -max_count)[-max_count]] = 0
    weights.eliminate_zeros()


def _normalise_rows(weights: SparseMatrix) -> SparseMatrix:
    return replace_sparse_values(
        weights, weights.data / np.sqrt(compute_squared_norms(weights)).repeat(np.diff(weights.indptr))
    )
