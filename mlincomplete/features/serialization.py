"""Conversion between a FeatureEncoding and the metadata and arrays of a model file. The keys must never change."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.features.embeddings import SentenceEncoder
from mlincomplete.features.encoding import FeatureEncoding, compute_widths
from mlincomplete.features.text import TextEmbedding, TextEncoding
from mlincomplete.features.tfidf import TfidfEncoder, Vocabulary
from mlincomplete.numerics.arrays import Array


def serialise_encoding(encoding: FeatureEncoding) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays = {"shift": encoding.shift, "scale": encoding.scale, "unseen": encoding.is_unseen}
    metadata: dict[str, Any] = {
        "columns": [(column.name, column.kind, column.values) for column in encoding.columns],
        "sparse": encoding.is_sparse,
    }
    if origins := {column.name: column.origin for column in encoding.columns if column.origin}:
        metadata["origins"] = {name: (origin.name, origin.kind, origin.values) for name, origin in origins.items()}
    if encoding.is_numeric is None:
        return metadata, arrays
    arrays |= {"numeric": encoding.is_numeric, "indicators": encoding.indicator_columns}
    metadata |= {"pooled": sorted(encoding.pooled_columns), "texts": []}
    for index, text in enumerate(encoding.texts):
        entry: dict[str, Any] = {"labels": text.label_names}
        for name, vocabulary in ("words", text.tfidf.words), ("ngrams", text.tfidf.ngrams):
            entry[name] = vocabulary.terms
            arrays[f"texts/{index}/{name}_idf"] = vocabulary.idf
        if embedding := text.embedding:
            entry["encoder"] = {"name": embedding.encoder.name, "revision": embedding.encoder.revision}
            arrays[f"texts/{index}/embedding_mean"] = embedding.mean
            arrays[f"texts/{index}/label_vectors"] = embedding.label_vectors
        metadata["texts"].append(entry)
    return metadata, arrays


def deserialise_encoding(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> FeatureEncoding:
    """Raise ValueError or KeyError if the stored state is inconsistent. No sentence encoder is loaded."""
    origins = {
        key: Column(str(name), kind, validate_names(name, values))
        for key, (name, kind, values) in metadata.get("origins", {}).items()
    }
    columns = tuple(
        Column(name, kind, validate_names(name, values), origin=origins.get(name))
        for name, kind, values in metadata["columns"]
    )
    if not validate_names("columns", (column.name for column in columns)):
        raise ValueError("columns is empty")
    has_blocks = "texts" in metadata
    scalar_kinds = ("numeric", "date", "string") if has_blocks else ("numeric", "date")
    for column in columns:
        if column.kind not in (("nominal",) if column.values else scalar_kinds):
            raise ValueError(f"column {column.name!r} has kind {column.kind!r} and {len(column.values)} nominal values")
    widths = compute_widths(columns)
    shift = _read_array(arrays, "shift", np.float64, (len(columns),))
    scale = _read_array(arrays, "scale", np.float64, (len(columns),))
    is_unseen = _read_array(arrays, "unseen", np.bool_, (int(widths.sum()),))
    is_sparse = bool(metadata["sparse"])
    if not has_blocks:
        return FeatureEncoding(columns, shift, scale, is_unseen, is_sparse)

    indicator_columns = _read_array(arrays, "indicators", np.int64, (arrays["indicators"].size,))
    if not np.isin(indicator_columns, np.flatnonzero(widths == 1)).all():
        raise ValueError("indicators has an index that is not that of a scalar column")
    text_names = [column.name for column in columns if column.kind == "string"]
    if text_names and not is_sparse:
        raise ValueError("sparse must be true in a model with text columns")
    texts = tuple(
        _deserialise_text(name, entry, arrays, f"texts/{index}/")
        for index, (name, entry) in enumerate(zip(text_names, metadata["texts"], strict=True))
    )
    is_numeric = _read_array(arrays, "numeric", np.bool_, (len(columns),))
    pooled_columns = validate_names("pooled", metadata["pooled"])
    return FeatureEncoding(
        columns, shift, scale, is_unseen, is_sparse, is_numeric, indicator_columns, pooled_columns, texts
    )


def validate_names(key: str, values: Iterable[str]) -> tuple[str, ...]:
    """Return `values`, which must be distinct, encodable strings."""
    names = tuple(values)
    if len({name.encode() for name in names}) < len(names):
        raise ValueError(f"{key} has a duplicate name")
    return names


def _deserialise_text(name: str, entry: Mapping[str, Any], arrays: Mapping[str, Array], prefix: str) -> TextEncoding:
    label_names = validate_names(prefix + "labels", entry["labels"])
    vocabularies = []
    for key in ("words", "ngrams"):
        terms = validate_names(prefix + key, entry[key])
        idf = _read_array(arrays, f"{prefix}{key}_idf", np.float32, (len(terms),))
        if not ((idf >= 1) & (idf < 100)).all():
            raise ValueError(f"{prefix}{key}_idf has a value outside [1, 100)")
        vocabularies.append(Vocabulary(terms, idf))
    embedding = None
    if "encoder" in entry:
        dimension_count = arrays[prefix + "embedding_mean"].size
        embedding = TextEmbedding(
            SentenceEncoder(str(entry["encoder"]["name"]), str(entry["encoder"]["revision"])),
            _read_array(arrays, prefix + "embedding_mean", np.float32, (dimension_count,)),
            _read_array(arrays, prefix + "label_vectors", np.float32, (len(label_names), dimension_count)),
        )
    return TextEncoding(name, label_names, TfidfEncoder(*vocabularies), embedding)


def _read_array(arrays: Mapping[str, Array], key: str, dtype: type[np.generic], shape: tuple[int, ...]) -> Array:
    array = arrays[key]
    if array.shape != shape:
        raise ValueError(f"{key} has shape {array.shape}; expected {shape}")
    if array.dtype != dtype:
        raise ValueError(f"{key} has dtype {array.dtype}; expected {np.dtype(dtype)}")
    if not np.isfinite(array).all():
        raise ValueError(f"{key} has an infinite value")
    return array
