"""Export the leakage-free samples for R, Stata or another framework."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from polars.io.plugins import register_io_source

from mindcast.api.arguments import convert_to_list
from mindcast.api.load import StudySource, load_study
from mindcast.evaluation.export import (
    build_column_dictionary,
    count_samples_by_part,
    generate_sample_batches,
)
from mindcast.evaluation.plan_builder import build_plan
from mindcast.evaluation.tasks import ForecastTask
from mindcast.study import Study
from mindcast.utils.output import FileContent, make_private_directory, write_files

PARQUET_ROW_GROUP_SIZE = 20_000  # each row group is held in memory until it is written


@dataclass(frozen=True, eq=False, repr=False)
class Export:
    """The samples that :func:`export` returns.

    Examples
    --------
    >>> import mindcast
    >>> result = mindcast.export(mindcast.simulate(people=5).study, targets=["mood"])
    >>> result.save("out").name
    'samples.parquet'
    """

    _study: Study
    _tasks: list[ForecastTask]
    _include_answers: bool

    @cached_property
    def samples(self) -> pl.DataFrame:
        """One row for each answer and horizon, and for each fold if the split has several."""
        return pl.concat(self._generate_batches())

    @cached_property
    def columns(self) -> pl.DataFrame:
        """A description of each column of ``samples``."""
        return build_column_dictionary(self._study, self._tasks, self._include_answers)

    @cached_property
    def counts(self) -> pl.DataFrame:
        """The number of answers in each part of the split, and in no part."""
        return count_samples_by_part(self._tasks)

    def save(self, output_directory: str | Path, csv: bool = False) -> Path:
        """Write ``samples.parquet``, ``columns.csv`` and ``counts.csv``.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.
        csv : bool, default=False
            Whether to write ``samples.csv`` too.

        Returns
        -------
        pathlib.Path
            The path of ``samples.parquet``.
        """
        files: dict[str, FileContent] = {"columns.csv": self.columns, "counts.csv": self.counts}
        if csv:
            files["samples.csv"] = self._generate_batches()
        output_directory = Path(output_directory).expanduser()
        make_private_directory(output_directory)
        with TemporaryDirectory(dir=output_directory, prefix=".mindcast-") as temporary_directory:
            parquet_path = Path(temporary_directory, "samples")
            self._write_parquet(parquet_path)
            files["samples.parquet"] = parquet_path
            write_files(output_directory, files, stale_pattern="samples.csv")
        return output_directory / "samples.parquet"

    def _generate_batches(self) -> Iterator[pl.DataFrame]:
        return generate_sample_batches(self._study, self._tasks, self._include_answers)

    def _write_parquet(self, path: Path) -> None:
        """Stream the batches to `path`, so that a large study never has to fit in memory."""
        batches = self._generate_batches()
        first_batch = next(batches)
        stream = register_io_source(
            lambda *_: chain([first_batch], batches), schema=first_batch.schema
        )
        stream.sink_parquet(path, row_group_size=PARQUET_ROW_GROUP_SIZE)

    def __repr__(self) -> str:
        row_count = self.counts.select("training", "validation", "test").sum_horizontal().sum()
        size = f"{row_count:,} rows, {len(self.columns):,} columns"
        return f"<Samples of {self._study.spec.name}: {size}>"


def export(
    study: StudySource,
    *,
    targets: str | Sequence[str] | None = None,
    horizons: int | Sequence[int] | None = None,
    split: str | None = None,
    seed: int = 0,
    answers: bool = True,
) -> Export:
    """Return the samples that :func:`evaluate` would use, with an estimator's inputs.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    targets : str or sequence of str, optional
        The default is all of the study's targets.
    horizons : int or sequence of int, optional
        As in :func:`evaluate`.
    split : str, optional
        As in :func:`evaluate`.
    seed : int, default=0
        The seed of a split that is random.
    answers : bool, default=True
        Whether to include the inputs that are computed from earlier answers.

    Returns
    -------
    Export
        The samples, and a dictionary of their columns.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.export(mindcast.simulate().study, targets=["mood"]).samples.columns[:6]
    ['participant', 'date', 'target', 'horizon', 'part', 'observed']
    """
    study = load_study(study)
    plan = build_plan(
        study,
        targets=convert_to_list(targets),
        horizons=convert_to_list(horizons),
        split=split,
        seed=seed,
    )
    return Export(study, plan.build_tasks(study), answers)
