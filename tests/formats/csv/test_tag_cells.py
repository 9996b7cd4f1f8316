import pytest

from mlincomplete.formats.csv.block import FieldParseError
from mlincomplete.formats.csv.tags import TagColumnParser


def parse_cells(cells, separator=None, allowed=(), parents=None):
    parser = TagColumnParser(separator, True, allowed, parents)
    tag_lists = parser.add_block(cells)
    names = parser.finalise_labels()
    return parser, [[name for name, state in zip(names, row) if state == 1] for row in parser.build_labels(tag_lists)]


@pytest.mark.parametrize(
    "cell",
    [
        "['fig', 'red pear']",
        "['fig'\n 'red pear']",
        '["fig","red\\u0020pear",null]',
        "[np.str_('fig'), np.str_('red pear')]",
        "array(['fig', 'red pear'], dtype='<U8')",
        "('fig', 'red pear')",
        "{'fig', 'red pear'}",
        '{fig,"red pear"}',
        "[fig, red pear]",
        'c("fig", "red pear")',
        '{"choices": ["fig", "red pear"]}',
        '[{"taxonomy": [["fig"], ["fig", "red pear"]]}]',
        "<fig><red pear>",
        "fig\nred pear",
        "fig|red pear",
    ],
)
def test_list_is_read_and_written_back(cell):
    parser, rows = parse_cells([cell, "[]"])
    assert rows == [["fig", "red pear"], []]
    for names in ["fig"], ["a,b|c", "it's"], []:
        assert parse_cells([parser.format_tags(names)])[1] == [names]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[1 20]", ["1", "20"]),
        ("[np.int64(1), np.int64(2)]", ["1", "2"]),
        ("[bug];[ui]", ["[bug]", "[ui]"]),
        ("(other)", ["(other)"]),
        ("{rock'n'roll}", ["rock'n'roll"]),
        ("C#;F#", ["C#", "F#"]),
    ],
)
def test_brackets_and_numbers(cell, expected):
    assert parse_cells([cell])[1] == [expected]


@pytest.mark.parametrize("cell", ["['a' 'b' ... 'z']", "['a', 'b", "['a', 'b]", '{"a": 1}'])
def test_malformed_list_is_rejected(cell):
    with pytest.raises(FieldParseError):
        parse_cells([cell])


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["a b", "a", "b"], " "), (["a b", "b c", "c a"], " "), (["#a #b"], "#"), (["a/b", "a", "b", "c"], "/")],
)
def test_evident_separator_must_be_named(cells, separator):
    with pytest.raises(FieldParseError, match=f"tag_separator to '{separator}'"):
        parse_cells(cells)
    assert parse_cells(cells, separator)[1][0] == ["a", "b"]
    assert parse_cells(cells, ";")[1][0] == cells[:1]


def test_tags_of_several_words_are_kept():
    cells = ["machine learning", "deep learning", "learning", "data science", "CI/CD", "R&D"]
    assert parse_cells(cells)[1] == [[cell] for cell in cells]


def test_tag_implies_its_ancestors():
    rows = parse_cells(["c", "b"], allowed=("a", "b", "c"), parents={"c": "b", "b": "a"})[1]
    assert rows == [["a", "b", "c"], ["a", "b"]]
