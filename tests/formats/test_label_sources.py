import gzip
from pathlib import Path

import pytest

from mlincomplete.formats.arff import read_arff, write_arff
from mlincomplete.formats.label_xml import LabelTree, read_label_xml, write_label_xml
from mlincomplete.support.errors import DataError
from mlincomplete.support.parameters import enable_flag_spelling

ARFF = "@relation 'r: -C 1'\n" + "".join(f"@attribute {name} {{0,1}}\n" for name in ("a", "b", "t1", "t2", "'c,d'"))
ARFF += "@data\n0,1,0,1,?\n"
ARFF_WITH_METADATA = '% mlinc: {"labels": ["t1"]}\n' + ARFF + "% mlinc: end\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.arff").write_text(ARFF)


def test_label_source_precedence(caplog):
    assert read_arff("f.arff").label_names == ("a",)
    Path("f.arff").write_text(ARFF_WITH_METADATA)
    assert read_arff("f.arff").label_names == ("t1",)
    write_label_xml(LabelTree(("t2", "b")), "f.xml")
    with pytest.raises(DataError, match="f.xml and the header comment of f.arff disagree"):
        read_arff("f.arff")
    assert read_arff("f.arff", model_labels=["a", "absent"]).label_names == ("a",)
    assert read_arff("f.arff", "f.xml", model_labels=["a"]).label_names == ("b", "t2")
    sources = [message.partition("named by ")[2] for message in caplog.messages]
    assert sources == ["-C 1 in the relation name ('a').", "the header comment.", "the model.", "f.xml."]


@pytest.mark.parametrize("name", ["g.arff", "g-train.arff", "g-test.arff.gz", "g.ARFF"])
def test_sidecar_xml_is_found(name):
    Path(name).write_bytes(gzip.compress(ARFF.encode()) if name.endswith("gz") else ARFF.encode())
    write_label_xml(LabelTree(("t2", "b"), {"t2": "b"}), "g.xml")
    data = read_arff(name)
    assert (data.label_names, data.parents) == (("b", "t2"), {"t2": "b"})


@pytest.mark.parametrize(
    ("specs", "names"),
    [(["2"], ("t2", "c,d")), (["t*, a"], ("a", "t1", "t2")), (["c,d", "b"], ("b", "c,d"))],
)
def test_labels_parameter_selects_columns(specs, names):
    assert read_arff("f.arff", labels=specs).label_names == names


@pytest.mark.parametrize("spec", ["0", "6", "z*", ","])
def test_unmatched_labels_error_names_parameter(spec):
    with pytest.raises(DataError, match="^labels "):
        read_arff("f.arff", labels=[spec])
    with enable_flag_spelling(), pytest.raises(DataError, match="^--labels "):
        read_arff("f.arff", labels=[spec])


def test_label_source_is_required_without_model():
    Path("f.arff").write_text(ARFF.replace(": -C 1", ""))
    with pytest.raises(DataError, match="pass xml='FILE' or labels='NAMES'"):
        read_arff("f.arff")
    assert read_arff("f.arff", model_labels=["absent"], include_file_labels=True).labels.shape == (1, 0)


def test_file_labels_extend_model_labels_except_stale_meka_option():
    assert read_arff("f.arff", model_labels=["t2"], include_file_labels=True).label_names == ("t2",)
    Path("f.arff").write_text(ARFF_WITH_METADATA)
    assert read_arff("f.arff", model_labels=["t2"], include_file_labels=True).label_names == ("t1", "t2")


def test_existing_xml_is_never_overwritten():
    data = read_arff("f.arff")
    existing_xml = '<labels><!-- mine --><label name="a"/></labels>'
    Path("out.xml").write_text(existing_xml)
    write_arff(data, "out.arff")
    original_bytes = Path("out.arff").read_bytes()
    with pytest.raises(DataError, match="out.xml exists"):
        write_arff(read_arff("f.arff", labels=["b"]), "out.arff")
    assert (Path("out.xml").read_text(), Path("out.arff").read_bytes()) == (existing_xml, original_bytes)


def test_xml_round_trip():
    tree = LabelTree(("a&b", '<"x">', "it's\té\n"), {'<"x">': "a&b", "it's\té\n": '<"x">'})
    write_label_xml(tree, "t.xml")
    assert read_label_xml("t.xml") == tree


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE l [<!ENTITY e "x">]><labels><label name="&e;"/></labels>', "entities"),
        ("".join(f'<label name="n{n}">' for n in range(5000)), "100 levels"),
        ('<labels><label name="a"/><label name="a"/></labels>', "twice"),
        ("<labels><label/></labels>", "no name"),
        ("<labels/>", "no label"),
        ('<labels>\n<label name="a">', "line 2"),
        ('<?xml version="1.0" encoding="nothing"?><labels/>', "not valid XML"),
    ],
    ids=range(7),
)
def test_invalid_xml_is_rejected(text, message):
    Path("t.xml").write_text(text)
    with pytest.raises(DataError, match=f"t.xml.*{message}"):
        read_label_xml("t.xml")


@pytest.mark.parametrize("fields", ['"labels": "t1"}', '"labels": ["t1"], "parents": {"t1": "t1"}}', '"labels": ['])
def test_invalid_header_comment_is_rejected(fields):
    Path("f.arff").write_text(f"% mlinc: {{{fields}\n{ARFF}")
    with pytest.raises(DataError, match="line 1: the mlinc comment is invalid"):
        read_arff("f.arff")
