"""Arguments and options that several commands share."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mindcast.utils.errors import InputError

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
LOG_TIME_FORMAT = "%H:%M:%S"


def configure_logging(verbose: bool) -> bool:
    """Send mindcast's log records to standard error if `verbose` is True.

    Other libraries keep their level, because their debug records can contain prompts and keys.
    """
    if verbose:
        logging.basicConfig(format=LOG_FORMAT, datefmt=LOG_TIME_FORMAT)
        logging.getLogger("mindcast").setLevel(logging.DEBUG)
    return verbose


StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
OutputOption = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="The output directory.")
]
SeedOption = Annotated[int, Option(min=0, help="The same seed gives the same numbers.")]
TargetsOption = Annotated[
    str | None, Option(metavar="A,B", help="The targets to use. Default: all.")
]
HorizonsOption = Annotated[
    str | None,
    Option(
        metavar="0,1,7",
        help="Days ahead. Default: 1, and 0 if any data of an answer's day is known before it.",
    ),
]
SplitOption = Annotated[
    str | None,
    Option(help="future (default), calendar, new-people, or a participants' column such as site."),
]
# The callback applies the option, so a command only has to declare it.
VerboseOption = Annotated[
    bool,
    Option("--verbose", "-v", help="Log each stage to standard error.", callback=configure_logging),
]


def parse_names(text: str | None) -> list[str] | None:
    """Split the value of a comma-separated option."""
    return [name.strip() for name in text.split(",") if name.strip()] if text else None


def parse_integers(text: str | None, option_name: str) -> list[int] | None:
    """Split the value of a comma-separated option of integers."""
    try:
        return [int(item) for item in parse_names(text) or ()] or None
    except ValueError:
        message = f"{option_name} takes whole numbers, such as 0,1,7; got {text!r}."
        raise InputError(message) from None
