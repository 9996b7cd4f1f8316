"""Explain a model's scores by occlusion: how far the log odds fall when one column, word or label is withheld."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.features.column_mapper import extract_texts
from mlincomplete.features.tokenizer import FIRST_SYLLABIC_CODE_POINT
from mlincomplete.model.model import Model
from mlincomplete.numerics.arrays import UNKNOWN, Array, Matrix, iter_row_blocks, to_dense, to_sparse
from mlincomplete.numerics.logistic import logit

MAX_BACKGROUND_ROWS = 256
MAX_WORD_COUNT = 200  # distinct words per text
MAX_BLOCK_CELLS = 1 << 22
_SYLLABLES = f"{chr(FIRST_SYLLABIC_CODE_POINT)}-\U0010ffff"
_COMBINING_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e"
_WORD = re.compile(rf"(?:[^\W{_SYLLABLES}]|[{_COMBINING_MARKS}])+|[{_SYLLABLES}](?<![\u3000-\u303f])")


class Feature(NamedTuple):
    """kind: column, word or label. name: of the column or label. word: "" unless the kind is word."""

    kind: str
    name: str
    word: str = ""


class Explainer:
    """Explains one label's score for rows of `data`.

    A column is withheld by averaging over `quantile_count` quantiles of its values in `background`.
    """

    def __init__(self, model: Model, data: Dataset, label_index: int, background: Dataset, quantile_count: int) -> None:
        self._model = model
        self._data = data
        self._label_index = label_index
        self._labels = data.select_labels(model.label_names).copy()
        self._labels[:, label_index] = UNKNOWN
        encoding = model.encoding
        # The column of each input that is not of a text.
        self._input_columns = np.concatenate(
            [np.arange(len(encoding.columns)).repeat(encoding.widths), encoding.indicator_columns]
        )
        sample = background.take(np.sort(np.random.default_rng(0).permutation(len(background))[:MAX_BACKGROUND_ROWS]))
        ranks = ((np.arange(quantile_count) + 0.5) * len(sample) / quantile_count).astype(np.intp)
        text_columns = {text.column_name for text in encoding.texts}
        quantiles = replace(
            sample.take(ranks),
            features=np.sort(to_dense(sample.features), axis=0)[ranks],
            texts={
                name: np.full(len(ranks), None)
                if name in text_columns
                else np.array(sorted(cells, key=lambda cell: cell or ""), object)[ranks]
                for name, cells in sample.texts.items()
            },
        )
        self._quantile_inputs = to_dense(model.encode_inputs(quantiles))[:, : len(self._input_columns)]

    def score_rows(self, rows: Array) -> Array:
        """Return the label's score given each row's features and other labels, (len(rows),)."""
        inputs = self._model.encode_inputs(self._data.take(rows))
        return self._model.score_inputs(inputs, self._labels[rows])[:, self._label_index]

    def compute_effects(self, row: int) -> dict[Feature, float]:
        """Return what each feature of the row adds to the log odds."""
        data = self._data.take(np.array([row]))
        inputs = to_dense(self._model.encode_inputs(data))[0]
        labels = self._labels[row]
        reference = float(self._compute_logits(inputs[None], labels)[0])
        return {
            **dict(self._iter_column_effects(inputs, labels, reference)),
            **dict(self._iter_word_effects(data, inputs, labels, reference)),
            **dict(self._iter_label_effects(inputs, labels, reference)),
        }

    def _compute_logits(self, inputs: Array, labels: Array) -> Array:
        matrix: Matrix = to_sparse(inputs) if self._model.encoding.is_sparse else inputs
        scores = self._model.score_inputs(matrix, np.broadcast_to(labels, (len(inputs), labels.shape[-1])).copy())
        return logit(scores[:, self._label_index].astype(np.float64))

    def _iter_column_effects(self, inputs: Array, labels: Array, reference: float) -> Iterator[tuple[Feature, float]]:
        columns = self._model.encoding.columns
        quantiles = self._quantile_inputs
        # Equal quantiles of a column are consecutive, so each run is scored once.
        starts_run = np.ones((len(quantiles), len(columns)), bool)
        starts_run[1:] = self._find_changed_columns(quantiles[1:], quantiles[:-1])
        column_indices, quantile_indices = np.nonzero(starts_run.T)
        run_lengths = np.diff(np.flatnonzero(starts_run.T), append=starts_run.size)
        differs = self._find_changed_columns(quantiles, inputs[: quantiles.shape[1]])
        variants = np.flatnonzero(differs[quantile_indices, column_indices])
        effects = np.zeros(len(columns))
        for block in iter_row_blocks(len(variants), len(inputs), MAX_BLOCK_CELLS):
            runs = variants[block]
            rows = np.tile(inputs, (len(runs), 1))
            is_replaced = self._input_columns == column_indices[runs, None]
            np.copyto(rows[:, : quantiles.shape[1]], quantiles[quantile_indices[runs]], where=is_replaced)
            differences = reference - self._compute_logits(rows, labels)
            effects += np.bincount(column_indices[runs], differences * run_lengths[runs], len(columns))
        for index in np.flatnonzero(effects):
            yield Feature("column", columns[index].name), float(effects[index]) / len(quantiles)

    def _find_changed_columns(self, inputs: Array, other_inputs: Array) -> Array:
        """Return bool (len(inputs), columns). Missing values are equal."""
        rows, input_indices = np.nonzero((inputs != other_inputs) & ~(np.isnan(inputs) & np.isnan(other_inputs)))
        has_changed = np.zeros((len(inputs), len(self._model.encoding.columns)), bool)
        has_changed[rows, self._input_columns[input_indices]] = True
        return has_changed

    def _iter_word_effects(
        self, data: Dataset, inputs: Array, labels: Array, reference: float
    ) -> Iterator[tuple[Feature, float]]:
        column_names = [column.name for column in data.columns]
        start = len(self._input_columns)
        for encoding in self._model.encoding.texts:
            span = slice(start, start := start + sum(width for _, width in encoding.blocks))
            text = extract_texts(data, column_names.index(encoding.column_name))[0]
            words = list(dict.fromkeys(word.lower() for word in _WORD.findall(text)))[:MAX_WORD_COUNT]
            for batch in batched(words, max(MAX_BLOCK_CELLS // len(inputs), 1), strict=False):
                rows = np.tile(inputs, (len(batch), 1))
                blocks = encoding.encode_texts([remove_word(text, word) for word in batch])
                rows[:, span] = np.hstack([to_dense(block) for block in blocks])
                features = (Feature("word", encoding.column_name, word) for word in batch)
                yield from zip(features, (reference - self._compute_logits(rows, labels)).tolist())

    def _iter_label_effects(self, inputs: Array, labels: Array, reference: float) -> Iterator[tuple[Feature, float]]:
        known = np.flatnonzero((labels != UNKNOWN) & self._model.method.uses_known_labels)
        for block in iter_row_blocks(len(known), len(inputs) + len(labels), MAX_BLOCK_CELLS):
            indices = known[block]
            masked = np.where(np.arange(len(labels)) == indices[:, None], np.int8(UNKNOWN), labels)
            effects = reference - self._compute_logits(np.tile(inputs, (len(indices), 1)), masked)
            yield from zip((Feature("label", self._model.label_names[index]) for index in indices), effects.tolist())


def remove_word(text: str, word: str) -> str:
    """Remove every occurrence of the lower-case `word`."""
    return _WORD.sub(lambda match: "" if match[0].lower() == word else match[0], text)
