"""The options of every command that can use an LLM."""

from typing import Annotated

from typer import Option

from mindcast.utils.errors import InputError
lazy from mindcast.llm import LLMSettings

LLMNameOption = Annotated[
    str | None,
    Option(
        "--llm",
        metavar="NAME",
        help="A hub name or a directory, run in this process; with --llm-url, the model's name on "
        "that server.",
    ),
]
LLMUrlOption = Annotated[
    str | None,
    Option(
        "--llm-url",
        metavar="URL",
        help="An OpenAI-compatible server, such as http://localhost:11434/v1. "
        "A key is read from MINDCAST_LLM_KEY.",
    ),
]
AllowRemoteOption = Annotated[
    bool, Option("--allow-remote", help="Let prompts about participants leave this machine.")
]
LLMParallelOption = Annotated[
    int | None,
    Option("--llm-parallel", metavar="N", help="The number of concurrent requests. Default: 8."),
]
LLMProtocolOption = Annotated[
    str | None,
    Option(
        "--llm-protocol",
        metavar="NAME",
        help="The teacher's prompts: brief (default), or paper (that of the cit recipes).",
    ),
]
DryRunOption = Annotated[
    bool,
    Option("--dry-run", help="Print a real prompt and count requests and tokens; send nothing."),
]


def build_llm_settings(
    name: str | None, url: str | None, allow_remote: bool, parallel: int | None = None
) -> LLMSettings | None:
    """Return the settings, or None without `--llm`, in which case other options are an error."""
    if name is None:
        if url is not None or allow_remote or parallel is not None:
            raise InputError("The LLM options need --llm NAME, which says what model to use.")
        return None
    if parallel is None:
        return LLMSettings(name, url, allow_remote)
    return LLMSettings(name, url, allow_remote, parallel)
