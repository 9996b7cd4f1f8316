"""Deterministic gradient boosting of a binary target with LightGBM.

This uses LightGBM's C API. Importing its Python package also imports scipy, scikit-learn and pandas where they are
installed, which takes longer than most fits.
"""

import ctypes
import re
import weakref
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
lazy from ctypes.util import find_library

import numpy as np

from mlincomplete.numerics.arrays import Array
from mlincomplete.numerics.regression_trees import NO_LEAF, TreeSum

COMMON_PARAMETERS = (
    "objective=binary metric=none verbosity=-1 num_threads=1 deterministic=true force_col_wise=true "
    "feature_pre_filter=false"
)
FLOAT32, FLOAT64 = 0, 1  # C_API_DTYPE_*
DEFAULT_LEFT_BIT, NAN_MISSING_BIT = 2, 8  # of a split's decision_type
MODEL_BYTES_PER_LEAF = 400


class BinnedInputs:
    """Dense `inputs`, (rows, inputs), in LightGBM's histogram bins. NaN is a missing value."""

    def __init__(self, inputs: Array, max_bin_count: int) -> None:
        self.inputs = np.ascontiguousarray(inputs, np.float32)
        self._parameters = f"{COMMON_PARAMETERS} max_bin={max_bin_count}".encode()
        self._handle = c_void_p()
        matrix = self.inputs.ctypes, FLOAT32, *self.inputs.shape, True
        _call_library("DatasetCreateFromMat", *matrix, self._parameters, None, byref(self._handle))
        weakref.finalize(self, _call_library, "DatasetFree", self._handle)

    def boost_trees(
        self,
        row_indices: Array,
        targets: Array,
        sample_weights: Array,
        initial_logits: Array,
        tree_count: int,
        parameters: Mapping[str, float],
    ) -> TreeSum:
        """Return trees whose output 0 is added to `initial_logits`. It may have fewer than `tree_count`.

        row_indices: the training rows, in increasing order. targets, sample_weights, initial_logits: (rows,).
        parameters: LightGBM's, including `num_leaves`.
        """
        subset = c_void_p()
        booster = c_void_p()
        indices = row_indices.astype(np.int32)
        options = self._parameters + "".join(f" {name}={value}" for name, value in parameters.items()).encode()
        leaf_count = int(parameters["num_leaves"])
        try:
            _call_library("DatasetGetSubset", self._handle, indices.ctypes, len(indices), options, byref(subset))
            for name, values, dtype, type_code in (
                (b"label", targets, np.float32, FLOAT32),
                (b"weight", sample_weights, np.float32, FLOAT32),
                (b"init_score", initial_logits, np.float64, FLOAT64),
            ):
                selected = values[indices].astype(dtype)
                _call_library("DatasetSetField", subset, name, selected.ctypes, len(indices), type_code)
            _call_library("BoosterCreate", subset, options, byref(booster))
            for _ in range(tree_count):
                _call_library("BoosterUpdateOneIter", booster, byref(c_int()))
            model_text = _save_model_text(booster, MODEL_BYTES_PER_LEAF * leaf_count * tree_count)
        finally:
            _call_library("BoosterFree", booster)
            _call_library("DatasetFree", subset)
        return parse_trees(model_text, leaf_count)


def parse_trees(model_text: str, leaf_count: int) -> TreeSum:
    """Convert a LightGBM text model with numerical splits and at most `leaf_count` leaves per tree."""

    def parse_field(name: str, width: int, padding: int) -> Array:
        lines = [line.split() for line in re.findall(rf"\n{name}=(.*)", model_text)]
        return np.array([line + [padding] * (width - len(line)) for line in lines], np.float64).reshape(-1, width)

    split_count = leaf_count - 1
    # A split keeps its leaf's index for the left child, so its leftmost descendant identifies the leaf.
    leftmost = parse_field("left_child", split_count, ~NO_LEAF).astype(np.intp)
    for split in reversed(range(split_count)):
        trees = np.flatnonzero(leftmost[:, split] >= 0)
        leftmost[trees, split] = leftmost[trees, leftmost[trees, split]]
    max_float = np.finfo(np.float32).max
    exact_thresholds = np.clip(parse_field("threshold", split_count, 0), -max_float, max_float)
    thresholds = exact_thresholds.astype(np.float32)
    is_rounded_up = thresholds > exact_thresholds
    thresholds[is_rounded_up] = np.nextafter(thresholds[is_rounded_up], -np.inf)
    decision_types = parse_field("decision_type", split_count, 0).astype(np.intp)
    # LightGBM reads NaN as 0 in an input that had no missing value in training.
    moves_missing = np.where(decision_types & NAN_MISSING_BIT, (decision_types & DEFAULT_LEFT_BIT) == 0, thresholds < 0)
    return TreeSum(
        split_inputs=parse_field("split_feature", split_count, 0).astype(np.int32),
        thresholds=thresholds,
        moves_missing=moves_missing,
        split_leaves=(~leftmost).astype(np.uint8),
        leaf_values=parse_field("leaf_value", leaf_count, 0).astype(np.float32),
        output_indices=np.zeros(len(thresholds), np.int32),
    )


def _save_model_text(booster: c_void_p, expected_size: int) -> str:
    size = c_int64(expected_size + (1 << 16))
    while True:
        buffer = ctypes.create_string_buffer(size.value)
        _call_library("BoosterSaveModelToString", booster, 0, -1, 0, c_int64(len(buffer)), byref(size), buffer)
        if size.value <= len(buffer):
            return buffer.value.decode()


def _call_library(function_name: str, *arguments: Any) -> None:
    library = _load_library()
    if getattr(library, "LGBM_" + function_name)(*arguments):
        raise RuntimeError(f"LightGBM failed in {function_name}: {library.LGBM_GetLastError().decode()}")


@cache
def _load_library() -> ctypes.CDLL:
    """A wheel has the shared library inside the package; conda and system packages have it on the library path."""
    package = find_spec("lightgbm")
    bundled_paths = sorted(Path(package.origin).parent.glob("*/lib_lightgbm.*")) if package and package.origin else []
    path = str(bundled_paths[0]) if bundled_paths else find_library("_lightgbm")
    if path is None:
        raise ModuleNotFoundError("the LightGBM library was not found; install the package lightgbm", name="lightgbm")
    library = ctypes.CDLL(path)
    library.LGBM_GetLastError.restype = c_char_p
    return library
