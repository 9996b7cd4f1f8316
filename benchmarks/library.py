"""Time the Python API in one process, on one thread, which excludes start-up and import time. Prints Markdown tables.

peers: single steps, in times faster than a peer. functions: every public function but `fetch_datasets`, in seconds.
A function that fits uses two epochs of a small `mlp`, so that its own work shows; commands.py times the methods.
"""

import argparse
import json
import os
import shutil
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import arff
import inputs
import numpy as np
import peers
from command_steps import ARFF_INPUTS, write_fold_scores
from timing import measure_seconds, print_header, print_row
lazy import pandas as pd
lazy import polars as pl

import mlincomplete as ml
from mlincomplete.evaluation.metrics import compute_metrics
from mlincomplete.evaluation.permutation import run_permutation_test
from mlincomplete.formats.predictions.writing import JsonLinesFormatter
from mlincomplete.numerics.arrays import is_sparse
from mlincomplete.support.logging import suppress_logging

QUICK_OPTIONS = {"hidden": 32, "epochs": 2}
STUDY = """folds = 3
[sets]
generated = { data = "data.arff" }
[methods]
mlp = { hidden = 32, epochs = 2 }
"""
# Imported in advance, since a slow call is timed only once.
LAZY_MODULES = ("scipy.optimize", "scipy.stats", "sklearn.metrics")
time_call = partial(measure_seconds, time_limit=0.3)


def compare_with_peers(name, root_directory):
    """Return how many times faster than its peer each step is."""
    directory = inputs.write_input_files(name, root_directory)
    data = ml.read(directory / "data.arff")
    table = peers.load_arff(directory / "data.arff")[0]
    truth = ml.read(directory / "truth.arff").labels[:1000]
    rng = np.random.default_rng(0)
    truth[:2] = [[0], [1]]  # scikit-learn needs both classes of each label
    scores = rng.random(truth.shape, np.float32)
    differences = rng.normal(size=len(truth))
    comparisons = {
        "read ARFF (liac-arff)": (
            lambda: ml.read(directory / "data.arff"),
            lambda: peers.load_arff(directory / "data.arff", True),
        ),
        "write ARFF (liac-arff)": (lambda: ml.write(data, os.devnull), lambda: arff.dumps(table)),
        "write JSON lines (json)": (
            lambda: JsonLinesFormatter(data.label_names, False)(truth, scores),
            lambda: [json.dumps({"scores": dict(zip(data.label_names, row))}) for row in scores.tolist()],
        ),
        "all metrics (scikit-learn)": (
            lambda: compute_metrics(truth, scores > 0.5, scores),
            lambda: peers.compute_all_metrics(truth, scores),
        ),
        "permutation test (scipy)": (
            lambda: run_permutation_test(differences),
            lambda: peers.run_sign_flip_test(differences),
        ),
    }
    return {step: f"{time_call(peer) / time_call(own):.1f}x" for step, (own, peer) in comparisons.items()}


def load_input(name, directory):
    """Return the input and its reading options. `name` is a shape, or a library for csv-large as a frame."""
    if name in inputs.SHAPES:
        return ml.read(inputs.write_input_files(name, directory) / "data.arff"), {}
    shape = inputs.SHAPES["csv-large"]
    frame = inputs.make_frame(shape, ml.remove_labels(inputs.generate_truth(shape), shape.unknown_rate))
    frame = frame.drop(columns="note")
    return {"pandas": pd.DataFrame, "polars": pl.from_pandas}[name](frame), {"labels": "label*"}


def answer_queries(queries):
    """Return the rows of a list of dicts or of a frame, each with a negative answer."""
    rows = queries if isinstance(queries, list) else pl.DataFrame(queries).to_dicts()
    return [row | {"answer": 0} for row in rows]


def list_data_calls(data, reading, directory):
    """Return a call of each function that takes a Dataset or a frame."""
    fitting = reading | QUICK_OPTIONS
    model = ml.train(data, "mlp", **fitting)
    imputed = ml.infer(data, model, **reading)
    answers = answer_queries(ml.suggest(data, 500, model, **reading))
    audit_answers = answer_queries(ml.audit(imputed, 200, model, **reading))
    predictions_path = directory / "predictions.arff"
    ml.predict(model, data, output=predictions_path, **reading)
    evaluations = [ml.evaluate(model, data, ml.Decision(top_k=count), **reading) for count in (1, 2)]
    calls = {
        "summarise": partial(ml.summarise, data),
        "split": partial(ml.split, data, 0.25),
        "remove_labels": partial(ml.remove_labels, data, 0.5),
        "train": partial(ml.train, data, "mlp", **fitting),
        "update": partial(ml.update, model, data),
        "predict": partial(ml.predict, model, data),
        "infer": partial(ml.infer, data, model),
        "impute, with precision": partial(ml.impute, data, model, precision=0.8),
        "evaluate": partial(ml.evaluate, model, data),
        "evaluate_predictions": partial(ml.evaluate_predictions, predictions_path, data),
        "cross_validate": partial(ml.cross_validate, data, "mlp", folds=3, **fitting),
        "learning_curve": partial(ml.learning_curve, data, "mlp", folds=3, **fitting),
        "suggest": partial(ml.suggest, data, 500, model),
        "merge": partial(ml.merge, data, answers),
        "audit": partial(ml.audit, imputed, 200, model),
        "evaluate_audit": partial(ml.evaluate_audit, imputed, audit_answers),
        "find_errors": partial(ml.find_errors, data, 100, "mlp", **fitting),
        "explain": partial(ml.explain, data, "label1", model),
    }
    return {name: partial(call, **reading) for name, call in calls.items()} | {
        "Model.score": partial(model.score, data),
        "Model.predict": partial(model.predict, data),
        "Model.save": partial(model.save, directory / "model.npz"),
        "load": partial(ml.load, directory / "model.npz"),
        "permutation_test": partial(ml.permutation_test, *evaluations),
    }


def list_estimator_calls(dataset, data):
    """X is the frame's feature columns if `data` is a frame."""
    X = dataset.X if data is dataset else data[[column.name for column in dataset.columns]]
    y = dataset.Y
    classifier = ml.Classifier("mlp", **QUICK_OPTIONS)
    return {
        "dataset_from_arrays": partial(ml.dataset_from_arrays, dataset.X, y),
        "Classifier.fit": partial(classifier.fit, X, y),
        "Classifier.predict_proba": partial(classifier.predict_proba, X),
        "Classifier.predict": partial(classifier.predict, X),
        "Classifier.score": partial(classifier.score, X, y),
        "make_scorer": partial(ml.make_scorer("micro_f1"), classifier, X, y),
        "cross_val_predict": partial(ml.cross_val_predict, classifier, X, y, cv=3),
    }


def list_study_calls(directory):
    """The directory must hold data.arff."""
    study_path, results, folds = (directory / name for name in ("study.toml", "results", "folds"))
    study_path.write_text(STUDY)

    def replace_output(function, output):
        shutil.rmtree(output, ignore_errors=True)
        function(study_path, output)

    ml.export_folds(study_path, folds)
    write_fold_scores(directory)
    return {
        "run_study": partial(replace_output, ml.run_study, results),
        "export_folds": partial(replace_output, ml.export_folds, directory / "other-folds"),
        "import_scores": partial(ml.import_scores, folds, results),
        "report": partial(ml.report, results),
    }


def time_functions(name, root_directory):
    """Return the seconds of each function. The calls run in order, since some use the results of earlier ones."""
    data, reading = load_input(name, root_directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        dataset = ml.read(data, **reading) if reading else data
        ml.write(dataset, directory / "data.arff")
        calls = {
            "read": partial(ml.read, data if reading else directory / "data.arff", **reading),
            "write": partial(ml.write, dataset, os.devnull),
            **list_data_calls(data, reading, directory),
            **list_estimator_calls(dataset, data),
            **({} if reading or is_sparse(dataset.X) else list_study_calls(directory)),
        }
        return {function_name: time_call(call) for function_name, call in calls.items()}


PARTS = {
    "peers": (compare_with_peers, ARFF_INPUTS),
    "functions": (time_functions, ["small", "dense", "sparse", "labels", "pandas"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--inputs", nargs="+", help="ARFF inputs of inputs.py; for functions also pandas or polars")
    parser.add_argument("--data-directory", type=Path, help="keep the generated files here for another run")
    options = parser.parse_args()
    for module_name in LAZY_MODULES:
        import_module(module_name)
    with tempfile.TemporaryDirectory() as temporary_directory, suppress_logging():
        for part in options.parts:
            measure_input, default_names = PARTS[part]
            names = options.inputs or default_names
            columns = [measure_input(name, options.data_directory or Path(temporary_directory)) for name in names]
            print_header(part, *names)
            for step in dict.fromkeys(step for column in columns for step in column):
                print_row(step, *(column.get(step, "") for column in columns))


if __name__ == "__main__":
    main()
