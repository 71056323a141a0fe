import numpy as np
import pytest
from numpy.testing import assert_allclose

from mindcast import InputError
from mindcast.report.evaluation import render_evaluation_page
from mindcast.report.evaluation.external import format_extra_result_lines
from tests.factories import make_cohort_study, make_single_participant_study, run_evaluation


def test_baseline_uses_only_scheduled_answers():
    results = run_evaluation(
        make_single_participant_study({"mood": [2, 0, 0] * 20}), models=["history"], ask_every=[3]
    )
    _, thinned = results.schedule_results
    assert thinned.answers_per_week == pytest.approx(7 / 3)
    # It learned from 16 answers, all 2, and knows those 16 at the first of the 12 test answers.
    cohort_frequencies = np.array([0.5, 0.5, 16.5]) / 17.5
    probabilities = thinned.predictions["person"].forecast.probabilities
    assert_allclose(probabilities[0], ([0, 0, 16] + 3 * cohort_frequencies) / 19)
    assert len(probabilities) == 12


@pytest.mark.parametrize("outcome", [{}, {"over": {"days": 7}}, {"worsens_by": 1}], ids=str)
@pytest.mark.parametrize("split", ["future", "calendar"])
def test_unscheduled_answers_do_not_affect_forecasts(outcome, split):
    rng = np.random.default_rng(0)
    original, other = rng.integers(3, size=(2, 100))
    changed = np.where(np.arange(100) % 2, other, original)
    target = {"levels": [0, 1, 2]} | outcome
    before, after = (
        run_evaluation(
            make_single_participant_study({"mood": mood}, target=target),
            models=["history"],
            split=split,
            ask_every=[2],
        )
        .schedule_results[1]
        .predictions["history"]
        for mood in (original, changed)
    )
    assert_allclose(after.forecast.probabilities, before.forecast.probabilities, rtol=0, atol=1e-12)


@pytest.mark.slow
def test_skill_falls_with_fewer_answers_and_sensors_partly_compensate():
    study = make_cohort_study(people=12, days=90, features=3, effect=1.5)
    results = run_evaluation(study, models=["last"], targets=["mood"], horizons=[1], ask_every=[7])
    table = results.burden.pivot("model", index="every", values="skill")
    full_skill = results.scores.filter(model="personal", metric="skill")["value"][0]
    assert table["personal"][0] == pytest.approx(full_skill)
    assert table["history"][1] < table["history"][0]
    assert table["history"][1] < table["personal"][1]
    thinned = results.burden.filter(model="personal").row(-1, named=True)
    assert thinned["change"] == pytest.approx(table["personal"][1] - full_skill)
    assert thinned["gain"] == pytest.approx(table["personal"][1] - table["history"][1])
    assert (
        f"every 7 days: {thinned['change']:+.1%}".replace("-", "−")
        in format_extra_result_lines(results)[1]
    )
    assert "Skill against burden" in render_evaluation_page(results)


@pytest.mark.parametrize("days", [[1], [0, 3], [400]])
def test_out_of_range_interval_raises_input_error(days):
    with pytest.raises(InputError, match="days from 2 to 365"):
        run_evaluation(make_single_participant_study({"mood": [0, 1] * 20}), ask_every=days)
