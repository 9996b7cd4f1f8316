import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlincomplete.experiments.store import ResultStore
from mlincomplete.reporting import renderers, tables
from mlincomplete.reporting.report import build_sections
from mlincomplete.reporting.results import load_results
from mlincomplete.support.errors import DataError

# Written by the first release, and never to be regenerated: every later one must read it.
VERSION_1 = Path(__file__).parent / "results_v1"
FILES = sorted(path.relative_to(VERSION_1) for path in VERSION_1.rglob("*.json"))


def test_format_1_directory_gives_the_same_report(mlinc):
    result = mlinc("report", VERSION_1, "--format", "csv", "--metric", "overall", "--metric", "f1")
    assert result.stdout == VERSION_1.with_suffix(".csv").read_text()
    assert "1 run that failed: 'mlknn on toy (late-incremental)'" in result.stderr


def test_rewriting_a_format_1_directory_gives_the_same_bytes(tmp_path):
    original = ResultStore(VERSION_1)
    copy = ResultStore.create(tmp_path)
    (grid,) = original.read_grids()
    copy.add_grid(grid)
    for record in grid.records:
        copy.save_result(record.key, original.read_result(record.key))
    actual = {path.relative_to(tmp_path): path.read_bytes() for path in tmp_path.rglob("*.json")}
    assert actual == {name: (VERSION_1 / name).read_bytes() for name in FILES}


@pytest.mark.parametrize("command", [("report", "copy"), ("experiment", "study.toml", "-o", "copy")])
def test_newer_format_is_rejected_without_modification(mlinc, command):
    shutil.copytree(VERSION_1, "copy")
    Path("copy/format.json").write_text('{"format": 2, "novelty": []}')
    Path("study.toml").write_text('sets.a.generate = "triclass"')
    assert "format 2, newer than 1; upgrade" in mlinc(*command, status=1).stderr
    assert sorted(path.relative_to("copy") for path in Path("copy").rglob("*.json")) == FILES


def test_run_key_cannot_escape_the_directory(tmp_path):
    directory = shutil.copytree(VERSION_1, tmp_path / "copy")
    (grid,) = (directory / "grids").iterdir()
    runs = json.loads(grid.read_text())["runs"]
    grid.write_text(json.dumps({"runs": [runs[0] | {"key": "../format"}]}))
    with pytest.raises(DataError, match="not a digest"):
        load_results(directory)


@pytest.fixture(scope="module")
def check_report(tmp_path_factory):
    """Return a function that builds every table with one file replaced. It may raise only DataError."""
    directory = shutil.copytree(VERSION_1, tmp_path_factory.mktemp("fuzzed") / "copy")

    def check_report(name, content):
        (directory / name).write_bytes(content)
        with suppress(DataError):
            groups = load_results(directory)
            sections = build_sections(groups, ["overall"])
            report_tables = [tables.build_runs_table(groups, ["f1"], True), tables.build_tests_table(sections)]
            report_tables += [table for section in sections for table in tables.build_section_tables(section)]
            text = "".join(map(renderers.render_csv, report_tables)).encode()
            assert b",nan" not in text and b",inf" not in text and b"\x1b" not in text
        shutil.copy(VERSION_1 / name, directory / name)

    return check_report


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([0, 1, 10**400, "\x1b", "\ud800", "cells", "f1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["error", "runs", "f1"]), inner),
    max_leaves=3,
)


def mutate_json(value, render_plots):
    if not isinstance(value, list | dict) or not value or render_plots(st.integers(0, 5)) == 5:
        return render_plots(JSON)
    index = render_plots(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if render_plots(st.integers(0, 5)) == 5:
        del value[index]
    else:
        value[index] = mutate_json(value[index], render_plots)
    return value


@settings(max_examples=200)
@given(st.sampled_from(FILES + [name for name in FILES if name.parts[0] == "grids"] * 4), st.data())
def test_mutated_json_gives_report_or_data_error(check_report, name, data):
    check_report(name, json.dumps(mutate_json(json.loads((VERSION_1 / name).read_bytes()), data.draw)).encode())


@given(st.sampled_from(FILES), st.integers(0, 400), st.integers(0, 900), st.binary(max_size=3) | st.just(b"[" * 9999))
def test_corrupt_bytes_give_report_or_data_error(check_report, name, start, length, noise):
    content = (VERSION_1 / name).read_bytes()
    check_report(name, content[:start] + noise + content[start + length :])


def test_released_runs_are_neither_reused_nor_mixed_with_new_runs(mlinc):
    shutil.copytree(VERSION_1, "results")
    csv_arguments = ["report", "--format", "csv", "--metric", "overall", "--metric", "f1"]
    Path("study.toml").write_text('folds = 2\nmethods = "mlknn"\nsets.other = { generate = "triclass", rows = 60 }')
    mlinc("experiment", "study.toml")
    result = mlinc(*csv_arguments)
    assert len(result.stdout.splitlines()) == 2 and "--results-version 0.1.0" in result.stderr
    assert mlinc(*csv_arguments, "--results-version", "0.1.0").stdout == VERSION_1.with_suffix(".csv").read_text()
