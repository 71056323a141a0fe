import pytest
from scipy import stats

from benchmarks import designs
from mindcast import InputError
from mindcast.api.plan import plan
from mindcast.statistics.power import StudyDesign


def test_power_matches_the_normal_approximation():
    """Adjusting takes ten of the forty days, and a sensor's five terms count as three."""
    design = StudyDesign(
        1, response_rate=1, wear_rate=1, answer_autocorrelation=0, sensor_autocorrelation=0
    )
    expected_power = stats.norm.cdf(0.1 * (30 * 30) ** 0.5 - stats.norm.isf(0.035 / 2 / 3))
    assert design.estimate_power(0.1, participant_count=30, day_count=40, seed=0) == pytest.approx(
        expected_power, abs=0.08
    )
    assert design.estimate_power(0.001, participant_count=30, day_count=40, seed=0) < 0.05


def test_required_sample_size_reaches_the_power_and_a_fifth_fewer_does_not():
    ((days, participant_count, power),) = plan(effect=0.15, days=[20], sensors=2).table.rows()
    assert (
        power
        >= 0.8
        > StudyDesign(sensor_count=2).estimate_power(0.15, participant_count * 4 // 5, days, 0)
    )


def test_design_is_estimated_from_a_pilot_study():
    result = plan(designs.simulate_design("plain", 0).study, people=[10], days=[20], worn=0.5)
    design = result.design
    assert (design.sensor_count, design.gap_days, design.wear_rate) == (6, 1, 0.5)
    assert (design.response_rate, design.sensor_autocorrelation) == pytest.approx(
        (0.8, 0.3), abs=0.05
    )
    assert "points of distress" in str(result)


@pytest.mark.parametrize(
    "options",
    [{"effect": 0}, {"power": 1}, {"days": [2]}, {"people": [0]}, {"gap": 0}, {"target": "mood"}],
    ids=lambda options: next(iter(options)),
)
def test_out_of_range_option_raises_input_error(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}`"):
        plan(**options)
