import numpy as np
import polars as pl
import pytest

from mindcast import evaluate
from mindcast.api.export import export
from tests.factories import make_cohort_study, make_single_participant_study

STUDY = make_cohort_study(people=5, days=40, features=3)


def test_row_has_hand_computed_inputs_and_its_split_part():
    study = make_single_participant_study(
        {"mood": [0, 1, 2, 2] * 5, "steps": [float(n * n % 7 + n) for n in range(20)]}
    )
    result = export(study, horizons=[2])
    row = result.samples.row(-1, named=True)  # day 19, from the end of day 17
    assert (row["part"], row["observed"], row["weekday"]) == ("test", 2, 5)
    assert (row["steps__last"], row["steps__mean"]) == (19, 16)
    assert (row["outcome__last"], row["outcome__count"], row["outcome__age"]) == (1, 18, 0)
    assert row["outcome__share_2"] == pytest.approx(8 / 18)
    assert row["outcome__sd"] == pytest.approx(np.std(([0, 1, 2, 2] * 5)[:18], ddof=1))
    # Day 15 comes after the first test origin, so it is in no part.
    assert result.counts.row(0) == ("mood", 2, 1, 12, 3, 4, 1)


def test_parquet_and_csv_agree_and_each_column_is_described(tmp_path):
    result = export(STUDY)
    samples = pl.read_parquet(result.save(tmp_path, csv=True))
    assert samples.columns[:6] == ["participant", "date", "target", "horizon", "part", "observed"]
    assert pl.read_csv(tmp_path / "samples.csv").shape == samples.shape
    assert pl.read_csv(tmp_path / "columns.csv")["column"].to_list() == samples.columns
    result.save(tmp_path)
    assert not (tmp_path / "samples.csv").exists()


def test_column_names_are_sanitized_and_unique():
    columns = {"mood": [0, 1] * 10, "a b": [1.0] * 20, "a<b": [2.0] * 20}
    samples = export(
        make_single_participant_study(columns, concepts={"odd": ["a b", "a<b"]})
    ).samples
    assert samples.select("a_b__last", "a_b__last_2").row(-1) == (1, 2)


@pytest.mark.parametrize("split", ["future", "calendar", "new-people"])
def test_exported_test_rows_are_accepted_as_predictions(split):
    options = {"targets": ["mood"], "horizons": [1], "split": split, "seed": 3}
    test = export(STUDY, **options).samples.filter(part="test")
    perfect = test.with_columns(predicted="observed")
    scores = evaluate(STUDY, predictions=perfect, models=["last"], **options).scores
    assert scores.filter(model="outside", metric="rps")["value"].to_list() == [0]
