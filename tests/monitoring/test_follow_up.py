import re
from datetime import date, timedelta

import polars as pl
import pytest

import mindcast
from tests.monitoring.studies import (
    SELF_HARM,
    get_study_date,
    make_stress_answers,
    make_study_config,
)

LAST_DAY = 39
# By participant: the answers, the day of the contact, and the expected section.
CASES = {
    "reached-today": ([3] * 40, LAST_DAY, "done"),
    "reached-6-days-ago": ([3] * 40, LAST_DAY - 6, "done"),
    "reached-7-days-ago": ([3] * 40, LAST_DAY - 7, "check on"),
    "reached-and-calm": ([0] * 40, LAST_DAY, "done"),
    "attempted": ([3] * 40, LAST_DAY, "check on"),
    "alerted": ([3] * 40, LAST_DAY - 2, "alert"),
    "new-worst-answer": ([2] * 39 + [3], LAST_DAY - 3, "check on"),
    "far-above-mean": ([0] * 32 + [3] + [0] * 6 + [3], LAST_DAY - 3, "beyond capacity"),
    "worse-but-not-high": ([0] * 39 + [1], LAST_DAY - 3, "done"),
    "recovering": ([0] * 35 + [3, 3, 2, 1, 0], LAST_DAY - 3, "done"),
    "usual-fluctuation": ([2, 3] * 20, LAST_DAY - 3, "done"),
    "worse-on-contact-day": ([0] * 39 + [3], LAST_DAY, "done"),
    # The last answer is on day 29, so the silence is flagged on day 36.
    "called-before-flag": ([3] * 30, 35, "fell silent"),
    "called-on-flag-day": ([3] * 30, 36, "done"),
    "called-in-old-silence": ([3] * 20, 27, "unranked"),
}


@pytest.fixture(scope="module", params=["high", "low"])
def review(request):
    rows = make_stress_answers(**{name: answers for name, (answers, _, _) in CASES.items()})
    is_alert = (pl.col("id") == "alerted") & (pl.col("date") == get_study_date(LAST_DAY))
    rows = rows.with_columns(harm=is_alert.cast(int))
    if request.param == "low":
        rows = rows.with_columns(stress=3 - pl.col("stress"))
    contacts = pl.DataFrame(
        {
            "participant": name,
            "date": get_study_date(day),
            "reached": "no" if name == "attempted" else "yes",
            "by": "Kari" if name == "reached-today" else None,
        }
        for name, (_, day, _) in CASES.items()
    )
    study = make_study_config(
        rows, request.param, alerts=[SELF_HARM], review={"contacts": contacts, "capacity": 3}
    )
    return mindcast.forecast(None, study, as_of=get_study_date(LAST_DAY), replay=True)


def test_contact_date_and_later_answers_decide_the_section(review):
    sections = dict(review.checklist.select("participant", "section").iter_rows())
    assert sections == {name: section for name, (_, _, section) in CASES.items()}


def test_done_participants_have_no_rank_and_name_their_caller(review):
    done = review.checklist.filter(section="done")
    assert done["rank"].is_null().all()
    assert review.checklist.columns[-1] == "contacted_by"
    assert done.drop_nulls("contacted_by")["participant"].to_list() == ["reached-today"]
    assert (
        f"  done      reached-today: reached {get_study_date(LAST_DAY)} by Kari "
        "(elevated; stress: persistently high)"
    ) in str(review).splitlines()
    section = review.html.split('<section id="done">')[1].split("</section>")[0]
    assert re.findall('data-id="(.*?)"', section) == done["participant"].to_list()


def test_headline_counts_each_participant_once(review):
    assert review.summary.endswith(
        "Of 15 enrolled: 1 with an alert, 1 fell silent while high, 8 done (reached this week), "
        "4 elevated and 1 with too little data to say."
    )


def test_worse_answer_is_named_even_beyond_capacity(review):
    reasons = dict(review.checklist.select("participant", "reason").iter_rows())
    assert reasons["new-worst-answer"].endswith("; stress: worse since the call")
    assert reasons["worse-on-contact-day"].endswith("; stress: worse on the day of the call")
    (notice,) = (notice for notice in review.notices if "answered worse" in notice)
    assert notice.endswith(": new-worst-answer, far-above-mean.")
    assert notice in review.html


def test_week_of_a_contact_ends_today_and_not_on_the_forecast_day():
    contacts = pl.DataFrame({"participant": ["a"], "date": get_study_date(9), "reached": "yes"})
    study = make_study_config(make_stress_answers(a=[3] * 10), review={"contacts": contacts})
    assert mindcast.forecast(None, study).checklist["section"].to_list() == ["check on"]


def test_silence_is_dated_by_the_target_that_flagged_it():
    # `stress` stops on day 19, while low. `pain` stops on day 24, and is flagged on day 31.
    rows = make_stress_answers(early=[0] * 25, timely=[0] * 25, active=[0] * 34)
    is_stress_asked = (pl.col("date") <= get_study_date(19)) | (pl.col("id") == "active")
    rows = rows.with_columns(pain=3, stress=pl.when(is_stress_asked).then("stress"))
    flag_date = get_study_date(31)
    contacts = pl.DataFrame(
        {
            "participant": ["early", "timely"],
            "date": [flag_date - timedelta(1), flag_date],
            "reached": "yes",
        }
    )
    targets = {name: {"levels": [0, 1, 2, 3], "worse": "high"} for name in ("stress", "pain")}
    study = make_study_config(rows, targets=targets, review={"contacts": contacts})
    checklist = mindcast.forecast(None, study, as_of=get_study_date(33), replay=True).checklist
    assert checklist.select("participant", "section").rows() == [
        ("early", "fell silent"),
        ("active", "check on"),
        ("timely", "done"),
    ]


def test_worse_answer_after_as_of_still_ends_done():
    today = date.today()
    dates = [today - timedelta(days) for days in range(20, -1, -1)]
    rows = pl.DataFrame({"id": "a", "date": dates, "stress": [0] * 20 + [3]})
    contacts = pl.DataFrame({"participant": "a", "date": [dates[-3]], "reached": "yes"})
    study = make_study_config(rows, review={"contacts": contacts})
    checklist = mindcast.forecast(None, study, as_of=dates[-2]).checklist
    assert checklist.select("section", "reason").rows() == [
        ("check on", "stress: worse since the call")
    ]
