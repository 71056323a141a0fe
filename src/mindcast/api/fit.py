"""Fit a model on all the data so far, for use by `forecast`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.api.arguments import convert_to_list
from mindcast.api.load import StudySource, load_study
from mindcast.concepts import ConceptTeacher
from mindcast.models import DEFAULT_MODEL
from mindcast.models.persistence import (
    ModelArtifact,
    read_model_artifact,
    write_model_artifact,
)
from mindcast.report.page import wrap_in_iframe
from mindcast.samples import SampleBuilder, Samples, SensorWindows
from mindcast.study import Study
from mindcast.study.as_of import resolve_as_of_date, truncate_study
lazy from mindcast.evaluation.plan import EvaluationPlan, collect_distinct_windows
lazy from mindcast.evaluation.plan_builder import build_plan
lazy from mindcast.evaluation.provenance import get_package_versions
lazy from mindcast.monitoring.model_fitting import fit_and_validate, make_validation_mask
lazy from mindcast.report.monitoring.model_card import render_model_card

MODEL_CARD_NAME = "model-card.html"


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A model from :func:`fit` or :func:`load_model`. A notebook displays it as its model card.

    Examples
    --------
    >>> import mindcast
    >>> model = mindcast.fit(mindcast.simulate(people=10, days=60).study, targets=["mood"])
    >>> model.validation.columns[:3]
    ['target', 'horizon', 'model']
    """

    _artifact: ModelArtifact

    @property
    def validation(self) -> pl.DataFrame:
        """The scores of the model and its references on the latest fifth of the dates."""
        return pl.DataFrame(
            {"target": summary.target, "horizon": summary.horizon} | score.model_dump()
            for summary in self._artifact.manifest.parts
            for score in summary.scores
        )

    @cached_property
    def html(self) -> str:
        """The contents of ``model-card.html``."""
        return render_model_card(self._artifact)

    def save(self, output_directory: str | Path) -> Path:
        """Write the manifest, the weights and the model card.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The directory, which :func:`load_model` and :func:`forecast` accept.
        """
        extra_files = {MODEL_CARD_NAME: self.html}
        return write_model_artifact(self._artifact, Path(output_directory), extra_files)

    def __repr__(self) -> str:
        manifest = self._artifact.manifest
        return f"<{manifest.model} fitted on {manifest.study} up to {manifest.last_day}>"

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)


def fit(
    study: StudySource,
    *,
    model: str = DEFAULT_MODEL,
    targets: str | Sequence[str] | None = None,
    horizons: int | Sequence[int] | None = None,
    as_of: date | str | None = None,
    seed: int = 0,
    answers: bool | None = None,
    teacher: str | ConceptTeacher | None = None,
) -> FittedModel:
    """Tune and validate a model on the latest fifth of the dates, and refit it on all dates.

    Parameters
    ----------
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    model : str, default="personal"
        The name of a built-in model.
    targets : str or sequence of str, optional
        The default is all of the study's targets.
    horizons : int or sequence of int, optional
        Days from the origin to the answer. The default is the study's ``[review] horizon``.
    as_of : datetime.date or str, optional
        The last day whose data is used. The default is the study's latest day.
    seed : int, default=0
        The seed of every random choice.
    answers : bool, optional
        As in :func:`evaluate`.
    teacher : {"deviation", "ocsvm"} or LLMTeacher, optional
        The source of the concept scores that ``cit`` is trained on.

    Returns
    -------
    FittedModel
        The model, to save or to pass to :func:`forecast`.

    Raises
    ------
    InputError
        If there are too few answers, or the model needs an extra that is not installed.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.fit(mindcast.simulate().study, targets=["mood"], as_of="2025-03-30")
    <personal fitted on Simulated cohort up to 2025-03-30>
    """
    study, plan, postdated_count = _load_study_and_plan(
        study,
        model,
        convert_to_list(horizons),
        as_of,
        targets=convert_to_list(targets),
        seed=seed,
        answers=answers,
        teacher=teacher,
    )
    sample_sets = _build_sample_sets(study, plan)
    # The masks come first: too few answers must raise before any LLM request or slow fit.
    samples_with_masks = [(samples, make_validation_mask(samples)) for samples in sample_sets]
    ((model_name, prepared_model),) = plan.with_prepared_teacher(sample_sets).models.items()
    artifact = fit_and_validate(
        study,
        model_name,
        prepared_model,
        samples_with_masks,
        seed=seed,
        versions=get_package_versions(),
        postdated_count=postdated_count,
    )
    return FittedModel(artifact)


def load_model(model_directory: str | Path) -> FittedModel:
    """Load a fitted model from JSON and safetensors files. No code in them is executed.

    Parameters
    ----------
    model_directory : str or pathlib.Path
        A directory that :meth:`FittedModel.save` wrote, in this or an earlier release.

    Returns
    -------
    FittedModel
        The model, to pass to :func:`forecast`.

    Raises
    ------
    InputError
        If ``manifest.json`` is missing or has a newer format, or the weights fail their checksum.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.simulate().study
    >>> directory = mindcast.fit(study, targets=["mood"], as_of="2025-03-30").save("model")
    >>> mindcast.load_model(directory)
    <personal fitted on Simulated cohort up to 2025-03-30>
    """
    return FittedModel(read_model_artifact(Path(model_directory).expanduser()))


def get_teacher_windows(study: StudySource, **options: Any) -> list[SensorWindows]:
    """Return the windows that `fit`, with these options, would send to its teacher."""
    study, plan, _ = _load_study_and_plan(study, **options)
    return collect_distinct_windows(_build_sample_sets(study, plan))


def _build_sample_sets(study: Study, plan: EvaluationPlan) -> list[Samples]:
    """Return the labeled samples of each target and horizon."""
    builder = SampleBuilder(study)
    return [
        builder.build_labeled_samples(study.targets[name], horizon)
        for name in plan.targets
        for horizon in plan.horizons
    ]


def _load_study_and_plan(
    source: StudySource,
    model: str,
    horizons: Sequence[int],
    as_of: date | str | None,
    **options: Any,
) -> tuple[Study, EvaluationPlan, int]:
    """Return the study up to `as_of`, the plan, and the number of rows dated in the future."""
    study = load_study(source)
    last_day, postdated_count = resolve_as_of_date(study, as_of)
    study = truncate_study(study, last_day)
    horizons = horizons or [study.spec.review.horizon]
    plan = build_plan(study, [model], horizons=horizons, to_save=True, **options)
    return study, plan, postdated_count


def get_model_artifact(model: FittedModel | str | Path) -> ModelArtifact:
    """Get the artifact of `model`, loading it if `model` is a directory."""
    return (model if isinstance(model, FittedModel) else load_model(model))._artifact
