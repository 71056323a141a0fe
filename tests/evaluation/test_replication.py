import numpy as np
import polars as pl
import pytest
from scipy import stats

from mindcast.evaluation.replication import ordinal_statistics
from mindcast.evaluation.replication.binarization import (
    binarize_at_balanced_threshold,
    binarize_at_participant_median,
)
from mindcast.evaluation.tasks import create_task
from mindcast.model_selection.splits import PerParticipantTimeSplit
from mindcast.report.evaluation import render_evaluation_page
from tests.factories import (
    build_answered_samples,
    make_cohort_study,
    make_single_participant_study,
    run_evaluation,
)


@pytest.mark.parametrize("worse", ["high", "low"])
def test_personal_median_labels_come_from_non_test_answers(worse):
    values = [*range(1, 21), 100, 100, 10, 100, 0]  # the centre of the first 20 is 8.6 to 12.4
    study = make_single_participant_study(
        {"mood": values}, target={"range": [0, 100], "bins": 2, "worse": worse}
    )
    task = binarize_at_participant_median(
        create_task(build_answered_samples(study), PerParticipantTimeSplit())
    )
    high = [0] * 8 + [1] * 8 + [1, 1, 1, 0]
    assert task.samples.level.tolist() == [
        is_high if worse == "high" else 1 - is_high for is_high in high
    ]
    assert (task.unlabelled_count, len(task.test_samples)) == (5, 4)
    assert task.test_samples.past.last.tolist() == task.samples.level[15:19].tolist()


def test_binarized_task_keeps_the_name_of_its_item():
    study = make_single_participant_study({"mood": [0, 1, 2, 2] * 6})
    task = create_task(build_answered_samples(study), PerParticipantTimeSplit())
    binary_task = binarize_at_balanced_threshold(task)
    assert (binary_task.target.name, binary_task.item_name) == ("mood (binary)", "mood")
    assert task.item_name == "mood"


def test_binary_threshold_balances_the_training_answers():
    study = make_single_participant_study({"mood": [0, 1, 2, 2] * 5 + [0] * 5})
    task = binarize_at_balanced_threshold(
        create_task(build_answered_samples(study), PerParticipantTimeSplit())
    )
    assert task.target.labels == ("0, 1", "2")
    assert task.samples.level[:4].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("recipe", "horizon"), [("cit-affect", 0), ("cit-phq9", 1)])
@pytest.mark.slow
def test_cit_recipe_gives_table_1(recipe, horizon):
    results = run_evaluation(
        make_cohort_study(people=6, days=40, features=3), True, recipe=recipe, targets=["mood"]
    )
    table = results.table_one.filter(pl.col("model").str.starts_with("cit"))
    assert table["method"].str.replace("Transformer, ", "").to_list() == [
        "concept targets from the deviation teacher, λ = 1",
        "no concept head",
        "an unsupervised concept head",
        "concept targets from the ocsvm teacher, λ = 1",
    ]
    assert set(table["horizon"]) == {horizon}
    rows = results.predictions.filter(model="cit-paper")
    assert (rows["predicted"] == (rows["p1"] > 0.5)).all()
    assert "Table 1 of Wang" in render_evaluation_page(results)


@pytest.mark.slow
def test_crosscheck_recipe_runs_both_tasks_and_its_tests_agree_with_scipy():
    results = run_evaluation(
        make_cohort_study(people=6, days=45, features=3), True, recipe="crosscheck"
    )
    table = results.baselines
    assert dict(table["task"].value_counts().rows()) == {"ordinal": 12, "binary": 18}
    assert set(
        results.predictions.group_by("participant", "target", "horizon", "model").len()["len"]
    ) == {7}

    binary = table.filter(task="binary")

    def group_errors_by(factor):
        return [rows["balanced_error"] for _, rows in binary.group_by(factor, maintain_order=True)]

    expected = {
        "learners": stats.wilcoxon(*group_errors_by("model")),
        "horizons": stats.friedmanchisquare(*group_errors_by("horizon")),
        "items": stats.friedmanchisquare(*group_errors_by("item")),
        "imbalance and accuracy": stats.spearmanr(binary["imbalance"], binary["accuracy"]),
    }
    for label, result in expected.items():
        row = (
            results.hypothesis_tests.filter(task="binary", of=label).select("statistic", "p").row(0)
        )
        assert row == pytest.approx(tuple(result))
    assert "Ordinal less binary averages" in render_evaluation_page(results)


def test_random_guesses_have_their_expected_error():
    training_levels = np.array([0, 0, 1, 2])
    test_levels = np.array([0] * 30 + [1] * 5 + [2] * 10)
    errors = ordinal_statistics.simulate_random_guess_errors(training_levels, test_levels, 3, 0)
    assert errors.mean() == pytest.approx((0.75 + 0.75 + 1.25) / 3, abs=0.005)
    assert ordinal_statistics.compute_class_imbalance(test_levels, 3) == 25 / 45
