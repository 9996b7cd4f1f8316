"""CSV output that Excel decodes correctly. Without a byte order mark, it assumes a legacy code page."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO, cast

from mlincomplete.formats.spool import Spool
from mlincomplete.formats.streams import FilePath, is_stream, open_output


class _ByteOrderMarkWriter(io.RawIOBase):
    """Holds the output back until its first non-ASCII byte, which shows that a byte order mark is needed."""

    def __init__(self, stream: BinaryIO, spool: Spool) -> None:
        self._stream = stream
        self._spool: Spool | None = spool
        self._is_empty = True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._spool and data.isascii():
            self._spool.add_block(data)
            self._is_empty &= not data
        else:
            self.release(b"" if self._is_empty and data.startswith(codecs.BOM_UTF8) else codecs.BOM_UTF8)
            self._stream.write(data)
        return len(data)

    def release(self, prefix: bytes) -> None:
        """Write `prefix` and the output that was held back, unless it has been released before."""
        if self._spool:
            self._stream.write(prefix)
            self._stream.writelines(self._spool)
            self._spool = None


@contextmanager
def open_table_output(path: FilePath, encoding: str | None = "utf-8") -> Iterator[BinaryIO]:
    """As `open_output`. A UTF-8 file named *.csv starts with a byte order mark unless it is all ASCII.

    encoding: that of the bytes that will be written, or None if they are not text.
    """
    is_csv_file = os.fspath(path).lower().endswith(".csv") and not is_stream(path)
    with open_output(path) as stream, closing(Spool()) as spool:
        if not is_csv_file or encoding is None or codecs.lookup(encoding).name != "utf-8":
            yield stream
            return
        writer = _ByteOrderMarkWriter(stream, spool)
        yield cast(BinaryIO, writer)
        writer.release(b"")
