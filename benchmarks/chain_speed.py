"""Time the chain's base learners against scikit-learn's, or whole chains through the command line.

    python benchmarks/chain_speed.py learners
    python benchmarks/chain_speed.py forests --set yeast
    python benchmarks/chain_speed.py chains --set yeast --rate 0.8 --jobs 2

`learners` fits the first six labels of each set, fully known, on one thread, and gives the mean time per label.
Our time includes the preprocessing shared between labels, such as ranking the features, and C4.5 includes pruning.
LinearSVC gets the same scaled rows and C = 1. `chains` masks a fraction of the rows and times `mlinc train`.
`forests` gives the CPU time of the default chain and of a random forest per label, on the `rows` track and one thread.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from tasks import DATA_DIRECTORY, load_public_dataset, make_task
from threadpoolctl import threadpool_limits
from timing import measure_seconds, print_header, print_row

from mlincomplete.methods.chain.c45.learner import C45
from mlincomplete.methods.chain.learner import BinaryTask
from mlincomplete.methods.chain.method import Chain
from mlincomplete.methods.chain.settings import ChainSettings
from mlincomplete.methods.chain.svm import Svm
from mlincomplete.methods.chain.table import FeatureTable
from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.training import prepare_training
from mlincomplete.numerics.arrays import UNKNOWN
from mlincomplete.numerics.scaling import Scaler

CHAINS = [f"{wrapper}/{base}" for base in ("c45", "svm", "net") for wrapper in ("none", "tri", "yatsi")] + ["tsvm/svm"]
MLINC = [sys.executable, "-m", "mlincomplete"]


def compare_learners(name):
    data = prepare_training(load_public_dataset(name), TrainingConfig("chain"))[1]
    ranges = Scaler.fit_unit_range(data.inputs)
    scaled = replace(ranges, shift=ranges.fill_values)(data.inputs)
    tasks = [BinaryTask(targets, np.ones(len(targets))) for targets in data.labels.T[:6].copy()]

    def measure_milliseconds(function):
        return 1e3 * measure_seconds(function) / len(tasks)

    def compare_with_peer(learner, peer, rows):
        peer_time = measure_milliseconds(lambda: [peer.fit(rows, task.targets) for task in tasks])
        own_time = measure_milliseconds(lambda: learner.fit(FeatureTable(data.inputs, scaled, data.groups), tasks))
        return f"{peer_time:.1f}", f"{own_time:.1f} ({peer_time / own_time:.1f}x)"

    tree = compare_with_peer(C45(), DecisionTreeClassifier(criterion="entropy", random_state=0), data.inputs)
    print_row(name, *tree, *compare_with_peer(Svm(None), LinearSVC(random_state=0), scaled))


def compare_with_forests(name):
    training = make_task(load_public_dataset(name), "rows", "0.2", 0).training
    data = prepare_training(training, TrainingConfig("chain"))[1]
    with threadpool_limits(1):
        start = time.process_time()
        for targets in data.labels.T:
            rows = np.flatnonzero(targets != UNKNOWN)
            RandomForestClassifier(random_state=0).fit(data.inputs[rows], targets[rows])
        forest_seconds = time.process_time() - start
        Chain(ChainSettings(), jobs=1).fit(data)
        chain_seconds = time.process_time() - start - forest_seconds
    print_row(name, f"{forest_seconds:.1f}", f"{chain_seconds:.1f}", f"{chain_seconds / forest_seconds:.1f}")


def time_chains(path, rate, chains, jobs):
    with tempfile.TemporaryDirectory() as directory:
        masked_path = Path(directory, "hidden.arff")
        model = Path(directory, "model.npz")
        mask_arguments = ["remove-labels", "-q", "--by", "rows", "--rate", rate, "--arff", path, "-o", masked_path]
        subprocess.run([*MLINC, *mask_arguments], check=True)
        for chain in chains:
            wrapper, base = chain.split("/")
            train = ["train", "-q", "--arff", masked_path, "-o", model, "--jobs", jobs, "--method", "chain"]
            command = [*MLINC, *train, "--wrapper", wrapper, "--base", base]
            print_row(path.stem, chain, f"{measure_seconds(subprocess.run, command, check=True):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["learners", "forests", "chains"])
    parser.add_argument("--set", default="yeast")
    parser.add_argument("--rate", default="0.8")
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--chains", nargs="+", default=CHAINS, choices=CHAINS)
    options = parser.parse_args()
    if options.part == "forests":
        print_header("set", "forests, s", "chain, s", "ratio")
        compare_with_forests(options.set)
        return
    if options.part == "chains":
        print_header("set", "wrapper/base", "seconds")
        time_chains(DATA_DIRECTORY / f"{options.set}.arff", options.rate, options.chains, options.jobs)
        return
    print_header("set", "scikit-learn's tree, ms", "C4.5", "LinearSVC, ms", "SVM")
    for name in ("emotions", "scene", "yeast", "medical", "enron"):
        compare_learners(name)


if __name__ == "__main__":
    main()
