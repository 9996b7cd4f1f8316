"""Rendering on a pseudo-terminal."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from toy import make_toy_dataset

import mlincomplete as ml

STYLE_SEQUENCE = re.compile(r"\x1b\[[0-9;]*m")


@pytest.fixture
def run_in_terminal(files):
    """Run a command with all standard streams on a pseudo-terminal, and return its output without styles."""

    def run_command(*arguments, status=0):
        controller, terminal = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
        command = [sys.executable, "-m", "mlincomplete", *arguments]
        output = b""
        with subprocess.Popen(
            command, cwd=files, env=environment, stdin=terminal, stdout=terminal, stderr=terminal
        ) as process:
            os.close(terminal)
            with open(controller, "rb", buffering=0) as stream, suppress(OSError):  # Linux signals EOF with EIO
                while chunk := stream.read(1 << 16):
                    output += chunk
        assert process.returncode == status, output
        return STYLE_SEQUENCE.sub("", output.decode()).replace("\r\n", "\n")

    return run_command


def test_table_is_aligned_and_shows_names_literally(run_in_terminal, files):
    data = replace(make_toy_dataset(), label_names=("genre[rock]", "[/x]", ":smile:", "a\x1b[2Jb"))
    ml.write(data, files / "names.arff")
    output = run_in_terminal("info", "--arff", "names.arff", "--quiet")
    assert "\t" not in output and "\x1b" not in output
    rows = [line for line in output.splitlines() if re.search("█+▒+·+", line)]
    assert [row.split()[0] for row in rows] == ["genre[rock]", "[/x]", ":smile:", "a\\x1b[2Jb"]
    assert [int(row.split()[1]) for row in rows] == (data.labels == 1).sum(axis=0).tolist()
    assert len({(row.index("█"), row.rindex("·")) for row in rows}) == 1


def test_json_is_indented(run_in_terminal):
    output = run_in_terminal("info", "--arff", "test.arff", "--json", "--quiet")
    assert output.startswith('{\n  "') and json.loads(output)["rows"] == 60


def test_progress_bar_is_shown_unless_quiet(run_in_terminal):
    arguments = "train", "--arff", "train.arff", "--method", "mlp", "--epochs", "5"
    assert re.search("━+ +100%", run_in_terminal(*arguments))
    assert run_in_terminal(*arguments, "--quiet") == ""


def test_terminal_is_rejected_as_data_input_and_model_output(run_in_terminal):
    assert "no input: pass --data" in run_in_terminal("info", status=2)
    assert "a model is binary" in run_in_terminal("train", "--arff", "train.arff", "-o", "-", status=2)


def test_wide_table_is_split_without_wrapping_names(run_in_terminal, files):
    names = tuple(f"a-rather-long-label-name-number-{index}" for index in range(4))
    ml.write(replace(make_toy_dataset(), label_names=names), files / "names.arff")
    output = run_in_terminal(
        "evaluate", "--data", "names.arff", "--method", "mlknn", "--folds", "2", "--per-label", "-q"
    )
    assert max(map(len, output.splitlines())) <= 80 and "…" not in output
    assert [output.count(name) for name in names] == [2] * 4
    assert all(f" {header} " in output for header in ("positive", "precision", "average_precision", "auc"))
