import logging
import subprocess
import sys

import pytest
from typer.main import get_command

from mindcast import check, init, simulate
from mindcast.cli import app


def list_commands(group):
    for command in group.commands.values():
        yield from list_commands(command) if hasattr(command, "commands") else [command]


def test_every_command_accepts_verbose():
    commands = list(list_commands(get_command(app)))
    assert len(commands) > 10
    for command in commands:
        assert any("--verbose" in parameter.opts for parameter in command.params), command.name


@pytest.mark.parametrize("is_verbose", [False, True])
@pytest.mark.slow
def test_only_verbose_logs_stages_and_no_participant_id(tmp_path, is_verbose):
    study = simulate(people=4, days=40, features=3).save(tmp_path)
    command = [sys.executable, "-m", "mindcast", "fit", study, "-o", tmp_path / "model"]
    command += ["--verbose"] if is_verbose else []
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("INFO mindcast.utils.output: Wrote" in log) == is_verbose
    assert bool(log) == is_verbose
    assert "S001" not in log


def test_log_has_no_id_from_a_file_path(tmp_path, caplog):
    (tmp_path / "P4711").mkdir()
    (tmp_path / "P4711/days.csv").write_text("date,mood,steps\n2024-03-01,1,9\n2024-03-02,3,8\n")
    with caplog.at_level(logging.DEBUG, "mindcast"):
        check(init(tmp_path / "P4711", tmp_path / "study.toml").path)
    assert "rows=2" in caplog.text and "P4711" not in caplog.text
