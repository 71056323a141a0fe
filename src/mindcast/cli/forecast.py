"""The `forecast` command."""

import gc
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mindcast
from mindcast.cli.options import (
    OutputOption,
    VerboseOption,
)
from mindcast.utils.errors import InputError
from mindcast.utils.terminal import escape_control_characters
lazy from mindcast.api.forecast import REVIEW_PAGE_NAME, Review

# Imports and the page create many objects and few cycles, which Python's default threshold of 2,000
# allocations scans repeatedly.
GC_ALLOCATION_THRESHOLD = 200_000


def run_forecast(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="[MODEL_DIR] STUDY",
            help="A directory that fit wrote, and the study file. Without the directory, the "
            "pretrained model is used.",
        ),
    ],
    output_directory: OutputOption,
    as_of: Annotated[
        str | None,
        Option(metavar="DATE", help="The day to forecast from. Default: the study's latest."),
    ] = None,
    replay: Annotated[
        bool, Option("--replay", help="List the alerts of the --as-of day, and record nothing.")
    ] = False,
    verbose: VerboseOption = False,
) -> None:
    """List whom to check on, and why: alerts, forecasts, and participants without recent data."""
    *model_directories, study = paths
    if len(model_directories) > 1 or (study / "manifest.json").exists():
        raise InputError(
            "Give the model's directory, then the study file: forecast MODEL_DIR STUDY."
        )
    model = model_directories[0] if model_directories else None
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    try:
        review = mindcast.forecast(
            model, study, as_of=as_of, replay=replay, output=output_directory
        )
    except mindcast.ForecastError as error:
        _print_review(error.review, output_directory, str(error))
        raise
    except InputError as error:
        page_path = output_directory / REVIEW_PAGE_NAME
        if not page_path.exists():
            raise
        raise InputError(f"{error}\n{page_path} was not updated, so do not work from it.") from None
    _print_review(review, output_directory)


def _print_review(review: Review, output_directory: Path, error_message: str = "") -> None:
    """Print the list, and each notice that `error_message` does not already contain."""
    print(f"{review}\nReview: {output_directory / REVIEW_PAGE_NAME}")
    error_lines = set(error_message.splitlines())
    for notice in review.notices:
        if not error_lines.issuperset(notice.splitlines()):
            print(f"Note: {escape_control_characters(notice)}", file=sys.stderr)
