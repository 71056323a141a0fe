import numpy as np
import pytest
from scipy import stats

from mindcast.statistics.bootstrap import ClusterBootstrap, classify_difference

PARTICIPANTS, DAYS = np.indices((30, 70)).reshape(2, -1)


@pytest.mark.parametrize("test_count", [1, 30])
def test_interval_of_a_mean_matches_the_t_interval(test_count):
    values = np.random.default_rng(0).normal(size=12)
    bootstrap = ClusterBootstrap.from_participants(np.arange(12), 0, 9999)
    expected = stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / test_count)
    assert bootstrap.compute_interval(bootstrap.compute_mean(values), test_count)[
        1:
    ] == pytest.approx(expected, abs=0.015)


def test_time_blocks_restore_coverage_under_shared_week_effects():
    def estimate_coverage(bootstrap):
        rng = np.random.default_rng(0)
        covered = []
        for _ in range(300):
            values = rng.normal(size=30)[PARTICIPANTS] + rng.normal(size=10)[DAYS // 7]
            _, low, high = bootstrap.compute_interval(
                bootstrap.compute_mean(values + rng.normal(size=len(DAYS)))
            )
            covered.append(low < 0 < high)
        return np.mean(covered)

    assert estimate_coverage(ClusterBootstrap.from_participants(PARTICIPANTS, 0)) < 0.75
    assert (
        0.92
        < estimate_coverage(ClusterBootstrap.from_participants(PARTICIPANTS, 0, days=DAYS))
        < 0.98
    )


def test_single_participant_gets_a_t_interval_over_weeks():
    values = np.random.default_rng(0).normal(size=70)
    bootstrap = ClusterBootstrap.from_participants(np.zeros(70, int), 0, 20_000, days=np.arange(70))
    expected = stats.ttest_1samp(values.reshape(10, 7).mean(axis=1), 0).confidence_interval()
    assert bootstrap.compute_interval(bootstrap.compute_mean(values))[1:] == pytest.approx(
        expected, abs=0.01
    )


def test_grouping_many_participants_preserves_the_standard_error():
    values = np.random.default_rng(0).normal(size=5000)
    bootstrap = ClusterBootstrap.from_participants(np.arange(5000), 0)
    mean, _, high = bootstrap.compute_interval(bootstrap.compute_mean(values))
    assert high - mean == pytest.approx(1.96 / 5000**0.5, rel=0.12)


def test_proportion_at_its_limit_gets_a_wilson_interval():
    bootstrap = ClusterBootstrap.from_participants(np.arange(6).repeat(4), 0)
    wilson = stats.binomtest(6, 6).proportion_ci(method="wilson")
    assert bootstrap.compute_bounded_interval(bootstrap.compute_mean(np.ones(24))) == pytest.approx(
        (1, *wilson)
    )


def test_difference_is_unclear_without_an_interval_or_within_rounding_error():
    bootstrap = ClusterBootstrap.from_participants(np.zeros(9, int), 0)
    assert (
        classify_difference(
            *bootstrap.compute_interval(bootstrap.compute_mean(np.full(9, -1.0)))[1:]
        )
        == "unclear"
    )
    bounds = (-2, -1), (1, 2), (-2e-17, -1e-17)
    assert [classify_difference(*pair) for pair in bounds] == ["better", "worse", "unclear"]
