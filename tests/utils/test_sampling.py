import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindcast.utils.sampling import make_systematic_sample_mask


@given(row_count=st.integers(0, 2000), max_count=st.integers(1, 300))
def test_sample_respects_max_count_and_has_no_long_gap(row_count, max_count):
    selected_rows = np.flatnonzero(make_systematic_sample_mask(row_count, max_count))
    assert (
        len(selected_rows) == row_count
        if row_count <= max_count
        else max_count // 2 <= len(selected_rows) <= max_count
    )
    assert np.diff(selected_rows, prepend=0, append=row_count).max() <= 2 * (
        row_count // max_count + 1
    )


@pytest.mark.parametrize(("period", "step"), [(7, 7), (7, 14), (2, 2), (4, 2), (6, 3), (5, 10)])
def test_sample_is_balanced_over_periodic_rows(period, step):
    selected_rows = np.flatnonzero(make_systematic_sample_mask(4200 * step, 4200))
    assert np.bincount(selected_rows % period, minlength=period) == pytest.approx(
        4200 / period, rel=0.02
    )
