import pytest

from mindcast import load_study
from mindcast.api.init import init
from mindcast.utils.errors import InputError

DAYS = "id,date,mood,steps\na,2024-03-01,1,900\na,2024-03-02,3,800\n"


def test_existing_study_file_is_not_replaced(tmp_path):
    (tmp_path / "days.csv").write_text(DAYS)
    (tmp_path / "study.toml").write_text("# mine")
    with pytest.raises(InputError, match="already exists"):
        init(tmp_path / "days.csv", tmp_path / "study.toml")
    assert (tmp_path / "study.toml").read_text() == "# mine"


def test_study_file_paths_are_relative(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/days.csv").write_text(DAYS)
    (tmp_path / "old/broken.xlsx").write_text("no workbook")
    draft = init(tmp_path / "old", tmp_path / "old/study.toml")
    assert ["cannot be read" in reason for reason in draft.unused.values()] == [True]
    (tmp_path / "old").rename(tmp_path / "new")
    assert load_study(tmp_path / "new/study.toml").days["steps"].to_list() == [900, 800]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nothing", {}, "no file or folder"),
        ("notes.txt", {}, "Found no table"),
        ("notes.txt", {"timezone": "Oslo"}, "not a time zone"),
    ],
)
def test_invalid_input_writes_no_file(tmp_path, name, options, message):
    (tmp_path / "notes.txt").write_text("Remember the chargers.")
    with pytest.raises(InputError, match=message):
        init(tmp_path / name, tmp_path / "study.toml", **options)
    assert not (tmp_path / "study.toml").exists()
