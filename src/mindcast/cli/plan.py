"""The `plan` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mindcast
from mindcast.cli.options import SeedOption, VerboseOption, parse_integers


def run_plan(
    pilot: Annotated[
        Path | None, Argument(metavar="[STUDY]", help="A pilot study to take the design from.")
    ] = None,
    effect: Annotated[
        float, Option(help="The within-participant correlation of one sensor with the answer.")
    ] = 0.1,
    power: Annotated[float, Option(help="The required probability of detecting it.")] = 0.8,
    people: Annotated[
        str | None,
        Option(metavar="30,60", help="Estimate the power of these sample sizes instead."),
    ] = None,
    days: Annotated[
        str | None, Option(metavar="28,56,112", help="Study lengths for each participant.")
    ] = None,
    target: Annotated[
        str | None, Option(help="The pilot study's target. Default: its first.")
    ] = None,
    sensors: Annotated[
        int | None, Option(help="The number of sensor columns. Default: 10.")
    ] = None,
    gap: Annotated[int | None, Option(help="Days between questions. Default: 1.")] = None,
    answered: Annotated[
        float | None, Option(help="The fraction of questions answered. Default: 0.8.")
    ] = None,
    worn: Annotated[
        float | None, Option(help="The fraction of days with sensor data. Default: 0.9.")
    ] = None,
    seed: SeedOption = 0,
    verbose: VerboseOption = False,
) -> None:
    """Estimate how many participants and days a study needs to detect an effect."""
    result = mindcast.plan(
        pilot,
        effect=effect,
        power=power,
        people=parse_integers(people, "--people"),
        days=parse_integers(days, "--days"),
        target=target,
        sensors=sensors,
        gap=gap,
        answered=answered,
        worn=worn,
        seed=seed,
    )
    print(result)
