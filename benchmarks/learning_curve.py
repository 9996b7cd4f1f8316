"""Check the learning curve's extrapolation against training on twice the cells.

python benchmarks/learning_curve.py [--method NAME] [--seed N] [--kept FRACTION] [SET ...]
"""

import argparse
from dataclasses import replace

import numpy as np
from tasks import DATA_DIRECTORY, load_public_dataset

import mlincomplete as ml
from mlincomplete.dataset.masking import mask_labels
from mlincomplete.evaluation.learning_curve import compute_learning_curve
from mlincomplete.evaluation.scoring import cross_validate
from mlincomplete.model.config import TrainingConfig

SMALL_SUITE = ["emotions", "scene", "yeast", "medical", "enron", "water_quality"]
FOLD_COUNT = 5


def load_dataset(name):
    path = DATA_DIRECTORY / f"{name}.arff.gz"
    return ml.read(path) if path.exists() else load_public_dataset(name)


def measure_extrapolation(data, config, kept_fraction):
    """Return the curve with `kept_fraction` of the cells, and the metric on all cells after training on twice that."""
    masked = data.with_labels(mask_labels(data.labels, 1 - kept_fraction, np.random.default_rng(config.seed)))
    curve = compute_learning_curve(masked, config, fold_count=FOLD_COUNT)
    remove_rate = 1 - 2 * kept_fraction * FOLD_COUNT / (FOLD_COUNT - 1)
    evaluation = cross_validate(
        data, replace(config, seed=config.seed + 1), fold_count=FOLD_COUNT, remove_rate=remove_rate
    )
    return curve, evaluation.metrics[curve.metric]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SMALL_SUITE)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kept", type=float, default=0.2, help="fraction of the cells that is observed, at most 0.4")
    arguments = parser.parse_args()
    print("| set | last point | extrapolated | interval | actual |\n|---|---|---|---|---|")
    errors = []
    for name in arguments.sets:
        config = TrainingConfig(arguments.method, seed=arguments.seed)
        curve, actual = measure_extrapolation(load_dataset(name), config, arguments.kept)
        estimate = curve.extrapolated
        last_value = curve.points[-1].value
        errors.append((estimate.value - actual, last_value - actual, estimate.lower <= actual <= estimate.upper))
        interval = f"{estimate.lower:.3f} to {estimate.upper:.3f}"
        print(f"| {name} | {last_value:.3f} | {estimate.value:.3f} | {interval} | {actual:.3f} |", flush=True)
    error, baseline_error, coverage = np.abs(errors).mean(axis=0)
    print(f"\nMean absolute error {error:.3f}; of the last point {baseline_error:.3f}; coverage {coverage:.0%}")


if __name__ == "__main__":
    main()
