"""Fuzz a reader through the commands that use it. Needs atheris, and is not part of `make test`.

    python tests/fuzz.py arff|xml|csv|xlsx|parquet|model|results -max_total_time=300 -timeout=20

A command must succeed or fail with a message. Anything else stops the run and leaves the input in a crash-* file.
"""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import atheris
import numpy as np
from click.testing import CliRunner

with atheris.instrument_imports(include=["mlincomplete"]):
    from mlincomplete.cli.main import mlinc

TESTS_DIRECTORY = Path(__file__).resolve().parent
STORED_DIRECTORY = TESTS_DIRECTORY / "stored"
MODEL_PATHS = sorted(path for path in STORED_DIRECTORY.glob("format-*/*.npz") if ".expected" not in path.name)
EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**12,
    10**400,
    1e308,
    float("nan"),
    "",
    "\x1b",
    "\ud800",
    [],
    {},
    [[]],
    ["a"],
]
temporary_directory = tempfile.TemporaryDirectory()
WORK_DIRECTORY = Path(temporary_directory.name)


def run_command(*arguments, input=None):
    result = CliRunner().invoke(mlinc, [*map(str, arguments), "-q"], input=input, catch_exceptions=False)
    assert "\x1b" not in result.stderr
    return result.stdout if result.exit_code == 0 else None


def fuzz_arff(content):
    if run_command("info", "--json", input=content) and (written := run_command("convert", input=content)):
        assert run_command("remove-labels", "--rate", "0.5", input=written)
        run_command("train", "--method", "mlknn", "--jobs", "1", "-o", WORK_DIRECTORY / "model.npz", input=written)


def fuzz_xml(content):
    (WORK_DIRECTORY / "labels.xml").write_bytes(content)
    run_command("info", "--arff", STORED_DIRECTORY / "mixed.arff", "--xml", WORK_DIRECTORY / "labels.xml")


def fuzz_csv(content):
    for labels in (("--labels", "4"), ("--tags", "ground")):
        if written := run_command("convert", "--csv", "-", *labels, input=content):
            assert run_command("info", input=written)


@cache
def convert_sample(extension):
    """Return the first rows of the tutorial's table in the format of `extension`."""
    path = WORK_DIRECTORY / f"sample.{extension}"
    lines = SEED_FILES["csv"][0].read_bytes().splitlines(keepends=True)
    run_command("convert", "--csv", "-", "--labels", "4", "-o", path, input=b"".join(lines[:13]))
    return path.read_bytes()


def splice_bytes(content, provider):
    """Return `content` with a few short ranges replaced by fuzzed bytes, or by other ranges of itself."""
    for _ in range(provider.ConsumeIntInRange(1, 3)):
        start, source = (provider.ConsumeIntInRange(0, len(content)) for _ in range(2))
        size = provider.ConsumeIntInRange(0, 12)
        replacement = content[source : source + size] if provider.ConsumeBool() else provider.ConsumeBytes(size)
        end = start + (len(replacement) if provider.ConsumeBool() else provider.ConsumeIntInRange(0, 12))
        content = content[:start] + replacement + content[end:]
    return content


def rewrite_table(content, extension):
    """Read the table, and write it back in its own format."""
    path = WORK_DIRECTORY / f"input.{extension}"
    path.write_bytes(content)
    output = path.with_stem("output")
    if run_command("remove-labels", "--data", path, "--labels", "4", "--rate", "1", "-o", output) is not None:
        run_command("convert", output, "--labels", "4")


def fuzz_xlsx(content):
    """One part is changed inside the archive, whose checksums would reject any change from outside."""
    provider = atheris.FuzzedDataProvider(content)
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(convert_sample("xlsx"))) as sample, zipfile.ZipFile(buffer, "w") as archive:
        selected = provider.PickValueInList(sample.namelist())
        for name in sample.namelist():
            archive.writestr(name, splice_bytes(sample.read(name), provider) if name == selected else sample.read(name))
    rewrite_table(buffer.getvalue(), "xlsx")


def fuzz_parquet(content):
    rewrite_table(splice_bytes(convert_sample("parquet"), atheris.FuzzedDataProvider(content)), "parquet")


def replace_json_value(text, provider):
    """Return the JSON text with one value replaced by an edge case."""
    root = [json.loads(text)]
    locations = [(root, 0)]
    for container, key in locations:
        if isinstance(value := container[key], dict | list):
            locations += [(value, child_key) for child_key in (value if isinstance(value, dict) else range(len(value)))]
    container, key = provider.PickValueInList(locations)
    container[key] = provider.PickValueInList(EDGE_CASE_VALUES)
    return json.dumps(root[0])


def fuzz_model(content):
    provider = atheris.FuzzedDataProvider(content)
    path = provider.PickValueInList(MODEL_PATHS)
    arrays = dict(np.load(path))
    if provider.ConsumeBool():
        arrays["metadata"] = np.frombuffer(
            replace_json_value(arrays["metadata"].tobytes(), provider).encode(), np.uint8
        )
    elif (array := arrays[name := provider.PickValueInList(sorted(arrays))]).size:
        byte_values = np.frombuffer(array.tobytes(), np.uint8).copy()
        byte_values[provider.ConsumeIntInRange(0, len(byte_values) - 1)] = provider.ConsumeUInt(1)
        mutated = byte_values.view(array.dtype).reshape(array.shape)
        arrays[name] = provider.PickValueInList([mutated, mutated, array.ravel()[1:], array[None], array != 0])
    np.savez(WORK_DIRECTORY / "model.npz", **arrays)
    arff_path = STORED_DIRECTORY / ("sparse.arff" if path.stem.endswith(("sparse", "positive")) else "mixed.arff")
    run_command("info", "--model", WORK_DIRECTORY / "model.npz")
    for command in ("predict", "infer"):
        lines = (
            run_command(
                command,
                "--model",
                WORK_DIRECTORY / "model.npz",
                "--arff",
                arff_path,
                "--format",
                "jsonl",
                "--jobs",
                "1",
            )
            or ""
        )
        assert all(0 <= score <= 1 for line in lines.splitlines() for score in json.loads(line)["scores"].values())


def fuzz_results(content):
    provider = atheris.FuzzedDataProvider(content)
    results_directory = WORK_DIRECTORY / "results"
    shutil.copytree(TESTS_DIRECTORY / "experiments/results_v1", results_directory, dirs_exist_ok=True)
    path = provider.PickValueInList(sorted(results_directory.rglob("*.json")))
    path.write_text(replace_json_value(path.read_text(), provider))
    run_command(
        "report",
        results_directory,
        "--format",
        provider.PickValueInList(["text", "csv", "markdown", "latex"]),
        "--timings",
    )


SEED_FILES = {
    "arff": [STORED_DIRECTORY / "mixed.arff", STORED_DIRECTORY / "sparse.arff"],
    "xml": [STORED_DIRECTORY / "mixed.xml"],
    "csv": [TESTS_DIRECTORY.parent / "data/tutorial/walks.csv"],
}

if __name__ == "__main__":
    reader = sys.argv[1]
    corpus = WORK_DIRECTORY / "corpus"
    corpus.mkdir()
    for sample in SEED_FILES.get(reader, []):
        lines = sample.read_bytes().splitlines(keepends=True)
        (corpus / sample.name).write_bytes(b"".join(lines[:-1][:55] + lines[-1:]))
    with atheris.instrument_imports(include=["mlincomplete"]):  # lazy imports resolve while a command runs
        atheris.Setup([sys.argv[0], str(corpus), "-len_control=0", *sys.argv[2:]], globals()[f"fuzz_{reader}"])
        atheris.Fuzz()
