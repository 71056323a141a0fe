"""Forecasts for all enrolled participants, from a saved model or from the pretrained one."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mindcast.models import TrainedModel, build_pretrained_model
from mindcast.models.persistence import ModelArtifact, ModelManifest
from mindcast.models.persistence.sensor_bounds import detect_implausible_readings
from mindcast.monitoring.data_sufficiency import compute_staleness_threshold
from mindcast.monitoring.input_alignment import align_study_with_model
from mindcast.monitoring.overall_status import ForecastKey, combine_target_statuses
from mindcast.monitoring.risk_status import (
    ForecastOrigins,
    RiskStatus,
    WeeklyRisk,
    compute_risk_status,
    forecast_weekly_risk,
)
from mindcast.monitoring.snapshot import (
    StudySnapshot,
    build_status_table,
    find_enrolled_participants,
)
from mindcast.samples import SampleBuilder, SensorWindows
from mindcast.study import Study, Target
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.errors import InputError
from mindcast.utils.threads import limit_blas_threads

logger = logging.getLogger(__name__)

# These follow the probability columns, whose number varies by target.
TRAILING_COLUMNS = ("range_low", "range_high", "usual", "change", "risk", "reason")


@dataclass(frozen=True, eq=False)
class CohortForecasts:
    """The forecasts of one run. Arrays have one row per enrolled participant."""

    snapshot: StudySnapshot
    trained_models: dict[ForecastKey, TrainedModel]
    manifest: ModelManifest | None  # None without a saved model
    builder: SampleBuilder  # of the study as aligned with the model
    windows: SensorWindows
    ignored_columns: list[str]  # the study's columns that the model was not fitted on
    implausible_mask: np.ndarray  # (n_participants, n_sensors)
    risk_statuses: dict[ForecastKey, RiskStatus]  # also of the targets that a saved model lacks
    ranking_key: ForecastKey  # the forecast that ranks the list
    weekly_risk: WeeklyRisk  # of that forecast
    previous_statuses: dict[str, str]  # by participant id, a week earlier
    fallback_models: dict[ForecastKey, TrainedModel]  # for the targets that a saved model lacks
    fallback_builder: SampleBuilder  # of the whole study

    def get_model(self, key: ForecastKey) -> TrainedModel:
        """Get the model behind any key of `risk_statuses`."""
        return self.trained_models.get(key) or self.fallback_models[key]

    def get_builder(self, key: ForecastKey) -> SampleBuilder:
        """Get the builder of that model's samples."""
        return self.builder if key in self.trained_models else self.fallback_builder

    @property
    def target(self) -> Target:
        """The target that ranks the list."""
        return self.builder.study.targets[self.ranking_key[0]]

    @property
    def horizon(self) -> int:
        """The horizon that ranks the list."""
        return self.ranking_key[1]

    @property
    def ranking_model(self) -> TrainedModel:
        return self.trained_models[self.ranking_key]

    @property
    def ranking_status(self) -> RiskStatus:
        return self.risk_statuses[self.ranking_key]

    @property
    def empty_sensors(self) -> list[str]:
        """The sensors for which no participant has a reading in the window."""
        is_empty = np.isnan(self.windows.days()).all(axis=(0, 1))
        return [name for name, empty in zip(self.windows.sensors, is_empty, strict=True) if empty]

    @property
    def implausible_participant_count(self) -> int:
        return int(self.implausible_mask.any(axis=1).sum())

    @cached_property
    def table(self) -> pl.DataFrame:
        """The contents of ``forecasts.csv``."""
        targets = self.builder.study.targets
        has_integer_levels = all(
            level % 1 == 0 for name, _ in self.trained_models for level in targets[name].levels
        )
        frames = []
        for key, trained_model in self.trained_models.items():
            name, horizon = key
            risk_status = self.risk_statuses[key]
            level_values = np.array(targets[name].levels, int if has_integer_levels else float)
            probabilities = risk_status.forecast.probabilities
            usual_probabilities = risk_status.usual_probabilities
            range_low, range_high = level_values[trained_model.predict_range(probabilities)].T
            frames.append(
                build_status_table(self.snapshot, name, horizon, risk_status.status).with_columns(
                    likely=level_values[probabilities.argmax(axis=1)],
                    **{f"p{level}": column for level, column in enumerate(probabilities.T)},
                    range_low=range_low,
                    range_high=range_high,
                    usual=usual_probabilities @ level_values,
                    change=(probabilities - usual_probabilities) @ level_values,
                    risk=risk_status.risk,
                    reason=pl.Series([rule.reason for rule in risk_status.rules], dtype=pl.String),
                )
            )
        table = pl.concat(frames, how="diagonal")
        table = table.select(pl.exclude(TRAILING_COLUMNS), *TRAILING_COLUMNS)
        return table.sort("participant", maintain_order=True)


def forecast_cohort(snapshot: StudySnapshot, artifact: ModelArtifact | None) -> CohortForecasts:
    """Forecast from the end of the snapshot's day. Without `artifact`, use the pretrained model."""
    with limit_blas_threads():
        return _forecast_enrolled_participants(snapshot, artifact)


def _forecast_enrolled_participants(
    snapshot: StudySnapshot, artifact: ModelArtifact | None
) -> CohortForecasts:
    participants = snapshot.enrolled_indices
    participant_count = len(participants)
    if not participant_count:
        raise InputError(
            f"No one is enrolled on {snapshot.day}. Check the option `as_of`, and the dates in "
            "[participants]."
        )
    study = snapshot.study
    ignored_columns: list[str] = []
    if artifact:
        study, ignored_columns = align_study_with_model(study, artifact)
    builder = SampleBuilder(study)
    if artifact:
        trained_models = artifact.fits
    else:
        trained_models = _build_pretrained_models(
            builder, get_dated_targets(study), study.spec.review.horizon
        )
    ranking_key = select_ranking_key(study, trained_models)
    ranking_target, ranking_horizon = ranking_key
    validate_target_directions([study.targets[name] for name, _ in trained_models])
    logger.info(
        "Forecasting for %d participants with %d fits", participant_count, len(trained_models)
    )

    days = np.full(participant_count, snapshot.day_number)
    windows = builder.build_windows(participants, days)
    bounds = artifact.manifest.bounds if artifact else {}
    implausible_mask = detect_implausible_readings(windows, bounds)

    # Last week's origins are appended to this week's, because most of the cost of a forecast is
    # in reading the answer history.
    previous_days, previous_participants = find_enrolled_participants(
        study, np.array([snapshot.day_number - DAYS_PER_WEEK])
    )
    all_participants = np.r_[participants, previous_participants]
    all_days = np.r_[days, previous_days]
    is_implausible = np.r_[implausible_mask.any(axis=1), np.zeros(len(previous_days), bool)]

    # A high answer must count even on a target that the saved model was not fitted for.
    fallback_builder = SampleBuilder(snapshot.study)
    fitted_names = {name for name, _ in trained_models}
    unfitted_targets = [
        target
        for target in get_dated_targets(snapshot.study)
        if target.name not in fitted_names and not target.worse_guessed
    ]
    fallback_models = _build_pretrained_models(fallback_builder, unfitted_targets, ranking_horizon)
    statuses = {
        **_compute_statuses(builder, trained_models, all_participants, all_days, is_implausible),
        **_compute_statuses(
            fallback_builder, fallback_models, all_participants, all_days, is_implausible
        ),
    }

    previous_statuses = combine_target_statuses(statuses, ranking_key)["status"][participant_count:]
    previous_ids = [study.participants[index] for index in previous_participants]
    ranking_samples = builder.build_samples(
        study.targets[ranking_target], ranking_horizon, participants, days + ranking_horizon
    )
    return CohortForecasts(
        snapshot=snapshot,
        trained_models=trained_models,
        manifest=artifact.manifest if artifact else None,
        builder=builder,
        windows=windows,
        ignored_columns=ignored_columns,
        implausible_mask=implausible_mask,
        risk_statuses={key: status[:participant_count] for key, status in statuses.items()},
        ranking_key=ranking_key,
        weekly_risk=forecast_weekly_risk(trained_models[ranking_key], ranking_samples),
        previous_statuses=dict(zip(previous_ids, previous_statuses, strict=True)),
        fallback_models=fallback_models,
        fallback_builder=fallback_builder,
    )


def get_dated_targets(study: Study) -> list[Target]:
    """Get the targets that can be forecast for a date."""
    return [target for target in study.targets.values() if target.is_dated]


def validate_target_directions(targets: list[Target]) -> None:
    """Raise `InputError` if the worse end of a target is still a guess of `init`."""
    guessed_names = dict.fromkeys(target.name for target in targets if target.worse_guessed)
    if guessed_names:
        raise InputError(
            f"Which end is worse is only a guess for {', '.join(guessed_names)}, and a wrong guess "
            "would put the people who are best off first. Check `worse` under [targets], then "
            "delete `worse_guessed`."
        )


def _compute_statuses(
    builder: SampleBuilder,
    trained_models: dict[ForecastKey, TrainedModel],
    participants: np.ndarray,
    days: np.ndarray,
    is_implausible: np.ndarray,
) -> dict[ForecastKey, RiskStatus]:
    statuses = {}
    for (name, horizon), trained_model in trained_models.items():
        target = builder.study.targets[name]
        staleness_days = compute_staleness_threshold(builder.study, target)
        origins = ForecastOrigins.from_builder(
            builder, target, horizon, participants, days, staleness_days
        )
        statuses[name, horizon] = compute_risk_status(trained_model, origins, is_implausible)
    return statuses


def _build_pretrained_models(
    builder: SampleBuilder, targets: list[Target], horizon: int
) -> dict[ForecastKey, TrainedModel]:
    return {
        (target.name, horizon): build_pretrained_model(
            builder.build_labeled_samples(target, horizon)
        )
        for target in targets
    }


def select_ranking_key(study: Study, trained_models: Mapping[ForecastKey, object]) -> ForecastKey:
    """Select the target and horizon that [review] names, with the model's first as the default."""
    if not trained_models:
        raise InputError("The study has no target with dated answers. Name one under [targets].")
    review = study.spec.review
    first_target, horizon = next(iter(trained_models))
    if "horizon" in review.model_fields_set or (first_target, review.horizon) in trained_models:
        horizon = review.horizon
    target = review.target or first_target
    if (target, horizon) not in trained_models:
        available = ", ".join(f"{name} at {days}" for name, days in trained_models)
        raise InputError(
            f"[review] ranks by {target} at horizon {horizon}, but the model forecasts "
            f"{available}. Change [review], or fit again with the options `targets` and `horizons`."
        )
    return target, horizon
