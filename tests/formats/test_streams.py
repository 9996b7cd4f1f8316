import gzip
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mlincomplete.formats.streams import check_writable, get_file_stem, open_input, open_output
from mlincomplete.support.errors import DataError


@pytest.fixture(autouse=True)
def existing_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").write_bytes(b"old")


def write_file(path, text=b"new"):
    with open_output(path) as stream:
        stream.write(text)


def write_in_subprocess(path, statement, **run_options):
    script = (
        "import os, resource\nfrom mlincomplete.formats.streams import open_output\n"
        f"with open_output({path!r}) as stream: stream.write(b'new'); {statement}"
    )
    return subprocess.run([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, **run_options)


def test_interrupt_preserves_file_and_removes_temporary_file():
    with pytest.raises(KeyboardInterrupt), open_output("old") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (os.listdir(), Path("old").read_bytes()) == (["old"], b"old")


def test_sigkill_preserves_file():
    assert write_in_subprocess("old", "os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert Path("old").read_bytes() == b"old"


def test_write_error_names_and_preserves_file():
    result = write_in_subprocess("old", "resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); stream.write(bytes(999))")
    assert "DataError: cannot write old: File too large" in result.stderr
    assert (os.listdir(), Path("old").read_bytes()) == (["old"], b"old")


def test_concurrent_writes_are_atomic():
    texts = [bytes([number]) * 100_000 for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write_file("old", text), texts))
    assert os.listdir() == ["old"] and Path("old").read_bytes() in texts


def test_symlinks_and_modes_are_preserved():
    default_mode = os.stat("old").st_mode
    os.chmod("old", 0o640)
    os.symlink("old", "link")
    write_file("link")
    write_file("fresh")
    assert (os.readlink("link"), Path("old").read_bytes()) == ("old", b"new")
    assert (os.stat("old").st_mode & 0o777, os.stat("fresh").st_mode) == (0o640, default_mode)


def test_devices_and_pipes_are_written_in_place():
    write_file(os.devnull)
    os.mkfifo("pipe")
    check_writable("pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        write_file("pipe")
    assert received.result() == b"new" and Path("pipe").is_fifo() and Path(os.devnull).is_char_device()


def test_dev_stdout_preserves_append_mode():
    with open("old", "ab") as file:
        write_in_subprocess("/dev/stdout", "pass", stdout=file)
    assert Path("old").read_bytes() == b"oldnew"


def test_gzip_is_deterministic_and_detected_by_content():
    write_file("a.gz")
    write_file("b.gz")
    compressed = Path("a.gz").read_bytes()
    assert (
        compressed == Path("b.gz").read_bytes()
        and compressed[4:8] == bytes(4)
        and gzip.decompress(compressed) == b"new"
    )
    Path("two").write_bytes(compressed * 2)
    with open_input("two") as stream:
        assert stream.read() == b"newnew"


@pytest.mark.parametrize(
    ("path", "expected"),
    [("data/a.arff", "a"), ("a.b.ARFF.GZ", "a.b"), ("a.gz", "a"), ("a.arff/b.csv", "b.csv"), ("a.arff.x", "a.arff.x")],
)
def test_file_stem_omits_directory_and_data_extensions(path, expected):
    assert get_file_stem(path) == expected


@pytest.mark.parametrize("path", ["absent/file", ".", "old/file", "directory/"])
def test_check_writable_rejects_unwritable_path(path):
    with pytest.raises(DataError, match=f"cannot write {path}: "):
        check_writable(path)
