"""Add a stored model, with its expected outputs, for each configuration that has none in the current format."""

from pathlib import Path

import numpy as np
from toy import get_fast_options

import mlincomplete as ml
from mlincomplete.formats.npz import FORMAT_VERSION
from mlincomplete.methods.registry import METHODS

FIXTURE_DIRECTORY = Path(__file__).parent / "stored"
# Fixture name: data set, method, options.
TRAINING_CONFIGS = {method: ("mixed", method, get_fast_options(method)) for method in METHODS} | {
    "auto-sparse": ("sparse", "auto", {}),
    "auto-positive": ("sparse", "auto", {"missing": "positive"}),
    "mlp-sparse": ("sparse", "mlp", {"epochs": 4, "hidden": 8}),
    "mlknn-sparse": ("sparse", "mlknn", {"unknown": "mask"}),
    "chain-yatsi": ("mixed", "chain", {"wrapper": "yatsi", "base": "svm"}),
    "chain-tsvm": ("mixed", "chain", {"wrapper": "tsvm"}),
    "chain-net": ("mixed", "chain", {"wrapper": "none", "base": "net", "hidden": 4, "epochs": 4}),
}
# These have no format 1 model. Each is trained on all rows but the last 20, then updated with those.
UPDATED_CONFIGS = {
    "auto-stages": ("thresholds", {}),
    "auto-keep-rows": ("thresholds", {"keep_rows": True}),
    "auto-text": ("text", {}),
}
# These cover the optional components of `auto` in format 1, and this script does not generate them. To keep the
# files small, the networks have 8 hidden units, and the evicted and updated models a buffer of 16 rows.
OPTIONAL_COMPONENT_DATASETS = {
    "auto-empty-sets": "empty-sets",
    "auto-network": "mixed",
    "auto-network-sparse": "sparse",
    "auto-evicted": "mixed",
    "auto-updated": "mixed",
    "auto-updated-sparse": "sparse",
}
FORMAT_1_DATASETS = {name: config[0] for name, config in TRAINING_CONFIGS.items()} | OPTIONAL_COMPONENT_DATASETS
FIXTURE_DATASETS = FORMAT_1_DATASETS | {name: config[0] for name, config in UPDATED_CONFIGS.items()}


def read_fixture_dataset(fixture_name):
    return ml.read(FIXTURE_DIRECTORY / f"{FIXTURE_DATASETS[fixture_name]}.arff")


def compute_outputs(model, data):
    prediction = model.predict(data)
    return {"scores": prediction.scores, "chosen": prediction.chosen}


def train_fixture(name, data):
    if name in TRAINING_CONFIGS:
        _, method, options = TRAINING_CONFIGS[name]
        return ml.train(data.take(slice(40)), method, **options)
    model = ml.train(data.take(slice(len(data) - 20)), **UPDATED_CONFIGS[name][1])
    return ml.update(model, data.take(slice(len(data) - 20, None)))


if __name__ == "__main__":
    output_directory = FIXTURE_DIRECTORY / f"format-{FORMAT_VERSION}"
    output_directory.mkdir(exist_ok=True)
    for name in TRAINING_CONFIGS | UPDATED_CONFIGS:
        if not (output_directory / f"{name}.npz").exists():
            data = read_fixture_dataset(name)
            model = train_fixture(name, data)
            model.save(output_directory / f"{name}.npz")
            np.savez(output_directory / f"{name}.expected.npz", **compute_outputs(model, data))
