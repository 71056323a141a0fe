from datetime import date, timedelta

import polars as pl
import pytest

from mindcast import InputError, list_alerts
from mindcast.alerts.update import replay_alert_state
from mindcast.monitoring.snapshot import create_snapshot, update_store_and_create_snapshot
from tests.monitoring.studies import (
    SELF_HARM,
    get_study_date,
    make_stress_answers,
    make_stress_study,
)


def make_study_with_contact(contact_date):
    rows = make_stress_answers(a=[0, 0, 0]).with_columns(harm=pl.Series([0, 1, 0]))
    (alert_id,) = list_alerts(make_stress_study(rows, alerts=[SELF_HARM])).alerts["id"]
    contacts = pl.DataFrame(
        {"participant": ["a"], "date": contact_date, "reached": "yes", "alert": alert_id}
    )
    return make_stress_study(rows, alerts=[SELF_HARM], review={"contacts": contacts})


def test_enrolment_follows_the_participants_table_and_else_the_first_row():
    participants = pl.DataFrame(
        [
            ("ends-today", None, get_study_date(5), None),
            ("ended", None, get_study_date(4), None),
            ("withdrew-today", None, None, get_study_date(5)),
            ("starts-later", get_study_date(6), None, None),
            ("silent", get_study_date(5), None, None),
        ],
        ["id", "from", "to", "left"],
        orient="row",
    )
    answers = dict.fromkeys(["ends-today", "ended", "withdrew-today", "unlisted"], (1,) * 9)
    table = {
        "data": participants,
        "participant": "id",
        "start": "from",
        "end": "to",
        "withdrawn": "left",
    }
    study = make_stress_study(
        make_stress_answers(**answers, late=[None] * 6 + [1]), participants=table
    )
    assert update_store_and_create_snapshot(study, get_study_date(5)).enrolled_ids == [
        "ends-today",
        "silent",
        "unlisted",
    ]


def test_contact_since_the_latest_data_counts_unless_a_past_day_is_replayed():
    study = make_study_with_contact(get_study_date(4))
    assert update_store_and_create_snapshot(study).day == get_study_date(2)
    assert update_store_and_create_snapshot(study).alerts.height == 0
    assert update_store_and_create_snapshot(study, get_study_date(2)).alerts.height == 0
    assert (
        update_store_and_create_snapshot(study, get_study_date(2), replay=True).alerts.height == 1
    )
    assert (
        update_store_and_create_snapshot(study, get_study_date(0), replay=True).alerts.height == 0
    )


def test_future_dated_contact_closes_no_alert():
    assert (
        update_store_and_create_snapshot(
            make_study_with_contact(date.today() + timedelta(3))
        ).alerts.height
        == 1
    )


def test_future_dated_answer_keeps_the_snapshot_date_and_raises_its_alert():
    today = date.today()
    dates = [today - timedelta(2), today + timedelta(3650)]
    rows = pl.DataFrame({"id": "a", "date": dates, "stress": 0, "harm": [0, 1]})
    snapshot = update_store_and_create_snapshot(make_stress_study(rows, alerts=[SELF_HARM]))
    assert (snapshot.day, snapshot.is_stale, snapshot.postdated_count, snapshot.alerts.height) == (
        dates[0],
        False,
        2,
        1,
    )


def test_create_snapshot_does_not_write_the_store(tmp_path):
    store_path = tmp_path / "alerts.sqlite"
    rows = make_stress_answers(a=[0, 0, 0]).with_columns(harm=1)
    study = make_stress_study(rows, alerts=[SELF_HARM], review={"store": store_path})
    day = get_study_date(1)
    snapshot = create_snapshot(study, day, replay_alert_state(study, day))
    assert snapshot.study.answers["date"].max() == day
    assert not list(tmp_path.iterdir())
    update_store_and_create_snapshot(study, day)
    assert store_path.exists()


def test_invalid_as_of_date_raises_input_error():
    with pytest.raises(InputError, match="such as 2025-03-31; got '3/4/25'"):
        update_store_and_create_snapshot(make_study_with_contact(get_study_date(4)), "3/4/25")
