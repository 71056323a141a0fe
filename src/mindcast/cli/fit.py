"""The `fit` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mindcast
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
    OutputOption,
    SeedOption,
    StudyArgument,
    TargetsOption,
    VerboseOption,
    parse_integers,
    parse_names,
)
from mindcast.cli.teachers import TeacherOption, build_teacher
lazy from mindcast.api.fit import MODEL_CARD_NAME, get_teacher_windows


def run_fit(
    study: StudyArgument,
    output_directory: OutputOption,
    model: Annotated[
        str, Option(metavar="NAME", help="A built-in model that evaluate accepts.")
    ] = "personal",
    targets: TargetsOption = None,
    horizons: Annotated[
        str | None, Option(metavar="1,7", help="Days ahead. Default: the horizon in [review].")
    ] = None,
    as_of: Annotated[
        str | None, Option(metavar="DATE", help="The last day whose data is used.")
    ] = None,
    seed: SeedOption = 0,
    answers: Annotated[
        bool | None, Option(help="Whether xgboost, lstm or cit uses earlier answers.")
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
    """Fit a model on all the answers so far, and save it for forecast."""
    settings = build_llm_settings(llm_name, llm_url, allow_remote, llm_parallel)
    # The LLM's replies are participant data, so they are stored beside the model's directory.
    reply_directory = Path(f"{output_directory.resolve()}-replies")
    options: dict[str, Any] = {
        "model": model,
        "targets": parse_names(targets),
        "horizons": parse_integers(horizons, "--horizons"),
        "as_of": as_of,
        "seed": seed,
        "answers": answers,
        "teacher": build_teacher(teacher_name, settings, reply_directory, llm_protocol, dry_run),
    }
    if dry_run:
        print(options["teacher"].plan(*get_teacher_windows(study, **options)))
        return
    card_path = mindcast.fit(study, **options).save(output_directory) / MODEL_CARD_NAME
    print(f"Model: {output_directory}\nModel card: {card_path}")
