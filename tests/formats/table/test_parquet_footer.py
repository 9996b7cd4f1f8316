"""Damaged Parquet metadata, and the size limits that are read from it."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlincomplete.formats import limits
from mlincomplete.formats.parquet.reading import read_parquet
from mlincomplete.support.errors import DataError


def write_sample():
    """Return a file of 10 cells: two flat columns of 3 rows, and 4 list elements."""
    buffer = io.BytesIO()
    table = pa.table({"x": [1.0, 2, None], "s": ["a", "b", "a"], "t": [["u"], ["v"], ["u", "v"]]})
    pq.write_table(table, buffer, row_group_size=2, store_schema=False)
    return buffer.getvalue()


def test_damaged_footer_raises_data_error():
    """A regression aborts the interpreter."""
    content = write_sample()
    messages = []
    for index in range(len(content) - 8 - int.from_bytes(content[-8:-4], "little"), len(content) - 8):
        for value in (0, content[index] ^ 16):
            try:
                read_parquet(content[:index] + bytes([value]) + content[index + 1 :], "in.parquet")
            except DataError as error:
                messages.append(str(error))
    assert any("not a readable Parquet file" in message and "histogram size" in message for message in messages)


def test_list_elements_count_towards_the_cell_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARQUET_CELLS", 10)
    assert list(read_parquet(write_sample(), "in.parquet").header) == ["x", "s", "t"]
    monkeypatch.setattr(limits, "MAX_PARQUET_CELLS", 9)
    with pytest.raises(DataError, match="more than 9 cells"):
        read_parquet(write_sample(), "in.parquet")
