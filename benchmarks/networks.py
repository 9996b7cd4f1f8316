"""Speed and quality of the networks, on one thread, as Markdown.

    python benchmarks/networks.py epoch|loop|baselines|folds|f1

epoch: one more epoch of `mlp` against scikit-learn's and, if installed, PyTorch's; 128 units, Adam, batches of 128.
loop: `bain` against a minimal numpy loop of the same updates. baselines: `bpmll` and `br` against `bain`.
folds: ten folds of `bain` against one fit. f1: `bain`'s 10-fold F1. These four use Heath and Ventura's settings.
"""

import argparse
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from per_label import build_peer_inputs
from scipy.linalg.blas import sger
from scipy.special import expit
from sklearn.neural_network import MLPClassifier
from tasks import load_public_dataset, make_task
from timing import measure_seconds, print_header, print_row
lazy import torch

import mlincomplete
from mlincomplete.numerics.arrays import to_dense

# Hidden units, hidden units in each network of br, and the learning rate.
SETTINGS = {
    "yeast": (96, 10, 0.05),
    "scene": (96, 10, 0.01),
    "emotions": (96, 10, 0.01),
    "medical": (128, 10, 0.01),
    "enron": (128, 10, 0.01),
    "genbase": (256, 10, 0.01),
    "corel5k": (256, 2, 0.01),
}
PAPER_F1 = {"yeast": 0.64, "scene": 0.70}


def get_options(name, method="bain", epochs=100):
    hidden, hidden_per_label, rate = SETTINGS[name]
    return {
        "method": method,
        "hidden": hidden_per_label if method == "br" else hidden,
        "learning_rate": rate,
        "epochs": epochs,
    }


def run_reference_loop(data, hidden, learning_rate, epochs, **_):
    """BAIN's updates only: biases are weights of constant inputs, and both layers use BLAS rank-1 updates."""
    rng = np.random.default_rng(0)
    low = data.features.min(axis=0)
    high = data.features.max(axis=0)
    inputs = np.column_stack([(data.features - low) / (high - low) * 1.6 - 0.8, np.ones(len(data))]).astype(np.float32)
    targets = (data.labels == 1).astype(np.float32)
    observed = (data.labels >= 0).astype(np.float32)
    hidden_weights = np.asfortranarray(rng.uniform(-0.5, 0.5, (hidden, inputs.shape[1])), np.float32)
    output_weights = np.asfortranarray(rng.uniform(-0.5, 0.5, (hidden + 1, targets.shape[1])), np.float32)
    units = np.ones(hidden + 1, np.float32)
    one = np.ones((), np.float32)
    hidden_activations = units[:-1]
    for _ in range(epochs):
        for row in rng.permutation(len(inputs)).tolist():
            x = inputs[row]
            expit(hidden_weights.dot(x), hidden_activations)
            outputs = expit(units.dot(output_weights))
            output_gradient = outputs * (one - outputs) * (targets[row] - outputs) * observed[row]
            hidden_gradient = units * (one - units) * output_weights.dot(output_gradient)
            sger(learning_rate, units, output_gradient, a=output_weights, overwrite_a=True)
            sger(learning_rate, hidden_gradient[:-1], x, a=hidden_weights, overwrite_a=True)


def fit_sklearn(rows, labels, epochs):
    """It has no mask, so unknown is negative."""
    with warnings.catch_warnings(action="ignore"):
        MLPClassifier((128,), batch_size=128, max_iter=epochs, n_iter_no_change=epochs).fit(rows, np.nan_to_num(labels))


def fit_torch(rows, labels, epochs):
    torch.set_num_threads(1)
    rows = torch.from_numpy(to_dense(rows))
    labels = torch.from_numpy(labels)
    observed = labels.isfinite().float()
    targets = labels.nan_to_num()
    layers = torch.nn.Linear(rows.shape[1], 128), torch.nn.ReLU(), torch.nn.Linear(128, labels.shape[1])
    network = torch.nn.Sequential(*layers)
    adam = torch.optim.Adam(network.parameters(), fused=True)
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    for batch in (batch for _ in range(epochs) for batch in torch.randperm(len(rows)).split(128)):
        adam.zero_grad()
        loss(network(rows[batch]), targets[batch], observed[batch]).backward()
        adam.step()


def time_epoch():
    peers = {"scikit-learn": fit_sklearn}
    if find_spec("torch"):
        peers["PyTorch"] = fit_torch
        fit_torch(*np.zeros((2, 2, 2), np.float32), 1)  # its first optimiser takes seconds to import
    print_header("set", "`mlp`, ms", *peers, "ratio")
    for name in ("yeast", "scene", "enron", "corel5k", "bibtex"):
        task = make_task(load_public_dataset(name), "missing", "0.5", 0)
        fits = [partial(mlincomplete.train, task.training, "mlp", hidden=128, batch_size=128, members=1, dropout=0)]
        fits += [
            partial(peer, build_peer_inputs(task)[0], task.training.Y.astype(np.float32)) for peer in peers.values()
        ]
        own_time, *peer_time = (
            1e3 * (measure_seconds(fit, epochs=41) - measure_seconds(fit, epochs=1)) / 40 for fit in fits
        )
        print_row(name, *(f"{time:.1f}" for time in (own_time, *peer_time)), f"{min(peer_time) / own_time:.1f}x")


def time_reference_loop():
    print_header("set", "reference loop", "`bain`", "ratio")
    for name in ("yeast", "scene"):
        reference_time, own_time = (
            measure_seconds(fit, load_public_dataset(name), **get_options(name))
            for fit in (run_reference_loop, mlincomplete.train)
        )
        print_row(name, f"{reference_time:.2f} s", f"{own_time:.2f} s", f"{own_time / reference_time:.2f}")


def time_baselines():
    print_header("set", "`bain`, 10 epochs", "`bpmll` / `bain`", "`br` / `bain`")
    for name in SETTINGS:
        fit = partial(mlincomplete.train, load_public_dataset(name))
        bain, bpmll, br = (measure_seconds(fit, **get_options(name, method, 10)) for method in ("bain", "bpmll", "br"))
        print_row(name, f"{bain:.2f} s", f"{bpmll / bain:.2f}", f"{br / bain:.2f}")


def time_folds():
    fit_time = measure_seconds(mlincomplete.train, load_public_dataset("yeast"), **get_options("yeast"))
    folds_time = measure_seconds(
        mlincomplete.cross_validate, load_public_dataset("yeast"), folds=10, **get_options("yeast")
    )
    print_header("set", "one fit", "ten folds", "ratio")
    print_row("yeast", f"{fit_time:.2f} s", f"{folds_time:.2f} s", f"{folds_time / fit_time:.2f}")


def measure_f1():
    print_header("set", "F1", "in the paper")
    for name, published in PAPER_F1.items():
        print_row(
            name,
            mlincomplete.cross_validate(load_public_dataset(name), folds=10, **get_options(name)).metrics["f1"],
            str(published),
        )


if __name__ == "__main__":
    parts = {
        "epoch": time_epoch,
        "loop": time_reference_loop,
        "baselines": time_baselines,
        "folds": time_folds,
        "f1": measure_f1,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    for part_name in parser.parse_args().parts:
        parts[part_name]()
