"""Vectorised counting of the terms of texts: words, word bigrams and character n-grams within words.

A word is padded with spaces, so " cat " is a word, " the  cat " a bigram, and " ca" and "cat" are character n-grams.
Terms are matched by a 64-bit polynomial hash. Stored models hold terms, so the rules that form them must not change.
"""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from mlincomplete.numerics.arrays import Array, SparseMatrix
from mlincomplete.numerics.hashing import mix_bits

NGRAM_LENGTHS = (2, 3, 4)
FIRST_SYLLABIC_CODE_POINT = 0x2E80  # from here on, a letter is a syllable or an ideograph, and a term by itself
SEPARATOR, LETTER, DIGIT, SYMBOL = range(4)
_CLASS_BY_CATEGORY = {"L": LETTER, "M": LETTER, "N": DIGIT, "P": SYMBOL, "S": SYMBOL}
_HASH_BASE = 0x9E3779B97F4A7C15


class TermOccurrences(NamedTuple):
    """Occurrence i is of the term `get_term(i)`, whose hash is `hashes[i]`, in unit `units[i]`.

    A unit is a text, or a distinct word if `unit_counts`, (texts, distinct words), is given.
    """

    hashes: Array
    units: Array
    unit_count: int
    get_term: Callable[[int], str]
    unit_counts: SparseMatrix | None = None

    def count_terms(self, occurrence_indices: Array, term_indices: Array, term_count: int) -> SparseMatrix:
        """Return float32 (texts, term_count), the counts of the given occurrences by text and term index."""
        counts = _count_pairs(self.units[occurrence_indices], term_indices, (self.unit_count, term_count))
        return counts if self.unit_counts is None else self.unit_counts @ counts


class _SpanHasher:
    """Hashes any substring of `text` in constant time, from prefix sums modulo 2 ** 64."""

    def __init__(self, text: str) -> None:
        self.code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        self.powers = _compute_powers(_HASH_BASE, len(text) + 1)
        self._inverse_powers = _compute_powers(pow(_HASH_BASE, -1, 1 << 64), len(text) + 1)
        self._prefix_sums = np.zeros(len(text) + 1, np.uint64)
        np.cumsum(mix_bits(self.code_points + np.uint64(1)) * self.powers[:-1], out=self._prefix_sums[1:])

    def hash_spans(self, starts: Array, ends: Array) -> Array:
        return (self._prefix_sums[ends] - self._prefix_sums[starts]) * self._inverse_powers[starts]


def hash_terms(terms: Sequence[str]) -> Array:
    """Return uint64 (terms,)."""
    lengths = _measure_lengths(terms)
    ends = np.cumsum(lengths)
    return _SpanHasher("".join(terms)).hash_spans(ends - lengths, ends)


def extract_terms(texts: Sequence[str]) -> tuple[TermOccurrences, TermOccurrences]:
    """Return the occurrences of words and bigrams, and those of character n-grams."""
    words, word_indices, rows = _split_words(texts)
    joined_words = "".join(words)
    hasher = _SpanHasher(joined_words)
    lengths = _measure_lengths(words)
    ends = np.cumsum(lengths)
    word_hashes = hasher.hash_spans(ends - lengths, ends)

    bigram_starts = np.flatnonzero(rows[1:] == rows[:-1])
    first = word_indices[bigram_starts]
    second = word_indices[bigram_starts + 1]
    bigram_hashes = word_hashes[first] + hasher.powers[lengths[first]] * word_hashes[second]

    def get_word_term(index: int) -> str:
        if index < len(rows):
            return words[int(word_indices[index])]
        return words[int(first[index - len(rows)])] + words[int(second[index - len(rows)])]

    word_terms = TermOccurrences(
        np.concatenate([word_hashes[word_indices], bigram_hashes]),
        np.concatenate([rows, rows[bigram_starts]]),
        len(texts),
        get_word_term,
    )
    ngram_starts, ngram_ends, ngram_words = _find_ngram_spans(hasher.code_points, lengths)
    ngram_terms = TermOccurrences(
        hasher.hash_spans(ngram_starts, ngram_ends),
        ngram_words,
        len(words),
        lambda index: joined_words[ngram_starts[index] : ngram_ends[index]],
        _count_pairs(rows, word_indices, (len(texts), len(words))),
    )
    return word_terms, ngram_terms


def _split_words(texts: Sequence[str]) -> tuple[list[str], Array, Array]:
    """Return the distinct padded words, and each token's word index and text index.

    A word is a run of letters and digits, or one symbol, after NFKC normalisation and case folding.
    """
    normalised = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    joined = " ".join(["", *normalised, ""])
    hasher = _SpanHasher(joined)
    classes = _classify_characters(hasher.code_points)
    is_alphanumeric = (classes == LETTER) | (classes == DIGIT)
    is_boundary = ~(is_alphanumeric[1:] & is_alphanumeric[:-1])
    starts = np.flatnonzero(is_boundary & (classes[1:] != SEPARATOR)) + 1
    ends = np.flatnonzero(is_boundary & (classes[:-1] != SEPARATOR)) + 1
    tokens, word_indices = find_distinct_hashes(hasher.hash_spans(starts, ends))
    words = [f" {joined[start:end]} " for start, end in zip(starts[tokens].tolist(), ends[tokens].tolist())]
    return words, word_indices, np.cumsum(_measure_lengths(normalised) + 1).searchsorted(starts).astype(np.int32)


def _find_ngram_spans(code_points: Array, word_lengths: Array) -> tuple[Array, Array, Array]:
    """Return the start, end and word index of each character n-gram of the concatenated words.

    N-grams with a digit are skipped, since fragments of numbers and codes mean nothing.
    """
    classes = _classify_characters(code_points)
    word_indices = np.arange(len(word_lengths), dtype=np.int32).repeat(word_lengths)
    is_excluded = (classes == DIGIT) | (classes == SYMBOL)
    starts = [np.flatnonzero((classes == LETTER) & (code_points >= FIRST_SYLLABIC_CODE_POINT))]
    ends = [starts[0] + 1]
    is_valid = ~is_excluded
    for offset in range(1, max(NGRAM_LENGTHS)):
        is_valid = is_valid[:-1] & ~is_excluded[offset:] & (word_indices[offset:] == word_indices[:-offset])
        if offset + 1 in NGRAM_LENGTHS:
            starts.append(np.flatnonzero(is_valid))
            ends.append(starts[-1] + offset + 1)
    all_starts = np.concatenate(starts)
    return all_starts, np.concatenate(ends), word_indices[all_starts]


def find_distinct_hashes(hashes: Array) -> tuple[Array, Array]:
    """Return the index of one occurrence of each distinct hash, in hash order, and each hash's index among them."""
    distinct, inverse = np.unique(hashes, return_inverse=True)
    occurrence_indices = np.empty(len(distinct), np.intp)
    occurrence_indices[inverse] = np.arange(len(hashes))
    return occurrence_indices, inverse.astype(np.int32)


def _classify_characters(code_points: Array) -> Array:
    counts = np.bincount(code_points)
    present = np.flatnonzero(counts)
    classes = np.zeros(len(counts), np.int8)
    classes[present] = [_CLASS_BY_CATEGORY.get(unicodedata.category(chr(code))[0], SEPARATOR) for code in present]
    return classes[code_points]


def _count_pairs(rows: Array, columns: Array, shape: tuple[int, int]) -> SparseMatrix:
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def _compute_powers(base: int, count: int) -> Array:
    powers = np.full(count, base, np.uint64)
    powers[0] = 1
    return np.cumprod(powers, out=powers)


def _measure_lengths(texts: Sequence[str]) -> Array:
    return np.fromiter(map(len, texts), np.int64, len(texts))
