import re

import pytest

from mindcast.cli import main
from tests.alerts.study_directory import StudyDirectory


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = StudyDirectory(tmp_path)
    study.get_row("a", 5)["harm"] = study.get_row("b", 5)["harm"] = 2
    study.save()
    return study


@pytest.fixture
def run_alerts(monkeypatch, capsys):
    """Return the exit code and all output of `mindcast alerts COMMAND study.toml ...`."""

    def run_main(command, *arguments):
        monkeypatch.setattr("sys.argv", ["mindcast", "alerts", command, "study.toml", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_main


def test_commands_list_decide_export_and_back_up(study, run_alerts):
    code, output = run_alerts("list")
    first_id, second_id = re.findall(r"A-\w+", output)
    assert (code, output.splitlines()[0]) == (0, "2 people have an open alert.")
    assert run_alerts("assign", first_id, "--to", "Nurse", "--by", "PI")[0] == 0
    assert "assigned to Nurse" in run_alerts("list")[1]

    assert run_alerts("resolve", first_id, "--by", "Nurse") == (
        0,
        f"Resolved 1 alert: {first_id}.\n",
    )
    output = run_alerts("dismiss", first_id, second_id, "--by", "PI", "--reason", "Test row")[1]
    assert f"Already closed, and left unchanged: {first_id}." in output
    assert run_alerts("list")[1].startswith("No alert is open.")
    assert "by PI (Test row)" in run_alerts("list", "--all")[1]
    assert run_alerts("reopen", "--participants", "b", "--by", "PI")[1].endswith(f"{second_id}.\n")

    assert run_alerts("export", "-o", "audit")[0] == run_alerts("backup", "-o", "b.sqlite")[0] == 0
    assert (study.directory / "audit/alert-events.csv").exists()
    assert (study.directory / "b.sqlite").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("arguments", "option"), [(["resolve"], "--by"), (["dismiss", "--by", "PI"], "--reason")]
)
def test_decision_without_a_name_or_reason_is_refused(study, run_alerts, arguments, option):
    run_alerts("list")
    code, output = run_alerts(*arguments, "--participants", "a")
    assert code == 2 and option in output


def test_list_prints_known_alerts_and_exits_2_without_a_source(study, run_alerts):
    run_alerts("list")
    (study.directory / "answers.csv").unlink()
    code, output = run_alerts("list")
    assert code == 2 and "No file matches" in output
    assert len(re.findall(r"A-\w+", output)) == 2


def test_users_text_cannot_control_the_terminal(study, run_alerts):
    study.add_answer("c\x1b[2J", 0)
    study.add_contact("d\x1b[2J")
    study.save()
    output = run_alerts("list")[1]
    assert "\x1b" not in output and r"c\x1b[2J" in output and r"d\x1b[2J" in output
