"""Build a concept teacher from the teacher and LLM options."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from mindcast.utils.errors import InputError
lazy from mindcast.concepts.llm import LLMTeacher
lazy from mindcast.llm import LLMSettings

TeacherOption = Annotated[
    str | None,
    Option(
        "--teacher",
        help="The source of concept scores: deviation (default), ocsvm, or llm with --llm.",
    ),
]


def build_teacher(
    name: str | None,
    llm_settings: LLMSettings | None,
    cache_directory: Path,
    protocol: str | None,
    dry_run: bool,
) -> LLMTeacher | str | None:
    """Return an LLM teacher, another teacher's name, or None for the default.

    `--llm` without `--teacher` selects the LLM teacher. With `dry_run`, the result is always one.
    """
    if llm_settings is None:
        if name == "llm" or protocol or dry_run:
            raise InputError("--teacher llm, --llm-protocol and --dry-run need --llm NAME.")
        return name
    if name not in (None, "llm"):
        raise InputError(f"--teacher {name} uses no LLM. Leave out either it or --llm.")
    # LLMTeacher validates the protocol's name.
    return LLMTeacher(llm_settings, cast(Any, protocol), cache=cache_directory)
