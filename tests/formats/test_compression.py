import bz2
import gzip
import lzma
from compression import zstd

import pytest

from mlincomplete.formats import limits
from mlincomplete.formats.label_xml import strip_arff_extension
from mlincomplete.formats.streams import open_input, open_output
from mlincomplete.support.errors import DataError

CONTENT = b"".join(b"%d\n" % index for index in range(30_000))
pytestmark = pytest.mark.parametrize(("extension", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)])


def read_content(path, content):
    path.write_bytes(content)
    with open_input(path) as stream:
        return stream.read()


def test_output_follows_the_extension(tmp_path, extension, module):
    with open_output(path := tmp_path / f"f.arff.{extension}") as stream:
        stream.write(CONTENT)
    assert module.decompress(path.read_bytes()) == CONTENT
    assert strip_arff_extension(path) == str(tmp_path / "f")


def test_concatenated_input_is_recognised_by_its_signature(tmp_path, extension, module):
    assert read_content(tmp_path / "f", module.compress(CONTENT) * 2) == CONTENT * 2


def test_truncated_or_corrupt_input_is_rejected(tmp_path, extension, module):
    compressed = module.compress(CONTENT)
    for content in compressed[:-9], compressed[:10] + b"\xff" * 50:
        with pytest.raises(DataError, match="truncated or corrupt"):
            read_content(tmp_path / "f", content)


def test_input_past_the_limit_is_rejected(tmp_path, monkeypatch, extension, module):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", limits.MIB)
    with pytest.raises(DataError, match="decompresses to over 1 MiB"):
        read_content(tmp_path / "f", module.compress(bytes(4 * limits.MIB)))
