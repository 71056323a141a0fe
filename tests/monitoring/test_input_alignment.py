import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mindcast
from tests.monitoring.studies import (
    fit_cohort_model,
    get_study_date,
    make_edited_config,
    simulate_cohort,
)


def forecast_study(study, model="personal"):
    return mindcast.forecast(fit_cohort_model(model), study, as_of=get_study_date(62))


def test_forecasts_ignore_extra_columns_column_order_and_a_new_window():
    keys = simulate_cohort().keys
    study = make_edited_config(
        sensors=lambda rows: rows.with_columns(light=pl.col("steps") % 7).select(
            "light", *rows.columns[::-1]
        ),
        answers=lambda rows: rows.with_columns(calm=pl.col("date").dt.day() % 2).reverse(),
        concepts={"light": ["light"]} | dict(reversed(keys["concepts"].items())),
        targets={"calm": {"levels": [0, 1], "worse": "low"}} | keys["targets"],
        window=3,
    )
    review = forecast_study(study)
    assert_frame_equal(
        review.forecasts, forecast_study(simulate_cohort().study).forecasts, check_exact=True
    )
    assert "Not used, as the model was fitted without: calm, light." in review.notices


def test_missing_column_error_lists_missing_and_new_columns():
    study = make_edited_config(
        sensors=lambda rows: rows.rename({"steps": "step_count"}),
        concepts=simulate_cohort().keys["concepts"] | {"activity": ["step_count"]},
    )
    with pytest.raises(mindcast.InputError, match=r"- steps \(missing\)\n  \+ step_count \(new\)"):
        forecast_study(study)
    assert forecast_study(study, "history").forecasts.height == 36


def test_target_with_a_changed_scale_is_rejected():
    targets = simulate_cohort().keys["targets"] | {"anxiety": {"cutoff": 2, "worse": "high"}}
    with pytest.raises(mindcast.InputError, match=r"'anxiety' has levels \(0, 1\) in the study"):
        forecast_study(make_edited_config(targets=targets))
