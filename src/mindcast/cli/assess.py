"""The `assess` and `ablate` commands."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import mindcast
from mindcast.assessment.settings import DEFAULT_ENCODER, AssessmentSettings
from mindcast.cli.exit_codes import EXIT_INVALID_INPUT, EXIT_PARTIAL_FAILURE
from mindcast.cli.llm_options import (
    AllowRemoteOption,
    LLMNameOption,
    LLMParallelOption,
    LLMUrlOption,
    build_llm_settings,
)
from mindcast.cli.options import OutputOption, SeedOption, StudyArgument, VerboseOption, parse_names
lazy from mindcast.alerts.messages import format_alert_suffix
lazy from mindcast.api.assess import assess_snapshot
lazy from mindcast.api.snapshots import load_snapshot_and_record_alerts

RefineOption = Annotated[int, Option(metavar="K", help="The number of rounds of self-refine.")]
CausalOption = Annotated[
    bool, Option(help="Run analyses, links and counterfactual questions before the verdict.")
]
TauOption = Annotated[float, Option(help="Links are kept above this probability.")]
ForecastOption = Annotated[
    bool, Option(help="Include mindcast's forecast and concept scores in the prompt.")
]
CalibrationWeeksOption = Annotated[
    int, Option(metavar="N", help="The number of earlier participant-weeks to calibrate on.")
]


def run_assess(
    study: StudyArgument,
    output_directory: OutputOption,
    llm_name: LLMNameOption,
    as_of: Annotated[
        str | None, Option(metavar="DATE", help="The week's last day. Default: the study's.")
    ] = None,
    participants: Annotated[
        str | None, Option(metavar="A,B", help="The participants to assess. Default: all.")
    ] = None,
    refine: RefineOption = AssessmentSettings.refine,
    causal: CausalOption = AssessmentSettings.causal,
    tau: TauOption = AssessmentSettings.tau,
    forecast: ForecastOption = AssessmentSettings.forecast,
    calibration_weeks: CalibrationWeeksOption = AssessmentSettings.calibration_weeks,
    recipe: Annotated[
        str | None,
        Option(metavar="NAME", help="promind: the paper's verdict, which is the LLM's alone."),
    ] = None,
    replay: Annotated[
        bool, Option("--replay", help="List the alerts of the --as-of day, and record nothing.")
    ] = False,
    model: Annotated[
        Path | None,
        Option(metavar="MODEL_DIR", help="The model that forecast is given. Default: pretrained."),
    ] = None,
    llm_url: LLMUrlOption = None,
    allow_remote: AllowRemoteOption = False,
    llm_parallel: LLMParallelOption = None,
    verbose: VerboseOption = False,
) -> None:
    """Have a language model assess each participant's week, from behaviour and self-reports."""
    llm_settings = build_llm_settings(llm_name, llm_url, allow_remote, llm_parallel)
    assert llm_settings  # --llm is required
    settings = AssessmentSettings(refine, causal, tau, forecast, calibration_weeks, recipe)
    snapshot = load_snapshot_and_record_alerts(study, as_of, replay)
    if snapshot.alerts.height:  # printed first, because the model can take hours
        print(format_alert_suffix(snapshot.alerts).strip(), flush=True)
    result = assess_snapshot(
        snapshot, llm_settings, output_directory, settings, parse_names(participants), model
    )
    print(f"{result}\nAssessments: {result.save(output_directory)}")
    snapshot.alert_state.mark_alerts_shown()
    for notice in (*snapshot.alert_state.notices, *result.problems):
        print(f"Note: {notice}", file=sys.stderr)
    if result.problems:
        raise Exit(EXIT_INVALID_INPUT)
    if result.counts["failed"]:
        raise Exit(EXIT_PARTIAL_FAILURE)


def run_ablate(
    study: StudyArgument,
    output_directory: OutputOption,
    llm_name: LLMNameOption,
    variants: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Any of records, raw, summary, refined, the last three with +causal, "
            "refined+forecast and default. Default: all.",
        ),
    ] = None,
    weeks: Annotated[
        int | None,
        Option(metavar="N", help="The number of test participant-weeks to sample. Default: all."),
    ] = None,
    refine: RefineOption = AssessmentSettings.refine,
    tau: TauOption = AssessmentSettings.tau,
    calibration_weeks: CalibrationWeeksOption = AssessmentSettings.calibration_weeks,
    encoder: Annotated[
        str, Option(metavar="NAME", help="The model that embeds the evidence.")
    ] = DEFAULT_ENCODER,
    seed: SeedOption = 0,
    llm_url: LLMUrlOption = None,
    allow_remote: AllowRemoteOption = False,
    llm_parallel: LLMParallelOption = None,
    verbose: VerboseOption = False,
) -> None:
    """Score `assess` against the study's outcome, with each component on and off."""
    llm_settings = build_llm_settings(llm_name, llm_url, allow_remote, llm_parallel)
    assert llm_settings  # --llm is required
    result = mindcast.ablate(
        study,
        llm_settings,
        output_directory,
        variants=parse_names(variants),
        weeks=weeks,
        refine=refine,
        tau=tau,
        calibration_weeks=calibration_weeks,
        encoder=encoder,
        seed=seed,
    )
    print(f"{result}\nReport: {result.save(output_directory)}")
