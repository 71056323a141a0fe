"""Fit a model for weekly use, and validate it on the latest dates against the references."""

import logging
from datetime import timedelta

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from mindcast.model_selection import MIN_TRAINING_SAMPLES, make_latest_dates_mask
from mindcast.models import (
    MODELS,
    REFERENCE_MODELS,
    SKILL_BASELINE_MODEL,
    Model,
    TrainedModel,
    get_baseline_names,
    train_and_validate_model,
)
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.models.persistence import (
    FitSummary,
    ModelArtifact,
    ModelManifest,
    ValidationScore,
    compute_fingerprints,
    get_model_settings,
)
from mindcast.models.persistence.sensor_bounds import estimate_sensor_bounds
from mindcast.samples import Samples
from mindcast.samples.time_keys import EPOCH
from mindcast.statistics.bootstrap import ClusterBootstrap, Comparison, classify_difference
from mindcast.statistics.skill import compute_skill_score
from mindcast.study import Study
from mindcast.utils.errors import InputError
from mindcast.utils.progress import track_progress

logger = logging.getLogger(__name__)


def fit_and_validate(
    study: Study,
    model_name: str,
    model: Model,
    sample_sets: list[tuple[Samples, np.ndarray]],
    *,
    seed: int,
    versions: dict[str, str],
    postdated_count: int,
) -> ModelArtifact:
    """Fit `model` on each sample set, and assemble the artifact.

    Parameters
    ----------
    study : Study
        The study, up to the last training date.
    model_name : str
        Name of `model` in `MODELS`.
    model : Model
        The settings to fit.
    sample_sets : list of (Samples, ndarray)
        For each target and horizon, the samples and the result of `make_validation_mask`.
    seed : int
        Seed of the fits and of the bootstrap.
    versions : dict
        Package versions, for the manifest.
    postdated_count : int
        Number of rows that were excluded for being dated in the future, for the manifest.
    """
    logger.info("Fitting %s for %d targets and horizons", model_name, len(sample_sets))
    # One thread, as in an evaluation, so that both give identical weights.
    with threadpool_limits(1):
        fits = [
            _fit_sample_set(model_name, model, samples, validation_mask, seed)
            for samples, validation_mask in track_progress(sample_sets, "Fitting", len(sample_sets))
        ]
    teacher = model.about.teacher
    dates = pl.concat([study.days["date"], study.answers["date"]]).sort()
    fitted_targets = dict.fromkeys(samples.target for samples, _ in sample_sets)
    manifest = ModelManifest(
        versions=versions,
        study=study.spec.name,
        simulated=study.spec.simulated,
        first_day=dates[0],
        last_day=dates[-1],
        postdated=postdated_count,
        model=model_name,
        settings=get_model_settings(model),
        teacher=teacher.name if teacher and model.about.taught else None,
        seed=seed,
        window=study.spec.window,
        baseline=study.spec.baseline,
        targets=study.targets,
        history=study.history,
        concepts=study.concepts,
        overnight=tuple(sorted(study.overnight)),
        bounds=estimate_sensor_bounds(study) if model.sensors else {},
        parts=tuple(summary for summary, _ in fits),
        marks=compute_fingerprints(study, fitted_targets),
    )
    trained_models = {(summary.target, summary.horizon): trained for summary, trained in fits}
    return ModelArtifact(manifest, trained_models)


def make_validation_mask(samples: Samples) -> np.ndarray:
    """Mark the samples on the latest fifth of dates. Raise `InputError` if no fit is possible."""
    target = samples.target
    validation_mask = make_latest_dates_mask(samples.day, np.ones(len(samples), bool))
    training_count = (~validation_mask).sum()
    if training_count < MIN_TRAINING_SAMPLES:
        raise InputError(
            f"Target {target.name!r} has too few answers to fit a model: {training_count} before "
            f"the latest fifth of its dates, and {MIN_TRAINING_SAMPLES} are needed. Collect more, "
            "or leave it out with the option `targets`. Until then, `forecast` without a model "
            "gives the alerts and a list."
        )
    observed_levels = np.unique(samples.level)
    if len(observed_levels) == 1:
        raise InputError(
            f"Every answer to target {target.name!r} is {target.labels[observed_levels[0]]}, so "
            "there is nothing to learn yet. Leave it out with the option `targets`."
        )
    if samples.horizon == 0 and target.per_day == "each":
        raise InputError(
            f"Target {target.name!r} is asked several times a day, so a same-day forecast needs "
            "the time of a prompt, and `forecast` works from a day's end. Use horizons from 1."
        )
    return validation_mask


def compare_with_baseline(summary: FitSummary) -> Comparison:
    """Classify a fit's validation skill as "better" than the baseline, "worse" or "unclear"."""
    score = summary.scores[-1]  # the model's own score is last
    if not (score.low and score.high):
        return "unclear"
    return classify_difference(-score.high, -score.low)


def _fit_sample_set(
    model_name: str, model: Model, samples: Samples, validation_mask: np.ndarray, seed: int
) -> tuple[FitSummary, TrainedModel]:
    trained_model, model_probabilities = train_and_validate_model(
        model, samples, validation_mask, seed
    )
    probabilities = {}
    for name in dict.fromkeys([*REFERENCE_MODELS, *get_baseline_names(model_name, model)]):
        if name != model_name:
            _, reference_probabilities = MODELS[name].fit(samples, validation_mask, seed)
            assert reference_probabilities is not None, "every reference model validates"
            probabilities[name] = reference_probabilities
    probabilities[model_name] = model_probabilities

    validation = samples[validation_mask]
    summary = FitSummary(
        target=samples.target.name,
        horizon=samples.horizon,
        frequencies=tuple(trained_model.level_frequencies),
        reach=trained_model.conformal_quantile,
        answers=len(samples),
        people=len(np.unique(samples.person)),
        validation_answers=len(validation),
        validation_from=EPOCH + timedelta(int(validation.day.min())),
        scores=_score_models(probabilities, validation, seed),
    )
    return summary, trained_model


def _score_models(
    probabilities: dict[str, np.ndarray], validation: Samples, seed: int
) -> tuple[ValidationScore, ...]:
    bootstrap = ClusterBootstrap.from_participants(
        validation.person, seed, days=validation.day, span_days=validation.target.span_days
    )
    errors = {
        name: bootstrap.compute_mean(compute_ranked_probability_score(forecast, validation.level))
        for name, forecast in probabilities.items()
    }
    scores = []
    for name, draws in errors.items():
        interval = bootstrap.compute_interval(
            compute_skill_score(draws, errors[SKILL_BASELINE_MODEL])
        )
        skill, low, high = (min(value, 1) if np.isfinite(value) else None for value in interval)
        scores.append(ValidationScore(model=name, rps=draws[0], skill=skill, low=low, high=high))
    return tuple(scores)
