import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mlincomplete as ml
from mlincomplete.support.locking import lock_in_place_update


def test_lock_serialises_updates_that_replace_the_file(tmp_path):
    path = tmp_path / "counter"
    path.write_text("0")

    def increment_counter(index):
        with lock_in_place_update(path, path):
            replacement = tmp_path / str(index)
            replacement.write_text(str(int(path.read_text()) + 1))
            os.replace(replacement, path)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(increment_counter, range(200)))
    assert path.read_text() == "200"


def test_waiting_merges_keep_each_others_answers(files):
    path = files / "train.arff"
    rows = (ml.read(path).labels[:, 0] == -1).nonzero()[0][:2]
    processes = []
    with lock_in_place_update(path, path):
        for row in rows:
            (files / f"{row}.csv").write_text(f"row,label,answer\n{row + 1},y0,yes\n")
            arguments = ["merge", "--data", path, "--answers", files / f"{row}.csv", "-o", path]
            command = [sys.executable, "-m", "mlincomplete", *arguments]
            processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        assert all(process.stderr.readline().startswith("Waiting") for process in processes)
    for process in processes:
        process.communicate()
    assert ml.read(path).labels[rows, 0].tolist() == [1, 1]


def test_merge_from_redirected_input_keeps_an_earlier_update(files):
    path = files / "train.arff"
    rows = (ml.read(path).labels[:, 0] == -1).nonzero()[0][:2]
    (files / "answers.csv").write_text(f"row,label,answer\n{rows[0] + 1},y0,yes\n")
    command = [sys.executable, "-m", "mlincomplete", "merge", "--answers", files / "answers.csv", "-o", path]
    with path.open("rb") as stale_input:
        ml.merge(path, [{"row": rows[1] + 1, "label": "y0", "answer": "yes"}], output=path)
        subprocess.run([*command, "--xml", files / "train.xml"], stdin=stale_input, check=True)
    assert ml.read(path).labels[rows, 0].tolist() == [1, 1]


def test_concurrent_library_merges_keep_each_others_answers(files):
    path = files / "train.arff"
    rows = (ml.read(path).labels[:, 0] == -1).nonzero()[0][:8]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: ml.merge(path, [{"row": row + 1, "label": "y0", "answer": 1}], output=path), rows))
    assert (ml.read(path).labels[rows, 0] == 1).all()
