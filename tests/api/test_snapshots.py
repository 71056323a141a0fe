"""No error in a study's tables hides an alert."""

import polars as pl
import pytest

import mindcast
from tests.monitoring.studies import (
    SELF_HARM,
    get_study_date,
    make_stress_answers,
    make_study_config,
)

ROWS = make_stress_answers(a=[0, 1], b=[1, 1]).with_columns(
    harm=pl.Series([0, 2, 0, 0]), steps=pl.lit("9")
)


def get_review_from_error(keys):
    with pytest.raises(mindcast.ForecastError) as error_info:
        mindcast.forecast(None, keys)
    return error_info.value.review


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        (ROWS.drop("steps"), {}),
        (ROWS.with_columns(steps=pl.lit("many")), {}),
        (ROWS.with_columns(stress=77), {}),
        (ROWS, {"participants": {"path": "gone.csv", "participant": "id"}}),
    ],
)
def test_error_in_another_column_or_table_keeps_alerts(rows, keys):
    review = get_review_from_error(
        make_study_config(rows, alerts=[SELF_HARM], concepts={"activity": ["steps"]}, **keys)
    )
    assert review.alerts.select("participant", "date", "value").rows() == [
        ("a", get_study_date(1), 2)
    ]
    assert review.forecasts["status"].to_list() == ["alert", "no-data"]


def test_invalid_cell_does_not_prevent_forecasts():
    rows = make_stress_answers(a=[0] * 6, b=[0, 0, 0, 77, 0, 0])
    review = get_review_from_error(make_study_config(rows))
    assert review.checklist["status"].to_list() == ["usual", "usual"]
    assert "77" in review.html.split("<nav>")[0]


def test_invalid_as_of_keeps_alerts():
    with pytest.raises(mindcast.ForecastError, match="takes a date") as error_info:
        mindcast.forecast(None, make_study_config(ROWS, alerts=[SELF_HARM]), as_of="Monday")
    assert error_info.value.review.alerts.height == 1


def test_default_self_harm_rule_reads_text_answers_despite_errors():
    items = {f"q{n}": ["several days" if n == 9 else "not at all"] for n in range(1, 10)}
    rows = pl.DataFrame({"id": "a", "date": get_study_date(0), **items})
    targets = {"phq": {"questionnaire": "PHQ-9", "items": list(items)}}
    review = get_review_from_error(
        make_study_config(rows, targets=targets, concepts={"activity": ["steps"]})
    )
    assert review.alerts.select("column", "value").rows() == [("q9", 1)]


def test_missing_alert_column_is_not_reported_as_no_alert():
    review = get_review_from_error(make_study_config(ROWS.drop("harm"), alerts=[SELF_HARM]))
    assert review.summary.startswith("Alerts could not be checked")
    assert "No alert is open" not in review.html
    assert "Alerts may be missing" in review.html
