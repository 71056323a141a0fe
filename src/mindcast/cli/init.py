"""The `init` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mindcast
from mindcast.cli.options import VerboseOption


def run_init(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Data files, or directories of them.")
    ],
    output_path: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The study file to write.")
    ] = Path("study.toml"),
    timezone: Annotated[
        str | None,
        Option(help="The participants' time zone, such as Europe/Oslo. Times in UTC require it."),
    ] = None,
    verbose: VerboseOption = False,
) -> None:
    """Inspect data files or a known study's directory, and write a study file."""
    draft = mindcast.init(paths, output_path, timezone=timezone)
    print(draft.summary)
    for question in draft.questions:
        print(f"To do in the study file: {question}")
    print(f"Wrote {draft.path}. If the lines above are right, run: mindcast check {draft.path}")
