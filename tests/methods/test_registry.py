import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toy import make_toy_arrays

import mlincomplete as ml
from mlincomplete.methods.registry import LABEL_ONLY_METHODS, METHODS, get_all_options, get_method_options


@pytest.mark.parametrize("method", METHODS | LABEL_ONLY_METHODS)
def test_option_has_one_definition_across_methods(method):
    assert get_method_options(method).items() <= get_all_options().items()


def test_new_method_needs_only_its_module_and_registry_entry(files):
    package_directory = shutil.copytree(Path(ml.__file__).parent, files / "mlincomplete")
    shutil.copy(Path(__file__).with_name("example_method.py"), package_directory / "methods")
    with open(package_directory / "methods/registry.py", "a") as registry:
        registry.write("lazy from mlincomplete.methods.example_method import LabelPrior\n")
        registry.write('METHODS["prior"] = lambda: LabelPrior\n')

    def run_python(*arguments):  # the copy in the working directory shadows the installed package
        process = subprocess.run([sys.executable, *arguments], cwd=files, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def run_command(command_line):
        return run_python("-m", "mlincomplete", *command_line.split())

    assert "The smoothed positive rate of each label. Takes --pseudo-count 1.0." in " ".join(
        run_command("train --help").split()
    )
    run_command("train --arff train.arff --method prior --pseudo-count 50")
    scores = json.loads(run_command("predict --arff test.arff --format jsonl").splitlines()[0])["scores"]
    Y = make_toy_arrays()[1]
    expected = (np.nansum(Y, axis=0) + 50) / (np.isfinite(Y).sum(axis=0) + 100)
    assert list(scores.values()) == pytest.approx(expected, abs=1e-5)

    (files / "study.toml").write_text(
        'methods = ["prior"]\nfolds = 2\noptions.pseudo_count = 3\nsets.toy.arff = "test.arff"\n'
    )
    run_command("experiment study.toml --jobs 1")
    assert "prior" in run_command("report --format csv")

    script = (
        "import mlincomplete as ml; "
        "print(ml.Classifier('prior', pseudo_count=2).fit([[0]], [[1]]).predict_proba([[0]])[0, 0])"
    )
    assert float(run_python("-c", script)) == pytest.approx(3 / 5)
