"""The format that a file name implies."""

import os
import re

from mlincomplete.support.errors import UsageError

CSV_SEPARATORS = {"csv": ",", "tsv": "\t"}
TABLE_FORMATS = (*CSV_SEPARATORS, "xlsx", "parquet")
INPUT_FORMATS = ("arff", *TABLE_FORMATS, "libsvm")
OUTPUT_FORMATS = ("arff", "mulan", "meka", *TABLE_FORMATS)

_FORMAT_BY_EXTENSION = {
    "arff": "arff",
    "csv": "csv",
    **dict.fromkeys(("tsv", "tab", "txt"), "tsv"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("svm", "libsvm", "svmlight"), "libsvm"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
}
_UNSUPPORTED_EXTENSIONS = {
    *("xls", "xlsb", "xltx", "ods", "fods", "numbers", "feather", "arrow", "ipc", "orc", "avro", "h5", "hdf5"),
    *("pkl", "pickle", "npy", "npz", "mat", "rds", "rdata", "sav", "dta", "sas7bdat", "db", "sqlite", "xrff"),
    *("html", "htm", "pdf", "docx", "md", "tex", "xml", "yaml", "yml", "zip", "tar", "7z", "lz4"),
    *("png", "svg", "jpg", "jpeg"),
}
_EXTENSION = re.compile(r"(?:\.(?!(?:gz|bz2|xz|zstd?)\Z)(\w+))?(?:\.(?:gz|bz2|xz|zstd?))?\Z", re.IGNORECASE)


def split_extension(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Return ("dir/a", "csv") for "dir/a.CSV.gz". The extension is "" if there is none."""
    match = _EXTENSION.search(name := os.fspath(path))
    assert match
    return name[: match.start()], (match[1] or "").lower()


def get_file_format(path: str | os.PathLike[str]) -> str | None:
    """Return the format that the extension of `path` names, or None."""
    return _FORMAT_BY_EXTENSION.get(split_extension(path)[1])


def get_input_format(path: str | os.PathLike[str], requested_format: str | None = None) -> str:
    """Return one of INPUT_FORMATS. Standard input and unknown extensions are ARFF."""
    input_format = requested_format or get_file_format(path) or "arff"
    if input_format not in INPUT_FORMATS or (not requested_format and _is_unsupported(path)):
        raise UsageError(
            f"cannot read {os.fspath(path)} as a data set; save it as .csv, .tsv, .xlsx, .parquet, .arff or .svm"
        )
    return input_format


def get_output_format(
    path: str | os.PathLike[str],
    requested_format: str | None = None,
    default: str = "arff",
    allowed: tuple[str, ...] = OUTPUT_FORMATS,
) -> str:
    """Return one of `allowed`: `requested_format`, else the format of the extension, else `default`."""
    output_format = requested_format or get_file_format(path) or default
    is_macro_workbook = split_extension(path)[1] == "xlsm"
    if output_format not in allowed or is_macro_workbook or (not requested_format and _is_unsupported(path)):
        extensions = ", ".join(f".{name}" for name in allowed if name in _FORMAT_BY_EXTENSION)
        raise UsageError(f"cannot write the format of {os.fspath(path)}; use one of the extensions {extensions}")
    return output_format


def _is_unsupported(path: str | os.PathLike[str]) -> bool:
    return split_extension(path)[1] in _UNSUPPORTED_EXTENSIONS
