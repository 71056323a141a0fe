import os
import re
import subprocess
import sys
from datetime import date

import polars as pl
import pytest

from mindcast.cli import main
from tests.llm.fixtures import make_completion, scripted  # noqa: F401
from tests.monitoring.studies import simulate_cohort

ALERT = '\n[[alerts]]\nname = "Severe"\ncolumn = "anxiety"\nabove = 2\ninstructions = "Phone."\n'


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    study = simulate_cohort().save(tmp_path)
    study.write_text("ended = 2025-12-31\n" + study.read_text() + ALERT)
    monkeypatch.chdir(tmp_path)

    def run_main(line):
        monkeypatch.setattr("sys.argv", ["mindcast", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    return run_main


def read_statuses():
    return set(pl.read_csv("out/forecasts.csv")["status"])


def test_missing_sensor_file_keeps_alerts_and_clears_usual_statuses(run_command, tmp_path, capsys):
    assert run_command("fit study.toml -o model --as-of 2025-03-01") == 0
    assert run_command("forecast model study.toml -o out --as-of 2025-03-09") == 0
    assert {"alert", "usual"} <= read_statuses()

    person = pl.read_csv("out/alerts.csv")["participant"][0]
    (tmp_path / "contacts.csv").write_text(
        f"participant,date,reached\n{person},{date.today()},yes\n"
    )
    (tmp_path / "sensors.csv").unlink()
    assert run_command("forecast model study.toml -o out") == 2
    assert "No file matches" in capsys.readouterr().err
    alerted = pl.read_csv("out/alerts.csv")["participant"]
    assert len(alerted) and person not in alerted
    assert read_statuses() == {"alert", "no-data"}  # last week's all-clears are gone
    assert "There are no forecasts" in (tmp_path / "out/review.html").read_text()


@pytest.mark.parametrize(("model", "code"), [("", 0), ("absent", 2)])
def test_alerts_are_written_without_model(run_command, model, code):
    assert run_command(f"forecast {model} study.toml -o out") == code
    assert "alert" in read_statuses()


def test_crash_while_reading_sensors_leaves_alert_files(run_command, tmp_path):
    script = (
        "import os, sys, mindcast.api.forecast as api\n"
        "read = api.read_study\n"
        "def crash(): os._exit(9 + any(name in sys.modules for name in sys.argv[1:]))\n"
        "api.read_study = lambda *a, tolerant=False, **k: crash() if tolerant else read(*a, **k)\n"
        "api.forecast(None, 'study.toml', output='out')"
    )
    heavy_modules = ["mindcast.models", "altair", "sklearn", "torch"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.run(
            [sys.executable, "-c", script, *heavy_modules], env=environment, check=False
        ).returncode
        == 9
    )
    assert pl.read_csv("out/alerts.csv").height == (simulate_cohort().answers["anxiety"] > 2).sum()
    assert "has not finished" in (tmp_path / "out/review.html").read_text()


def test_replay_is_labelled_and_creates_no_store(run_command, tmp_path, capsys):
    assert run_command("forecast . -o out --as-of 2025-02-01 --replay") == 0
    assert capsys.readouterr().out.startswith("Replay of 2025-02-01")
    assert "This is a replay" in (tmp_path / "out/review.html").read_text()
    assert pl.read_csv("out/alerts.csv")["date"].max() <= "2025-02-01"
    assert not (tmp_path / "alert-store.sqlite").exists()


def test_write_error_names_alerted_participants(run_command, tmp_path, capsys):
    (tmp_path / "alerts.csv").write_text("the study's own")
    assert run_command("forecast study.toml -o .") == 2
    assert re.search(r"not written by mindcast.*\n.*open alert: \d+ \(S0", capsys.readouterr().err)
    assert (tmp_path / "alerts.csv").read_text() == "the study's own"


@pytest.mark.slow
def test_demo_writes_both_pages(run_command, tmp_path):
    assert run_command("demo -o out") == 0
    assert (tmp_path / "out/report.html").exists()
    assert "not current" not in (tmp_path / "out/review.html").read_text()
    assert read_statuses() == {"alert", "elevated", "usual", "no-data"}


def test_alerts_are_written_when_page_rendering_fails(run_command, monkeypatch):
    monkeypatch.setattr("mindcast.report.monitoring.build_forecast_section", lambda _: 1 / 0)
    assert run_command("fit study.toml -o model --model person") == 0
    assert run_command("forecast model study.toml -o out") == 2
    assert read_statuses() == {"alert", "no-data"}


@pytest.mark.slow
def test_saved_model_contains_no_llm_reply_or_url(run_command, scripted, tmp_path):  # noqa: F811
    server = scripted(lambda body: make_completion(probabilities={"none": 1}))
    options = f"--model cit --targets mood --as-of 2025-02-10 --llm tutor --llm-url {server.url}"
    assert run_command(f"fit study.toml -o model {options}") == 0
    request_count = len(server.heard)
    files = list((tmp_path / "model").iterdir())
    assert request_count and list((tmp_path / "model-replies").rglob("*.sqlite"))
    assert not any(file.is_dir() or server.url.encode() in file.read_bytes() for file in files)
    assert run_command("forecast model study.toml -o out") == 0
    assert len(server.heard) == request_count


def test_invalid_study_file_says_that_the_page_is_out_of_date(run_command, tmp_path, capsys):
    assert run_command("forecast study.toml -o out") == 0
    (tmp_path / "study.toml").write_text("not toml")
    assert run_command("forecast study.toml -o out") == 2
    assert "review.html was not updated" in capsys.readouterr().err
