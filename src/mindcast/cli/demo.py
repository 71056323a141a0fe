"""The `demo` command."""

from datetime import date
from pathlib import Path
from typing import Annotated

from typer import Option

import mindcast
from mindcast.cli.assess import run_assess
from mindcast.cli.evaluate import run_evaluate
from mindcast.cli.fit import run_fit
from mindcast.cli.forecast import run_forecast
from mindcast.cli.llm_options import LLMNameOption
from mindcast.cli.options import OutputOption, VerboseOption
from mindcast.utils.errors import InputError
from mindcast.utils.extras import require_extra
lazy from mindcast.monitoring.demo_study import save_running_study

# The papers' methods are slow on a CPU, so their demo has a small cohort and a single target.
PAPERS_PARTICIPANT_COUNT = 8
PAPERS_SENSOR_COUNT = 5
PAPERS_TARGET = "mood"
PAPERS_CALIBRATION_WEEKS = 16


def run_demo(
    output_directory: OutputOption = Path("demo"),
    papers: Annotated[
        bool, Option("--papers", help="Run the three papers' methods instead. Needs --llm.")
    ] = False,
    llm_name: LLMNameOption = None,
    verbose: VerboseOption = False,
) -> None:
    """Simulate a cohort, evaluate it, and make its weekly check-on list."""
    if papers != bool(llm_name):
        raise InputError(
            "--papers and --llm go together, as in: "
            "demo --papers --llm HuggingFaceTB/SmolLM2-135M-Instruct"
        )
    if llm_name:
        _run_papers_demo(output_directory, llm_name)
        return
    study = _save_study(output_directory, mindcast.simulate())
    model_directory = output_directory / "model"
    run_evaluate(study, output_directory)
    run_fit(study, model_directory)
    run_forecast([model_directory, study], output_directory)


def _run_papers_demo(output_directory: Path, llm_name: str) -> None:
    require_extra("llm", "demo --papers")
    simulation = mindcast.simulate(PAPERS_PARTICIPANT_COUNT, features=PAPERS_SENSOR_COUNT)
    study = _save_study(output_directory, simulation)

    print("\n1 of 3: the Concept-Integrated Transformer (Wang et al.)", flush=True)
    run_evaluate(
        study,
        output_directory / "concept-transformer",
        targets=PAPERS_TARGET,
        recipe="cit-affect",
        llm_name=llm_name,
        llm_protocol="brief",  # the paper's protocol needs a much larger model
    )
    print("\n2 of 3: ordinal forecasting (Jean et al.)", flush=True)
    run_evaluate(
        study,
        output_directory / "ordinal-forecasting",
        targets=PAPERS_TARGET,
        horizons="1",
        recipe="crosscheck",
    )
    print("\n3 of 3: ProMind-LLM (Zheng et al.)", flush=True)
    run_assess(
        study,
        output_directory / "promind",
        llm_name,
        calibration_weeks=PAPERS_CALIBRATION_WEEKS,
        recipe="promind",
    )


def _save_study(output_directory: Path, simulation: mindcast.Simulation) -> Path:
    study = save_running_study(output_directory / "study", date.today(), simulation)
    print(f"Simulated study: {study}", flush=True)
    return study
