"""Download the public datasets and verify each file's SHA-256 checksum."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from mlincomplete.dataset.catalogue import PUBLIC_SETS
from mlincomplete.formats.arff import meka, open_arff
from mlincomplete.formats.label_xml import find_sidecar_xml
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import log, suppress_logging
from mlincomplete.support.parameters import format_parameter
from mlincomplete.support.progress import track_progress


def read_checksums() -> dict[str, str]:
    """Return the SHA-256 checksum of each file, by local name."""
    lines = resources.files("mlincomplete.formats").joinpath("SHA256SUMS").read_text("ascii").splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


def fetch_datasets(names: Sequence[str], output_directory: Path, base_url: str | None = None) -> list[Path]:
    """Return the paths of the datasets' files in `output_directory`, downloading absent ones. No file is replaced.

    base_url: a mirror that serves the files under their local names.
    """
    if base_url is not None and not base_url.lower().startswith(("http://", "https://")):
        raise UsageError(f"{format_parameter('base_url')} must start with http:// or https://, not {base_url!r}")
    checksums = read_checksums()
    paths = []
    for name in track_progress(dict.fromkeys(names), "Fetching", len(set(names))):
        dataset = PUBLIC_SETS[name]
        for file_name, remote_path in dataset.files.items():
            paths.append(path := output_directory / file_name)
            if not path.exists():
                url = f"{dataset.base_url}/{remote_path}" if base_url is None else f"{base_url.rstrip('/')}/{file_name}"
                _download_file(url, path, checksums[file_name])
            elif pooch.file_hash(str(path)) != checksums[file_name]:
                raise DataError(f"{path} differs from the published file; move it, or choose another output directory")
        for file_name in dataset.files:
            _warn_if_label_count_is_stale(output_directory / file_name)
        log.info("%s: labelled and published by %s; distributed with %s.", name, dataset.credit, dataset.collection)
    return paths


def _warn_if_label_count_is_stale(path: Path) -> None:
    """Warn if MEKA's `-C` contradicts the XML. The file stays as published, so that its checksum holds."""
    if not (xml_path := find_sidecar_xml(path)):
        return
    is_stale = False
    with suppress(DataError), suppress_logging(), open_arff(path) as reader:
        header = reader.header
        label_indices = header.label_attribute_indices.tolist()
        is_stale = meka.correct_label_count(header.relation, label_indices, header.attribute_count) != header.relation
    if is_stale:
        log.warning(
            "The -C option in %s does not select its labels. Keep %s beside it, and in a pipe pass %s.",
            path,
            xml_path,
            format_parameter("xml", xml_path),
        )


def _download_file(url: str, path: Path, expected_checksum: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not pooch.retrieve, whose files only their owner can read.
    with TemporaryDirectory(prefix=".fetch-", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        try:
            pooch.HTTPDownloader(timeout=30, chunk_size=1 << 16)(url, str(temporary_path), None)
        except (OSError, ValueError) as error:
            raise DataError(
                f"cannot fetch {url}: {error}; try again, or name a mirror with {format_parameter('base_url')}"
            ) from None
        if pooch.file_hash(str(temporary_path)) != expected_checksum:
            raise DataError(
                f"{url} is not the published file: its SHA-256 sum differs; try another {format_parameter('base_url')}"
            )
        temporary_path.replace(path)
