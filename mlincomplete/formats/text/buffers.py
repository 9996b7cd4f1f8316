"""Vectorised operations on spans of a byte string. A span is a start offset with an end offset or a length."""

from collections.abc import Sequence

import numpy as np

from mlincomplete.numerics.arrays import Array

COMMA = ord(",")
NEWLINE = ord("\n")
SPACE = ord(" ")
MAX_WORD_COUNT = 8  # 64-bit words that can be read from the end of a span

_PADDING_BYTES = 8 * MAX_WORD_COUNT
_ONE_PER_BYTE = np.uint64(0x0101010101010101)
_SUFFIX_MASKS = np.array([2**64 - 2 ** (64 - 8 * byte_count) for byte_count in range(9)], np.uint64)


class ByteBuffer:
    """A byte string with views of it as uint8 values and as unaligned 64-bit words."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self._padded = bytes(_PADDING_BYTES) + raw
        self.byte_values = np.frombuffer(raw, np.uint8)

    def read_words(self, ends: Array, lengths: Array, word_index: int = 0, xor_mask: int = 0) -> Array:
        """Return uint64 (spans,): eight bytes of each span, xor `xor_mask`.

        `word_index` counts backwards from the end of the span. Bytes before the start of the span are zero.
        """
        windows = np.ndarray(len(self.raw) + 1, "<u8", self._padded, _PADDING_BYTES - 8 * (word_index + 1), (1,))
        words = windows[ends]
        if xor_mask:
            words ^= xor_mask
        words &= _SUFFIX_MASKS.take(lengths - 8 * word_index if word_index else lengths, mode="clip")
        return words

    def get_slices(self, starts: Array, ends: Array) -> list[bytes]:
        raw = self.raw
        return [raw[start:end] for start, end in zip(starts.tolist(), ends.tolist())]


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `arange(start, start + length)` over all spans."""
    output_ends = lengths.cumsum()
    offsets = np.repeat(starts - (output_ends - lengths), lengths)
    offsets += np.arange(len(offsets))
    return offsets


def compute_prefix_parity(flags: Array) -> Array:
    """Return `np.logical_xor.accumulate(flags)` for bool (flag_count,), computed eight flags to a word."""
    words = np.concatenate([flags, np.zeros(-len(flags) % 8, bool)]).view("<u8")
    words *= _ONE_PER_BYTE  # each byte becomes the count of the word's flags up to it
    words &= _ONE_PER_BYTE
    words[1:] ^= np.bitwise_xor.accumulate(words[:-1] >> 56) * _ONE_PER_BYTE
    return words.view(bool)[: len(flags)]


class StringPool:
    """Byte strings in one offset space, so that spans of all of them can be joined in one pass."""

    def __init__(self) -> None:
        self._strings: list[bytes] = []
        self._byte_count = 0

    def copy(self) -> StringPool:
        pool = StringPool()
        pool.add_string(b"".join(self._strings))
        return pool

    def add_string(self, string: bytes) -> int:
        """Append `string` and return its start offset."""
        self._strings.append(string)
        self._byte_count += len(string)
        return self._byte_count - len(string)

    def add_strings(self, strings: Sequence[bytes]) -> tuple[Array, Array]:
        """Append `strings` and return their start offsets and lengths."""
        lengths = np.fromiter(map(len, strings), np.intp, len(strings))
        return self.add_string(b"".join(strings)) + lengths.cumsum() - lengths, lengths

    def get_byte_values(self) -> Array:
        """Return all strings as uint8 values, followed by one byte of padding."""
        return np.frombuffer(b"".join([*self._strings, b" "]), np.uint8)

    def join_rows(self, starts: Array, lengths: Array) -> list[bytes]:
        """Return each row of the spans (rows, cells), joined by commas."""
        separators = np.full(starts.shape, COMMA, np.uint8)
        separators[:, -1] = NEWLINE
        return self.join_spans(starts.ravel(), lengths.ravel(), separators.ravel()).split(b"\n")[:-1]

    def join_spans(self, starts: Array, lengths: Array, separators: Array) -> bytes:
        """Concatenate the spans, each followed by its one-byte separator."""
        lengths = lengths + 1
        joined = self.get_byte_values().take(concatenate_ranges(starts, lengths))
        joined[lengths.cumsum() - 1] = separators
        return joined.tobytes()
