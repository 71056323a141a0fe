from datetime import date

import polars as pl
import pytest

from mindcast.sensing.counters import compute_counter_increments


@pytest.mark.parametrize(
    ("days", "readings", "expected"),
    [
        pytest.param([1, 1, 2, 2], [100, 900, 0, 50], [100, 800, 0, 50], id="resets nightly"),
        pytest.param([1, 1, 2, 2], [500, 540, 600, 30], [None, 40, 60, 30], id="restarts once"),
        pytest.param([1, 1, 1, 2], [500, 0, 520, 530], [None, None, 20, 10], id="failed reading"),
        pytest.param([1, 2, 4, 5], [500, 600, 900, 950], [None, 100, None, 50], id="missed day"),
    ],
)
def test_counter_increments_match_hand_worked_values(days, readings, expected):
    dates = [date(2024, 3, day) for day in days]
    rows = pl.DataFrame(
        {"participant": "a", "date": dates, "steps": pl.Series(readings, dtype=pl.Float64)}
    )
    assert compute_counter_increments(rows, "steps").to_list() == expected
