"""Time reading a workbook and a Parquet file into a Dataset, against the library's own call.

    python benchmarks/tables.py [--rows 100000] [--directory DIR]

`numeric` has 20 numeric features and 10 half-blank labels. `mixed` adds an identifier, a category, a date and a text.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from mlincomplete.formats.readers import DataSource, read_data

REPEAT_COUNT = 5
BASELINES = {
    "xlsx": {
        "calamine to_python": lambda path: (
            CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
        )
    },
    "parquet": {"pyarrow read_table": pq.read_table, "pandas read_parquet": pd.read_parquet},
}


def make_frame(row_count: int, is_mixed: bool) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((row_count, 20)).round(4)).add_prefix("x")
    if is_mixed:
        frame["id"] = [f"T{index:07}" for index in range(row_count)]
        frame["team"] = rng.choice(["sales", "support", "billing"], row_count)
        frame["day"] = np.datetime64("2024-01-01") + rng.integers(0, 700, row_count).astype("timedelta64[D]")
        frame["note"] = list(map(" ".join, rng.choice([f"word{index}" for index in range(500)], (row_count, 8))))
    labels = pd.DataFrame(rng.choice([0, 1, np.nan, np.nan], (row_count, 10))).add_prefix("tag_")
    return pd.concat([frame, labels], axis=1)


def read_dataset(path: Path) -> None:
    read_data(DataSource(path, labels=["tag_*"]))


def measure_seconds(function, path: Path) -> float:
    start = time.perf_counter()
    function(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--directory", type=Path, help="keeps the generated files between runs")
    arguments = parser.parse_args()
    print("table\tformat\tbaseline\tbaseline_seconds\tour_seconds\tratio")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in ("numeric", "mixed"):
            for extension, baselines in BASELINES.items():
                path = Path(arguments.directory or temporary_directory, f"{name}-{arguments.rows}.{extension}")
                if not path.exists():
                    frame = make_frame(arguments.rows, name == "mixed")
                    (frame.to_excel if extension == "xlsx" else frame.to_parquet)(path, index=False)
                functions = [read_dataset, *baselines.values()]
                rounds = [[measure_seconds(function, path) for function in functions] for _ in range(REPEAT_COUNT)]
                ours, *others = np.min(rounds, axis=0)
                for baseline, seconds in zip(baselines, others):
                    print(f"{name}\t{extension}\t{baseline}\t{seconds:.3f}\t{ours:.3f}\t{ours / seconds:.2f}")


if __name__ == "__main__":
    main()
