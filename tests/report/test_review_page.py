import json
import re
from datetime import date, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect

import mindcast
from tests.monitoring.studies import (
    SELF_HARM,
    fit_cohort_model,
    get_study_date,
    make_edited_config,
    make_stress_answers,
    make_study_config,
    simulate_cohort,
)

HTML_INJECTION = '"><img src=x onerror="document.title=1"></script>'
SEVERE_ANXIETY_RULE = SELF_HARM | {"column": "anxiety", "above": 2}


@pytest.fixture(scope="module")
def review():
    return mindcast.forecast(
        fit_cohort_model(), make_edited_config(review={"capacity": 3}), as_of=get_study_date(62)
    )


@pytest.fixture
def page(review, open_page, tmp_path):
    return open_page(review.save(tmp_path))


def parse_timelines(html):
    return json.loads(html.split('id="timelines">')[1].split("</script>")[0])


def test_only_a_stale_page_has_a_warning(review):
    def shift_to_yesterday(rows):
        return rows.with_columns(
            pl.col("date") + (date.today() - timedelta(1) - get_study_date(62))
        )

    assert "This page is not current" in review.html
    current = mindcast.forecast(None, make_edited_config(shift_to_yesterday, shift_to_yesterday))
    assert "not current" not in current.html


def test_reasons_use_the_participants_own_baseline(review):
    participant = review.checklist.filter(rank=1)["participant"][0]
    baseline_rows = simulate_cohort().sensors.filter(
        pl.col("date").is_between(get_study_date(28), get_study_date(55)), id=participant
    )
    entry = review.html.split(f'data-id="{participant}"')[1].split("</details>")[0]
    assert f"usually {baseline_rows['steps'].mean():,.0f} steps" in entry


@pytest.mark.slow
def test_search_finds_someone_beyond_capacity(review, page):
    last = review.checklist.drop_nulls("rank")["participant"][-1]
    visible_ids = page.locator("#list .person .id").filter(visible=True)
    page.keyboard.press("/")
    page.keyboard.type(last.lower())
    expect(visible_ids).to_have_text([last])
    expect(page.locator("output")).to_contain_text("1 found")
    page.fill("#search", "elevated")
    expect(visible_ids).to_have_text(
        review.checklist.filter(status="elevated")["participant"].to_list()
    )
    reason = review.checklist["reason"].drop_nulls()[0]
    page.fill("#search", reason.upper())
    matching = review.checklist.filter(pl.col("reason").str.contains(reason, literal=True))
    expect(visible_ids).to_have_text(matching["participant"].to_list())


@pytest.mark.slow
def test_keyboard_opens_the_participants_own_timeline(review, page):
    participant = review.checklist["participant"][2]
    entry = page.locator("#list .person").nth(2)
    expect(page.locator(".plot svg")).to_have_count(0)
    entry.locator("summary").focus()
    page.keyboard.press("Enter")
    answers = simulate_cohort().answers.filter(
        pl.col("date").is_between(get_study_date(7), get_study_date(62)), id=participant
    )
    dots = entry.locator(".ranking [data-chart=answers] .mark-symbol path")
    expect(dots).to_have_count(answers.height)
    expect(dots.last).to_have_attribute(
        "aria-label", re.compile(f"answer: {answers['anxiety'][-1]}")
    )
    expect(entry.locator("[data-chart=concepts]")).to_contain_text("sleep")
    expect(entry.get_by_text("usually").first).to_be_visible()


@pytest.mark.slow
def test_page_fits_a_phone_screen(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#list [data-status=elevated] summary").first.click()
    expect(page.locator(".ranking .plot svg")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_html_in_the_study_is_escaped(open_page, tmp_path):
    def add_html_to_ids(rows):
        return rows.with_columns(id=pl.lit(HTML_INJECTION) + pl.col("id"))

    concepts = simulate_cohort().keys["concepts"]
    study = make_edited_config(
        add_html_to_ids,
        add_html_to_ids,
        name=HTML_INJECTION,
        participants=None,
        concepts={HTML_INJECTION + name: columns for name, columns in concepts.items()},
        alerts=[SEVERE_ANXIETY_RULE | {"name": HTML_INJECTION, "instructions": HTML_INJECTION}],
        review={
            "contacts": pl.DataFrame({"participant": [HTML_INJECTION], "date": get_study_date(1)})
        },
    )
    review = mindcast.forecast(mindcast.fit(study, targets=["anxiety"]), study)
    page = open_page(review.save(tmp_path))
    page.fill("#search", review.alerts["participant"][0])
    card = page.locator(".alerted").filter(visible=True)
    expect(card.locator(".id")).to_have_text(review.alerts["participant"][0])
    expect(card.locator(".instructions")).to_have_text(HTML_INJECTION)
    card.locator("summary.row").click()
    expect(card.locator("[data-chart=alert] svg")).to_have_count(1)
    expect(card.locator(".ranking .plot svg")).to_have_count(2)
    assert page.locator("img").count() == 0
    assert page.title().endswith(HTML_INJECTION)


def test_timeline_has_no_forecast_where_answers_are_stale():
    study = make_study_config(make_stress_answers(gone=[0] * 10, here=[0, 1] * 28))
    html = mindcast.forecast(mindcast.fit(study), study).html
    dropout, active = parse_timelines(html)["targets"][0]["timelines"].values()
    assert [mean >= 0 for mean in dropout["forecasts"][0]] == [True] * 16 + [False] * 40
    assert all(mean >= 0 for mean in active["forecasts"][0])


def repeat_at_two_times(rows):
    timestamps = [pl.col("date").cast(pl.Datetime) + timedelta(hours=hour) for hour in (9, 18)]
    return pl.concat(rows.with_columns(timestamp) for timestamp in timestamps)


@pytest.mark.parametrize(
    "study",
    [
        make_edited_config(*[lambda rows: rows.filter(id="S001")] * 2, participants=None),
        make_edited_config(answers=lambda rows: rows.filter(pl.col("date").dt.weekday() == 1)),
        make_edited_config(sensors=lambda rows: rows.with_columns(steps=None, sleep_hours=7)),
        make_edited_config(*[pl.DataFrame.to_pandas] * 2),
        make_edited_config(targets={"mood": {"range": [1, 5], "bins": 3, "worse": "low"}}),
        make_edited_config(
            answers=repeat_at_two_times,
            targets={"mood": {"cutoff": 3, "worse": "low", "per_day": "each"}},
        ),
    ],
    ids=["one-person", "weekly", "dead-sensors", "pandas", "banded", "prompts"],
)
def test_unusual_study_gets_a_ranked_list(study):
    review = mindcast.forecast(
        mindcast.fit(study, targets=["mood"]), study, as_of=get_study_date(66)
    )
    assert review.checklist["rank"].min() == 1
    assert not re.search(r"\b(nan|None)\b", review.html.split("<main>")[1].split('id="rules"')[0])
