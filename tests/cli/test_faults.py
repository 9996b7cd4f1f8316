"""Real processes under signals, closed pipes and full disks."""

import os
import resource
import select
import signal
import subprocess
import sys

import pytest
from toy import make_toy_dataset

import mlincomplete as ml

MLINC = [sys.executable, "-B", "-m", "mlincomplete"]  # on a full disk, Python would cache half a module
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def save_model(files, monkeypatch):
    monkeypatch.chdir(files)
    ml.train(make_toy_dataset(), "mlknn").save("model.npz")


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def start_command(*arguments, **settings):
    def restore_default_signals():  # a test run in the background would pass on an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen([*MLINC, *arguments], **{"preexec_fn": restore_default_signals, **PIPES, **settings})


def write_input_without_end_marker(process, files):
    process.stdin.write((files / "test.arff").read_bytes().rpartition(b"% mlinc: end")[0])
    process.stdin.flush()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "terminate"])
def test_signal_terminates_training_without_traceback(files, signal_number):
    before = read_directory(files)
    with start_command("train", "--arff", "train.arff", "--method", "bain", "--epochs", "1000000") as process:
        process.stderr.readline()
        process.send_signal(signal_number)
        assert process.communicate(timeout=60)[1] == b"" and process.returncode == -signal_number
    assert read_directory(files) == before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_signal_during_write_preserves_old_file(files, signal_number):
    (files / "out.jsonl").write_text("old")
    before = read_directory(files)
    with start_command("predict", "-o", "out.jsonl") as process:
        write_input_without_end_marker(process, files)
        process.stderr.readline()
        while not any(path.stat().st_size for path in files.glob(".out*")):
            assert process.poll() is None
        process.send_signal(signal_number)
        assert process.wait(60) == -signal_number
    after = read_directory(files)
    assert {name: after[name] for name in before} == before and (signal_number == signal.SIGKILL or after == before)


def test_predict_streams_output_and_rejects_truncated_input(files):
    with start_command("predict", "--format", "jsonl") as process:
        write_input_without_end_marker(process, files)
        assert select.select([process.stdout], [], [], 60)[0] and process.stdout.readline().startswith(b'{"labels"')
        assert b"truncated" in process.communicate(timeout=60)[1] and process.returncode == 1


@pytest.mark.parametrize("command", ["predict", "evaluate", "info"])
def test_closed_pipe_terminates_without_message(command):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with start_command(command, "--arff", "test.arff", "--quiet", stdout=write_descriptor) as process:
        os.close(write_descriptor)
        assert process.communicate(timeout=60)[1] == b"" and process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("command", ["train", "predict", "infer"])
def test_full_disk_preserves_old_file(files, command):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    (files / "out").write_text("old")
    before = read_directory(files)
    with start_command(command, "--arff", "train.arff", "-o", "out", "--quiet", preexec_fn=limit_file_size) as process:
        stderr = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 1 and stderr.startswith("Error: cannot") and stderr.count("\n") == 1
    assert read_directory(files) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["evaluate", "--arff", "test.arff"], ["info", "--model", "model.npz"]])
def test_full_stdout_is_an_error(arguments):
    with open("/dev/full", "wb") as full, start_command(*arguments, "--quiet", stdout=full) as process:
        stderr = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 1 and "No space left" in stderr and stderr.count("\n") == 1


def test_unwritable_directory_is_detected_before_reading():
    with start_command("train", "-o", "train.arff/model.npz") as process:  # stdin stays open and empty
        assert process.wait(60) == 1 and b"cannot write train.arff/model.npz" in process.stderr.read()


def test_output_to_stdin_file_is_rejected(files):
    before = read_directory(files)
    with open("train.arff") as data, start_command("infer", "-o", "train.arff", stdin=data) as process:
        assert b"--force" in process.communicate(timeout=60)[1] and read_directory(files) == before


def test_model_can_be_written_to_fifo_or_devnull(files):
    os.mkfifo("pipe")
    arguments = "train", "--arff", "train.arff", "--method", "mlknn", "-o"
    with start_command(*arguments, "pipe") as piped, start_command(*arguments, os.devnull) as discarded:
        assert (files / "pipe").read_bytes() == (files / "model.npz").read_bytes()
        assert piped.wait(60) == discarded.wait(60) == 0


def test_concurrent_commands_share_directory(files):
    targets = ["a-train.arff", "a-test.arff", "a.arff", "one", "two"]  # the first three share a.xml
    (files / "Makefile").write_text(
        f"all: {' '.join(targets)}\n"
        f"%.arff:\n\t{' '.join(MLINC)} remove-labels --rate 0.5 --arff test.arff -o $@\n"
        f"one two:\n\t{' '.join(MLINC)} train --arff train.arff --method mlknn -o shared.npz\n"
    )
    subprocess.run(["make", "-j"], check=True, capture_output=True)
    assert all(len(ml.read(name)) == 60 for name in targets[:3]) and not list(files.glob(".*"))
    assert (files / "shared.npz").read_bytes() == (files / "model.npz").read_bytes()
