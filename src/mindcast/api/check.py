"""Report what was read, what was merged or dropped, and which values look wrong."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from mindcast.api.load import StudySource, resolve_study_source
from mindcast.io.checks.quality import run_quality_checks
from mindcast.io.checks.skipped_files import find_skipped_files
from mindcast.io.load import read_study_file
from mindcast.report.check import format_check_summary, render_check_page
from mindcast.report.page import wrap_in_iframe
from mindcast.study import Study
from mindcast.study.coverage import compute_concept_coverage, compute_participant_coverage
from mindcast.study.study import DataQualityWarning
from mindcast.utils.output import write_files


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The data quality report that :func:`check` returns. Printing it gives a summary.

    Attributes
    ----------
    study : Study
        The study as it was read.
    warnings : tuple
        Signs that values were misread. Each has a ``kind`` and a ``message``.
    skipped : tuple of str
        Data files beside the study's own that no table reads.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.check(mindcast.simulate(people=5).study).save("out").name
    'check.html'
    """

    study: Study
    warnings: tuple[DataQualityWarning, ...]
    skipped: tuple[str, ...] = ()

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """Each participant's first and last day, and number of days with each kind of data."""
        return compute_participant_coverage(self.study)

    @cached_property
    def missing(self) -> pl.DataFrame:
        """For each concept, the fractions of days with none, some and all of its columns."""
        return compute_concept_coverage(self.study)

    @cached_property
    def html(self) -> str:
        """The contents of ``check.html``."""
        return render_check_page(self.study, self.coverage, self.warnings, self.skipped)

    def save(self, output_directory: str | Path) -> Path:
        """Write ``check.html``.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The path of the page.
        """
        return write_files(output_directory, {"check.html": self.html}) / "check.html"

    def __repr__(self) -> str:
        return format_check_summary(self.study, self.coverage, self.warnings, self.skipped)

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)


def check(study: StudySource) -> Check:
    """Read a study, and test it for signs that values were misread.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts. It does not need a target.

    Returns
    -------
    Check
        Warnings, coverage, and the rows that were merged or dropped.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.check(mindcast.simulate(people=5).study).coverage.height
    5
    """
    source = resolve_study_source(study)
    if isinstance(source, Study):
        return Check(source, run_quality_checks(source))
    study = read_study_file(source)
    warnings = run_quality_checks(study)
    return Check(study, warnings, find_skipped_files(source.spec, source.base_directory))
