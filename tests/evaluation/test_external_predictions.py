from datetime import datetime, timedelta
from functools import cache

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mindcast import InputError, evaluate
from tests.factories import make_cohort_study, make_single_participant_study

STUDY = make_cohort_study(people=5, days=40, features=3)
PROBABILITY_COLUMNS = pl.selectors.matches(r"^p\d$")


@cache
def evaluate_built_in_model():
    return evaluate(STUDY, models=["history"], targets=["mood", "overwhelmed"], horizons=[2])


def get_exported_predictions():
    return (
        evaluate_built_in_model()
        .predictions.filter(model="history")
        .with_columns(model=pl.lit("mine"))
    )


def test_shuffled_decimal_comma_file_scores_the_same_as_the_built_in_model(tmp_path):
    rows = get_exported_predictions().sample(fraction=1, shuffle=True, seed=0).drop("model")
    rows.write_csv(tmp_path / "mine.csv", separator=";", decimal_comma=True, null_value="NA")
    result = evaluate(STUDY, predictions=tmp_path / "mine.csv")
    scores = result.scores.filter(~pl.col("metric").str.starts_with("range"))
    imported, history = (scores.filter(model=name).drop("model") for name in ("mine", "history"))
    assert_frame_equal(imported, history)
    assert "could not check their time rules" in result.html


def test_levels_without_probabilities_are_certain_and_reserved_name_gets_a_suffix():
    rows = (
        evaluate_built_in_model()
        .predictions.filter(model="person")
        .drop(PROBABILITY_COLUMNS, "observed")
    )
    scored = evaluate(STUDY, predictions=rows).predictions.filter(model="person (outside)")
    assert scored["predicted"].to_list() == rows["predicted"].to_list()
    assert set(scored.select(pl.max_horizontal(PROBABILITY_COLUMNS)).to_series()) == {1}


def test_prompts_are_matched_by_their_time(tmp_path):
    prompts = [datetime(2025, 1, 6, 9 + 8 * (n % 2), 7, 29) + timedelta(n // 2) for n in range(30)]
    target = {"levels": [0, 1, 2], "per_day": "each"}
    study = make_single_participant_study({"when": prompts, "mood": [0, 1, 2] * 10}, target=target)
    evaluate(study, models=["last"], horizons=[0]).predictions.reverse().write_csv(
        tmp_path / "p.csv"
    )
    scores = evaluate(study, predictions=tmp_path / "p.csv").scores.filter(metric="rps")
    assert (
        scores.filter(model="last (outside)")["value"][0] == scores.filter(model="last")["value"][0]
    )


def test_error_lists_missing_extra_and_repeated_rows():
    rows = get_exported_predictions()
    unknown_row = rows[:1].with_columns(participant=pl.lit("nobody"))
    with pytest.raises(InputError) as raised:
        evaluate(STUDY, predictions=pl.concat([unknown_row, rows[1:], rows[1:2]]))
    first, second = (
        f"{row['participant']}, {row['date']}, mood, horizon 2" for row in rows[:2].to_dicts()
    )
    assert str(raised.value).splitlines()[1:-1] == [
        "Missing (test answers without a row): 1",
        f"  {first}",
        "Extra (rows that are not of a test answer): 1",
        f"  row 1: nobody, {rows['date'][0]}, mood, horizon 2",
        "Repeated: 1",
        f"  row {len(rows) + 1}: {second}",
    ]


def replace_third_cell(column, value):
    return pl.when(pl.int_range(pl.len()) == 2).then(pl.lit(value)).otherwise(column).alias(column)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (replace_third_cell("p1", None), "row 3, column 'p1': an empty cell"),
        (replace_third_cell("p1", -0.2), "row 3, column 'p1': -0.2 is not the probability"),
        (replace_third_cell("p4", 0.9), "row 3, column 'p0 to p4'.* must be 1"),
        (replace_third_cell("predicted", 0), "row 3, column 'predicted': 0 is not a level of mood"),
        (
            replace_third_cell("observed", 9),
            "row 3, column 'observed': 9 is not the study's answer",
        ),
        (replace_third_cell("target", "moood"), "row 3, column 'target': 'moood' is not a target"),
        (replace_third_cell("horizon", 1.5), "row 3, column 'horizon'"),
        (pl.lit(None, pl.Float64).alias("p4"), "has no p4 for mood"),
        (pl.lit(0.5).alias("p5"), "column 'p5'.* one of the 5 levels"),
    ],
)
def test_error_locates_an_invalid_cell(change, message):
    with pytest.raises(InputError, match=message):
        evaluate(STUDY, predictions=get_exported_predictions().with_columns(change))
