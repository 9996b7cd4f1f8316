"""Generated inputs for the benchmarks."""

from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_lowercase

import numpy as np
lazy import pandas as pd

import mlincomplete as ml
from mlincomplete.dataset.dataset import Column, Dataset
from mlincomplete.dataset.synthetic import generate_dataset


@dataclass(frozen=True)
class InputShape:
    """kind: numeric, nominal (five bins per feature), text (one word per feature) or mixed (see `make_frame`)."""

    row_count: int
    feature_count: int
    label_count: int
    unknown_rate: float = 0.9
    density: float | None = None
    kind: str = "numeric"
    extension: str = "arff"


SHAPES = {
    "small": InputShape(2_000, 100, 14),
    "dense": InputShape(20_000, 100, 14),
    "sparse": InputShape(10_000, 10_000, 50, density=0.005),
    "nominal": InputShape(20_000, 40, 14, kind="nominal"),
    "labels": InputShape(4_000, 100, 1_000),
    "text": InputShape(5_000, 10_000, 14, density=0.002, kind="text"),
    "mediamill": InputShape(43_907, 120, 101),
    "mediamill-x10": InputShape(439_070, 120, 101),
    "wide": InputShape(200_000, 50_000, 500, unknown_rate=0.5, density=0.001),
} | {
    f"{extension}-{size}": InputShape(row_count, 20, 10, kind="mixed", extension=extension)
    for extension, max_row_count in {"csv": 100_000, "parquet": 100_000, "xlsx": 10_000}.items()
    for size, row_count in {"small": 1_000, "large": max_row_count}.items()
}


def generate_truth(shape: InputShape) -> Dataset:
    """Return the fully labelled rows. The labels are named label1, label2 and so on."""
    sizes = shape.row_count, shape.feature_count, shape.label_count
    data = generate_dataset("darci-like", *sizes, 0, shape.density, cardinality=2 + shape.label_count / 40)
    if shape.kind == "nominal":
        return _convert_to_nominal(data)
    return _convert_to_text(data) if shape.kind == "text" else data


def make_frame(shape: InputShape, data: Dataset) -> pd.DataFrame:
    """Return the numeric `data` as a frame. The kind mixed adds an identifier, a category, a date and a text."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(data.features, columns=[column.name for column in data.columns])
    if shape.kind == "mixed":
        frame["id"] = [f"T{index:07}" for index in range(len(data))]
        frame["team"] = rng.choice(["sales", "support", "billing"], len(data))
        frame["day"] = np.datetime64("2024-01-01") + rng.integers(0, 700, len(data)).astype("timedelta64[D]")
        frame["note"] = list(map(" ".join, rng.choice(_generate_words(500), (len(data), 8))))
    return pd.concat([frame, pd.DataFrame(data.Y, columns=data.label_names).astype("Int8")], axis=1)


def write_input_files(name: str, directory: Path, with_truth: bool = True) -> Path:
    """Write the file `data` and, for ARFF, its fully labelled copy `truth`. Return their directory."""
    directory = directory / name
    shape = SHAPES[name]
    if not (path := directory / f"data.{shape.extension}").exists():
        directory.mkdir(parents=True, exist_ok=True)
        truth = generate_truth(shape)
        data = ml.remove_labels(truth, shape.unknown_rate)
        if shape.extension != "arff":
            write_frame(make_frame(shape, data), path)
            return directory
        if with_truth:
            ml.write(truth, path.with_stem("truth"))
        ml.write(data, path)
    return directory


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[path.suffix](path, index=False)


def _convert_to_nominal(data: Dataset) -> Dataset:
    values = ("very low", "low, but not very", "it's middling", "high", "50% above the rest")
    bin_edges = np.quantile(data.features, [0.2, 0.4, 0.6, 0.8], axis=0)
    codes = (data.features > bin_edges[:, None]).sum(axis=0).astype(float)
    return replace(
        data, columns=tuple(Column(column.name, "nominal", values) for column in data.columns), features=codes
    )


def _convert_to_text(data: Dataset) -> Dataset:
    """Replace sparse word counts by one column of the shuffled words."""
    rng = np.random.default_rng(0)
    words = _generate_words(len(data.columns))
    texts = [" ".join(rng.permutation(words[row.indices].repeat(row.data.astype(int)))) for row in data.features]
    features = np.zeros((len(data), 1))
    return replace(
        data, columns=(Column("text", "string"),), features=features, texts={"text": np.array(texts, object)}
    )


def _generate_words(word_count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.array(["".join(rng.choice(list(ascii_lowercase), length)) for length in rng.integers(2, 10, word_count)])
