import numpy as np
import pytest
from polars.testing import assert_frame_equal

from mindcast import InputError, load_study, simulate
from tests.factories import build_answered_samples, make_cohort_study


def test_saved_study_equals_the_in_memory_study(tmp_path):
    simulation = simulate(people=5, days=30, features=15)
    saved = load_study(simulation.save(tmp_path))
    in_memory = load_study(simulation.study)
    assert_frame_equal(saved.days, in_memory.days)
    assert_frame_equal(saved.answers, in_memory.answers)
    assert (len(saved.sensors), saved.spec.simulated) == (15, True)


@pytest.mark.parametrize(("effect", "expected"), [(0, (-0.03, 0.03)), (0.7, (-0.5, -0.2))])
def test_short_sleep_precedes_anxiety_only_with_an_effect(effect, expected):
    samples = build_answered_samples(make_cohort_study(people=100, features=1, effect=effect))
    sleep = samples.windows.z(samples.windows.days(1)[:, 0])[:, 0].clip(-3, 3)
    is_known = np.isfinite(sleep)
    assert expected[0] < np.corrcoef(sleep[is_known], samples.level[is_known])[0, 1] < expected[1]


def test_cohort_has_gaps_dropout_and_skewed_levels():
    simulation = simulate()
    assert 0.6 < len(simulation.answers) / (30 * 120) < 0.9
    assert simulation.sensors["id"].value_counts()["count"].min() < 80
    counts = np.bincount(simulation.answers["anxiety"])
    assert counts[0] > 3 * counts[3]


@pytest.mark.parametrize("settings", [{"people": 0}, {"people": 10**9}, {"concept": "diet"}])
def test_invalid_arguments_are_rejected(settings):
    with pytest.raises(InputError):
        simulate(**settings)


@pytest.mark.parametrize("text", ['name = "Trial"', "# simulated = true", "not = valid = toml"])
def test_save_does_not_overwrite_a_study_file_that_is_not_simulated(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match="real study"):
        simulate(people=2, days=10).save(tmp_path)
    assert (tmp_path / "study.toml").read_text() == text


def test_save_overwrites_an_earlier_simulation(tmp_path):
    simulate(people=2, days=10).save(tmp_path)
    assert len(load_study(simulate(people=3, days=10).save(tmp_path)).participants) == 3
