"""Size limits above which input is rejected. docs/formats.md states them."""

from mlincomplete.support.errors import DataError

MIB = 1 << 20

MAX_LINE_BYTES = 16 * MIB
MAX_HEADER_BYTES = 128 * MIB
MAX_COLUMN_COUNT = 1_000_000
MAX_NOMINAL_VALUE_COUNT = 3_000_000  # summed over the distinct nominal declarations of a header
MAX_XML_BYTES = 16 * MIB
MAX_HIERARCHY_DEPTH = 100
MAX_LISTED_LABEL_COUNT = 100_000  # distinct labels in a tag column or a LIBSVM file
# Compressed input is rejected only if it exceeds both of these.
MAX_DECOMPRESSED_BYTES = 256 * MIB
MAX_COMPRESSION_RATIO = 400
MAX_WORKBOOK_CELLS = 100_000_000  # of the rectangle around a sheet's values
MAX_PARQUET_CELLS = 500_000_000
MAX_ARCHIVE_BYTES = 8192 * MIB  # unpacked, of a workbook or a Parquet file
MAX_ARCHIVE_RATIO = 100
MAX_INSPECTED_ARCHIVE_BYTES = 2 * MIB  # a smaller archive is cheap to measure, so its declared sizes are not trusted


def check_unpacked_size(source: str, unpacked_size: int, packed_size: int) -> None:
    """Raise DataError if a workbook or a Parquet file unpacks beyond the limits."""
    max_size = min(MAX_ARCHIVE_BYTES, max(MAX_DECOMPRESSED_BYTES, MAX_ARCHIVE_RATIO * packed_size))
    if unpacked_size > max_size:
        raise DataError(
            f"{source} unpacks to more than {max_size // MIB:,} MiB, the limit for a file of its size; "
            "if you trust it, export it as CSV"
        )
