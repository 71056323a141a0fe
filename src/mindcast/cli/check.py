"""The `check` command."""

from pathlib import Path

import mindcast
from mindcast.cli.options import OutputOption, StudyArgument, VerboseOption


def run_check(
    study: StudyArgument, output_directory: OutputOption = Path(), verbose: VerboseOption = False
) -> None:
    """Show what was read, what was dropped and why, and what looks wrong."""
    result = mindcast.check(study)
    print(result, flush=True)
    print(f"\nPage: {result.save(output_directory)}")
