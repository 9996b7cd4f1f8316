"""Boosting through LightGBM's C API and prediction with numpy, against LightGBM's Python package."""

import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from scipy import sparse

from mlincomplete.numerics.gradient_boosting import COMMON_PARAMETERS, BinnedInputs, parse_trees
from mlincomplete.numerics.regression_trees import TreeSum

PARAMETERS = {"num_leaves": 7, "min_data_in_leaf": 5, "learning_rate": 0.3}
REFERENCE_PARAMETERS = dict(pair.split("=") for pair in COMMON_PARAMETERS.split()) | PARAMETERS | {"verbosity": -1}


def make_inputs(seed, missing_columns):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(600, 4)).round(1).astype(np.float32)
    inputs[:, :missing_columns][rng.random((600, missing_columns)) < 0.2] = np.nan
    return inputs


def make_targets(inputs):
    return np.isnan(inputs[:, 0]) | (inputs[:, 1] > 1) | (inputs[:, 2] * inputs[:, 3] < -0.5)


@pytest.mark.parametrize("make_matrix", [np.asarray, sparse.csr_array])
def test_parsed_trees_predict_as_lightgbm_does_with_seen_and_unseen_missing_values(make_matrix):
    inputs = make_inputs(0, missing_columns=2)
    booster = lightgbm.train(REFERENCE_PARAMETERS, lightgbm.Dataset(inputs, make_targets(inputs)), 20)
    new_inputs = make_inputs(1, missing_columns=4)
    actual = parse_trees(booster.model_to_string(), 7).predict_outputs(make_matrix(new_inputs), 1)[:, 0]
    np.testing.assert_allclose(actual, booster.predict(new_inputs, raw_score=True), atol=1e-5)


def test_boosting_on_weighted_rows_from_initial_logits_matches_lightgbm():
    rng = np.random.default_rng(0)
    inputs = make_inputs(0, missing_columns=2)
    targets = make_targets(inputs)
    weights, initial_logits = rng.uniform(0.5, 2, (2, 600)).astype(np.float32)
    rows = np.arange(0, 600, 2)
    trees = BinnedInputs(inputs, 63).boost_trees(rows, targets, weights, initial_logits, 10, PARAMETERS)
    parameters = REFERENCE_PARAMETERS | {"max_bin": 63}
    subset = lightgbm.Dataset(inputs, targets, weight=weights, init_score=initial_logits, params=parameters).subset(
        rows
    )
    expected = lightgbm.train(parameters, subset, 10).predict(inputs, raw_score=True)
    np.testing.assert_allclose(trees.predict_outputs(inputs, 1)[:, 0], expected, atol=1e-4)


def test_trees_add_to_their_own_outputs():
    # Tree 0: x0 > 0 gives 2, else 1. Tree 1: x1 > 5 or a missing x1 gives 20, else 10.
    arrays = [[0], [1]], [[0.0], [5.0]], [[False], [True]], np.uint8([[0], [0]]), [[1.0, 2.0], [10.0, 20.0]], [2, 0]
    trees = TreeSum(*map(np.asarray, arrays))
    inputs = np.float32([[0, 5], [1, np.nan], [np.nan, 6]])
    assert trees.predict_outputs(inputs, 3).tolist() == [[10, 0, 1], [20, 0, 2], [20, 0, 1]]
    assert trees.scale_outputs(np.array([0, 1, 3])).predict_outputs(inputs, 3)[1].tolist() == [0, 0, 6]


def test_boosting_constant_inputs_prints_nothing_and_imports_no_scipy():
    program = """
import sys
import numpy as np
from mlincomplete.numerics.gradient_boosting import BinnedInputs
ones = np.ones(50)
binned = BinnedInputs(np.zeros((50, 2)), 63)
binned.boost_trees(np.arange(50), np.arange(50) % 2, ones, ones, 3, {"num_leaves": 4}).predict_outputs(binned.inputs, 1)
assert not {"scipy", "sklearn", "lightgbm"} & sys.modules.keys()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
