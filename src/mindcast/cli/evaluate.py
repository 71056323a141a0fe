"""The `evaluate` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import mindcast
from mindcast.cli.exit_codes import EXIT_PARTIAL_FAILURE
from mindcast.cli.llm_options import (
    AllowRemoteOption,
    DryRunOption,
    LLMNameOption,
    LLMParallelOption,
    LLMProtocolOption,
    LLMUrlOption,
    build_llm_settings,
)
from mindcast.cli.options import (
    HorizonsOption,
    OutputOption,
    SeedOption,
    SplitOption,
    StudyArgument,
    TargetsOption,
    VerboseOption,
    parse_integers,
    parse_names,
)
from mindcast.cli.teachers import TeacherOption, build_teacher
lazy from mindcast.api.evaluate import estimate_teacher_cost
lazy from mindcast.report.formatting import format_markdown_table

FIT_CACHE_DIRECTORY_NAME = ".cells"


def run_evaluate(
    study: StudyArgument,
    output_directory: OutputOption,
    models: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Built-in names, or package.module:object for a scikit-learn estimator. "
            "Default: the references, sensors and personal.",
        ),
    ] = None,
    targets: TargetsOption = None,
    horizons: HorizonsOption = None,
    split: SplitOption = None,
    recipe: Annotated[
        str | None, Option(help="A paper's protocol: cit-affect, cit-phq9 or crosscheck.")
    ] = None,
    seed: SeedOption = 0,
    predictions: Annotated[
        Path | None,
        Option(metavar="FILE", help="Score external forecasts, in the columns of predictions.csv."),
    ] = None,
    saved: Annotated[
        Path | None,
        Option(metavar="MODEL_DIR", help="Score a saved model on answers that it has not seen."),
    ] = None,
    ask_every: Annotated[
        str | None,
        Option(metavar="3,7,14", help="Replay the study with this many days between answers."),
    ] = None,
    smallest_gain: Annotated[
        float, Option(help="The smallest gain in skill of practical interest; 0.01 is 1%.")
    ] = 0.01,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run slow fits on.")
    ] = None,
    answers: Annotated[
        bool | None,
        Option(help="Whether xgboost, lstm, cit and your estimators use earlier answers."),
    ] = None,
    teacher_name: TeacherOption = None,
    llm_name: LLMNameOption = None,
    llm_url: LLMUrlOption = None,
    allow_remote: AllowRemoteOption = False,
    llm_parallel: LLMParallelOption = None,
    llm_protocol: LLMProtocolOption = None,
    dry_run: DryRunOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Report how well each target can be forecast, and whether the sensors help."""
    settings = build_llm_settings(llm_name, llm_url, allow_remote, llm_parallel)
    options: dict[str, Any] = {
        "models": parse_names(models),
        "targets": parse_names(targets),
        "horizons": parse_integers(horizons, "--horizons"),
        "split": split,
        "recipe": recipe,
        "seed": seed,
        "answers": answers,
        "teacher": build_teacher(teacher_name, settings, output_directory, llm_protocol, dry_run),
        "predictions": predictions,
        "saved": saved,
        "ask_every": parse_integers(ask_every, "--ask-every"),
        "smallest_gain": smallest_gain,
    }
    if dry_run:
        print(estimate_teacher_cost(study, **options))
        return
    cache_directory = output_directory / FIT_CACHE_DIRECTORY_NAME
    result = mindcast.evaluate(study, **options, cache=cache_directory, cluster=cluster)
    report_path = result.save(output_directory)
    if result.table_one is not None:
        print(format_markdown_table(result.table_one.drop("model")))
    print(f"{result.verdict}\nReport: {report_path}")
    for failure in result.failures:
        print(f"Failed: {failure}", file=sys.stderr)
    if result.failures:
        raise Exit(EXIT_PARTIAL_FAILURE)
