"""The `export` command."""

from typing import Annotated

from typer import Option

import mindcast
from mindcast.cli.options import (
    HorizonsOption,
    OutputOption,
    SeedOption,
    SplitOption,
    StudyArgument,
    TargetsOption,
    VerboseOption,
    parse_integers,
    parse_names,
)


def run_export(
    study: StudyArgument,
    output_directory: OutputOption,
    targets: TargetsOption = None,
    horizons: HorizonsOption = None,
    split: SplitOption = None,
    seed: SeedOption = 0,
    answers: Annotated[bool, Option(help="Whether the inputs include earlier answers.")] = True,
    csv: Annotated[bool, Option("--csv", help="Also write samples.csv.")] = False,
    verbose: VerboseOption = False,
) -> None:
    """Write the leakage-free samples and their inputs, for R, Stata or another framework."""
    result = mindcast.export(
        study,
        targets=parse_names(targets),
        horizons=parse_integers(horizons, "--horizons"),
        split=split,
        seed=seed,
        answers=answers,
    )
    samples_path = result.save(output_directory, csv)
    part_counts = result.counts.drop("target", "horizon", "fold").sum().row(0, named=True)
    print(", ".join(f"{count:,} {part.replace('_', ' ')}" for part, count in part_counts.items()))
    print(f"Samples: {samples_path}\nTheir columns: {samples_path.with_name('columns.csv')}")
