import pytest

from mindcast import load_study

MOOD_TARGET = 'mood = { levels = [1, 2, 3], worse = "low" }'


@pytest.fixture
def load_csv_study(tmp_path):
    """Load a study with one table, after writing its `text` to `file_name` unless that is None.

    The other arguments are TOML, for the top of the study file, the table, `[targets]` and the end.
    """

    def load(
        text, study_keys="", table_keys="", targets=MOOD_TARGET, sections="", file_name="days.csv"
    ):
        if text is not None:
            (tmp_path / file_name).write_bytes(text.encode() if isinstance(text, str) else text)
        (tmp_path / "study.toml").write_text(
            f'{study_keys}\n[[tables]]\npath = "{file_name}"\nparticipant = "id"\ntime = "date"\n'
            f"{table_keys}\n[targets]\n{targets}\n{sections}\n"
        )
        return load_study(tmp_path / "study.toml")

    return load


@pytest.fixture
def get_cleaning_count():
    """Sum the entries of a study's cleaning log whose description contains `phrase`."""
    return lambda study, phrase: sum(
        entry.count for entry in study.cleaning_log if phrase in entry.description
    )
