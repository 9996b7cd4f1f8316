import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlincomplete.experiments.config_loader import read_study
from mlincomplete.experiments.plan import plan_study
from mlincomplete.model.config import Decision
from mlincomplete.support.errors import DataError, MlincError, UsageError

STUDY = """
protocols = ["cells", "inductive"]
remove_rates = [0.5]
folds = 3
seed = 4
[methods]
bain = { epochs = 7, hidden = 3 }
filled = { method = "bain", theta = 0.2, optimize = "f1" }
mlknn = { protocols = "cells" }
[sets.toy]
generate = "triclass"
rows = 30
options.bain = { hidden = 5 }
options.filled = { hidden = 6 }
[quick]
folds = 2
options = { epochs = 1 }
"""


@pytest.fixture
def read_toml_study(tmp_path):
    def read_toml_study(text, **options):
        (tmp_path / "study.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_study(str(tmp_path / "study.toml"), **options)

    return read_toml_study


def test_option_precedence_is_quick_then_dataset_then_method(read_toml_study):
    study = read_toml_study(STUDY)
    assert study.build_configs("toy", "bain")[0].options == {"epochs": 7, "hidden": 5}
    assert study.build_configs("toy", "filled")[0].options == {"theta": 0.2, "hidden": 6}
    assert study.build_configs("toy", "filled")[1] == Decision("f1")
    quick = read_toml_study(STUDY, quick=True)
    assert (quick.sampling.fold_count, quick.sampling.seed) == (2, 4)
    assert [quick.build_configs("toy", name)[0].options.get("epochs") for name in quick.methods] == [1, 1, None]


def test_method_can_restrict_its_protocols(read_toml_study):
    records = plan_study(read_toml_study(STUDY)).records
    assert [record.protocol for record in records if record.method == "mlknn"] == ["cells"] and len(records) == 5


def test_paths_are_relative_to_the_declaring_file(read_toml_study, tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/sets.toml").write_text('data = "files"\nfolds = 9\nsets.a = { arff = "a.arff", labels = 3 }')
    text = 'include = "common/sets.toml"\nfolds = 2'
    study = read_toml_study(text)
    (source,) = study.datasets["a"].sources
    assert (source.path, source.labels) == (str(tmp_path / "common/files/a.arff"), ("3",))
    assert study.sampling.fold_count == 2
    assert read_toml_study(text, data_directory="mine").datasets["a"].sources[0].path == "mine/a.arff"


def test_bom_crlf_case_and_scalars_are_normalised(read_toml_study):
    typed = read_toml_study('\ufeffRemove-Rates = 0.5\r\nmethods = "MLKNN"\r\nPROTOCOLS = "Cells"\r\n')
    assert typed == read_toml_study('remove_rates = [0.5]\nmethods = ["mlknn"]')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("folds = \n", "line 1"),
        ("@relation yeast", "pass a data set with data"),
        (b"\xff\xfe", "not a study in TOML"),
        ("a = " + "[" * 3000, "not a study in TOML"),
        ("a" + ".a" * 9000 + " = 1", "4,000 a line"),
        ("fold = 3", "did you mean folds"),
        ("folds = true", "folds: must be an integer"),
        ("remove_rates = [90]", "0.9 for 90%"),
        ("remove_rates = [nan]", "from 0 to below 1"),
        ("[[sets]]\narff = 'a'", "sets: must be a table"),
        ("[methods.mine]\nhidden = 3", "methods.mine.method: 'mine' is not one of"),
        ("[methods.bain]\nhidden = 0", "methods.bain.hidden"),
        ("[methods.bain]\nprotocols = 'late-ignored'", "not one of cells"),
        ("[methods.mlknn]\nhidden = 2\n[sets.a]\narff = 'a'", "mlknn on a: method mlknn does not use hidden"),
        ("[sets.a]\nxml = 'a.xml'", "sets.a.data: is missing"),
        ("[sets.a]\narff = 'a'\nrows = 3", "sets.a.rows"),
        ("[sets.a]\narff = 'a'\noptions.bane = {}", "sets.a.options.bane"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_error_names_the_file_and_key(read_toml_study, text, message):
    with pytest.raises(DataError, match="study.toml") as error:
        read_toml_study(text)
    assert message in str(error.value)


def test_quick_requires_quick_table(read_toml_study):
    with pytest.raises(UsageError, match="no .quick. table"):
        read_toml_study("folds = 2", quick=True)


STRING_VALUES = ["bain", "mlknn", "cells", "inductive", "triclass", "f1", "a"]
KEYS = [
    "sets",
    "sets.a",
    "sets.a.arff",
    "sets.a.xml",
    "sets.a.labels",
    "sets.a.ignore",
    "sets.a.options",
    "sets.a.options.bain.hidden",
    "sets.b.generate",
    "sets.b.rows",
    "sets.b.density",
    "sets.b.unknown_rate",
    "methods",
    "methods.bain",
    "methods.m.method",
    "methods.bain.theta",
    "methods.bain.top_k",
    "methods.bain.threshold",
    "methods.bain.unknown",
    "methods.bain.protocols",
    "options.epochs",
    "protocols",
    "remove_rates",
    "folds",
    "seed",
    "test_rate",
    "late_labels",
    "data",
    "quick",
    "quick.folds",
]
SCALARS = st.one_of(
    st.sampled_from(["nan", "-inf", "-0.0", "0.5", "true", "1979-05-27", "{}", "9" * 400]),
    st.integers(-1, 40).map(str),
    (st.sampled_from(STRING_VALUES) | st.text(max_size=3)).map(json.dumps),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]"))


def check_plan(path):
    with suppress(MlincError):
        plan = plan_study(read_study(str(path)))
        assert plan.records and {record.key for record in plan.records} == set(plan.runs)


@settings(max_examples=250)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_arbitrary_values_give_plan_or_library_error(tmp_path_factory, changes):
    lines = {"sets.b.generate": '"triclass"', "sets.b.rows": "20"} | changes
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_text("".join(f"{key} = {value}\n" for key, value in lines.items()))
    check_plan(path)


@given(st.integers(0, len(STUDY)), st.integers(0, 12), st.binary(max_size=4))
def test_corrupt_bytes_give_plan_or_library_error(tmp_path_factory, start, length, noise):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_bytes(STUDY.encode()[:start] + noise + STUDY.encode()[start + length :])
    check_plan(path)
