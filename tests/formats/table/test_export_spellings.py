"""Tag cells and identifiers as databases and other programs export them."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlincomplete.formats.csv.tags import TagColumnParser
from mlincomplete.formats.frames.table import FrameTable
from mlincomplete.formats.readers import DataSource, read_data
from mlincomplete.formats.table.options import TableOptions
from mlincomplete.support.errors import DataError


def read_tags(tmp_path, cells, separator=None):
    pd.DataFrame({"x": range(len(cells)), "tags": cells}).to_csv(path := tmp_path / "in.csv", index=False)
    return read_data(DataSource(path, table_options=TableOptions(tags="tags", tag_separator=separator)))


@pytest.mark.parametrize(
    "cells",
    [
        ["[b'fig', b'kiwi']", "[b'kiwi']"],
        ["list(['fig', 'kiwi'])", "list(['kiwi'])"],
        ["dict_keys(['fig', 'kiwi'])", "dict_keys(['kiwi'])"],
        ["'fig', 'kiwi'", "'kiwi'"],
        ['"fig";"kiwi"', '"kiwi"'],
        ["[\u2018fig\u2019, \u2018kiwi\u2019]", "[\u201ckiwi\u201d]"],
        [r'"[\"fig\", \"kiwi\"]"', r'"[\"kiwi\"]"'],
        ["[fig][kiwi]", "[kiwi]"],
        ["(fig, kiwi)", "(kiwi,)"],
    ],
)
def test_list_spellings(tmp_path, cells):
    data = read_tags(tmp_path, [*cells, r"\N"])
    assert data.label_names == ("fig", "kiwi")
    assert data.labels.tolist() == [[1, 1], [-1, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["[fig kiwi]", "[fig]", "[kiwi]"], " "),
        (["fig\N{FULLWIDTH COMMA}kiwi", "kiwi"], "\N{FULLWIDTH COMMA}"),
        (["__label__fig __label__kiwi", "__label__kiwi"], " "),
        (["fig;#kiwi", "kiwi"], ";#"),
    ],
)
def test_evident_separator_is_named(tmp_path, cells, separator):
    with pytest.raises(DataError, match=f"tag_separator to '{separator}'"):
        read_tags(tmp_path, cells)
    assert read_tags(tmp_path, cells, separator).labels[0].tolist() == [1, 1]


def test_quoted_label_name_round_trips(tmp_path):
    assert read_tags(tmp_path, [TagColumnParser(None, False).format_tags(['"fig"'])]).label_names == ('"fig"',)


def test_leading_zero_after_a_space_is_kept(tmp_path):
    (path := tmp_path / "in.csv").write_text("code,a\n" + "".join(f"{code},1\n" for code in [*range(60), " 007"]))
    assert read_data(DataSource(path, labels=["a"])).texts["code"][-1] == "007"


def test_long_decimal_integers_keep_their_digits(tmp_path):
    expected = ["12345678901234567890", "12345678901234567891"]
    table = pa.table({"key": list(map(Decimal, expected)), "size": [Decimal(3), Decimal(4)], "a": [1, 0]})
    pq.write_table(table, path := tmp_path / "in.parquet")
    for data in (read_data(DataSource(path, labels=["a"])), FrameTable(table).read_as_features()):
        assert data.texts["key"].tolist() == expected
        assert data.features[:, 1].tolist() == [3, 4]
