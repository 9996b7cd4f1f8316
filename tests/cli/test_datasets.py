"""Fetching is tested only against a server that these tests start on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import arff
import numpy as np
import pytest

from mlincomplete.dataset import catalogue
from mlincomplete.dataset.synthetic import generate_dataset
from mlincomplete.formats.arff import read_arff
from mlincomplete.numerics.arrays import to_dense
from mlincomplete.workflows import download
from mlincomplete.workflows.download import read_checksums

FILES = [file for entry in catalogue.PUBLIC_SETS.values() for file in entry.files]
PROJECT_DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Serve `files` by path, and redirect the default URLs to this server."""
    state = SimpleNamespace(
        files={f"/{file}": file.encode() for file in FILES}, requested_paths=[], missing_byte_count=0
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requested_paths.append(self.path)
            body = state.files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body) + state.missing_byte_count))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        state.url = f"http://127.0.0.1:{http.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(catalogue, "COLLECTIONS", {name: f"{state.url}/{name}" for name in catalogue.COLLECTIONS})
        checksums = {file: hashlib.sha256(file.encode()).hexdigest() for file in FILES}
        monkeypatch.setattr(download, "read_checksums", lambda: checksums)
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield state
        http.shutdown()


def test_list_includes_every_dataset(mlinc):
    lines = [line.split("\t") for line in mlinc("datasets", "list").stdout.splitlines()]
    assert len(lines) == 15
    assert ["yeast", "fetch", "2417", "103", "14", "Elisseeff and Weston, 2001"] in lines


@pytest.mark.parametrize("sizes", [{}, {"density": 0.2}])
def test_generate_matches_library(mlinc, sizes):
    sizes = {"rows": 30, "features": 40, "labels": 5, "seed": 3} | sizes
    arguments = ["datasets", "generate", "darci-like", *(f"--{name}={value}" for name, value in sizes.items())]
    assert "stand-in" in mlinc(*arguments, "-o", "made.arff").stderr
    assert mlinc(*arguments).stdout == Path("made.arff").read_text()
    expected = generate_dataset("darci-like", **sizes)
    cells = np.array(arff.loads(Path("made.arff").read_text())["data"], dtype=float)
    np.testing.assert_array_equal(cells[:, :40], to_dense(expected.features))
    np.testing.assert_array_equal(np.nan_to_num(cells[:, 40:], nan=-1), expected.labels)
    assert Path("made.xml").exists()


def test_generate_rejects_unsupported_size(mlinc):
    assert "darci-like" in mlinc("datasets", "generate", "triclass", "--labels", 3, status=2).stderr


def test_fetch_downloads_once_and_logs_attribution(mlinc, server):
    for _ in range(2):
        result = mlinc("datasets", "fetch", "Emotions", "--base-url", server.url + "/")
        assert result.stdout.split() == ["data/public/emotions.arff", "data/public/emotions.xml"]
        assert "Trohidis" in result.stderr
    assert server.requested_paths == ["/emotions.arff", "/emotions.xml"]
    Path("ordinary").touch()
    assert Path("data/public/emotions.xml").stat().st_mode == Path("ordinary").stat().st_mode


def test_fetch_maps_upstream_names_to_local_names(mlinc, server):
    server.files = {"/Mulan/corel5k/Corel5k-sparse.arff": b"corel5k.arff", "/Mulan/corel5k/Corel5k.xml": b"corel5k.xml"}
    mlinc("datasets", "fetch", "corel5k", "--folder", "here")
    assert sorted(path.name for path in Path("here").iterdir()) == ["corel5k.arff", "corel5k.xml"]


@pytest.mark.parametrize(
    ("body", "missing_byte_count", "message"),
    [(b"other", 0, "SHA-256 sum differs"), (b"", 0, "404"), (b"enron", 5, "cannot fetch")],
)
def test_failed_download_leaves_no_file(mlinc, server, body, missing_byte_count, message):
    server.files["/enron.arff"] = body
    server.missing_byte_count = missing_byte_count
    assert message in mlinc("datasets", "fetch", "enron", "--base-url", server.url, status=1).stderr
    assert not list(Path("data/public").iterdir())


def test_fetch_never_overwrites_existing_file(mlinc, server):
    Path("enron.arff").write_text("my edits")
    assert "differs" in mlinc("datasets", "fetch", "enron", "-o", ".", "--base-url", server.url, status=1).stderr
    assert Path("enron.arff").read_text() == "my edits"


@pytest.mark.parametrize("arguments", [[], ["yeast", "--all"], ["darci"], ["yeast", "--base-url", "mirror"]])
def test_fetch_usage_errors(mlinc, server, arguments):
    mlinc("datasets", "fetch", *arguments, status=2)
    assert not server.requested_paths


def test_every_file_has_checksum_and_attribution():
    assert sorted(read_checksums()) == sorted(FILES)
    assert (PROJECT_DATA / "SHA256SUMS").read_text().split()[1::2] == list(read_checksums())
    assert all(entry.credit in (PROJECT_DATA / "README.md").read_text() for entry in catalogue.PUBLIC_SETS.values())


def test_public_files_match_checksums_and_shapes(mlinc, server, real_data, monkeypatch):
    monkeypatch.setattr(download, "read_checksums", read_checksums)
    server.files = {f"/{file}": (real_data / file).read_bytes() for file in FILES}
    assert len(mlinc("datasets", "fetch", "--all", "--base-url", server.url).stdout.split()) == len(FILES)
    for entry in catalogue.PUBLIC_SETS.values():
        first = next(iter(entry.files))
        parts = [read_arff(f"data/public/{file}") for file in {first, first.replace("-train", "-test")}]
        shape = sum(map(len, parts)), len(parts[0].columns), len(parts[0].label_names)
        assert shape == (entry.row_count, entry.feature_count, entry.label_count)
