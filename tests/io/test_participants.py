from datetime import date

import numpy as np
import pytest

from mindcast.utils.errors import InputError

DAYS_CSV = "id,date,mood,harm,done\na,2024-03-01,2,0,1\na,2024-03-02,2,2,0\na,2024-03-03,2,0,0\n"
ALERT_SECTION = '[[alerts]]\nname = "Harm"\ncolumn = "harm"\nabove = 0\ninstructions = "Call."\n'
PARTICIPANTS_SECTION = (
    '[participants]\npath = "people.csv"\nparticipant = "id"\nstart = "from"\n'
    'withdrawn = "left"\ngroups = ["site"]'
)


def get_harm_answers(study):
    return study.answers.filter(item="harm")["value"].to_list()


def test_enrollment_has_dates_and_groups(load_csv_study, tmp_path):
    (tmp_path / "people.csv").write_text(
        "ID;From;Left;Site\nb;13.02.2024;01.01.1900;01\na;;21.3.2024;02\na;;;"
    )
    study = load_csv_study(DAYS_CSV, sections=PARTICIPANTS_SECTION)
    assert study.enrollment.rows() == [
        ("a", None, None, date(2024, 3, 21), "02"),
        ("b", date(2024, 2, 13), None, None, "01"),
    ]
    assert study.groups == ("site",)


def test_conflicting_groups_of_one_participant_are_rejected(load_csv_study, tmp_path):
    (tmp_path / "people.csv").write_text("id,from,left,site\na,,,x\na,,,y\n")
    with pytest.raises(InputError, match=r"line 2.*differ in 'site'"):
        load_csv_study(DAYS_CSV, sections=PARTICIPANTS_SECTION)


def test_alert_column_is_read_without_being_an_input(load_csv_study):
    study = load_csv_study(DAYS_CSV, sections=ALERT_SECTION)
    assert study.alerts[0].is_triggered(np.array(get_harm_answers(study))).tolist() == [
        False,
        True,
        False,
    ]
    assert study.history == ()


def test_filters_do_not_drop_an_alerting_answer(load_csv_study):
    assert get_harm_answers(
        load_csv_study(DAYS_CSV, table_keys="where = { done = 1 }", sections=ALERT_SECTION)
    ) == [0, 2]
    rule = '[[not_recorded]]\nwhen = { done = 0 }\ncolumns = ["harm"]'
    assert get_harm_answers(load_csv_study(DAYS_CSV, sections=ALERT_SECTION + rule)) == [0, 2]


@pytest.mark.parametrize("day", ["", "1970-01-01"])
def test_alerting_answer_without_a_plausible_date_is_an_error(load_csv_study, day):
    with pytest.raises(InputError, match="line 3, column 'harm': 2 raises an alert"):
        load_csv_study(DAYS_CSV.replace("2024-03-02", day), sections=ALERT_SECTION)


def test_file_without_the_alert_column_is_rejected(load_csv_study, tmp_path, get_cleaning_count):
    (tmp_path / "a1.csv").write_text(DAYS_CSV)
    (tmp_path / "a2.csv").write_text(DAYS_CSV.replace("harm", "self_harm").replace("\na,", "\nb,"))
    with pytest.raises(InputError, match=r"a2.csv has no column 'harm'"):
        load_csv_study(None, file_name="a?.csv", sections=ALERT_SECTION)
    assert (
        get_cleaning_count(
            load_csv_study(None, file_name="a?.csv", study_keys='history = ["harm"]'),
            "files without harm",
        )
        == 1
    )


def test_missing_code_hides_an_alert_only_if_declared_for_that_column(load_csv_study):
    days = DAYS_CSV.replace("2,2,0", "2,9,0")
    with pytest.raises(InputError, match="would raise an alert"):
        load_csv_study(days, table_keys="missing = [9]", sections=ALERT_SECTION)
    assert get_harm_answers(
        load_csv_study(days, table_keys="missing = { harm = [9] }", sections=ALERT_SECTION)
    ) == [0, 0]
