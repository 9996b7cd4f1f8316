"""The supported compression formats. Input is recognised by its signature, and output by its extension."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zlib
lazy from compression import zstd

SIGNATURE_BYTES = 10


@dataclass(frozen=True)
class Codec:
    """Both functions wrap a binary stream, which they leave open."""

    name: str
    extensions: tuple[str, ...]
    signature: bytes  # a regular expression
    open_reader: Callable[[Any], Any]
    open_writer: Callable[[Any], Any]


CODECS = (
    Codec(
        "gzip",
        (".gz",),
        rb"\x1f",
        lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
        lambda file: gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0),
    ),
    Codec(
        "bzip2",
        (".bz2",),
        rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
        lambda file: bz2.BZ2File(file),
        lambda file: bz2.BZ2File(file, "wb"),
    ),
    Codec(
        "xz",
        (".xz",),
        rb"\xfd7zXZ\x00",
        lambda file: lzma.LZMAFile(file),  # noqa: SIM115
        lambda file: lzma.LZMAFile(file, "wb", preset=2),  # noqa: SIM115
    ),
    Codec(
        "zstd",
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame
        lambda file: zstd.ZstdFile(file),
        lambda file: zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1}),
    ),
)


def find_codec_by_signature(prefix: bytes) -> Codec | None:
    return next((codec for codec in CODECS if re.match(codec.signature, prefix)), None)


def find_codec_by_extension(path: str | os.PathLike[str]) -> Codec | None:
    return next((codec for codec in CODECS if os.fspath(path).lower().endswith(codec.extensions)), None)


def get_decompression_errors() -> tuple[type[Exception], ...]:
    return EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError
