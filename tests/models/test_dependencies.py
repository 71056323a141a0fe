"""Only the neural models may need PyTorch, and they must say so before any work starts."""

import subprocess
import sys
from pathlib import Path

import pytest

import mindcast
from mindcast.models import MODELS, validate_model_dependencies
from mindcast.utils import extras

STORED_MODELS = Path(__file__).parents[1] / "stored/format-2/models"
NEURAL_MODELS = [name for name in MODELS if name.startswith(("cit", "lstm"))]
INSTALL_COMMAND = r'pip install "\.\[torch\]"'
PROGRAM_WITHOUT_NEURAL_MODELS = """
import sys
import mindcast
from mindcast.models import MODELS

study = mindcast.simulate(5, 40).study
models = [name for name, model in MODELS.items() if model.about.cost == "light"]
assert not mindcast.evaluate(study, models=models, targets=["mood"], horizons=[1]).failures
for teacher in ("deviation", "ocsvm"):
    mindcast.annotate(study, teacher=teacher)
for name in ("personal", "xgboost"):
    mindcast.forecast(f"{sys.argv[1]}/{name}", f"{sys.argv[1]}/../study/study.toml")
sys.exit("torch" in sys.modules)
"""


@pytest.fixture
def without_torch(monkeypatch):
    find_spec = extras.find_spec
    monkeypatch.setattr(
        extras, "find_spec", lambda name: None if name == "torch" else find_spec(name)
    )


@pytest.mark.parametrize("name", NEURAL_MODELS)
def test_neural_model_without_torch_gives_install_command(without_torch, name):
    with pytest.raises(mindcast.InputError, match=rf"model '{name}'.*{INSTALL_COMMAND}"):
        validate_model_dependencies({name: MODELS[name]})


def test_other_models_require_no_extra():
    assert [name for name, model in MODELS.items() if model.about.required_extra] == NEURAL_MODELS


@pytest.mark.parametrize("name", ["cit", "lstm"])
def test_loading_neural_model_without_torch_gives_install_command(without_torch, name):
    with pytest.raises(mindcast.InputError, match=INSTALL_COMMAND):
        mindcast.load_model(STORED_MODELS / name)


@pytest.mark.slow
def test_other_models_and_teachers_never_import_torch():
    command = [sys.executable, "-c", PROGRAM_WITHOUT_NEURAL_MODELS, STORED_MODELS]
    assert subprocess.run(command).returncode == 0
