import subprocess
import sys
from pathlib import Path
from shutil import copytree

import pytest

STORED_DIRECTORY = Path(__file__).parents[1] / "stored/format-2"
SCRIPT = """
import sys
from mindcast.cli import main
try:
    main()
finally:
    print(*sys.modules)
"""


@pytest.mark.slow
def test_forecast_imports_no_chart_or_training_library(tmp_path):
    study = copytree(STORED_DIRECTORY / "study", tmp_path / "study") / "study.toml"
    arguments = ["forecast", STORED_DIRECTORY / "models/personal", study, "-o", tmp_path / "week"]
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True, check=True
    )
    modules = set(result.stdout.splitlines()[-1].split())
    assert "mindcast.report.monitoring.timeline" in modules
    assert not modules & {"altair", "sklearn", "xgboost", "torch", "mindcast.evaluation"}
