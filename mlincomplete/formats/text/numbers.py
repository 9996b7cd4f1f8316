"""Vectorised parsing of decimal numbers, bit-identical to `float`. Digits are processed eight to a word (SWAR)."""

from contextlib import suppress

import numpy as np
lazy import orjson

from mlincomplete.formats.text.buffers import COMMA, ByteBuffer, concatenate_ranges
from mlincomplete.numerics.arrays import Array

_ASCII_ZEROS = int.from_bytes(b"0" * 8)
_DECIMAL_POINT = ord(".") ^ ord("0")  # after the xor with _ASCII_ZEROS
_MAX_EXACT_DIGITS = 15  # an integer of this length is exact in float64, so one division rounds correctly
_POWERS_OF_TEN = 10.0 ** np.arange(18)


def parse_integers(buffer: ByteBuffer, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return the int64 value of each span, and a mask of the spans that consist of at most eight digits."""
    lengths = ends - starts
    digits = buffer.read_words(ends, lengths, 0, _ASCII_ZEROS)
    is_valid = _has_only_digits(digits) & (lengths <= 8)
    return _combine_digits(digits), is_valid


def parse_floats(buffer: ByteBuffer, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return the float64 value of each span (NaN for `?`) and a mask of those parsed. The caller parses the rest."""
    first_bytes = buffer.byte_values.take(starts)
    lengths = ends - starts
    if lengths.max(initial=0) <= 1:
        digits = first_bytes - ord("0")
        values = digits.astype(np.float64)
        is_parsed = digits <= 9
    elif np.count_nonzero(lengths > _MAX_EXACT_DIGITS + 1) > len(lengths) // 2:
        values = np.empty(len(starts))
        is_parsed = np.zeros(len(starts), bool)
    else:
        is_negative = first_bytes == ord("-")
        values, is_parsed = _parse_fixed_point(buffer, ends, lengths - is_negative)
        values.view(np.uint64)[:] |= is_negative.astype(np.uint64) << 63
    if not is_parsed.all():
        unparsed = np.flatnonzero(~is_parsed)
        is_missing = (first_bytes[unparsed] == ord("?")) & (lengths[unparsed] == 1)
        values[unparsed] = np.nan
        is_parsed[unparsed] = is_missing
        unparsed = unparsed[~is_missing]
        if len(unparsed) > 100:
            with suppress(ValueError):
                values[unparsed] = _parse_json_numbers(buffer, starts[unparsed], lengths[unparsed])
                is_parsed[unparsed] = True
    return values, is_parsed


def _parse_fixed_point(buffer: ByteBuffer, ends: Array, lengths: Array) -> tuple[Array, Array]:
    """Parse digits with at most one decimal point. The point is parsed as a 0, and that digit is then removed."""
    significands, point_counts, decimal_places, is_valid = _parse_word(buffer, ends, lengths, 0)
    if lengths.max() > 8:
        high_significands, high_point_counts, high_decimal_places, is_high_valid = _parse_word(buffer, ends, lengths, 1)
        high_significands *= 10**8
        significands += high_significands
        decimal_places += high_decimal_places + 8 * high_point_counts
        point_counts += high_point_counts
        is_valid &= is_high_valid & (lengths <= _MAX_EXACT_DIGITS)
    is_valid &= (point_counts <= 1) & (lengths > point_counts)
    values = significands.astype(np.float64)
    scales = _POWERS_OF_TEN.take(decimal_places, mode="clip")
    # The extra digit multiplied the integer part by 10, so subtract 9 times that part.
    corrections = np.floor(values / (scales * 10))
    corrections *= scales
    corrections *= point_counts * np.uint8(9)
    values -= corrections
    values /= scales
    return values, is_valid


def _parse_word(buffer: ByteBuffer, ends: Array, lengths: Array, word_index: int) -> tuple[Array, Array, Array, Array]:
    """Return each word's integer value, decimal point count, decimal places, and whether it has no other character."""
    digits = buffer.read_words(ends, lengths, word_index, _ASCII_ZEROS)
    digit_bytes = digits.view(np.uint8)
    is_point = digit_bytes == _DECIMAL_POINT
    digit_bytes *= ~is_point
    point_bits = is_point.view(np.uint64)
    is_valid = _has_only_digits(digits)
    decimal_places = np.bitwise_count(-(point_bits << 8)) >> 3  # negation sets every bit after the point's byte
    return _combine_digits(digits), np.bitwise_count(point_bits), decimal_places, is_valid


def _has_only_digits(digits: Array) -> Array:
    return (digits.view(np.uint8) > 9).view(np.uint64) == 0


def _combine_digits(digits: Array) -> Array:
    """Reduce the eight one-byte digits of each word to an integer, in place. The first digit is the lowest byte."""
    pairs = digits.view("<u2")
    pairs *= 10 << 8 | 1
    pairs >>= 8
    quadruples = digits.view("<u4")
    quadruples *= 100 << 16 | 1
    quadruples >>= 16
    digits *= 10_000 << 32 | 1
    digits >>= 32
    return digits.view(np.int64)


def _parse_json_numbers(buffer: ByteBuffer, starts: Array, lengths: Array) -> Array:
    """Parse long numbers and exponents with orjson, which is several times as fast as `float`."""
    byte_values = buffer.byte_values.take(concatenate_ranges(starts, lengths + 1))
    byte_values[(lengths + 1).cumsum() - 1] = COMMA
    number_list = byte_values[:-1].tobytes()
    if number_list.translate(None, b"0123456789+-.eE,"):
        raise ValueError("a span contains a non-numeric character")
    return np.fromiter(orjson.loads(b"[%s]" % number_list), np.float64, len(starts))
