"""ARFF files: dense, sparse and mixed. docs/formats.md specifies the format."""

from mlincomplete.formats.arff.block import ArffBlock
from mlincomplete.formats.arff.header import ArffHeader
from mlincomplete.formats.arff.reader import ArffReader, open_arff, read_arff, read_arff_stream
from mlincomplete.formats.arff.rewriter import ArffRewriter, rewrite_arff
from mlincomplete.formats.arff.writer import ArffWriter, create_arff, write_arff

__all__ = [
    "ArffBlock",
    "ArffHeader",
    "ArffReader",
    "ArffRewriter",
    "ArffWriter",
    "create_arff",
    "open_arff",
    "read_arff",
    "read_arff_stream",
    "rewrite_arff",
    "write_arff",
]
