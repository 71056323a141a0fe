import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import polars as pl
import pytest

from mindcast.cli import app, demo
from mindcast.evaluation import runner
from mindcast.evaluation.replication.recipes import RECIPES
from tests.factories import map_in_current_process, shorten_training
from tests.llm.fixtures import SMALL_MODEL

WITHOUT_EXTRAS = "import sys; sys.modules.update(torch=None, transformers=None, openai=None); "


def run_command(directory, arguments, preamble=""):
    script = preamble + "from mindcast.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments.split()],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_demo_runs_without_extras_and_explains_its_forecasts(tmp_path):
    process = run_command(tmp_path, "demo", WITHOUT_EXTRAS)
    assert process.returncode == 0, process.stderr
    assert "mood-dependence" in (tmp_path / "demo/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("demo --papers --llm any", 'pip install ".[llm]"'), ("demo --papers", "go together")],
)
def test_papers_demo_is_rejected_before_writing_anything(tmp_path, arguments, message):
    process = run_command(tmp_path, arguments, WITHOUT_EXTRAS)
    assert (process.returncode, message in process.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_papers_demo_writes_a_page_for_each_paper(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "PAPERS_PARTICIPANT_COUNT", 1)
    monkeypatch.setattr(demo, "PAPERS_SENSOR_COUNT", 1)
    monkeypatch.setattr(demo, "PAPERS_CALIBRATION_WEEKS", 0)
    monkeypatch.setattr(demo, "run_assess", partial(demo.run_assess, refine=0))
    monkeypatch.setattr(runner, "map_in_processes", map_in_current_process)
    for recipe, plan in RECIPES.items():
        models = {name: shorten_training(model) for name, model in plan.models.items()}
        monkeypatch.setitem(RECIPES, recipe, replace(plan, models=models))

    arguments = ["demo", "-o", str(tmp_path), "--papers", "--llm", SMALL_MODEL]
    assert not app(arguments, standalone_mode=False)
    assert SMALL_MODEL in (tmp_path / "concept-transformer/report.html").read_text()
    models = pl.read_csv(tmp_path / "ordinal-forecasting/scores.csv")["model"]
    assert {"xgboost", "lstm"} <= set(models)
    lines = (tmp_path / "promind/assessments.jsonl").read_text().splitlines()
    assert any(json.loads(line)["llm_probability"] for line in lines)
