import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from mindcast import cli, simulate
from mindcast.models.baselines import LastAnswerBaseline

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Run a command in this process, and return its exit code and output."""

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["mindcast", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_main


@pytest.mark.slow
def test_simulate_evaluate_and_annotate(run_command, tmp_path):
    study = tmp_path / "study.toml"
    output_directory = tmp_path / "out"
    assert run_command("simulate", "-o", tmp_path, "--people", 8, "--days", 50)[0] == 0
    code, printed = run_command(
        "evaluate",
        study,
        "-o",
        output_directory,
        "--models",
        "personal",
        "--horizons",
        "0, 7",
        "--seed",
        3,
    )
    assert (code, printed.splitlines()[-1]) == (0, f"Report: {output_directory / 'report.html'}")
    record = json.loads((output_directory / "run.json").read_text())
    assert (record["seed"], record["settings"]["horizons"]) == (3, [0, 7])
    assert {"sensors.csv", "answers.csv"} <= {Path(name).name for name in record["inputs"]}
    assert run_command("annotate", study, "-o", output_directory, "--teacher", "ocsvm")[0] == 0
    columns = pl.read_csv(output_directory / "concepts.csv").columns
    assert columns == ["participant", "date", "concept", "score", "confidence", "evidence"]


def test_invalid_input_exits_2_with_one_message_and_keeps_previous_output(run_command, tmp_path):
    study = simulate(people=4, days=30).save(tmp_path)
    (tmp_path / "report.html").write_text("earlier")
    study.write_text(study.read_text().replace("[0, 1, 2, 3]", "[1, 2, 3]"))
    code, printed = run_command("evaluate", study, "-o", tmp_path)
    assert (code, printed.count("\n")) == (2, 1)
    assert all(word in printed for word in ("answers.csv", "anxiety", "row"))
    assert (tmp_path / "report.html").read_text() == "earlier"
    assert run_command("evaluate", study, "-o", tmp_path, "--horizons", "soon")[0] == 2


def test_failed_fit_exits_1_after_writing_other_results(run_command, tmp_path, monkeypatch):
    monkeypatch.setattr(LastAnswerBaseline, "predict", lambda *_: 1 / 0)
    study = simulate(people=4, days=30).save(tmp_path)
    code, printed = run_command("evaluate", study, "-o", tmp_path, "--models", "last,history")
    assert (code, "Failed: last on mood" in printed) == (1, True)
    assert set(pl.read_csv(tmp_path / "scores.csv")["model"]) == {"cohort", "person", "history"}


def test_help_imports_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "mindcast", "--help"]
    process = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "polars", "torch", "altair", "pydantic"}


@pytest.mark.slow
def test_installed_package_runs_demo_outside_checkout(tmp_path):
    site = tmp_path / "site"
    python = sys.executable
    install = [python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target"]
    subprocess.run([*install, site, ROOT], check=True, capture_output=True)
    run_options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True}
    print_path_script = "import mindcast; print(mindcast.__file__)"
    assert (
        str(site)
        in subprocess.run(
            [python, "-c", print_path_script], capture_output=True, text=True, **run_options
        ).stdout
    )
    subprocess.run([site / "bin/mindcast", "demo"], **run_options)
    assert "mostly through sleep" in (tmp_path / "demo/report.html").read_text()
