from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier

import mindcast
from tests.monitoring.studies import (
    fit_cohort_model,
    get_study_date,
    make_edited_config,
    make_stress_answers,
    make_study_config,
    simulate_cohort,
)


def test_validation_scores_latest_fifth_of_dates_out_of_sample():
    study = make_study_config(make_stress_answers(a=[0] * 8 + [3, 3], b=[0] * 8 + [3, 3]))
    model = mindcast.fit(study, model="cohort")
    exceedance = 1 - np.cumsum(np.array([16.5, 0.5, 0.5]) / 18)
    scores = dict(model.validation.select("model", "rps").rows())
    assert scores["cohort"] == pytest.approx(((exceedance - 1) ** 2).mean())
    assert scores["last"] == pytest.approx(0.5)  # maximal error on day 1, none on day 2
    # The saved model is refitted on all 20 answers.
    assert mindcast.forecast(model, study).forecasts["p3"][0] == pytest.approx(4.5 / 22)


def test_data_after_as_of_does_not_change_saved_model(tmp_path):
    def truncate_rows(rows):
        return rows.filter(pl.col("date") <= get_study_date(55))

    truncated_directory = mindcast.fit(make_edited_config(truncate_rows, truncate_rows)).save(
        tmp_path / "cut"
    )
    full_directory = fit_cohort_model().save(tmp_path / "whole")
    assert (truncated_directory / "manifest.json").read_text() == (
        full_directory / "manifest.json"
    ).read_text()


def test_model_card_compares_model_with_references():
    scores = fit_cohort_model().validation.filter(target="mood")
    assert scores["model"].to_list() == ["cohort", "last", "person", "history", "personal"]
    for text in ("Intended use", "Limits", "sleep_hours", f"{scores['rps'][-1]:.4f}"):
        assert text in fit_cohort_model().html


def test_model_card_warns_of_small_training_set():
    def get_headline(model):
        return model.html.split('class="headline">')[1].split("</p>")[0]

    small_model = mindcast.fit(make_study_config(make_stress_answers(a=[0, 1] * 10, b=[1] * 5)))
    assert "very little:</b> 25 answers to stress from 2 people" in get_headline(small_model)
    assert "very little" not in fit_cohort_model().html
    assert "Do not trust it for" in get_headline(fit_cohort_model("last"))


def test_model_that_requires_pickle_is_rejected():
    with pytest.raises(mindcast.InputError, match="pickle"):
        mindcast.fit(simulate_cohort().study, model=DummyClassifier())


def test_default_horizon_comes_from_review_settings():
    model = mindcast.fit(make_edited_config(review={"horizon": 7}), model="person")
    assert set(model.validation["horizon"]) == {7}


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        (
            make_study_config(make_stress_answers(a=[0, 1, 2])),
            {},
            "too few answers .* gives the alerts",
        ),
        (
            make_study_config(make_stress_answers(a=[1] * 30)),
            {},
            "Every answer to target 'stress' is 1",
        ),
        (simulate_cohort().study, {"as_of": "2001-01-01"}, "too few answers"),
        (simulate_cohort().study, {"model": "persnal"}, "Did you mean 'personal'"),
        (simulate_cohort().study, {"teacher": "ocsvm"}, "use for a teacher"),
    ],
)
def test_unfittable_study_raises_error_with_remedy(study, options, message):
    with pytest.raises(mindcast.InputError, match=message):
        mindcast.fit(study, **options)


def test_future_dated_answer_is_excluded_and_counted():
    future_row = pl.DataFrame({"id": ["a"], "date": date.today() + timedelta(99), "stress": 3})
    rows = pl.concat([make_stress_answers(a=[0, 1] * 10), future_row], how="vertical_relaxed")
    model = mindcast.fit(make_study_config(rows), model="person")
    assert f"up to {get_study_date(19)}" in repr(model)
    assert "1 value was dated in the future" in model.html
