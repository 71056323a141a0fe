from datetime import date

import pytest

from mindcast.utils.errors import InputError

DAYS_CSV = 'id,date,mood,risk,note\na,2024-03-02,2,, \na,2024-03-01,,1,"Slept badly,\nagain"\n'
RATING_AND_DIARY_SECTIONS = '[assessment]\nrating = "risk"\n[diaries]\nnote = {}\n'


def test_ratings_and_diaries_are_not_in_answers(load_csv_study):
    study = load_csv_study(DAYS_CSV, sections=RATING_AND_DIARY_SECTIONS)
    assert study.answers["item"].to_list() == ["mood"]
    assert study.ratings.rows() == [("a", date(2024, 3, 1), 1)]
    assert study.diaries.rows() == [("note", "a", date(2024, 3, 1), None, "Slept badly,\nagain")]


@pytest.mark.parametrize(
    ("study_keys", "sections", "message"),
    [
        ('history = ["r*"]', "", "'risk' is a clinician's rating, so it cannot be a self-report"),
        ("", '[concepts]\na = ["risk"]', "rating, so it cannot be a sensor"),
        ("", '[concepts]\na = ["note"]', "'note' is a diary, so it cannot be a sensor"),
        ("", "risk = {}", "rating, so it cannot be a diary"),
        ("", "nots = {}", "Did you mean 'note'"),
    ],
)
def test_column_with_two_roles_is_rejected(load_csv_study, study_keys, sections, message):
    with pytest.raises(InputError, match=message):
        load_csv_study(
            DAYS_CSV, study_keys=study_keys, sections=RATING_AND_DIARY_SECTIONS + sections
        )
