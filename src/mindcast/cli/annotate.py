"""The `annotate` command."""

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
from mindcast.cli.options import OutputOption, StudyArgument, VerboseOption
from mindcast.cli.teachers import TeacherOption, build_teacher
lazy from mindcast.api.annotate import build_daily_windows
lazy from mindcast.report.formatting import format_llm_cost


def run_annotate(
    study: StudyArgument,
    output_directory: OutputOption,
    teacher_name: TeacherOption = None,
    llm_name: LLMNameOption = None,
    llm_url: LLMUrlOption = None,
    allow_remote: AllowRemoteOption = False,
    llm_parallel: LLMParallelOption = None,
    llm_protocol: LLMProtocolOption = None,
    dry_run: DryRunOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Write a teacher's abnormality score for each participant, day and concept."""
    settings = build_llm_settings(llm_name, llm_url, allow_remote, llm_parallel)
    teacher = build_teacher(teacher_name, settings, output_directory, llm_protocol, dry_run)
    if dry_run:
        assert isinstance(teacher, mindcast.LLMTeacher)
        print(teacher.plan(build_daily_windows(mindcast.load_study(study))))
        return
    result = mindcast.annotate(study, teacher or "deviation")
    scores = result.concepts["score"]
    print(f"{result.teacher} gave {scores.count():,} scores; {scores.null_count():,} are null.")
    if result.cost:
        print(format_llm_cost(result.cost))
    print(f"Scores: {result.save(output_directory)}")
