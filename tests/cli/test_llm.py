"""The commands with an LLM, in a subprocess where a test needs a signal or fresh imports."""

# ruff: noqa: F811  (a test's argument names the imported fixture)

import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import polars as pl
import pytest

from mindcast import cli, simulate
from mindcast.alerts.store.database import AlertStore
from mindcast.models import MODELS
from tests.assessment.factories import (
    LAST_DATE,
    make_daily_table,
    make_valid_reply_handler,
    set_values,
)
from tests.factories import shorten_training
from tests.llm.factories import get_user_message
from tests.llm.fixtures import SMALL_MODEL, make_completion, scripted  # noqa: F401

MAIN = "from mindcast.cli import main; main()"
ANNOTATE = "annotate study.toml -o out --teacher llm"


@pytest.fixture
def study_directory(tmp_path):
    simulate(people=6, days=50, features=1).save(tmp_path)
    return tmp_path


@pytest.fixture
def run_command(study_directory, monkeypatch, capsys):
    """Run a command in this process, with short training, and return its output."""
    monkeypatch.chdir(study_directory)
    monkeypatch.setitem(MODELS, "cit", shorten_training(MODELS["cit"]))

    def run_main(line, code=0):
        monkeypatch.setattr(sys, "argv", ["mindcast", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        output = "".join(capsys.readouterr())
        assert exit_info.value.code == code, output
        return output

    return run_main


@pytest.fixture
def start_command(study_directory):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    processes = []

    def start_process(line, hidden_modules=()):
        preamble = f"import sys; sys.modules.update(dict.fromkeys({hidden_modules}))"
        # A job that a shell starts in the background ignores Ctrl-C, and so would its children.
        preamble += "; import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        processes.append(
            subprocess.Popen(
                [sys.executable, "-c", f"{preamble}; {MAIN}", *line.split()],
                cwd=study_directory,
                env=environment,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        )
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def wait_for_output(process, code=0):
    output = process.communicate()[0]
    assert process.returncode == code, output
    return output


def count_cached_replies(directory):
    try:
        address = f"file:{directory}/llm-cache/replies.sqlite?mode=rw"
        with closing(sqlite3.connect(address, uri=True)) as database:
            return database.execute("SELECT count(*) FROM replies").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def test_assess_prints_alerts_first_and_marks_them_shown(start_command, scripted, tmp_path):
    set_values(make_daily_table(), "px2", LAST_DATE, harm=1).write_csv(tmp_path / "days.csv")
    (tmp_path / "small.toml").write_text(
        "ended = 2024-12-31\n"
        'tables = [{ path = "days.csv", participant = "who", time = "date" }]\n'
        'targets.tension = { levels = [0, 1, 2, 3], worse = "high" }\n'
        'alerts = [{ name = "Harm", column = "harm", above = 0, instructions = "Call." }]'
    )
    url = scripted(make_valid_reply_handler()).url
    output = wait_for_output(
        start_command(f"assess small.toml -o out --refine 0 --llm model --llm-url {url}")
    )
    assert output.startswith("People with an open alert: 1 (px2).")
    (alert,) = AlertStore(tmp_path / "alert-store.sqlite").read_history().alerts.values()
    assert alert.shown
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "out").rglob("[al]*")} == {0}


def test_sigint_does_not_wait_for_busy_server(start_command, scripted):
    is_blocked = threading.Event()
    is_finished = threading.Event()

    def handle_request(body):
        if len(server.posts) > 1:
            is_blocked.set()
            is_finished.wait(120)
        return make_completion(probabilities={"small": 1})

    server = scripted(handle_request)
    process = start_command(f"{ANNOTATE} --llm model --llm-url {server.url}")
    assert is_blocked.wait(60)
    process.send_signal(signal.SIGINT)
    try:
        process.communicate(timeout=60)
    finally:
        is_finished.set()
    assert process.returncode


@pytest.mark.slow
def test_killed_run_repeats_no_finished_request(start_command, run_command, scripted):
    is_blocked = threading.Event()
    killed = threading.Event()

    def handle_request(body):
        if len(server.posts) == 11:
            is_blocked.set()
            killed.wait(60)
        return make_completion(probabilities={"small": 1})

    server = scripted(handle_request)
    line = f"{ANNOTATE} --llm model --llm-url {server.url} --llm-parallel 1"
    first = start_command(line)
    assert is_blocked.wait(60)
    first.kill()
    killed.set()
    assert "10 of them answered from the cache" in run_command(line)
    assert server.posts[10] == server.posts[11]
    assert len({str(body) for body in server.posts}) == len(server.posts) - 1


@pytest.mark.slow
def test_failing_llm_teacher_has_no_fallback(run_command, scripted, tmp_path):
    server = scripted(lambda body: make_completion(refusal="No."))
    line = f"evaluate study.toml -o out --targets mood --llm model --llm-url {server.url}"
    output = run_command(line, code=2)
    assert "refused" in output and "Traceback" not in output
    assert not (tmp_path / "out/report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unchanged_rating", "warning"),
    [("none", "all but constant"), ("extreme", "contradicts the data")],
)
def test_report_warns_of_uninformative_teacher(
    run_command, scripted, tmp_path, unchanged_rating, warning
):
    def handle_request(body):
        return make_completion(
            probabilities={
                unchanged_rating if "all: no change" in get_user_message(body) else "none": 1
            }
        )

    url = scripted(handle_request).url
    run_command(
        f"evaluate study.toml -o out --targets mood --horizons 1 --llm model --llm-url {url}"
    )
    assert warning in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    "line",
    [ANNOTATE, "evaluate study.toml -o out --horizons 0,1", "fit study.toml -o out --model cit"],
)
@pytest.mark.slow
def test_dry_run_sends_and_writes_nothing(run_command, scripted, tmp_path, line):
    server = scripted()
    output = run_command(f"{line} --llm model --llm-url {server.url} --dry-run")
    assert "--- user\nsleep\n" in output and output.count("tokens to read") == 1
    assert server.heard == [] and not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", ["", "--llm-url http://localhost/v1", "--dry-run"])
def test_llm_options_require_model_name(run_command, options):
    assert "--llm NAME" in run_command(f"{ANNOTATE} {options}", code=2)


@pytest.mark.slow
def test_real_llm_teacher_resumes_and_is_not_needed_to_forecast(
    start_command, run_command, tmp_path
):
    simulate(people=2, days=50, features=1).save(tmp_path)
    # `fit -o model` reads this directory's reply cache, so it repeats no request.
    output_directory = tmp_path / "model-replies"
    line = f"annotate study.toml -o {output_directory.name} --teacher llm --llm {SMALL_MODEL}"
    first = start_command(line)
    while not count_cached_replies(output_directory):
        assert first.poll() is None, first.communicate()[0]
        time.sleep(0.05)
    first.kill()
    first.wait()
    assert not (output_directory / "concepts.csv").exists()
    cached_count = count_cached_replies(output_directory)
    assert f" {cached_count} of them answered from the cache" in run_command(line)
    assert pl.read_csv(output_directory / "concepts.csv")["score"].std() > 0.1

    run_command(f"fit study.toml -o model --model cit --targets mood --llm {SMALL_MODEL}")
    wait_for_output(
        start_command(
            "forecast model study.toml -o week", hidden_modules=("transformers", "openai")
        )
    )
    assert pl.read_csv(tmp_path / "week/forecasts.csv")["likely"].count()
