"""A participant's details lead with the items that flagged them. Each figure names its item."""

import html
import json
import re
from functools import cache

import polars as pl
import pytest
from playwright.sync_api import expect

import mindcast
from tests.monitoring.studies import SELF_HARM, get_study_date, make_study_config

DAY_COUNT = 90
LAST_DATE = get_study_date(DAY_COUNT - 1)
CALM = [0] * DAY_COUNT
SCALE = {"levels": [0, 1, 2, 3], "worse": "high"}
# Daily answers by participant and item. An item that is not given is `CALM`, and None is no answer.
ANSWERS = {
    "calm": {},
    "stressed": {"stress": [3] * DAY_COUNT},
    "tired": {"fatigue": [3] * DAY_COUNT},
    "both": {"stress": [2] * DAY_COUNT, "fatigue": [3] * DAY_COUNT},
    "silent": {"stress": [0] * 78 + [None] * 12, "fatigue": [3] * 80 + [None] * 10},
    "alerted": {"harm": [0] * 89 + [2], "fatigue": [3] * DAY_COUNT},
    "old-alert": {"harm": [0] * 5 + [3] + [0] * 84},
}


def make_answers():
    dates = [get_study_date(offset) for offset in range(DAY_COUNT)]
    defaults = dict.fromkeys(["stress", "fatigue", "harm"], CALM)
    return pl.concat(
        pl.DataFrame({"id": participant, "date": dates} | defaults | items)
        for participant, items in ANSWERS.items()
    )


def make_config(rows=None, targets=("stress", "fatigue")):
    return make_study_config(
        make_answers() if rows is None else rows,
        targets=dict.fromkeys(targets, SCALE),
        alerts=[SELF_HARM],
    )


@cache
def get_review():
    return mindcast.forecast(None, make_config())


def get_entry(review, participant):
    return review.html.split(f'data-id="{participant}"')[1].split("</details>")[0]


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


def list_chart_items(review, participant):
    entry = get_entry(review, participant)
    return re.findall(r'<div class="item[^>]*>\s*<h3>(\w+):', entry)


def get_first_chart_data(review, participant):
    entry = get_entry(review, participant)
    row = re.search(r'data-row="(\d+)"', entry)[1]
    kind, index = re.search(r'data-chart="(\w+)" data-index="(\d+)"', entry).groups()
    payload = json.loads(review.html.split('id="timelines">')[1].split("</script>")[0])
    if kind == "alert":
        return payload["alerts"][row][int(index)]
    return payload["targets"][int(index)]["timelines"][row]


@pytest.mark.parametrize(
    ("participant", "expected"),
    [
        ("calm", ["stress"]),
        ("stressed", ["stress"]),
        ("tired", ["fatigue", "stress"]),
        ("both", ["fatigue", "stress"]),
        ("silent", ["fatigue", "stress"]),
        ("alerted", ["harm", "fatigue", "stress"]),
    ],
)
def test_flagged_items_precede_the_ranking_target(participant, expected):
    assert list_chart_items(get_review(), participant) == expected


def test_second_item_has_its_own_latest_answer_and_chart():
    text = extract_text(get_entry(get_review(), "tired"))
    assert f"Their latest answer to fatigue was 3, on {LAST_DATE}." in text
    assert f"Their latest answer to stress was 0, on {LAST_DATE}." in text
    chart = get_first_chart_data(get_review(), "tired")
    assert chart["answers"] == [list(range(56)), [3] * 56]
    assert min(chart["forecasts"][0]) > 250
    assert chart["usualLevel"] > 250


def test_each_date_of_a_silent_participant_names_its_item():
    text = extract_text(get_entry(get_review(), "silent"))
    assert f"last answered stress on {get_study_date(77)}" in text
    assert f"Their latest answer to fatigue was 3, on {get_study_date(79)}." in text


def test_target_that_the_model_lacks_gets_a_chart():
    model = mindcast.fit(make_config(targets=["stress"]), model="person")
    review = mindcast.forecast(model, make_config())
    assert list_chart_items(review, "tired") == ["fatigue", "stress"]
    assert get_first_chart_data(review, "tired")["answers"][1] == [3] * 56
    assert "pretrained model's mean" in extract_text(get_entry(review, "tired"))


def test_target_with_two_horizons_is_charted_once():
    model = mindcast.fit(make_config(), model="person", horizons=[1, 7])
    review = mindcast.forecast(model, make_config())
    assert list_chart_items(review, "both") == ["fatigue", "stress"]


def test_risk_beside_an_alert_names_its_target():
    entry = get_entry(get_review(), "alerted")
    risk = get_review().checklist.filter(participant="alerted")["risk"].item()
    summary, details = entry.split("</summary>")
    assert f"Risk {risk:.0%} for stress, not for the alert" in extract_text(summary)
    statuses = re.findall(r'<tr><td>(\w+)</td>.*?class="status ([\w-]+)"', details)
    assert statuses == [("stress", "usual"), ("fatigue", "elevated")]


def test_alert_chart_extends_to_an_old_open_alert():
    text = extract_text(get_entry(get_review(), "old-alert"))
    assert f"Their latest answer to harm was 0, on {LAST_DATE}." in text
    assert f"An answer of 3, on {get_study_date(5)}, has an open alert." in text
    chart = get_first_chart_data(get_review(), "old-alert")
    assert chart["alertingAnswers"] == [[-29, 3]]  # the timeline's first day is day 34
    assert [day for day, _ in chart["answers"]] == list(range(-29, 56))


def test_alert_after_the_as_of_date_is_the_latest_answer():
    review = mindcast.forecast(None, make_config(), as_of=get_study_date(80))
    text = extract_text(get_entry(review, "alerted"))
    assert f"Their latest answer to harm was 2, on {LAST_DATE}." in text
    assert f"Their latest answer to stress was 0, on {get_study_date(80)}." in text


def test_unreadable_alert_answer_is_not_charted():
    rows = make_answers().with_columns(pl.col("harm").cast(pl.String).replace("2", "often"))
    with pytest.raises(mindcast.ForecastError) as error:
        mindcast.forecast(None, make_config(rows))
    chart = get_first_chart_data(error.value.review, "alerted")
    assert chart["alertingAnswers"] == []
    assert chart["answers"][-1] == [54, 0]


@pytest.mark.slow
def test_browser_draws_each_item_and_search_ignores_labels(open_page, tmp_path):
    page = open_page(get_review().save(tmp_path))
    entry = page.locator('#alerts [data-id="alerted"]')
    entry.locator("summary.row").click()
    expect(entry.locator(".plot svg")).to_have_count(3)
    for index, label in enumerate(["alert: 2", "answer: 3", "answer: 0"]):
        last_dot = entry.locator(".plot").nth(index).locator(".mark-symbol path").last
        expect(last_dot).to_have_attribute("aria-label", re.compile(label))
    level_labels = entry.locator("[data-chart=alert] [aria-label^='Y-axis'] .role-axis-label text")
    expect(level_labels).to_have_text(["0", "1", "2"])
    page.fill("#search", "stress")
    visible_ids = page.locator("#list .person .id").filter(visible=True)
    expect(visible_ids).to_have_text(["stressed", "both"])
