"""Temporary storage of input blocks for a second pass."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress

from mlincomplete.formats import limits
from mlincomplete.formats.streams import translate_io_errors

_ACTION = "keep the input in a temporary file (TMPDIR sets the directory)"


class Spool:
    """A list of byte strings that moves to an anonymous temporary file above 8 MiB."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(8 * limits.MIB)  # noqa: SIM115
        self._block_sizes: list[int] = []

    def add_block(self, block: bytes) -> None:
        with translate_io_errors(_ACTION):
            self._file.write(block)
            self._file.flush()
        self._block_sizes.append(len(block))

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return map(self._file.read, self._block_sizes)

    def close(self) -> None:
        with suppress(OSError):  # a write error has already been raised
            self._file.close()
