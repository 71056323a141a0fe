"""The `simulate` command."""

from typing import Annotated

from typer import Option

import mindcast
from mindcast.cli.options import OutputOption, SeedOption, VerboseOption


def run_simulate(
    output_directory: OutputOption,
    people: Annotated[int, Option(help="The number of participants.")] = 30,
    days: Annotated[int, Option(help="The number of days.")] = 120,
    features: Annotated[int, Option(help="The number of sensor columns.")] = 12,
    effect: Annotated[float, Option(help="The effect size; 0 makes the sensors unrelated.")] = 0.7,
    concept: Annotated[str, Option(help="The concept that has the effect.")] = "sleep",
    shape: Annotated[str, Option(help="The effect's shape: linear or lagged-u.")] = "linear",
    seed: SeedOption = 0,
    verbose: VerboseOption = False,
) -> None:
    """Write a simulated cohort with a known effect, and its study file."""
    cohort = mindcast.simulate(people, days, features, effect, seed, concept, shape)
    print(f"Study file: {cohort.save(output_directory)}")
