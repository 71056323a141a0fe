import polars as pl
import pytest

import mindcast
from tests.monitoring.studies import fit_cohort_model, get_study_date, make_edited_config


def forecast_with_transformed_column(column, transform, row_filter=True):
    transformed = (
        pl.when(row_filter).then(transform(pl.col(column))).otherwise(column).alias(column)
    )
    study = make_edited_config(sensors=lambda rows: rows.with_columns(transformed))
    return mindcast.forecast(fit_cohort_model(), study, as_of=get_study_date(62))


@pytest.mark.parametrize(
    ("column", "transform", "row_filter"),
    [
        ("sleep_hours", lambda values: values * 60, True),
        ("sleep_hours", lambda values: values * 60, pl.col("date") == get_study_date(62)),
        ("sleep_hours", lambda values: values * 60, pl.col("date") < get_study_date(56)),
        ("steps", lambda values: values / 60, True),
        ("hours_away", lambda values: values / 24, True),
        ("resting_heart_rate", lambda values: values * 0, True),
    ],
)
def test_change_of_unit_raises_an_error_that_names_the_column(column, transform, row_filter):
    with pytest.raises(mindcast.ForecastError, match=f"'{column}' is about .* in training"):
        forecast_with_transformed_column(column, transform, row_filter)


def test_implausible_readings_change_only_that_participants_status():
    before = forecast_with_transformed_column("steps", lambda values: values).checklist
    participant = before.filter(status="usual", unworn=False)["participant"][0]
    review = forecast_with_transformed_column(
        "steps", lambda values: values * 60, pl.col("id") == participant
    )
    after = review.checklist
    changed = after.join(before, on=["participant", "status"], how="anti")
    assert changed.select("participant", "status", "reason").rows() == [
        (participant, "no-data", "implausible readings")
    ]
    assert "Readings of steps are far" in review.html


def test_plausible_change_in_behavior_is_not_flagged():
    review = forecast_with_transformed_column(
        "steps", lambda values: values / 2, pl.col("date") > get_study_date(55)
    )
    assert "implausible readings" not in review.checklist["reason"]


@pytest.mark.parametrize("name", ["pmdata", "jang", "lifesnaps"])
def test_real_readings_are_rarely_flagged(real_data, name):
    study = mindcast.load_study(real_data / f"benchmark/{name}.toml")
    dates = study.answers["date"].sort()
    model = mindcast.fit(study, targets=list(study.targets)[:1], as_of=dates[len(dates) // 3])
    reasons = mindcast.forecast(model, study, as_of=dates[len(dates) * 2 // 3]).checklist["reason"]
    assert (reasons == "implausible readings").sum() <= len(reasons) // 10
