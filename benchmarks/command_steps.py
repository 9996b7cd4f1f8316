"""The commands that commands.py times, in parts. A step may read the files of the earlier steps of its part."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Step:
    """arguments: of `mlinc`, with the fields of `inputs.InputShape` in braces.
    peer: the job in peers.py to compare with.
    excluded_inputs: the inputs that the step is not run on.
    prepare_files: called with the input's directory before the step, and not timed.
    """

    name: str
    arguments: str
    peer: str | None = None
    excluded_inputs: tuple[str, ...] = ()
    prepare_files: Callable[[Path], None] | None = None


def write_answers(directory: Path) -> None:
    """Answer every cell of questions.csv as negative."""
    with open(directory / "questions.csv") as questions, open(directory / "answers.csv", "w") as answers:
        reader = csv.DictReader(questions)
        writer = csv.DictWriter(answers, reader.fieldnames)
        writer.writeheader()
        writer.writerows(row | {"answer": 0} for row in reader)


def write_fold_scores(directory: Path) -> None:
    """Write a constant score for each test cell of the exported folds."""
    for path in directory.glob("folds/*/*/fold-*/test.csv"):
        header, *rows = path.read_text().splitlines()
        names = [name for name in header.split(",") if name.startswith("label")]
        lines = [",".join(names), *[",".join(["0.25"] * len(names))] * len(rows), ""]
        path.with_name("constant.scores.csv").write_text("\n".join(lines))


DATA = "--data data.arff --jobs 1"
TRUTH = "--data truth.arff --jobs 1"
TABLE = "--data data.{extension} --labels label*"
NETWORK = "--method mlp --hidden 128 --batch-size 128 --members 1 --dropout 0 --epochs 20"
QUICK_METHOD = "--method mlp --hidden 32 --epochs 2"  # so that the command's own work is not hidden by the fits
SLOW_INPUTS = ("sparse", "labels")  # `auto` is fitted only once on these, since each fit costs about as much as `train`
STUDY = f"experiment {DATA} {QUICK_METHOD} --folds 3"

FILE_STEPS = [
    Step("datasets generate", "datasets generate darci-like --rows {row_count} -o generated.arff"),
    Step("info", "info --data data.arff", "count_rows"),
    Step("split", "split --data data.arff --train part-train.arff --test part-test.arff", "split_rows"),
    Step("remove-labels", "remove-labels --rate 0.5 --data truth.arff -o out.arff", "remove_labels"),
    Step("convert to CSV", "convert data.arff -o data.csv", "convert_to_csv", ("sparse",)),
    Step("convert from CSV", "convert data.csv --labels label* -o out.arff", "convert_from_csv", ("sparse",)),
    Step("train, 20 epochs of mlp", f"train {DATA} {NETWORK} -o mlp.npz", "fit_network"),
    Step("predict, mlp", f"predict {DATA} --model mlp.npz -o out.jsonl", "predict"),
    Step("evaluate, mlp", f"evaluate {TRUTH} --model mlp.npz --json -o a.json", "evaluate"),
    Step("evaluate --predictions", f"evaluate {TRUTH} --predictions out.jsonl"),
    Step("evaluate --top-k, mlp", f"evaluate {TRUTH} --model mlp.npz --top-k 2 --json -o b.json"),
    Step("permutation-test", "permutation-test a.json b.json", "run_permutation_test", ("sparse", "nominal")),
    Step("suggest, mlp", f"suggest {DATA} --model mlp.npz --count 500 -o questions.csv"),
    Step(
        "merge",
        "merge --data data.arff --answers answers.csv -o out.arff",
        "merge_answers",
        prepare_files=write_answers,
    ),
]
DEFAULT_METHOD_STEPS = [
    Step("train", f"train {DATA}"),
    Step("info --model", "info --model model.npz"),
    Step("predict", f"predict {DATA} -o out.arff"),
    Step("predict --precision", f"predict {DATA} --precision 0.8 -o out.arff"),
    Step("evaluate", f"evaluate {TRUTH}"),
    Step("update", f"update {DATA} -o updated.npz", excluded_inputs=SLOW_INPUTS),
    Step(
        "infer --precision",
        f"infer {DATA} --precision 0.8 --summary summary.json -o out.arff",
        excluded_inputs=SLOW_INPUTS,
    ),
    Step("find-errors", f"find-errors {DATA} -o suspects.csv", excluded_inputs=SLOW_INPUTS),
    Step("infer --model", f"infer {DATA} --model model.npz -o imputed.arff"),
    Step("suggest --model", f"suggest {DATA} --model model.npz --count 500 -o questions.csv"),
    Step("audit --model", "audit --data imputed.arff --jobs 1 --model model.npz -o questions.csv"),
    Step("audit --answers", "audit --data imputed.arff --answers answers.csv", prepare_files=write_answers),
    Step("explain --model", f"explain {DATA} --model model.npz --label label1"),
    Step("explain --model --row", f"explain {DATA} --model model.npz --label label1 --row 1"),
]
METHOD_STEPS = [
    Step("mlp", f"train {DATA} --method mlp"),
    *(
        Step(f"{name}, 10 epochs", f"train {DATA} --method {name} --epochs 10")
        for name in ("bain", "bpmll", "br", "win")
    ),
    Step("mlknn", f"train {DATA} --method mlknn", "search_neighbours"),
    Step("maxent", f"train {DATA} --method maxent", excluded_inputs=("sparse", "labels")),  # it has a label limit
    Step("random", f"train {DATA} --method random"),
    Step("infer, naive-bayes", f"infer {DATA} --method naive-bayes -o out.arff"),
]
CHAIN_STEPS = [
    Step("train --method chain", f"train {DATA} --method chain -o chain.npz"),
    Step("predict", f"predict {DATA} --model chain.npz -o out.arff"),
]
STUDY_STEPS = [
    Step("evaluate --folds 3", f"evaluate {DATA} {QUICK_METHOD} --folds 3"),
    Step("evaluate --learning-curve", f"evaluate {DATA} {QUICK_METHOD} --folds 3 --learning-curve"),
    Step("experiment", f"{STUDY} -o results"),
    Step("experiment --export-folds", f"{STUDY} --export-folds folds"),
    Step("experiment --import-scores", "experiment --import-scores folds -o results", prepare_files=write_fold_scores),
    *(
        Step(f"report, {name}", f"report results --format {name} -o report.out", excluded_inputs=("dense", "labels"))
        for name in ("text", "csv", "markdown", "latex", "html", "png", "svg", "pdf")
    ),
]
TABLE_STEPS = [
    Step("info", f"info {TABLE}", "summarise_table"),
    Step("split", f"split {TABLE} --train part-train.{{extension}} --test part-test.{{extension}}", "split_table"),
    Step("remove-labels", f"remove-labels {TABLE} --rate 0.5 -o out.{{extension}}", "mask_table"),
    Step("convert to ARFF", f"convert {TABLE} -o converted.arff"),
    Step("convert from ARFF", "convert converted.arff -o out.{extension}"),
    Step("train, mlp", f"train {TABLE} --jobs 1 {QUICK_METHOD} --ignore note"),
    Step("infer --model", f"infer {TABLE} --jobs 1 --model model.npz -o out.{{extension}}"),
    Step("suggest --model", f"suggest {TABLE} --jobs 1 --model model.npz --count 500 -o questions.csv"),
    Step("merge", f"merge {TABLE} --answers answers.csv -o out.{{extension}}", prepare_files=write_answers),
]
SCALE_STEPS = [
    Step("info", "info --data data.arff"),
    Step("remove-labels", "remove-labels --rate 0.5 --data data.arff -o /dev/null"),
    Step("convert", "convert data.arff --to meka -o /dev/null"),
    Step("train", f"train {DATA}", excluded_inputs=("wide",)),
    Step("predict", f"predict {DATA} --format jsonl -o /dev/null", excluded_inputs=("wide",)),
]

ARFF_INPUTS = ["small", "dense", "sparse", "nominal", "labels"]
# The steps and default inputs of each part.
PARTS = {
    "files": (FILE_STEPS, ARFF_INPUTS),
    "tables": (TABLE_STEPS, [f"{name}-{size}" for name in ("csv", "parquet", "xlsx") for size in ("small", "large")]),
    "studies": (STUDY_STEPS, ["small", "dense", "labels"]),
    "auto": (DEFAULT_METHOD_STEPS, ["small", "dense", "sparse", "labels", "text"]),
    "methods": (METHOD_STEPS, ["small", "dense", "sparse", "labels"]),
    "chain": (CHAIN_STEPS, ARFF_INPUTS),
    "scale": (SCALE_STEPS, ["mediamill", "mediamill-x10", "wide"]),
}
