import csv
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mindcast
from mindcast.models import MODELS
from tests.monitoring.studies import (
    SELF_HARM,
    fit_cohort_model,
    get_study_date,
    make_edited_config,
    make_stress_answers,
    make_study_config,
    simulate_cohort,
)

ALL_MODEL_NAMES = [
    pytest.param(n, marks=[pytest.mark.slow] * (m.about.cost == "heavy")) for n, m in MODELS.items()
]
SEVERE_ANXIETY_RULE = SELF_HARM | {"column": "anxiety", "above": 2}
PROBABILITY_COLUMNS = ["p0", "p1", "p2", "p3"]


@pytest.fixture(autouse=True)
def shorten_all_training(monkeypatch):
    """Shorten training, because these tests do not measure accuracy."""
    for name, model in MODELS.items():
        short = {key: 3 for key in ("epochs", "trials") if key in vars(model)}
        monkeypatch.setitem(MODELS, name, replace(model, **short))


def make_truncated_config(last, **keys):
    def truncate_rows(rows):
        return rows.filter(pl.col("date") <= last)

    return make_edited_config(truncate_rows, truncate_rows, **keys)


def save_and_read_files(review, directory):
    return {path.name: path.read_bytes() for path in review.save(directory).parent.iterdir()}


@pytest.mark.parametrize("name", ALL_MODEL_NAMES)
def test_saved_model_matches_evaluation_and_ignores_later_data(name, tmp_path):
    options = {"targets": ["anxiety"], "horizons": [2]}
    first = simulate_cohort().answers["date"].min()
    refit = get_study_date(
        (first - get_study_date(0)).days + 27
    )  # the calendar split's first refit
    study = make_truncated_config(get_study_date(50))
    today = get_study_date(45)
    model = mindcast.fit(study, model=name, as_of=refit, **options)
    review = mindcast.forecast(model, study, as_of=today)

    truncated_review = mindcast.forecast(
        model.save(tmp_path / "model"), make_truncated_config(today)
    )
    assert save_and_read_files(review, tmp_path / "a") == save_and_read_files(
        truncated_review, tmp_path / "b"
    )

    scored = mindcast.evaluate(study, models=[name], split="calendar", **options).predictions
    scored = scored.filter(model=name, date=get_study_date(47))
    matching_rows = review.forecasts.join(scored, on="participant", how="semi").sort("participant")
    columns = ["participant", "date", *PROBABILITY_COLUMNS, "range_low", "range_high"]
    assert scored.height > 5
    assert_frame_equal(matching_rows.select(columns), scored.select(columns), abs_tol=1e-6)


@pytest.mark.parametrize("is_heavy", [False, True])
@pytest.mark.slow
def test_new_process_gives_same_forecasts(is_heavy, tmp_path):
    study = simulate_cohort().save(tmp_path)
    names = [name for name, model in MODELS.items() if (model.about.cost == "heavy") == is_heavy]
    models = {
        n: mindcast.fit(study, model=n, targets=["mood"], as_of=get_study_date(30)) for n in names
    }
    script = (
        "import sys, mindcast\n"
        "for path in sys.argv[2:]:\n"
        "    mindcast.forecast(path, sys.argv[1]).forecasts.write_parquet(path + '.parquet')\n"
        f"assert {is_heavy} or 'torch' not in sys.modules"
    )
    directories = [model.save(tmp_path / name) for name, model in models.items()]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, study, *directories], env=environment, check=True)
    for name, model in models.items():
        subprocess_forecasts = pl.read_parquet(tmp_path / f"{name}.parquet")
        assert_frame_equal(
            subprocess_forecasts, mindcast.forecast(model, study).forecasts, check_exact=True
        )


def test_replay_ignores_later_alerts_contacts_and_participants(tmp_path):
    def make_review_keys(*days):
        return {
            "contacts": pl.DataFrame(
                {"participant": "S005", "date": list(map(get_study_date, days)), "reached": "yes"}
            )
        }

    def add_late_participant(rows):
        return pl.concat(
            [rows, rows.filter(pl.col("date") > get_study_date(62)).with_columns(id=pl.lit("A"))]
        )

    full_config = make_edited_config(
        answers=add_late_participant, alerts=[SEVERE_ANXIETY_RULE], review=make_review_keys(20, 63)
    )
    truncated_config = make_truncated_config(
        get_study_date(62), alerts=[SEVERE_ANXIETY_RULE], review=make_review_keys(20)
    )
    a, b = (
        mindcast.forecast(fit_cohort_model(), study, as_of=get_study_date(62), replay=True)
        for study in (full_config, truncated_config)
    )
    assert a.alerts.height > 0
    assert save_and_read_files(a, tmp_path / "a") == save_and_read_files(b, tmp_path / "b")


def test_every_enrolled_participant_gets_every_target_and_horizon():
    model = mindcast.fit(simulate_cohort().study, horizons=[0, 1, 7], as_of=get_study_date(55))
    participants = pl.DataFrame({"id": ["never-seen"]})
    newcomer = pl.DataFrame({"id": ["new"], "date": get_study_date(60), "anxiety": 0, "mood": 5})
    study = make_edited_config(
        answers=lambda rows: pl.concat([rows, newcomer], how="diagonal_relaxed"),
        participants={"data": participants, "participant": "id"},
    )
    rows = mindcast.forecast(model, study, as_of=get_study_date(62)).forecasts
    assert rows.height == 14 * 3 * 3
    assert set(rows.select("horizon", "date").rows()) == {
        (0, get_study_date(62)),
        (1, get_study_date(63)),
        (7, get_study_date(69)),
    }
    assert np.allclose(rows.select(pl.sum_horizontal("^p\\d$")), 1)
    assert set(rows.filter(pl.col("participant") > "T")["status"]) == {"no-data"}


def test_checklist_order_is_alerts_silent_ranked_then_no_data():
    rows = make_stress_answers(
        calm=[0] * 21,
        gone=[3] * 10,
        low=[3] * 21,
        uneven=[0, 1, 2] * 7,
        spike=[0] * 20 + [3],
        urgent=[0] * 5,
        away=[0] * 10,
        drifted=[0] * 5 + [1] * 5,
    )
    harm = (pl.col("id") == "urgent") & (pl.col("date") == get_study_date(4))
    study = make_study_config(rows.with_columns(harm=harm.cast(int)), alerts=[SELF_HARM])
    review = mindcast.forecast(mindcast.fit(study, model="person"), study)
    assert review.checklist.select(
        "rank", "participant", "status", "last_week", "quiet"
    ).rows() == [
        (None, "urgent", "alert", "alert", True),
        (None, "gone", "no-data", "elevated", True),
        (1, "low", "elevated", "elevated", False),
        (2, "spike", "elevated", "usual", False),
        (3, "uneven", "usual", "usual", False),
        (4, "calm", "usual", "usual", False),
        (None, "drifted", "no-data", "usual", True),
        (None, "away", "no-data", "usual", True),
    ]
    assert review.summary.endswith(
        "Of 8 enrolled: 1 with an alert, 1 fell silent while high, 2 elevated, 2 usual and 2 with "
        "too little data to say."
    )
    order = review.checklist["participant"].to_list()
    assert list(dict.fromkeys(re.findall(r'data-id="(\w+)"', review.html))) == order
    assert re.findall(r"^  \S+ +(\w+)", str(review), re.MULTILINE) == order[:6]


def test_silent_participant_with_high_answers_is_listed_until_reached():
    def get_section(reached):
        contacts = pl.DataFrame(
            {"participant": "gone", "date": get_study_date(18), "reached": [reached]}
        )
        study = make_study_config(
            make_stress_answers(calm=[0] * 21, gone=[3] * 10), review={"contacts": contacts}
        )
        return mindcast.forecast(None, study).checklist.filter(participant="gone")["section"][0]

    assert (get_section("no"), get_section("yes")) == ("fell silent", "unranked")


@pytest.mark.parametrize("targets", [None, ["stress"]])
def test_high_answers_on_any_target_give_elevated_status(targets):
    rows = make_stress_answers(a=[0, 1] * 15, b=[0] * 30).with_columns(
        pain=(pl.col("id") == "b") * 3
    )
    scale = {"levels": [0, 1, 2, 3], "worse": "high"}
    study = make_study_config(rows, targets={"stress": scale, "pain": scale})
    review = mindcast.forecast(mindcast.fit(study, model="person", targets=targets), study)
    assert review.checklist.select("participant", "status", "reason").rows() == [
        ("b", "elevated", "pain: persistently high"),
        ("a", "usual", None),
    ]


def test_span_and_change_targets_produce_checklist():
    scale = {"column": "stress", "levels": [0, 1, 2, 3], "worse": "high"}
    targets = {
        "week": scale | {"over": {"days": 7, "as": "mean"}},
        "worse": scale | {"worsens_by": 2},
    }
    study = make_study_config(
        make_stress_answers(a=[0, 1] * 30, b=[0, 3, 3, 3] * 15, c=[1] * 60), targets=targets
    )
    for model in (None, mindcast.fit(study, model="history")):
        review = mindcast.forecast(model, study)
        assert review.checklist["status"].to_list() == ["elevated", "usual", "usual"]
        assert "the mean of stress over 7 days" in review.html


def test_pretrained_model_is_used_without_fitted_model():
    review = mindcast.forecast(
        None, make_study_config(make_stress_answers(a=[0, 1, 0, 0], b=[1, 1, 2, 1], c=[0] * 4))
    )
    assert review.checklist["participant"].to_list() == ["b", "a", "c"]
    assert np.allclose(review.forecasts.select(pl.sum_horizontal(PROBABILITY_COLUMNS)), 1)
    assert "pretrained" in review.html


def test_guessed_direction_without_model_gives_notice_and_no_forecast():
    targets = {"stress": {"levels": [0, 1], "worse": "high", "worse_guessed": True}}
    review = mindcast.forecast(
        None, make_study_config(make_stress_answers(a=[0, 1]), targets=targets)
    )
    assert review.forecasts["status"].to_list() == ["no-data"]
    assert "only a guess" in review.html
    assert any("only a guess" in notice for notice in review.notices)


def test_study_without_targets_still_reports_alerts():
    rows = make_stress_answers(a=[0]).with_columns(harm=1)
    assert (
        mindcast.forecast(
            None, make_study_config(rows, targets={}, alerts=[SELF_HARM])
        ).alerts.height
        == 1
    )


def test_likely_and_change_use_target_level_values():
    targets = {"stress": {"levels": [10, 20, 30], "worse": "high"}}
    study = make_study_config(make_stress_answers(a=[10] * 16 + [30]), targets=targets)
    (row,) = mindcast.forecast(mindcast.fit(study, model="last"), study).forecasts.to_dicts()
    usual = (np.array([16, 0, 1]) + 3 * np.array([16.5, 0.5, 1.5]) / 18.5) / 20 @ [10, 20, 30]
    assert (row["likely"], row["usual"], row["change"]) == pytest.approx((30, usual, 30 - usual))


def test_only_sensor_model_requires_recent_sensing():
    before = mindcast.forecast(
        fit_cohort_model(), simulate_cohort().study, as_of=get_study_date(62)
    ).checklist
    person = before.filter(status="usual", unworn=False)["participant"][0]
    worn = (pl.col("id") != person) | (pl.col("date") < get_study_date(57))
    study = make_edited_config(sensors=lambda rows: rows.filter(worn))
    for model, status in (("personal", "usual"), ("sensors", "no-data")):
        participants = mindcast.forecast(
            fit_cohort_model(model), study, as_of=get_study_date(62)
        ).checklist
        assert participants.filter(participant=person).select("status", "unworn").row(0) == (
            status,
            True,
        )


def test_first_week_reports_alerts_without_model():
    rows = make_stress_answers(a=[0], b=[1]).with_columns(harm=pl.Series([1, 0]))
    review = mindcast.forecast(None, make_study_config(rows, alerts=[SELF_HARM]))
    assert review.forecasts["status"].to_list() == ["alert", "no-data"]
    assert "Phone today." in review.html


def test_withdrawn_participant_keeps_alert_and_gets_no_forecast():
    participants = {
        "data": pl.DataFrame({"id": ["b"], "left": get_study_date(3)}),
        "participant": "id",
    }
    rows = make_stress_answers(a=[0, 1] * 10, b=[1]).with_columns(
        harm=(pl.col("id") == "b").cast(int)
    )
    study = make_study_config(
        rows, alerts=[SELF_HARM], participants=participants | {"withdrawn": "left"}
    )
    review = mindcast.forecast(mindcast.fit(study, model="person"), study)
    assert review.forecasts["participant"].to_list() == ["a"]
    assert review.alerts["participant"].to_list() == ["b"]
    assert "Not enrolled on this day" in review.html


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"review": {"horizon": 7}}, "ranks by anxiety at horizon 7"),
        (
            {
                "targets": simulate_cohort().keys["targets"]
                | {"mood": {"levels": [1, 2, 3, 4, 5], "worse": "low", "worse_guessed": True}}
            },
            "only a guess for mood",
        ),
    ],
)
def test_forecast_error_carries_alerts(keys, message):
    with pytest.raises(mindcast.ForecastError, match=message) as error_info:
        mindcast.forecast(
            fit_cohort_model(), make_edited_config(alerts=[SEVERE_ANXIETY_RULE], **keys)
        )
    review = error_info.value.review
    assert review.alerts.height == (simulate_cohort().answers["anxiety"] > 2).sum() > 0
    assert set(review.forecasts["status"]) == {"alert", "no-data"}


def test_exception_in_model_preserves_alerts(monkeypatch):
    model = fit_cohort_model()
    monkeypatch.setattr(type(MODELS["personal"]), "predict", lambda *_: 1 / 0)
    with pytest.raises(mindcast.ForecastError, match="ZeroDivisionError") as error_info:
        mindcast.forecast(model, make_edited_config(alerts=[SEVERE_ANXIETY_RULE]))
    assert error_info.value.review.alerts.height > 0


def test_page_warns_if_model_was_trained_on_forecast_day():
    seen, unseen = (
        mindcast.forecast(fit_cohort_model(), simulate_cohort().study, as_of=get_study_date(n))
        for n in (54, 55)
    )
    assert "may have seen the answers" in seen.html
    assert "may have seen the answers" not in unseen.html


def test_csv_escapes_formulas_and_keeps_negative_numbers(tmp_path):
    rows = make_stress_answers(**{"=1+1": [-1, -2] * 10}).with_columns(harm=-3)
    alert = {"name": "@risk", "column": "harm", "below": -1, "instructions": "=SUM(A1)"}
    study = make_study_config(
        rows, alerts=[alert], targets={"stress": {"levels": [-2, -1], "worse": "low"}}
    )
    mindcast.forecast(mindcast.fit(study, model="last"), study).save(tmp_path)
    forecast, alert, person = (
        next(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        for name in ("forecasts", "alerts", "checklist")
    )
    assert {row["participant"] for row in (forecast, alert, person)} == {"'=1+1"}
    assert (alert["alert"], alert["instructions"]) == ("'@risk", "'=SUM(A1)")
    assert (forecast["likely"], alert["value"]) == ("-2", "-3.0")
    assert float(forecast["change"]) < 0


@pytest.mark.parametrize("name", ["pmdata", "jang", "lifesnaps"])
@pytest.mark.slow
def test_prediction_range_covers_real_test_answers(real_data, name):
    result = mindcast.evaluate(real_data / f"benchmark/{name}.toml", models=["personal"])
    covered = pl.col("observed").is_between("range_low", "range_high").mean()
    assert result.predictions.filter(model="personal").select(covered).item() >= 0.77
