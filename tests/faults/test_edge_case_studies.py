"""Realistic edge cases give a correct result or a clear error, from every function."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mindcast
from mindcast.report.evaluation import render_evaluation_page
from tests.factories import run_evaluation
from tests.monitoring.studies import simulate_cohort

DAY = pl.col("date").cast(pl.Int64)
IS_LAST_FOUR_DAYS = pl.col("date") > pl.col("date").max().over("id") - timedelta(4)


def make_config(sensors=lambda table: table, answers=lambda table: table, **keys):
    study = simulate_cohort().study | {
        "targets": {"mood": {"levels": [1, 2, 3, 4, 5], "worse": "low"}}
    }
    tables = zip(study["tables"], (sensors, answers), strict=True)
    return (
        study | {"tables": [t | {"data": transform(t["data"])} for t, transform in tables]} | keys
    )


def select_first_participant(table):
    return table.filter(id="S001")


def make_row_appender(day):
    return lambda table: pl.concat([table, table.head(1).with_columns(date=day)])


def make_config_without_sensors():
    study = make_config(concepts={}, columns={})
    return study | {"tables": study["tables"][1:]}


EDGE_CASES = {
    "one participant": lambda: make_config(select_first_participant, select_first_participant),
    "weekly answers": lambda: make_config(answers=lambda t: t.filter(DAY % 7 == 0)),
    "a level only in the test": lambda: make_config(
        answers=lambda t: t.with_columns(
            mood=pl.when(IS_LAST_FOUR_DAYS).then(1).otherwise(DAY % 2 + 3)
        )
    ),
    "a constant sensor": lambda: make_config(lambda t: t.with_columns(steps=5000)),
    "an empty sensor": lambda: make_config(lambda t: t.with_columns(steps=None)),
    "no reading at all": lambda: make_config(lambda t: t.clear()),
    "infinities": lambda: make_config(
        lambda t: t.with_columns(steps=pl.col("steps") / (DAY % 5), sleep_hours=1e30 * (DAY % 3))
    ),
    "no sensors": make_config_without_sensors,
    "a date in 1969": lambda: make_config(*[make_row_appender(date(1969, 12, 31))] * 2),
    "a date in 2099": lambda: make_config(*[make_row_appender(date(2099, 1, 1))] * 2),
    "a year mistyped as 2005": lambda: make_config(*[make_row_appender(date(2005, 2, 1))] * 2),
}
# Loading drops these rows, so a learner receives the same data as without them.
PLACEHOLDER_DATE_CASES = ["a date in 1969", "a date in 2099"]
HORIZON_BY_SPLIT = {"future": 0, "calendar": 1, "new-people": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_case_study_is_checked_evaluated_and_forecast(name, tmp_path):
    study = EDGE_CASES[name]()
    mindcast.check(study).save(tmp_path)
    result = mindcast.evaluate(study, models=["personal", "sensors"])
    review = mindcast.forecast(mindcast.fit(study), study)
    for probabilities in (
        table.select(r"^p\d$") for table in (result.predictions, review.forecasts)
    ):
        assert len(probabilities) and np.allclose(probabilities.sum_horizontal(), 1)
    assert result.failures == [] and result.save(tmp_path).exists() and review.save(tmp_path)
    if name in ("no sensors", "no reading at all"):
        assert "yes" not in result.findings.filter(question="sensors-help")["verdict"]
        with pytest.raises(mindcast.InputError, match="no sensor data"):
            mindcast.annotate(study)
    else:
        assert mindcast.annotate(study).concepts["score"].is_between(0, 1).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in EDGE_CASES if name not in PLACEHOLDER_DATE_CASES]
)
def test_edge_case_study_fits_every_learner_in_every_split(name):
    study = mindcast.load_study(EDGE_CASES[name]())
    learners = ["cit", "cit-ocsvm", "xgboost", "lstm"] if study.sensors else ["history"]
    for split, horizon in HORIZON_BY_SPLIT.items():
        if (name, split) == ("one participant", "new-people"):
            with pytest.raises(mindcast.InputError, match="other participants"):
                run_evaluation(study, split=split)
            continue
        results = run_evaluation(study, True, models=learners, split=split, horizons=[horizon])
        assert np.allclose(results.predictions.select(r"^p\d$").sum_horizontal(), 1)
        assert "</html>" in render_evaluation_page(results)


@pytest.mark.parametrize("name", PLACEHOLDER_DATE_CASES)
def test_placeholder_date_does_not_change_study_or_predictions(name):
    studies = [mindcast.load_study(config) for config in (make_config(), EDGE_CASES[name]())]
    assert_frame_equal(*(study.days for study in studies), check_exact=True)
    assert_frame_equal(*(study.answers for study in studies), check_exact=True)
    clean, with_placeholder = (
        mindcast.evaluate(study, models=["personal"], horizons=[1]) for study in studies
    )
    assert_frame_equal(clean.predictions, with_placeholder.predictions, check_exact=True)


@pytest.mark.slow
def test_row_and_column_order_do_not_change_results():
    def shuffle_table(table):
        return table.sample(fraction=1, shuffle=True, seed=1).select(table.columns[::-1])

    def compute_result_tables(study):
        results = run_evaluation(study, True, models=["personal", "cit", "xgboost", "lstm"], seed=3)
        review = mindcast.forecast(mindcast.fit(study), study)
        return (
            results.predictions,
            results.scores,
            review.forecasts,
            mindcast.annotate(study).concepts,
        )

    studies = map(mindcast.load_study, (make_config(), make_config(shuffle_table, shuffle_table)))
    for expected, actual in zip(*map(compute_result_tables, studies), strict=True):
        assert_frame_equal(expected, actual, check_exact=True)
