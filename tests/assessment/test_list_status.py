"""An assessment starts from the status on the check-on list."""

from datetime import timedelta

import polars as pl
import pytest

import mindcast
from mindcast.assessment.list_status import ListStatus
from tests.assessment.factories import (
    LAST_DATE,
    make_daily_table,
    make_study_config,
    make_valid_reply_handler,
    set_values,
)

OPTIONS = {"refine": 0, "calibration_weeks": 0, "causal": False}


def get_card(html, participant):
    return html.split(f'data-id="{participant}"')[1].split("</article>")[0]


def test_participant_flagged_by_the_list_is_never_cleared(scripted, tmp_path):
    # All three are calm on `tension`, the assessed item. The list ranks by `pain`.
    table = make_daily_table().with_columns(pain=pl.col("tension"))
    table = set_values(table, "px0", pl.lit(True), pain=3)
    table = set_values(table, "px2", pl.lit(True), pain=3)
    table = set_values(table, "px2", pl.col("date") > LAST_DATE - timedelta(9), pain=None)
    targets = {name: {"levels": [0, 1, 2, 3], "worse": "high"} for name in ("pain", "tension")}
    study = make_study_config(table, targets=targets)
    llm = scripted(make_valid_reply_handler()).settings()
    result = mindcast.assess(study, llm, tmp_path, participants=["px0", "px2", "px4"], **OPTIONS)

    keys = "participant", "model_risk", "risk", "list_status", "list_reason", "list_section"
    assert [tuple(record[key] for key in keys) for record in result.records] == [
        ("px2", 0, None, "no-data", "pain: high, then silent", "fell silent"),
        ("px0", 0, 1, "elevated", "pain: persistently high", "check on"),
        ("px4", 0, 0, "usual", None, "check on"),
    ]
    assert "1 fell silent while high, 1 at raised risk, 0 without a verdict, 1 with" in str(result)
    for record in result.records[:2]:
        card = get_card(result.html, record["participant"])
        assert "no raised risk seen" not in card
        assert record["list_reason"] in card
        assert record["list_difference"].split(".")[0] in card


def test_untrusted_model_is_announced_by_forecast_and_assess(scripted, tmp_path):
    study = make_study_config()
    model = mindcast.fit(study, model="cohort")
    review = mindcast.forecast(model, study)
    llm = scripted(make_valid_reply_handler()).settings()
    result = mindcast.assess(study, llm, tmp_path, participants=["px1"], model=model, **OPTIONS)
    for warning in ("Do not trust the model for tension", "Do not rely on the model"):
        assert any(notice.startswith(warning) for notice in review.notices)
        assert warning in str(result)
        for html in (review.html, result.html):
            assert f'role="alert">{warning}' in html


@pytest.mark.parametrize(
    ("status", "is_silent", "week_risk", "expected_start"),
    [
        ("elevated", False, 1, None),
        ("elevated", False, 0, "The risk is raised because the list"),
        ("elevated", False, None, "The risk is raised because the list"),
        ("usual", False, 1, "No rule of the list applies"),
        ("usual", False, 0, None),
        ("no-data", False, 0, "The list has too little data"),
        ("no-data", False, None, None),
        ("no-data", True, 0, "They are not cleared"),
    ],
)
def test_each_disagreement_with_the_list_is_explained(status, is_silent, week_risk, expected_start):
    listed = ListStatus(status, None, "unranked", is_silent, None, None)
    explanation = listed.explain_difference(week_risk)
    assert explanation.startswith(expected_start) if expected_start else explanation is None
