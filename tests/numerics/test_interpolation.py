import numpy as np
import pytest

from mlincomplete.numerics.interpolation import ColumnInterpolator

MAX_FLOAT = np.finfo(np.float32).max


@pytest.mark.parametrize("knot_count", [9, 65])
@pytest.mark.parametrize("order", ["C", "F"])
def test_columns_match_numpy_with_ties_extremes_and_missing_values(knot_count, order):
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(size=3000),
        rng.integers(3, size=3000),
        np.zeros(3000),
        rng.uniform(-1, 1, 3000) * float(MAX_FLOAT),
        rng.normal(size=3000) * 1e-40,
    ]
    values = np.array(np.column_stack(columns * 8), np.float32, order=order)
    knots = np.sort(values[:knot_count].T)
    knot_values = np.array([row.searchsorted(row) for row in knots], np.float32)
    values[-3:] = [[np.nan], [np.inf], [-np.inf]]
    expected = np.column_stack([np.interp(*arguments) for arguments in zip(values.T, knots, knot_values)])
    np.testing.assert_allclose(ColumnInterpolator(knots, knot_values)(values), np.nan_to_num(expected), atol=1e-5)


def test_unsupported_knot_count_is_rejected():
    with pytest.raises(ValueError, match=r"shape \(2, 10\)"):
        ColumnInterpolator(np.zeros((2, 10)), np.zeros((2, 10)))
