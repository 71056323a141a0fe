import numpy as np
import polars as pl
import pytest

import mindcast
from mindcast.evaluation.subgroups import assign_subgroups
from tests.monitoring.studies import (
    make_stress_answers,
    make_stress_study,
    make_study_config,
    simulate_cohort,
)


def assign_groups_for(values):
    ids = [f"p{n:02}" for n in range(len(values))]
    participants = pl.DataFrame({"id": ids, "x": values})
    table = {"data": participants, "participant": "id", "groups": ["x"]}
    study = make_stress_study(
        make_stress_answers(**dict.fromkeys([*ids, "unlisted"], (1,))), participants=table
    )
    return assign_subgroups(study)["x"].to_list()


def test_continuous_column_is_binned_into_tertiles_and_everyone_has_a_group():
    ages = ["20", "21", "22", "30", "31", "32", "40", "41", "42.5", "90+", None]
    tertiles = ["20 to 22"] * 3 + ["30 to 32"] * 3 + ["40 to 42.5"] * 3
    assert assign_groups_for(ages) == [*tertiles, "90+", "(not given)", "(not given)"]


def test_few_distinct_numbers_are_treated_as_categories():
    assert assign_groups_for([1, 2, 2]) == ["1", "2", "2", "(not given)"]


def test_rare_groups_are_merged():
    assert assign_groups_for([*"abcdefghijklmn", "n"])[10:15] == [
        "k",
        *["(all others)"] * 2,
        "n",
        "n",
    ]


def test_subgroup_scores_match_the_groups_predictions():
    result = mindcast.evaluate(
        simulate_cohort().study, models=["personal"], targets=["overwhelmed"], horizons=[1]
    )
    rows = result.predictions.join(simulate_cohort().people, left_on="participant", right_on="id")
    women = rows.filter(sex="female")
    brier = dict(
        women.group_by("model").agg(((pl.col("p1") - pl.col("observed")) ** 2).mean()).rows()
    )
    group_scores = result.subgroups.filter(model="personal", group="female")
    scores = {row["metric"]: row for row in group_scores.to_dicts()}
    assert scores["rps"]["value"] == pytest.approx(brier["personal"])
    assert scores["skill"]["value"] == pytest.approx(1 - brier["personal"] / brier["person"])
    assert scores["rps"]["low"] < scores["rps"]["value"] < scores["rps"]["high"]
    assert scores["rps"]["people"] == women["participant"].n_unique()
    assert "sex: female" in result.html


def test_single_participant_group_has_an_interval_from_blocks_of_time():
    participants = {"data": pl.DataFrame({"id": ["a"], "site": "<b>"}), "participant": "id"}
    rows = make_stress_answers(a=np.arange(30) % 4, b=np.arange(30) % 3)
    study = make_study_config(rows, participants=participants | {"groups": ["site"]})
    result = mindcast.evaluate(study, models=["person"])
    value, low = result.subgroups.filter(group="<b>", metric="rps").select("value", "low").row(0)
    assert 0 < low < value
    assert "site: &lt;b&gt;" in result.html
