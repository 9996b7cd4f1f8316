"""The import rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mlincomplete

PACKAGE_DIRECTORY = Path(mlincomplete.__file__).parent
LAYERS = [
    "cli",
    "api",
    "estimator",
    "workflows",
    "reporting",
    "experiments",
    "active_learning",
    "evaluation",
    "model",
    "methods",
    "features",
    "nn",
    "formats",
    "dataset",
    "numerics",
    "support",
]
LAYERS_WITHOUT_FILE_ACCESS = ("methods", "nn")


def iterate_imports(layer):
    """Yield (source path, imported name as a list of components) for each import in `layer`, lazy ones included."""
    for path in [*PACKAGE_DIRECTORY.glob(f"{layer}.py"), *PACKAGE_DIRECTORY.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path, [*node.module.split("."), alias.name]) for alias in node.names)


def list_loaded_modules(*arguments, cwd=None):
    """Run a command in a new interpreter and return the names of the modules that it loaded."""
    script = (
        "import atexit, sys; from mlincomplete.cli.main import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    process = subprocess.run([sys.executable, "-c", script, *arguments], cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stderr.splitlines()[-1].split())


def test_every_top_level_module_is_a_layer():
    packages = {path.parent.name for path in PACKAGE_DIRECTORY.glob("*/__init__.py")}
    modules = {path.stem for path in PACKAGE_DIRECTORY.glob("*.py")} - {"__init__", "__main__"}
    assert packages | modules == set(LAYERS)


def test_architecture_page_lists_layers_in_order():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    section = page.partition("## Layers")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)(?:\.py|/)` \|", section, re.MULTILINE) == LAYERS


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], "__version__"}
    if layer in LAYERS_WITHOUT_FILE_ACCESS:
        allowed.remove("formats")
    imports = list(iterate_imports(layer))
    assert imports
    for path, components in imports:
        message = f"{path} imports {'.'.join(components)}"
        assert components[0] != "mlincomplete" or components[1] in allowed, message
        assert components[0] not in ("click", "rich") or layer == "cli", message


def test_help_loads_neither_numpy_nor_scipy():
    modules = list_loaded_modules("--help")
    assert "mlincomplete.cli.train" in modules
    assert not {"numpy", "scipy"} & modules


def test_train_loads_only_selected_method(files):
    modules = list_loaded_modules("train", "--arff", "train.arff", "--seed=1", "-q", cwd=files)
    assert "mlincomplete.methods.auto" in modules
    assert not {"mlincomplete.methods.chain", "mlincomplete.methods.baselines", "mlincomplete.cli.report"} & modules
    assert "scipy" not in modules


def test_info_loads_no_learner(files):
    assert "mlincomplete.methods.auto" not in list_loaded_modules("info", "--data", "train.arff", cwd=files)
    modules = list_loaded_modules("info", "--data", "test.arff", cwd=files)
    assert not {"mlincomplete.methods.observation", "mlincomplete.model", "scipy"} & modules


def test_csv_input_loads_no_optional_library(files):
    (files / "table.csv").write_text("x,a,b\n1.5,1,0\n2.5,0,1\n")
    modules = list_loaded_modules("convert", "table.csv", "--labels", "2", cwd=files)
    assert not {"pyarrow", "openpyxl", "python_calamine", "narwhals", "pandas", "scipy"} & modules
