"""Vectorised lookup of nominal values in a hash table of the common tokens for each declared value."""

from collections.abc import Iterator, Sequence

import numpy as np

from mlincomplete.dataset.dataset import Column
from mlincomplete.formats.arff.quoting import quote_value
from mlincomplete.formats.text.buffers import MAX_WORD_COUNT, ByteBuffer
from mlincomplete.numerics.arrays import Array

_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
_MAX_PROBE_COUNT = 8


class NominalTable:
    """A hash table with linear probing. Attributes with the same domain (list of values) share their entries."""

    def __init__(self, attributes: Sequence[Column]) -> None:
        domain_ids: dict[tuple[str, ...], int] = {}
        self._domain_ids = np.array(
            [domain_ids.setdefault(column.values, len(domain_ids)) for column in attributes], np.uint64
        )
        entries = [(domain_id, *entry) for values, domain_id in domain_ids.items() for entry in _iter_tokens(values)]
        entry_domain_ids, tokens, codes = zip(*entries)
        lengths = np.fromiter(map(len, tokens), np.intp)
        self._word_count = min(MAX_WORD_COUNT, (int(lengths.max()) + 7) // 8)
        self._codes = np.array(codes)
        self._entry_keys = self._build_keys(
            ByteBuffer(b"".join(tokens)), lengths.cumsum(), lengths, np.array(entry_domain_ids, np.uint64)
        )
        self._bit_count = max(10, (4 * len(entries)).bit_length())
        self._slots = np.full((1 << self._bit_count) + _MAX_PROBE_COUNT, -1, np.int32)
        pending = np.arange(len(entries))
        hashes = self._hash_keys(self._entry_keys)
        for probe in range(_MAX_PROBE_COUNT):
            insertable = pending[self._slots[hashes[pending] + probe] < 0]
            self._slots[hashes[insertable] + probe] = insertable
            pending = pending[self._slots[hashes[pending] + probe] != pending]

    def _build_keys(self, buffer: ByteBuffer, ends: Array, lengths: Array, domain_ids: Array) -> list[Array]:
        return [
            domain_ids << 32 | lengths.view(np.uint64),
            *(buffer.read_words(ends, lengths, word_index) for word_index in range(self._word_count)),
        ]

    def _hash_keys(self, keys: list[Array]) -> Array:
        hashes = keys[0] * _HASH_MULTIPLIER
        for key in keys[1:]:
            hashes ^= key
            hashes ^= hashes >> 32
            hashes *= _HASH_MULTIPLIER
        return (hashes >> (64 - self._bit_count)).view(np.int64)

    def _match_keys(self, entries: Array, keys: list[Array]) -> Array:
        return np.logical_and.reduce([entry_key.take(entries) == key for entry_key, key in zip(self._entry_keys, keys)])

    def find_codes(
        self, buffer: ByteBuffer, starts: Array, ends: Array, attribute_indices: Array
    ) -> tuple[Array, Array]:
        """Return each cell's index in its attribute's values (NaN for `?`), and a mask of the cells found."""
        keys = self._build_keys(buffer, ends, ends - starts, self._domain_ids.take(attribute_indices))
        hashes = self._hash_keys(keys)
        entries = self._slots.take(hashes).astype(np.intp)
        is_found = self._match_keys(entries, keys)
        for probe in range(1, _MAX_PROBE_COUNT):
            if not len(unmatched := np.flatnonzero(~is_found)):
                break
            entries[unmatched] = self._slots[hashes[unmatched] + probe]
            is_found[unmatched] = self._match_keys(entries[unmatched], [key[unmatched] for key in keys])
        return self._codes.take(entries), is_found


def _iter_tokens(values: Sequence[str]) -> Iterator[tuple[bytes, float]]:
    yield b"?", np.nan
    for code, value in enumerate(values):
        canonical = quote_value(value)
        alternatives = (f"'{value}'", f'"{value}"') if canonical == value else (quote_value(value, '"'),)
        # Identifier columns have too many values to store with every kind of quoting.
        for token in map(str.encode, (canonical, *alternatives) if len(values) < 10_000 else (canonical,)):
            if len(token) <= 8 * MAX_WORD_COUNT:
                yield token, float(code)
