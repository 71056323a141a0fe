"""Compute a teacher's concept scores for every day with sensor data."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from mindcast.api.load import StudySource, load_study
from mindcast.concepts import ConceptTeacher, resolve_teacher
from mindcast.samples import SampleBuilder, SensorWindows
from mindcast.samples.time_keys import encode_participants_and_days
from mindcast.study import Study
from mindcast.utils.errors import InputError
from mindcast.utils.output import write_files


@dataclass(frozen=True, eq=False)
class Annotations:
    """The concept scores that :func:`annotate` returns.

    Attributes
    ----------
    teacher : str
        The teacher's name.
    concepts : polars.DataFrame
        The rows of ``concepts.csv``. ``date`` is the last day of the window.
    cost : dict of str to float
        An LLM teacher's counts of requests, tokens and failures. Empty for other teachers.

    Examples
    --------
    >>> import mindcast
    >>> annotations = mindcast.annotate(mindcast.simulate(people=3).study)
    >>> annotations.save("out").name
    'concepts.csv'
    """

    teacher: str
    concepts: pl.DataFrame
    cost: dict[str, float]

    def save(self, output_directory: str | Path) -> Path:
        """Write ``concepts.csv``.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The path of the file.
        """
        return write_files(output_directory, {"concepts.csv": self.concepts}) / "concepts.csv"

    def _repr_html_(self) -> str:
        return self.concepts._repr_html_()


def annotate(study: StudySource, teacher: str | ConceptTeacher = "deviation") -> Annotations:
    """Score how abnormal each concept is, in the window that ends on each day.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    teacher : {"deviation", "ocsvm"} or LLMTeacher, default="deviation"
        Here ``"ocsvm"`` is fitted on the whole study, so its scores describe the study and must
        not be used as inputs of a forecast.

    Returns
    -------
    Annotations
        A score, a confidence and evidence for each participant, day and concept.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.annotate(mindcast.simulate(people=3).study).concepts.columns
    ['participant', 'date', 'concept', 'score', 'confidence', 'evidence']
    """
    study = load_study(study)
    teacher = resolve_teacher(teacher)
    windows = build_daily_windows(study)
    annotation = teacher.annotate(windows, windows)

    concept_names = pl.Series(list(study.concepts))
    window_indices = np.arange(len(windows)).repeat(len(concept_names))
    concept_indices = np.tile(np.arange(len(concept_names)), len(windows))
    join_keys = cache(";".join)  # few distinct tuples of keys occur
    evidence = pl.Series([join_keys(keys) for keys in annotation.evidence.flat])
    concepts = study.days.select("participant", "date")[window_indices].with_columns(
        concept=concept_names.gather(concept_indices),
        score=pl.Series(annotation.score.ravel()).fill_nan(None),
        confidence=annotation.confidence.ravel(),
        evidence=evidence.replace("", None),
    )
    return Annotations(teacher.name, concepts, annotation.cost)


def build_daily_windows(study: Study) -> SensorWindows:
    """Return the window that ends on each row of `study.days`."""
    if study.days.is_empty() or not study.sensors:
        raise InputError("The study has no sensor data to annotate. Name columns under [concepts].")
    participant_indices, end_days = encode_participants_and_days(study.days, study.participants)
    return SampleBuilder(study).build_windows(participant_indices, end_days)
