from datetime import date

import polars as pl
import pytest

from mindcast.api.check import check

HTML_INJECTION = "</script><img src=x onerror=alert(1)>"


def make_config(participant_ids):
    days = pl.DataFrame(
        {
            "day": ["2024-03-01", "2024-03-02", "2024-03-02", "2024-03-04"],
            HTML_INJECTION: [1, None, None, 2],
            "steps": [5, 6, 6, None],
        }
    )
    return {
        "name": HTML_INJECTION,
        "tables": [
            {
                "data": pl.DataFrame({"id": participant_ids}).join(days, how="cross"),
                "participant": "id",
                "time": "day",
            }
        ],
        "targets": {HTML_INJECTION: {"levels": [1, 2, 3], "worse": "low", "worse_guessed": True}},
        "concepts": {HTML_INJECTION: ["steps"]},
    }


def test_check_reports_read_and_dropped_rows():
    result = check(make_config(["a"]))
    assert result.coverage.rows() == [("a", date(2024, 3, 1), date(2024, 3, 4), 4, 2, 2)]
    assert "table 1: 1 file, 4 rows, 1 participant" in str(result)
    assert "1  exact duplicate rows counted once" in str(result)
    assert [warning.kind for warning in result.warnings] == ["Unconfirmed guess"]


def test_missingness_is_counted_over_each_participants_days():
    assert check(make_config(["a"])).missing.rows() == [(HTML_INJECTION, 1, 0.5, 0, 0.5, 0)]


def test_unread_data_files_are_listed(tmp_path):
    for name in ("a/days.csv", "b/Days (1).csv", "b/photo.png", "contacts.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("day,steps\n2024-03-01,5\n")
    (tmp_path / "study.toml").write_text(
        '[[tables]]\npath = "{participant}/days.csv"\ntime = "day"'
    )
    result = check(tmp_path / "study.toml")
    assert result.skipped == ("b/Days (1).csv",)
    assert "b/Days (1).csv" in str(result) and "b/Days (1).csv" in result.html


def test_study_without_targets_or_rows_can_be_checked():
    empty = pl.DataFrame(schema={"id": pl.String, "day": pl.String, "steps": pl.Int64})
    tables = [{"data": empty, "participant": "id", "time": "day"}]
    assert "No day has" in check({"tables": tables, "concepts": {"a": ["steps"]}}).html


@pytest.mark.slow
@pytest.mark.parametrize(("participant_count", "chart_count"), [(2, 2), (150, 3)])
def test_page_draws_charts_and_escapes_user_text(
    open_page, tmp_path, participant_count, chart_count
):
    page = open_page(
        check(make_config([f"{HTML_INJECTION}{n}" for n in range(participant_count)])).save(
            tmp_path
        )
    )
    page.wait_for_selector("body[data-drawn]")
    assert page.locator(".chart svg.marks").count() == chart_count
    assert page.locator("h1").inner_text() == HTML_INJECTION
    assert page.locator("img").count() == 0
