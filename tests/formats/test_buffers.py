import numpy as np
import pytest

from mlincomplete.formats.text.buffers import compute_prefix_parity


@pytest.mark.parametrize("flag_count", [0, 1, 7, 8, 9, 1001])
@pytest.mark.parametrize("density", [0.1, 0.5, 1])
def test_prefix_parity_matches_numpy(flag_count, density):
    flags = np.random.default_rng(0).random(flag_count) < density
    np.testing.assert_array_equal(compute_prefix_parity(flags), np.logical_xor.accumulate(flags))
