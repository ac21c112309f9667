import numpy as np
import pytest

from streamer.engine.tally import P_VALUE_BOUNDS, Tally


@pytest.mark.parametrize("ordered", [True, False])
def test_a_p_value_just_under_a_bound_is_counted_under_it(ordered):
    tally, p_values = Tally(), (1 - 1e-9) * np.array(P_VALUE_BOUNDS)
    n = np.ones(len(p_values), np.int64)
    tally.add({"n": n, "log_prob": -1.0 * n, "p_value": p_values, "alert": n < 0}, ordered)
    assert tally.p_value_counts() == np.cumsum(n).tolist()
