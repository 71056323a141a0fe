import importlib.util
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mindcast
from mindcast import InputError
from mindcast.evaluation.concept_diagnostics import compute_concept_fidelity, summarize_by_class
from mindcast.report.evaluation import render_evaluation_page
from tests.factories import make_cohort_study, make_single_participant_study, run_evaluation

LIGHT_MODELS = ["cohort", "last", "person", "history", "sensors", "personal"]


def test_tables_have_the_documented_columns():
    results = run_evaluation(
        make_cohort_study(people=6, days=40), models=["personal"], horizons=[7, 0]
    )
    assert " ".join(results.predictions.columns) == (
        "participant date target horizon model observed predicted p0 p1 p2 p3 p4 "
        "range_low range_high"
    )
    assert " ".join(results.comparisons.columns) == (
        "target horizon model against metric difference low high verdict"
    )
    assert set(results.predictions["model"]) == {"cohort", "person", "history", "personal"}
    assert set(results.predictions.filter(target="mood")["observed"]) <= {1, 2, 3, 4, 5}
    assert results.predictions.filter(target="overwhelmed")["p2"].is_null().all()


def test_more_comparisons_widen_each_interval():
    study = make_cohort_study(people=10, days=60)
    single_comparison, corrected_comparison = (
        run_evaluation(study, models=["personal"], targets=targets).comparisons.row(0, named=True)
        for targets in (["anxiety"], None)
    )
    assert single_comparison["difference"] == corrected_comparison["difference"]
    assert (
        corrected_comparison["low"]
        < single_comparison["low"]
        < single_comparison["high"]
        < corrected_comparison["high"]
    )


def test_results_are_independent_of_row_order_and_frame_library():
    keys = mindcast.simulate(people=6, days=40).study
    tables = [
        table | {"data": table["data"].sample(fraction=1, shuffle=True, seed=1).to_pandas()}
        for table in keys["tables"]
    ]
    first, second = (
        mindcast.evaluate(study, models=LIGHT_MODELS, targets=["mood"], split="new-people")
        for study in (keys, keys | {"tables": tables})
    )
    assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    assert_frame_equal(first.scores, second.scores, check_exact=True)


def test_each_prompt_gets_a_time_column():
    prompts = [datetime(2025, 1, 6, 9 + 8 * (n % 2), 30) + timedelta(n // 2) for n in range(30)]
    study = make_single_participant_study(
        {"when": prompts, "mood": [0, 1, 2] * 10}, target={"levels": [0, 1, 2], "per_day": "each"}
    )
    predictions = run_evaluation(study, horizons=[0]).predictions
    assert predictions.columns[:3] == ["participant", "date", "time"]
    assert set(predictions["time"].cast(str)) == {"09:30:00", "17:30:00"}


@pytest.mark.parametrize(
    "columns",
    [
        {"mood": [0, 1] * 20},
        {"mood": [0, 1] * 18 + [2] * 4, "steps": list(range(40))},
        {"mood": [0] * 36 + [1] * 4, "steps": [7] * 40, "sleep": [None] * 39 + [1]},
        {"mood": [0, 1, 1, 2] * 10, "steps": [1e300, 3.0, float("inf"), -1e30] * 10},
    ],
    ids=["no sensors", "level only in the test", "constant and empty sensors", "infinities"],
)
def test_degenerate_single_participant_study_gets_a_report(columns):
    models = [*LIGHT_MODELS, "cit", "xgboost", "lstm"] if "steps" in columns else None
    results = (
        run_evaluation(make_single_participant_study(columns), shorten=True, models=models)
        if models
        else run_evaluation(make_single_participant_study(columns))
    )
    assert np.isfinite(results.predictions.select("p0", "p1", "p2").to_numpy()).all()
    assert "1 participant" in render_evaluation_page(results)


@pytest.mark.parametrize(
    ("mood", "options", "message"),
    [
        ([1] * 30, {}, "is at one level, 1"),
        ([0, 1] * 4, {}, "too few answers to evaluate: 8 in all"),
        ([0, 1] * 15, {"models": ["personl"]}, "Did you mean 'personal'"),
        ([0, 1] * 15, {"targets": ["x"]}, "no target 'x'"),
        ([0, 1] * 15, {"horizons": [-1]}, "`horizons` takes whole days from 0 to 365"),
        ([0, 1] * 15, {"split": "random"}, "future, calendar, new-people"),
        ([0, 1] * 15, {"recipe": "cit-phq9", "split": "calendar"}, "has its own split"),
        ([0, 1] * 15, {"teacher": "ocsvm"}, "scores sensor columns, and the study has none"),
        ([0, 1] * 15, {"models": ["cit"]}, "needs sensor columns"),
    ],
)
def test_invalid_input_raises_an_error_with_its_cause(mood, options, message):
    with pytest.raises(InputError, match=message):
        mindcast.evaluate(make_single_participant_study({"mood": mood}), **options)


def test_concept_statistics_match_hand_worked_values():
    rows = pl.DataFrame(
        {
            "concept": "sleep",
            "is_adverse": [False, False, True, True],
            "score": [0.1, 0.3, 0.5, 0.9],
        }
    ).with_columns(
        teacher_score=pl.Series([0.2, 0.2, 0.8, None]),
        confidence=0.5,
        deviation=pl.Series([3, 2, 1, 0]),
    )
    assert summarize_by_class(rows).select("mean_difference", "cohens_d").row(0) == pytest.approx(
        (0.5, 0.5 / 0.05**0.5)
    )
    row = compute_concept_fidelity(rows).row(0, named=True)
    assert (row["r2"], row["null_rate"]) == pytest.approx((1 - 0.11 / 0.24, 0.25))
    assert row["agreement"] == pytest.approx(-(0.75**0.5))


@pytest.mark.slow
def test_independent_scorer_accepts_the_benchmark_predictions(real_data, tmp_path):
    spec = importlib.util.spec_from_file_location("score", real_data.parent / "tools/score.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    skills = []
    for name in ("pmdata", "jang", "lifesnaps"):
        study = real_data / f"benchmark/{name}.toml"
        result = mindcast.evaluate(study, models=LIGHT_MODELS, horizons=[1])
        result.predictions.write_csv(tmp_path / "predictions.csv")
        scores = scorer.score_study(study, tmp_path / "predictions.csv")
        for metric in ("skill", "mamae"):
            expected = result.scores.filter(model="personal", metric=metric)["value"].mean()
            assert getattr(scores["personal"], metric) == pytest.approx(expected)
        assert scores["person"].skill == pytest.approx(0, abs=1e-9)
        skills.append(scores["personal"].skill)
    assert np.mean(skills) >= 0.051
