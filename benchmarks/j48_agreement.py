"""Count the labels on which C4.5 grows the same tree as Weka's J48. Needs Java and Weka.

    python benchmarks/j48_agreement.py --jar /usr/share/java/weka.jar

Trees are compared by the feature of every split, in depth-first order. J48 runs twice: on the features as they are,
and on the features multiplied by 2**30, which is exact and makes its absolute tolerance of 1e-5 irrelevant.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from tasks import load_public_dataset
from timing import print_header, print_row

from mlincomplete.methods.chain.c45.learner import C45
from mlincomplete.methods.chain.learner import BinaryTask
from mlincomplete.methods.chain.table import FeatureTable


def list_j48_split_columns(features, targets, jar):
    attributes = "".join(f"@attribute x{column} numeric\n" for column in range(features.shape[1]))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.arff")
        header = f"@relation data\n{attributes}@attribute y {{0,1}}\n@data"
        np.savetxt(path, np.column_stack([features, targets]), "%.17g", ",", header=header, comments="")
        command = ["java", "-cp", jar, "weka.classifiers.trees.J48", "-t", path, "-no-cv"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [int(column) for column in re.findall(r"x(\d+) <=", output)]


def list_split_columns(tree):
    first_children = tree.find_first_children()
    columns = []
    stack = [0]
    while stack:
        node = stack.pop()
        if tree.branch_counts[node]:
            columns.append(int(tree.columns[node]))
            stack += [first_children[node] + 1, first_children[node]]
    return columns


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jar", required=True)
    parser.add_argument("--sets", nargs="+", default=["emotions", "scene", "yeast"], help="sets of numeric features")
    parser.add_argument("--rows", type=int, default=500, help="size of the random sample of each set")
    options = parser.parse_args()
    print_header("set", "labels", "same tree", "same tree, J48's features scaled")
    for name in options.sets:
        data = load_public_dataset(name)
        data = data.take(np.random.default_rng(0).permutation(len(data))[: options.rows])
        features = data.features.astype(np.float32)
        tasks = [BinaryTask(targets, np.ones(len(data))) for targets in data.labels.T.copy()]
        own_columns = [list_split_columns(tree) for tree in C45().fit(FeatureTable(features), tasks)]
        match_counts = [
            sum(
                columns == list_j48_split_columns(features * scale, task.targets, options.jar)
                for columns, task in zip(own_columns, tasks)
            )
            for scale in (1.0, 2.0**30)
        ]
        print_row(name, *map(str, (len(tasks), *match_counts)))


if __name__ == "__main__":
    main()
