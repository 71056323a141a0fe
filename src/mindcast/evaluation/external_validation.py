"""External validation: score a saved model, without refitting, on answers that it has not seen."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import polars as pl
from scipy.special import expit, logit

from mindcast.evaluation.plan import EvaluationPlan
from mindcast.evaluation.plan_builder import PlanOptions, build_plan_with_defaults
from mindcast.evaluation.predictions import PrefittedModel
from mindcast.evaluation.scoring import ESTIMATE_SCHEMA, KEY_SCHEMA, TaskResult, build_table
from mindcast.model_selection import Fold, SplitStrategy, filter_usable_folds
from mindcast.models import About, Forecast, TrainedModel
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.calibration import OrdinalCalibration
from mindcast.models.ordinal import convert_probabilities_to_logits
from mindcast.models.persistence import ModelArtifact, match_fingerprints, read_model_artifact
from mindcast.monitoring.input_alignment import align_study_with_model
from mindcast.samples import SampleBuilder, Samples
from mindcast.samples.time_keys import EPOCH
from mindcast.statistics.bootstrap import ClusterBootstrap, Interval
from mindcast.study import Study
from mindcast.study.as_of import truncate_study
from mindcast.utils.errors import InputError, validate_choices

FROZEN_MODEL_NAME = "saved"
RECALIBRATED_MODEL_NAME = "recalibrated"
PROBABILITY_CLIP = 1e-6
# Ridge penalties that leave a coefficient of the calibration line free, or fix it at its ideal.
FREE_PENALTY = 1e-6
FIXED_PENALTY = 1e12
IDEAL_CALIBRATION_LINE = np.array([0.0, 1.0])  # intercept, slope


@dataclass(frozen=True, eq=False)
class TrainingOverlap:
    """The participants of a study on whom a saved model was trained."""

    participant_mask: np.ndarray = field(repr=False)  # (n_participants,)
    last_training_date: date
    is_certain: bool  # False for a model that was saved without fingerprints

    @classmethod
    def from_artifact(cls, study: Study, artifact: ModelArtifact) -> Self:
        """Detect the overlap by fingerprints or, without them, by the study's name and size."""
        manifest = artifact.manifest
        known_study = truncate_study(study, manifest.last_day)
        participant_ids = np.array(known_study.participants)
        answering_ids = known_study.answers["participant"].unique().to_numpy()
        has_answers = np.isin(participant_ids, answering_ids)
        has_same_name = study.spec.name == manifest.study
        if manifest.marks is None:
            is_same_study = has_same_name or _has_same_sample_count(known_study, artifact)
            was_trained_on = has_answers & is_same_study
        elif has_same_name and not len(truncate_study(study, manifest.first_day).participants):
            # This is a later export, whose overlap may be too short to contain a fingerprint.
            was_trained_on = has_answers
        else:
            targets = (known_study.targets[name] for name, _ in artifact.fits)
            was_trained_on = match_fingerprints(known_study, targets, manifest.marks)
        # If most participants match, it is the same study, and the others' answers were corrected.
        if was_trained_on.sum() > has_answers.sum() / 2:
            was_trained_on = has_answers
        return cls(
            participant_mask=np.isin(study.participants, participant_ids[was_trained_on]),
            last_training_date=manifest.last_day,
            is_certain=manifest.marks is not None,
        )

    @property
    def participant_count(self) -> int:
        return int(self.participant_mask.sum())

    def make_unseen_mask(self, samples: Samples) -> np.ndarray:
        """Mark the samples whose origin follows all of their participant's training data."""
        last_training_day = (self.last_training_date - EPOCH).days
        return ~self.participant_mask[samples.person] | (samples.origin_day >= last_training_day)


@dataclass(frozen=True)
class UnseenAnswersSplit:
    """Another split, without the test answers on which a saved model was trained."""

    split: SplitStrategy
    overlap: TrainingOverlap

    def make_folds(self, samples: Samples) -> list[Fold]:
        is_unseen = self.overlap.make_unseen_mask(samples)
        if not is_unseen.any():
            raise InputError(
                f"The saved model was trained on these very answers to {samples.target.name!r}, "
                f"up to {self.overlap.last_training_date}, so they cannot test it. Give it another "
                "study or later answers, or fit it with an earlier `as_of` date. If this is "
                "another study under the same `name`, give it its own."
            )
        folds = self.split.make_folds(samples)
        return filter_usable_folds([replace(fold, test=fold.test & is_unseen) for fold in folds])

    def describe(self, samples: Samples) -> str:
        seen_count = int((~self.overlap.make_unseen_mask(samples)).sum())
        exclusion = f", and the {seen_count:,} answers that it had been trained on were not scored"
        return (
            f"The saved model was not refitted{exclusion if seen_count else ''}. The other models, "
            f"and its recalibration, learned from this study. {self.split.describe(samples)}"
        )

    def describe_unscored(self, samples: Samples) -> str:
        if self.overlap.participant_mask.any():
            return "no test answer later than those that the saved model was trained on"
        return self.split.describe_unscored(samples)


@dataclass(frozen=True, eq=False, repr=False)
class FrozenModel(PrefittedModel):
    """A saved model, exactly as it was fitted."""

    artifact: ModelArtifact
    overlap: TrainingOverlap

    def __repr__(self) -> str:
        """Identify the artifact, so that the run record distinguishes saved models."""
        digest = hashlib.sha256(self.artifact.manifest.model_dump_json().encode()).hexdigest()
        return f"{type(self).__name__}(manifest={digest!r}, overlap={self.overlap})"

    @property
    def answers(self) -> bool:
        return self.artifact.model.answers

    @property
    def sensors(self) -> bool:
        return self.artifact.model.sensors

    @property
    def about(self) -> About:
        manifest = self.artifact.manifest
        return About(
            "Saved model",
            f"{manifest.model} as fitted on {manifest.study} up to {manifest.last_day}",
            explains=self.artifact.model.about.explains,
            portable=False,
        )

    def get_trained_model(self, samples: Samples) -> TrainedModel:
        return self.artifact.fits[samples.target.name, samples.horizon]

    def predict(self, weights: Any, samples: Samples) -> Forecast:
        return self.get_trained_model(samples).forecast(samples)


class RecalibratedModel(FrozenModel):
    """A saved model whose log-odds get a new intercept per threshold and one common slope."""

    @property
    def about(self) -> About:
        return About(
            "Saved model, recalibrated",
            "the saved model's log-odds, with a new intercept for each threshold and one slope",
            portable=False,
        )

    def get_trained_model(self, samples: Samples) -> TrainedModel:
        """Fit the calibration on the `samples` that the saved model has not seen."""
        unseen = samples[self.overlap.make_unseen_mask(samples)]
        logits = np.empty((0, samples.level_count - 1))
        if len(unseen):
            logits = self._compute_frozen_logits(unseen)
        return TrainedModel(
            self,
            OrdinalCalibration.from_logits(logits, unseen.level),
            compute_cohort_frequencies(samples),
            super().get_trained_model(samples).conformal_quantile,
        )

    def predict(self, weights: OrdinalCalibration, samples: Samples) -> Forecast:
        return Forecast(weights.predict_probabilities(self._compute_frozen_logits(samples)))

    def _compute_frozen_logits(self, samples: Samples) -> np.ndarray:
        forecast = super().get_trained_model(samples).forecast(samples)
        return convert_probabilities_to_logits(forecast.probabilities)


def plan_external_validation(
    study: Study, model_directory: Path, **options: Unpack[PlanOptions]
) -> tuple[Study, EvaluationPlan]:
    """Align `study` with a saved model, and build a plan that by default scores each new answer."""
    artifact = read_model_artifact(model_directory)
    study, _ = align_study_with_model(study, artifact)
    if options.get("recipe"):
        raise InputError("A recipe fits its own models. Leave out the option `recipe` or `saved`.")
    fitted_keys = [(name, horizon) for name, horizon in artifact.fits if name in study.targets]
    targets = list(dict.fromkeys(name for name, _ in fitted_keys))
    horizons = list(dict.fromkeys(horizon for _, horizon in fitted_keys))
    validate_choices("saved target", options.get("targets") or (), targets)
    requested_horizons = [str(horizon) for horizon in options.get("horizons") or ()]
    validate_choices("saved horizon", requested_horizons, [str(horizon) for horizon in horizons])

    split = "new-people" if len(study.participants) > 1 else "future"
    defaults = PlanOptions(targets=targets, horizons=horizons, split=split)
    plan = build_plan_with_defaults(study, options, defaults)
    overlap = TrainingOverlap.from_artifact(study, artifact)
    plan = plan.with_models(
        {
            FROZEN_MODEL_NAME: FrozenModel(artifact, overlap),
            RECALIBRATED_MODEL_NAME: RecalibratedModel(artifact, overlap),
        }
    )
    return study, replace(plan, split=UnseenAnswersSplit(plan.split, overlap))


def build_calibration_table(results: list[TaskResult]) -> pl.DataFrame:
    """Tabulate the calibration of the saved model's risk, before and after recalibration."""
    rows = [*_generate_calibration_rows(result) for result in results]
    return build_table(rows, KEY_SCHEMA | ESTIMATE_SCHEMA)


def estimate_calibration_line(
    bootstrap: ClusterBootstrap, risk: np.ndarray, is_adverse: np.ndarray
) -> dict[str, Interval]:
    """Estimate the "intercept" with the slope fixed at 1 (ideally 0), and the "slope" (ideally 1).

    Each bootstrap draw is one Newton step from the estimate.
    """
    logits = logit(risk.clip(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP))
    design = np.c_[np.ones(len(logits)), logits]
    has_both_classes = np.ptp(is_adverse.astype(int)) > 0
    intervals = {}
    for name, free_count in (("intercept", 1), ("slope", 2)):
        free_design = design[:, :free_count]
        if not has_both_classes or np.linalg.matrix_rank(free_design) < free_count:
            intervals[name] = Interval(np.nan, np.nan, np.nan)
            continue
        penalty = np.where(np.arange(2) < free_count, FREE_PENALTY, FIXED_PENALTY)
        calibration = OrdinalCalibration.fit(
            logits[:, None], is_adverse[:, None], penalty, prior_mean=IDEAL_CALIBRATION_LINE
        )
        coefficients = np.r_[calibration.intercepts, calibration.slope]
        fitted_risk = expit(design @ coefficients)
        information = free_design.T * (fitted_risk * (1 - fitted_risk)) @ free_design
        influence = (free_design @ np.linalg.pinv(information)[-1]) * (is_adverse - fitted_risk)
        draws = coefficients[free_count - 1] + bootstrap.compute_sums(influence)[:, 0]
        intervals[name] = bootstrap.compute_interval(draws)
    return intervals


def _generate_calibration_rows(result: TaskResult) -> Iterator[tuple]:
    for name, predictions in result.predictions.items():
        if not isinstance(predictions.model, FrozenModel):
            continue
        bootstrap = result.bootstrap
        risk = predictions.risk
        is_adverse = result.task.is_adverse
        calibration_errors = result.metric_draws[name]["calibration_error"]
        intervals = {
            "forecast": bootstrap.compute_bounded_interval(bootstrap.compute_mean(risk)),
            "observed": bootstrap.compute_bounded_interval(bootstrap.compute_mean(is_adverse)),
            **estimate_calibration_line(bootstrap, risk, is_adverse),
            "calibration_error": bootstrap.compute_bounded_interval(calibration_errors),
        }
        for metric, interval in intervals.items():
            yield *predictions.key.values(), metric, *interval


def _has_same_sample_count(study: Study, artifact: ModelArtifact) -> bool:
    builder = SampleBuilder(study)
    return any(
        len(builder.build_labeled_samples(study.targets[fit.target], fit.horizon)) == fit.answers
        for fit in artifact.manifest.parts
    )
