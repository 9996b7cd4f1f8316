"""Time the whole default `train` command against fitting a random forest for each label, on one thread, as Markdown.

Each time is the sum over 0, 50 and 90% of the cells masked. The forest's start-up and reading are not counted.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from per_label import build_peer_inputs, compute_peer_scores
from tasks import load_public_dataset, make_task
from timing import measure_seconds, print_header, print_row

import mlincomplete as ml


def time_training(task, path):
    ml.write(task.training, path)
    command = [sys.executable, "-m", "mlincomplete", "train", "-q", "--jobs", "1", "--arff", path, "-o", f"{path}.npz"]
    rows = build_peer_inputs(task)[0]
    return measure_seconds(subprocess.run, command, check=True), measure_seconds(
        compute_peer_scores, "forest", rows, rows[:1], task.training.Y, 0
    )


def main():
    print_header("set", "`mlinc train`, s", "forest, s", "ratio")
    for name in sys.argv[1:] or ["yeast", "scene", "enron", "corel5k", "bibtex"]:
        data = load_public_dataset(name)
        tasks = [make_task(data, "missing", rate, 0) for rate in ("0", "0.5", "0.9")]
        with tempfile.TemporaryDirectory() as directory:
            own_time, peer_time = map(sum, zip(*(time_training(task, Path(directory, "data.arff")) for task in tasks)))
        print_row(name, f"{own_time:.1f}", f"{peer_time:.1f}", f"{peer_time / own_time:.1f}x")


if __name__ == "__main__":
    main()
