import numpy as np
import pytest

from mindcast.utils.errors import InputError


@pytest.fixture
def load_questionnaire_study(load_csv_study):
    def load(name, *surveys, keys=""):
        items = [f"q{number}" for number in range(1, len(surveys[0]) + 1)]
        rows = (f"a,2024-03-{day:02},{','.join(map(str, s))}" for day, s in enumerate(surveys, 1))
        text = "\n".join([f"id,date,{','.join(items)}", *rows])
        return load_csv_study(
            text, targets=f'sum = {{ questionnaire = "{name}", items = {items}{keys} }}'
        )

    return load


def get_item_values(study, item="sum"):
    return study.answers.filter(item=item)["value"].to_list()


@pytest.mark.parametrize(
    ("name", "answers", "total", "band"),
    [
        ("PHQ-9", [1, 2, 0, 3, 1, 0, 2, 1, 0], 10, "10 to under 15"),
        ("PHQ-4", ["Not at all", "SEVERAL DAYS", "Nearly every day", 1], 5, "3 to under 6"),
        ("GAD-7", [3, 3, 3, 2, 2, 1, 1], 15, "15 or more"),
        ("PSS-10", [4, 4, 4, 0, 1, 3, 0, 4, 2, 2], 30, "27 or more"),
        ("PSS-4", [0, 4, 3, 1], 2, "under 4"),
        ("PANAS-negative", [1] * 9 + [5], 14, "under 20"),
    ],
)
def test_questionnaire_is_summed_with_reversed_items(
    load_questionnaire_study, name, answers, total, band
):
    study = load_questionnaire_study(
        name, answers, keys=", coded_from = 0" if name == "GAD-7" else ""
    )
    target = study.targets["sum"]
    assert get_item_values(study) == [total]
    assert target.labels[target.get_level_indices(np.array(total))] == band


def test_few_missing_items_are_prorated_and_many_give_no_score(
    load_questionnaire_study, get_cleaning_count
):
    study = load_questionnaire_study(
        "PHQ-9", [2] * 7 + ["", ""], [""] * 8 + [3], keys=", coded_from = 0"
    )
    assert get_item_values(study) == [18]
    assert (get_cleaning_count(study, "prorated"), get_cleaning_count(study, "unscored")) == (1, 1)
    assert get_item_values(study, "q9") == [3]


@pytest.mark.parametrize(
    ("name", "items", "allowed", "total"),
    [
        ("PHQ-9", 9, 2, 27),
        ("PHQ-8", 8, 1, 24),
        ("GAD-7", 7, 2, 21),
        ("PHQ-4", 4, 0, 12),
        ("PSS-4", 4, 0, 8),
    ],
)
def test_each_questionnaire_has_its_own_missing_item_limit(
    load_questionnaire_study, name, items, allowed, total
):
    surveys = ([""] * n + [3] * (items - n) for n in (allowed, allowed + 1))
    assert get_item_values(load_questionnaire_study(name, *surveys, keys=", coded_from = 0")) == [
        total
    ]


def test_phq9_item_nine_alert_uses_the_tables_coding(load_questionnaire_study):
    with pytest.raises(InputError, match="column 'q1': 4 is off the scale"):
        load_questionnaire_study("PHQ-9", [4] + [1] * 8)
    study = load_questionnaire_study(
        "PHQ-9", [4] + [1] * 8, [1] * 8 + [2], keys=", coded_from = 1, cutoff = 3"
    )
    (alert,) = study.alerts
    assert get_item_values(study) == [3, 1]
    assert alert.is_triggered(np.array(get_item_values(study, alert.column))).tolist() == [
        False,
        True,
    ]
    assert study.targets["sum"].labels == ("under 3", "3 or more")


def test_zero_filled_survey_has_no_score(load_csv_study):
    study = load_csv_study(
        "id,date,q1,q2,q3,q4\na,2024-03-01,0,0,0,0\na,2024-03-02,0,0,0,1\n",
        targets='sum = { questionnaire = "PHQ-4", items = ["q1", "q2", "q3", "q4"] }',
        sections='[[not_recorded]]\nwhen = { "q?" = 0 }',
    )
    assert get_item_values(study) == [1]


def test_target_may_be_the_mean_of_items(load_csv_study):
    target = 'sum = { mean_of = ["a", "b"], range = [0, 100], bins = 4, worse = "low" }'
    assert get_item_values(load_csv_study("id,date,a,b\np,2024-03-01,10,25\n", targets=target)) == [
        17.5
    ]
    with pytest.raises(InputError, match="'a' is a self-report"):
        load_csv_study(None, targets=target, sections='[concepts]\nx = ["a"]')
