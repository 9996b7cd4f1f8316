"""Pretrained sentence encoders, through the optional package sentence-transformers."""

import hashlib
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
lazy from huggingface_hub import try_to_load_from_cache
lazy from sentence_transformers import SentenceTransformer
lazy from transformers.utils.logging import disable_progress_bar, set_verbosity_error

from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import report_progress

BATCH_SIZE = 32
MAX_TEXT_LENGTH = 20_000  # in characters; the encoder truncates to its own, smaller token limit
MAX_CACHED_TEXTS = 250_000

# Embeddings by encoder and text digest, so that the folds and refits of one run share them.
_cached_embeddings: OrderedDict[tuple[SentenceEncoder, bytes], Array] = OrderedDict()
_networks: dict[SentenceEncoder, Any] = {}


@dataclass(frozen=True)
class SentenceEncoder:
    """name: a Hugging Face name, or an absolute directory. revision: its commit, or the digest of its weight files."""

    name: str
    revision: str

    @classmethod
    def resolve_name(cls, name: str) -> SentenceEncoder:
        """Return the current revision of the encoder `name`."""
        if (directory := Path(name)).is_dir():
            return cls(str(directory.resolve()), _digest_weights(directory))
        return _resolve_hub_name(name)

    def embed_texts(self, texts: Sequence[str]) -> Array:
        """Return float32 (texts, dimensions). A row has norm 1, or 0 if its text is empty."""
        texts = [text[:MAX_TEXT_LENGTH].encode(errors="replace").decode() for text in texts]
        keys = {text: (self, hashlib.blake2b(text.encode(), digest_size=16).digest()) for text in texts if text}
        embeddings = {text: _cached_embeddings[key] for text, key in keys.items() if key in _cached_embeddings}
        pending = sorted(keys.keys() - embeddings.keys(), key=lambda text: (len(text), text))  # minimises padding
        network = _load_network(self)
        with report_progress("Embedding texts", len(pending), len(pending) > 4 * BATCH_SIZE) as advance:
            for batch in batched(pending, BATCH_SIZE, strict=False):
                vectors = network.encode(list(batch), normalize_embeddings=True, show_progress_bar=False)
                for text, vector in zip(batch, vectors.astype(np.float32)):
                    embeddings[text] = _cached_embeddings[keys[text]] = vector
                    if len(_cached_embeddings) > MAX_CACHED_TEXTS:
                        _cached_embeddings.popitem(last=False)
                advance(len(batch))
        output = np.zeros((len(texts), network.get_embedding_dimension()), np.float32)
        for row, text in enumerate(texts):
            if text:
                output[row] = embeddings[text]
        return output


@cache
def _resolve_hub_name(name: str) -> SentenceEncoder:
    network = _construct_network(name)
    config_path = try_to_load_from_cache(name, "config.json") or try_to_load_from_cache(
        f"sentence-transformers/{name}", "config.json"
    )
    if not isinstance(config_path, str):
        raise DataError(f"the revision of {name!r} is unknown, as it has no config.json; download it to a directory")
    encoder = SentenceEncoder(name, Path(config_path).parent.name)
    _networks[encoder] = network
    return encoder


def _load_network(encoder: SentenceEncoder) -> Any:
    """Return the network of this revision, which is loaded once, and without a request if it is in the local cache."""
    if encoder in _networks:
        return _networks[encoder]
    if (directory := Path(encoder.name)).is_absolute():
        if _digest_weights(directory) != encoder.revision:
            raise DataError(
                f"the sentence encoder in {encoder.name} is missing or has changed since training; "
                "restore it, or train the model again"
            )
        network = _construct_network(encoder.name)
    else:
        try:
            network = _construct_network(encoder.name, revision=encoder.revision, local_files_only=True)
        except DataError:
            network = _construct_network(encoder.name, revision=encoder.revision)
    _networks[encoder] = network
    return network


def _construct_network(name: str, **options: Any) -> Any:
    """Load safetensors weights only, and no code from the encoder's repository."""
    if find_spec("sentence_transformers") is None:
        raise UsageError(
            f"{format_parameter('embeddings')} and the models trained with it need sentence-transformers; "
            "run: pip install 'mlincomplete[embeddings]'"
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # the deprecations of its dependencies
            disable_progress_bar()
            set_verbosity_error()
            return SentenceTransformer(name, trust_remote_code=False, model_kwargs={"use_safetensors": True}, **options)
    except Exception as error:  # the loaders raise many types, for which the fix is the same
        detail = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise DataError(
            f"cannot load the sentence encoder {name!r} ({detail}); it must be a directory or a reachable Hugging Face "
            "model with safetensors weights, such as sentence-transformers/all-MiniLM-L6-v2"
        ) from error


def _digest_weights(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
