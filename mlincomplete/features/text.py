"""The input blocks of one text column: tf-idf, a sentence embedding, and the similarities to the label names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mlincomplete.features.embeddings import SentenceEncoder
from mlincomplete.features.tfidf import TfidfEncoder
from mlincomplete.numerics.arrays import Array, Matrix, SparseMatrix, iter_row_blocks, stack_rows
from mlincomplete.support.errors import DataError

MIN_NAME_COSINE = 0.02  # a shared letter pair gives less; dropping it keeps the block sparse
_NAME_SEPARATOR = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")

type TextBlockKind = Literal["text", "embedding", "label_similarity"]


@dataclass(frozen=True, eq=False)
class TextEmbedding:
    """mean: float32 (dimensions,), over the training texts. label_vectors: (labels, dimensions), of the label names."""

    encoder: SentenceEncoder
    mean: Array
    label_vectors: Array

    @classmethod
    def fit(cls, encoder: SentenceEncoder, texts: Sequence[str], label_phrases: Sequence[str]) -> TextEmbedding:
        mean = encoder.embed_texts([text for text in texts if text]).mean(axis=0, dtype=np.float64)
        return cls(encoder, mean.astype(np.float32), encoder.embed_texts(label_phrases))

    def encode_texts(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return the centred embeddings and their products with `label_vectors`. Both are 0 for an empty text."""
        vectors = self.encoder.embed_texts(texts)
        if vectors.shape[1] != len(self.mean):
            raise DataError(f"{self.encoder.name} gives {vectors.shape[1]} dimensions; the model has {len(self.mean)}")
        vectors[vectors.any(axis=1)] -= self.mean
        return vectors, vectors @ self.label_vectors.T


@dataclass(frozen=True, eq=False)
class TextEncoding:
    """label_names: the labels at the time of training, in order. Each has one input per similarity block."""

    column_name: str
    label_names: tuple[str, ...]
    tfidf: TfidfEncoder
    embedding: TextEmbedding | None = None

    @classmethod
    def fit(
        cls, column_name: str, texts: Sequence[str], label_names: tuple[str, ...], encoder: SentenceEncoder | None
    ) -> TextEncoding:
        embedding = None
        if encoder and any(texts):
            embedding = TextEmbedding.fit(encoder, texts, _convert_to_phrases(label_names))
        return cls(column_name, label_names, TfidfEncoder.fit(texts), embedding)

    @property
    def is_empty(self) -> bool:
        return not (self.tfidf.terms or self.embedding)

    @property
    def blocks(self) -> list[tuple[TextBlockKind, int]]:
        """The kind and the input count of each block that `encode_texts` returns."""
        label_count = len(self.label_names)
        blocks: list[tuple[TextBlockKind, int]] = [("text", len(self.tfidf.terms)), ("label_similarity", label_count)]
        if self.embedding:
            blocks += [("embedding", len(self.embedding.mean)), ("label_similarity", label_count)]
        return blocks

    def describe(self) -> dict[str, Any]:
        """Return the summary that `info --model` shows."""
        summary = {"terms": len(self.tfidf.terms)}
        if not self.embedding:
            return summary
        return summary | {"encoder": self.embedding.encoder.name, "revision": self.embedding.encoder.revision}

    def describe_inputs(self) -> list[str]:
        """Return what each input measures. In a character n-gram, a space marks the edge of a word."""
        details = [f"has {' '.join(term.split())!r}" for term in self.tfidf.words.terms]
        details += [f"has the letters {term!r}" for term in self.tfidf.ngrams.terms]
        details += [f"mentions {name!r}" for name in self.label_names]
        if self.embedding:
            details += ["embedding"] * len(self.embedding.mean) + [f"resembles {name!r}" for name in self.label_names]
        return details

    def encode_texts(self, texts: Sequence[str]) -> list[Matrix]:
        """Return each block, float32 (texts, its input count). A missing text is an empty string."""
        weights = self.tfidf.encode_texts(texts)
        row_blocks = iter_row_blocks(max(len(texts), 1), len(self.label_names))
        similarities = stack_rows([self._compute_name_similarities(weights[rows]) for rows in row_blocks])
        return [weights, similarities, *(self.embedding.encode_texts(texts) if self.embedding else ())]

    @cached_property
    def _name_weights(self) -> SparseMatrix:
        """(terms, labels): the tf-idf weights of each label name."""
        return self.tfidf.encode_texts(_convert_to_phrases(self.label_names)).T.tocsr()

    def _compute_name_similarities(self, weights: SparseMatrix) -> SparseMatrix:
        """Return (texts, labels): the cosine of each text with each label name, less MIN_NAME_COSINE, or 0."""
        similarities = weights @ self._name_weights
        similarities.data = np.maximum(similarities.data - MIN_NAME_COSINE, 0)
        similarities.eliminate_zeros()
        similarities.sort_indices()
        return similarities


def _convert_to_phrases(label_names: Sequence[str]) -> list[str]:
    """Return each name as words: `late_delivery` and `LateDelivery` are both two words."""
    return [_NAME_SEPARATOR.sub(" ", name).strip() for name in label_names]
