"""The `.npz` container of a model: JSON metadata and plain arrays. Reading runs no code and validates every size."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from mlincomplete.formats.streams import open_input, open_output
from mlincomplete.numerics.arrays import Array
from mlincomplete.support.errors import DataError

FORMAT = "mlincomplete model"
FORMAT_VERSION = 3
MAX_FILE_BYTES = 16 << 30
MAX_COMPRESSION_RATIO = 20  # arrays are written uncompressed, but a user may recompress the archive


def write_npz(path: str, metadata: Mapping[str, Any], arrays: Mapping[str, Array], max_mode: int = 0o7777) -> None:
    """Write the archive deterministically: equal arguments give equal bytes."""
    metadata_json = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **metadata}, allow_nan=False)
    members = {"metadata": np.frombuffer(metadata_json.encode(), np.uint8), **arrays}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **{name: np.asarray(members[name], order="C") for name in sorted(members)})
    with open_output(path, max_mode) as file:
        # Not getbuffer(): the traceback of a failed write keeps the view alive, and BytesIO cannot close under it.
        file.write(content.getvalue())


def read_npz(path: str) -> tuple[dict[str, Any], dict[str, Array]]:
    content = io.BytesIO()
    with open_input(path) as file:
        while chunk := file.read(1 << 20):
            content.write(chunk)
            if not chunk.startswith(b"PK") and content.tell() == len(chunk) or content.tell() > MAX_FILE_BYTES:
                raise DataError(f"{path} is not a model file; name one that `mlinc train` wrote")
    file_size = content.tell()
    with translate_load_errors(path), zipfile.ZipFile(content) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_COMPRESSION_RATIO * file_size + (16 << 20):
            raise ValueError(f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size")
        arrays = {member.filename.removesuffix(".npy"): _read_array(archive, member) for member in archive.infolist()}
        metadata = json.loads(arrays.pop("metadata").tobytes())
        if metadata["format"] != FORMAT or metadata["format_version"] < 1:
            raise ValueError(f"expected format {FORMAT!r} with format_version >= 1")
        version = int(metadata["format_version"])
    if version > FORMAT_VERSION:
        raise DataError(
            f"{path} has model format {version}, newer than the format {FORMAT_VERSION} of this release; "
            "upgrade mlincomplete"
        )
    return metadata, arrays


@contextmanager
def translate_load_errors(path: str) -> Iterator[None]:
    """Convert any exception to DataError, because a corrupt file can raise any type and the fix is the same."""
    try:
        yield
    except Exception as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:120] or type(error).__name__
        raise DataError(f"{path} is damaged or is not a model ({detail}); restore it, or train it again") from error


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} has the unsupported compression type {member.compress_type}")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        expected_size = math.prod(shape) * dtype.itemsize + file.tell()
        if dtype.kind not in "biuf" or expected_size != member.file_size or max(shape, default=0) > 1 << 32:
            raise ValueError(f"{member.filename} is not a plain array of its stated size")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    if dtype.kind == "f" and np.isnan(array).any():
        raise ValueError(f"{member.filename} contains NaN")
    return array
