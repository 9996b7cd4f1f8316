"""The public data sets and the masking protocols of the benchmarks."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mlincomplete as ml
from mlincomplete.dataset.dataset import Dataset, concatenate_datasets
from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN

DATA_DIRECTORY = Path(os.environ.get("MLINC_DATA", "data/public"))
DATASET_NAMES = ["emotions", "scene", "yeast", "medical", "enron", "genbase", "corel5k"]
SUITES = {
    "mulan": DATASET_NAMES,
    "small": ["emotions", "scene", "yeast", "medical", "enron", "water_quality"],
    "diverse": ["chd49", "water_quality", "thyroid", "plant_pseaac", "cellcycle", "sider", "slashdot", "stackex_chess"],
    "native": ["bacteria", "hiv_pi", "tb_resistance", "tox21"],
    "text": ["nlupp", "goemotions", "kote", "reuters"],
}
SETTINGS = {
    "missing": ["0", "0.5", "0.8", "0.9", "0.95"],  # the probability that a training cell is masked
    "positive": ["1", "1+1"],  # each row keeps one positive, or one positive and one negative
    "rows": ["0.2"],  # the fraction of all rows that is labelled
    "infer": ["0.5", "0.9"],  # the probability that a cell is masked and then imputed
    "biased": ["0.6/0.2", "0.6/0.05", "0.1/0.3", "per-label", "per-row", "blocks"],  # as `remove-labels --mask`
}


class BenchmarkTask(NamedTuple):
    training: Dataset
    test: Dataset


def expand_suites(names):
    return [name for suite in names for name in SUITES.get(suite, [suite])]


def load_public_dataset(name):
    if (text_path := DATA_DIRECTORY / f"{name}.csv.gz").exists():
        data = ml.read(text_path, labels="label:*")
        return replace(data, label_names=tuple(label.removeprefix("label:") for label in data.label_names))
    paths = [*DATA_DIRECTORY.glob(f"{name}.arff*")] or [
        DATA_DIRECTORY / f"{name}-{part}.arff" for part in ("train", "test")
    ]
    return concatenate_datasets([ml.read(path) for path in paths])


def draw_observation_rates(labels, mask, rng):
    """Return P(observed) for each cell. The draws are fixed here, so that stored peer results stay comparable."""
    row_count, label_count = labels.shape
    is_positive = labels == POSITIVE
    if mask == "per-label":
        positive_rates = rng.uniform(0.2, 0.9, label_count)
        return positive_rates / np.where(is_positive, 1, np.exp(rng.uniform(0, np.log(20), label_count)))
    if mask == "per-row":
        efforts = np.minimum(rng.lognormal(np.log(0.3), 0.9, (row_count, 1)), 1)
        return efforts * np.where(is_positive, 1, 0.25)
    if mask == "blocks":
        return rng.choice(3, row_count, p=(0.6, 0.3, 0.1))[:, None] == rng.permutation(label_count) % 3
    return np.where(is_positive, *map(float, mask.split("/")))


def make_task(data, track, setting, seed):
    """The last quarter of the shuffled rows is the test; for `rows` the last 15%, and for `infer` all of them."""
    rng = np.random.default_rng(seed)
    data = data.take(rng.permutation(len(data)))
    random_values = rng.random(data.labels.shape)
    if track == "positive":
        states = (POSITIVE,) if setting == "1" else (POSITIVE, NEGATIVE)
        observed = np.any(
            [random_values == (random_values * (data.labels == state)).max(axis=1, keepdims=True) for state in states],
            axis=0,
        )
    elif track == "rows":
        observed = np.arange(len(data))[:, None] < float(setting) * len(data)
    elif track == "biased":
        observed = random_values < draw_observation_rates(data.labels, setting, rng)
    else:
        observed = random_values >= float(setting)
    masked = data.with_labels(np.where(observed, data.labels, np.int8(UNKNOWN)))
    if track == "infer":
        return BenchmarkTask(masked, data)
    test_start = int(len(data) * (0.85 if track == "rows" else 0.75))
    return BenchmarkTask(masked.take(slice(test_start)), data.take(slice(test_start, None)))
