"""Opening files: compression, standard streams, and atomic output."""

import errno
import io
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, BinaryIO, cast

from mlincomplete.formats import limits
from mlincomplete.formats.compression import (
    SIGNATURE_BYTES,
    Codec,
    find_codec_by_extension,
    find_codec_by_signature,
    get_decompression_errors,
)
from mlincomplete.support.errors import DataError

type FilePath = str | os.PathLike[str]

_ARFF_EXTENSION = re.compile(r"\.arff\Z", re.IGNORECASE)
_DESCRIPTOR_PATH = re.compile(r"/dev/stdout|/dev/stderr|/(?:dev|proc/self)/fd/(\d{1,6})")
_deferred_replacements: ContextVar[list[tuple[str, str]] | None] = ContextVar("deferred_replacements", default=None)
READ_TIMEOUT_SECONDS = 0.05  # for a pipe's next bytes
CHUNK_TIMEOUT_SECONDS = 0.5  # for a full chunk


def get_input_name(path: FilePath) -> str:
    """Return the name that messages use for this input."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def get_output_name(path: FilePath) -> str:
    return "standard output" if os.fspath(path) == "-" else os.fspath(path)


def strip_compression_extension(path: FilePath) -> str:
    """Return `a/b.csv` for `a/b.csv.gz`."""
    return os.fspath(path).rpartition(".")[0] if find_codec_by_extension(path) else os.fspath(path)


def get_file_stem(path: FilePath) -> str:
    """Return the file name without its directory, its compression extension and `.arff`."""
    return _ARFF_EXTENSION.sub("", os.path.basename(strip_compression_extension(path)))


def is_stream(path: FilePath) -> bool:
    """Return whether `path` is a standard stream, a pipe or a device, which cannot be replaced or read twice."""
    path = os.fspath(path)
    if path in ("-", "/dev/stdin") or _DESCRIPTOR_PATH.fullmatch(path):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def translate_io_errors(action: str) -> Iterator[None]:
    """Convert I/O errors to a DataError of the form `cannot ACTION: reason`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot {action}: {error.strerror or error}") from error


class _CountingReader(io.RawIOBase):
    """Returns the bytes that are available in `stream`, and counts them. `prefix` holds the first bytes."""

    def __init__(self, stream: Any, name: str) -> None:
        self.stream = stream
        self.name = name
        self.byte_count = 0
        with translate_io_errors(f"read {name}"):
            self.prefix: bytes = stream.read1(1 << 16)
            while 0 < len(self.prefix) < SIGNATURE_BYTES and (part := stream.read1(1 << 16)):
                self.prefix += part

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.stream.fileno()

    def readinto(self, buffer: Any) -> int:
        with translate_io_errors(f"read {self.name}"):
            data = self.prefix[self.byte_count : self.byte_count + len(buffer)] or self.stream.read1(len(buffer))
        buffer[: len(data)] = data
        self.byte_count += len(data)
        return len(data)


class _DecompressingReader(io.RawIOBase):
    """Decompresses `source`, and enforces the decompression limits."""

    def __init__(self, source: _CountingReader, codec: Codec) -> None:
        self._source = source
        self._codec_name = codec.name
        self._decompressor = codec.open_reader(source)
        self._byte_count = 0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._source.fileno()

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._decompressor.read1(min(len(buffer), limits.MIB))
        except get_decompression_errors() as error:
            raise DataError(
                f"cannot read {self._source.name}: the {self._codec_name} data is truncated or corrupt ({error}); "
                "copy or download it again"
            ) from None
        buffer[: len(data)] = data
        self._byte_count += len(data)
        if self._byte_count > max(
            limits.MAX_DECOMPRESSED_BYTES, limits.MAX_COMPRESSION_RATIO * self._source.byte_count
        ):
            raise DataError(
                f"{self._source.name} decompresses to over {limits.MAX_DECOMPRESSED_BYTES // limits.MIB} MiB and "
                f"over {limits.MAX_COMPRESSION_RATIO} times its size; "
                f"if you trust it, decompress it first with {self._codec_name} -d"
            )
        return len(data)


@contextmanager
def open_input(path: FilePath) -> Iterator[io.BufferedReader]:
    """Yield a non-seekable binary stream. `-` is standard input, and compressed data is decompressed."""
    name = get_input_name(path)
    with ExitStack() as stack:
        with translate_io_errors(f"read {name}"):
            file: Any = sys.stdin.buffer if os.fspath(path) == "-" else stack.enter_context(open(path, "rb"))
        source = _CountingReader(file, name)
        codec = find_codec_by_signature(source.prefix)
        raw: io.RawIOBase = _DecompressingReader(source, codec) if codec else source
        yield io.BufferedReader(raw, 1 << 16)


def read_chunks(stream: io.BufferedReader, chunk_size: int) -> Iterator[bytes]:
    """Yield chunks of `chunk_size` bytes, or shorter ones when a pipe times out, so that rows can be streamed."""
    try:
        may_block = not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:  # an in-memory stream
        may_block = False
    while first_part := stream.read1(chunk_size):
        parts = [first_part]
        remaining_size = chunk_size - len(first_part)
        deadline = time.monotonic() + CHUNK_TIMEOUT_SECONDS
        while remaining_size:
            if may_block and (
                time.monotonic() > deadline or not select.select([stream], [], [], READ_TIMEOUT_SECONDS)[0]
            ):
                break
            if not (part := stream.read1(remaining_size)):
                yield b"".join(parts)
                return
            parts.append(part)
            remaining_size -= len(part)
        yield b"".join(parts)


class _UnbufferedWriter(io.RawIOBase):
    """Writes all bytes immediately, so that an error names the right file and a pipe's reader does not stall."""

    def __init__(self, stream: Any, name: str) -> None:
        self.stream = stream
        self.name = name

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = unwritten = memoryview(data).cast("B")
        with translate_io_errors(f"write {self.name}"):
            while unwritten:
                unwritten = unwritten[self.stream.write(unwritten) or 0 :]
        return len(view)


@contextmanager
def open_output(path: FilePath, max_mode: int = 0o7777) -> Iterator[BinaryIO]:
    """Yield an unbuffered binary stream. A file is replaced atomically, and only if the `with` block succeeds.

    `-` is standard output, and a name with a compression extension is compressed.
    max_mode: the permission bits that the file may have, from its creation onwards.
    """
    path = os.fspath(path)
    with _open_stream(path) if is_stream(path) else _open_replacement(path, max_mode) as file:
        writer = _UnbufferedWriter(file, get_output_name(path))
        if not (codec := find_codec_by_extension(path)):
            yield cast(BinaryIO, writer)
            return
        with codec.open_writer(writer) as compressor:
            yield cast(BinaryIO, compressor)


@contextmanager
def defer_replacements() -> Iterator[None]:
    """Make the files that `open_output` writes in this context appear only if the whole context succeeds."""
    deferred: list[tuple[str, str]] = []
    token = _deferred_replacements.set(deferred)
    try:
        yield
        for temporary_path, target in deferred:
            with translate_io_errors(f"write {target}"):
                os.replace(temporary_path, target)
    finally:
        _deferred_replacements.reset(token)
        for temporary_path, _ in deferred:
            with suppress(OSError):
                os.unlink(temporary_path)


def check_writable(path: FilePath) -> None:
    """Raise the DataError that `open_output(path)` would raise, so that a command can fail early."""
    path = os.fspath(path)
    if path == "-" or _DESCRIPTOR_PATH.fullmatch(path):
        return
    with translate_io_errors(f"write {path}"):
        _check_replaceable(path)
        if not is_stream(path):
            probe_path = _make_temporary_path(os.path.realpath(path))
            try:
                open(probe_path, "xb").close()
            finally:
                with suppress(OSError):
                    os.unlink(probe_path)


def _check_replaceable(path: str) -> None:
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError(errno.EISDIR, "it is a directory; name a file")
    with suppress(FileNotFoundError):
        os.stat(path)
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")


def _make_temporary_path(target: str) -> str:
    directory, name = os.path.split(target)
    return os.path.join(directory, f".{name[:40]}.{os.urandom(6).hex()}.tmp")


@contextmanager
def _open_stream(path: str) -> Iterator[Any]:
    if path == "-":
        sys.stdout.flush()
        yield getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        return
    # Reopening /dev/stdout would truncate a file that the shell appends to.
    match = _DESCRIPTOR_PATH.fullmatch(path)
    with ExitStack() as stack:
        with translate_io_errors(f"write {path}"):
            target = os.dup(int(match[1] or 1 + (path == "/dev/stderr"))) if match else path
            file = stack.enter_context(open(target, "wb", buffering=0))
        yield file


@contextmanager
def _open_replacement(path: str, max_mode: int) -> Iterator[Any]:
    target = os.path.realpath(path)  # preserves a symbolic link
    temporary_path = _make_temporary_path(target)
    try:
        with ExitStack() as stack:
            with translate_io_errors(f"write {path}"):
                _check_replaceable(path)
                file = stack.enter_context(
                    open(temporary_path, "xb", buffering=0, opener=partial(os.open, mode=0o666 & max_mode))
                )
                with suppress(FileNotFoundError, PermissionError):
                    target_stat = os.stat(target)
                    os.chmod(temporary_path, stat.S_IMODE(target_stat.st_mode) & max_mode)
                    os.chown(temporary_path, -1, target_stat.st_gid)
            yield file
            with translate_io_errors(f"write {path}"):
                os.fsync(file.fileno())
                if (deferred := _deferred_replacements.get()) is None:
                    os.replace(temporary_path, target)
                else:
                    os.replace(temporary_path, deferred_path := _make_temporary_path(target))
                    deferred.append((deferred_path, target))
    finally:
        with suppress(OSError):
            os.unlink(temporary_path)
