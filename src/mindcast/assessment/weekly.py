"""Assess each participant's week up to a given day. An open alert overrides any model."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Literal, TypedDict, cast

import numpy as np

from mindcast.assessment.calibration import ScoreCalibration
from mindcast.assessment.links import CausalLink
from mindcast.assessment.list_status import ListStatus, collect_list_statuses
from mindcast.assessment.reasoning import AssessmentTrace, ReasoningConfig, WeekAssessor
from mindcast.assessment.retrieval import FactRetriever
from mindcast.assessment.risk import build_labeled_weeks, has_clinician_ratings
from mindcast.assessment.risk_models import (
    CalibratedScoreModel,
    FittedStackedRiskModel,
    StackedRiskModel,
)
from mindcast.assessment.self_refine import RefinementResult, refine_line_format
from mindcast.assessment.settings import AssessmentSettings
from mindcast.assessment.summary import format_week_summary
from mindcast.llm import LLM
from mindcast.model_selection import make_latest_dates_mask
from mindcast.monitoring.checklist import WeeklyChecklist
from mindcast.monitoring.snapshot import StudySnapshot
from mindcast.samples import SampleBuilder, Samples
from mindcast.utils.errors import InputError, validate_choices

logger = logging.getLogger(__name__)

type AssessmentStatus = Literal["alert", "assessed", "no-data", "failed"]


class PriorityGroup(StrEnum):
    """The groups of the page, most urgent first. Each participant is in exactly one.

    A participant without a verdict precedes every participant who was cleared.
    """

    ALERT = "with an alert"
    FELL_SILENT = "fell silent while high"
    RAISED_RISK = "at raised risk"
    NO_VERDICT = "without a verdict"
    NO_RAISED_RISK = "with no raised risk seen"


class AlertRow(TypedDict):
    """The columns of `alerts.csv` that an assessment records. A row has the others too."""

    id: str
    alert: str
    value: str | None
    date: date | None


@dataclass(frozen=True)
class RiskVerdict:
    """The risk model's output for one week."""

    base_probability: float  # of the outcome, without the LLM
    probability: float
    is_at_risk: bool


@dataclass(frozen=True)
class ParticipantAssessment:
    """One participant's card on the page."""

    participant: str
    trace: AssessmentTrace
    alerts: list[AlertRow]
    verdict: RiskVerdict | None = None
    list_status: ListStatus | None = None  # None for a participant who is not enrolled

    @property
    def is_enrolled(self) -> bool:
        return self.list_status is not None

    @property
    def has_own_raised_risk(self) -> bool:
        """Whether the verdict or the week's mean raises the risk, whatever the list says."""
        if not self.verdict:
            return False
        return self.verdict.is_at_risk or self.trace.week.is_in_risk_range

    @property
    def status(self) -> AssessmentStatus:
        if self.alerts:
            return "alert"
        if not self.trace.week.has_enough_answers:
            return "no-data"
        return "failed" if self.trace.failure else "assessed"

    @property
    def risk(self) -> int | None:
        """1 for raised risk, 0 for none, and None without a verdict.

        It is never 0 if the list flags the participant, if the answers are in the risk range, or
        if the week was not assessed.
        """
        listed = self.list_status
        if self.alerts or self.has_own_raised_risk or (listed and listed.status == "elevated"):
            return 1
        if listed and listed.is_high_then_silent:
            return None
        return 0 if self.status == "assessed" else None

    @property
    def group(self) -> PriorityGroup:
        if self.alerts:
            return PriorityGroup.ALERT
        if self.list_status and self.list_status.section == "fell silent":
            return PriorityGroup.FELL_SILENT
        if self.risk is None:
            return PriorityGroup.NO_VERDICT
        return PriorityGroup.RAISED_RISK if self.risk else PriorityGroup.NO_RAISED_RISK

    @property
    def list_difference(self) -> str | None:
        """Why the week's own verdict and the list's status differ, or None if they agree."""
        if self.alerts or not self.list_status:
            return None
        if self.has_own_raised_risk:
            return self.list_status.explain_difference(week_risk=1)
        return self.list_status.explain_difference(0 if self.status == "assessed" else None)

    @property
    def links(self) -> list[CausalLink]:
        """The causal links; none if the chain failed, because some were then never tested."""
        return [] if self.trace.failure else self.trace.links

    @property
    def summary(self) -> str:
        """The week in words; empty beside an alert, which a summary could make seem less urgent."""
        return format_week_summary(self.trace) if self.status == "assessed" else ""

    @property
    def sort_key(self) -> tuple[float, ...]:
        """A key that sorts the most urgent assessment first."""
        group_index = list(PriorityGroup).index(self.group)
        probability = self.verdict.probability if self.verdict else 0
        return group_index, not self.trace.week.is_in_risk_range, -probability


@dataclass(frozen=True, eq=False)
class WeeklyAssessments:
    """All assessments of one week, and the settings and models that produced them."""

    checklist: WeeklyChecklist  # the check-on list of the same day
    retriever: FactRetriever
    settings: AssessmentSettings
    llm: LLM
    refinement: RefinementResult
    risk_model: FittedStackedRiskModel
    calibration: ScoreCalibration | None  # of the LLM's own verdict, under the paper's recipe
    assessments: list[ParticipantAssessment]  # most urgent first

    @property
    def snapshot(self) -> StudySnapshot:
        return self.checklist.snapshot

    @property
    def headline(self) -> str:
        """The number of participants in each group, for both the page and the terminal."""
        counts = Counter(assessment.group for assessment in self.assessments)
        group_counts = ", ".join(
            f"{counts[group]:,} {group}"
            for group in PriorityGroup
            if counts[group] or group is not PriorityGroup.FELL_SILENT
        )
        total = len(self.assessments)
        return f"{total:,} {'person' if total == 1 else 'people'}: {group_counts}."

    @property
    def is_calibrated(self) -> bool:
        """Whether the probabilities were fitted to this study's earlier weeks."""
        if self.calibration:
            return self.calibration.weeks > 0
        return self.risk_model.training_week_count > 0


def assess_week(
    checklist: WeeklyChecklist,
    llm: LLM,
    settings: AssessmentSettings,
    participants: Sequence[str] | None = None,
) -> WeeklyAssessments:
    """Assess `participants`, by default all who are enrolled, on the day of `checklist`."""
    snapshot = checklist.snapshot
    study = snapshot.study
    alerts = _group_alerts_by_participant(snapshot)
    validate_choices("participant", participants or (), {*study.participants, *alerts})
    # An open alert is listed even if its participant was not requested, or has left the study.
    listed_ids = list(dict.fromkeys([*(participants or snapshot.enrolled_ids), *alerts]))
    if not listed_ids:
        raise InputError(f"No one is enrolled on {snapshot.day}. Give another day as `as_of`.")

    enrolled_ids = set(snapshot.enrolled_ids)
    requested_ids = enrolled_ids.intersection(participants or enrolled_ids)
    participant_indices = np.flatnonzero([name in requested_ids for name in study.participants])
    end_days = np.full(len(participant_indices), snapshot.day_number)
    retriever = FactRetriever(study, llm.settings.allow_remote, settings.forecast)
    weeks = retriever.build_weeks(participant_indices, end_days) if requested_ids else []
    traces = {
        study.participants[index]: AssessmentTrace(week)
        for index, week in zip(participant_indices, weeks, strict=True)
    }
    is_assessable = np.array([week.has_enough_answers for week in weeks], bool)
    logger.info("%d of %d participants have enough answers", is_assessable.sum(), len(weeks))

    refinement = RefinementResult()
    risk_model = FittedStackedRiskModel()
    calibration = None
    verdicts = {}
    if is_assessable.any():
        refinement = refine_line_format(llm, settings.refine)
        config = ReasoningConfig(
            refinement.line_format, settings.causal, settings.tau, score_diary=not settings.recipe
        )
        assessor = WeekAssessor(llm, retriever, config)
        samples = SampleBuilder(study).build_samples(
            retriever.outcome.target,
            1,
            participant_indices[is_assessable],
            end_days[is_assessable] + 1,
        )
        assessed_ids = [study.participants[index] for index in samples.person]
        traces.update(zip(assessed_ids, assessor.assess_samples(samples), strict=True))
        risk_model, calibration = _fit_risk_models(assessor, snapshot.day_number, settings)
        predicted_verdicts = _predict_verdicts(assessor, samples, risk_model, calibration)
        verdicts = dict(zip(assessed_ids, predicted_verdicts, strict=True))

    list_statuses = collect_list_statuses(checklist)
    assessments = [
        ParticipantAssessment(
            participant=name,
            trace=traces.get(name) or AssessmentTrace.create_empty(),
            alerts=alerts.get(name, []),
            verdict=verdicts.get(name),
            list_status=list_statuses.get(name),
        )
        for name in listed_ids
    ]
    assessments.sort(key=lambda assessment: assessment.sort_key)
    return WeeklyAssessments(
        checklist, retriever, settings, llm, refinement, risk_model, calibration, assessments
    )


def _group_alerts_by_participant(snapshot: StudySnapshot) -> dict[str, list[AlertRow]]:
    alerts = defaultdict(list)
    for row in snapshot.alerts.drop_nulls("participant").to_dicts():
        alerts[row["participant"]].append(cast(AlertRow, row))
    return dict(alerts)


def _fit_risk_models(
    assessor: WeekAssessor, day: int, settings: AssessmentSettings
) -> tuple[FittedStackedRiskModel, ScoreCalibration | None]:
    """Fit on the weeks that ended before `day`, on the same weekday.

    The latest weeks are the validation set, on which the LLM's signals are tested.
    """
    study = assessor.retriever.study
    weeks = build_labeled_weeks(study, day)
    weeks = weeks[weeks.origin_day < day]
    max_calibration_weeks = settings.calibration_weeks if study.spec.assessment else 0
    validation = make_latest_dates_mask(weeks.day, np.ones(len(weeks), bool))
    latest_first = np.argsort(-weeks.day, kind="stable")
    validation[latest_first[: min(max_calibration_weeks, len(weeks) // 2)]] = True

    calibration = None
    if settings.recipe:
        score_model = CalibratedScoreModel(assessor.compute_logits, max_calibration_weeks)
        calibration, _ = score_model.fit(weeks, validation)
    stacked_model = StackedRiskModel(
        assessor=None if settings.recipe else assessor,
        max_calibration_weeks=max_calibration_weeks,
        has_ratings=has_clinician_ratings(study),
    )
    risk_model, _ = stacked_model.fit(weeks, validation)
    return risk_model, calibration


def _predict_verdicts(
    assessor: WeekAssessor,
    weeks: Samples,
    risk_model: FittedStackedRiskModel,
    calibration: ScoreCalibration | None,
) -> list[RiskVerdict]:
    """Return a verdict for each week. Where the LLM failed, it is the forecast's alone."""
    base_probabilities = risk_model.predict_base_probability(weeks)
    probabilities = risk_model.predict_probability(weeks, assessor)
    is_at_risk = probabilities >= risk_model.threshold
    if calibration:
        scores = assessor.compute_logits(weeks)
        has_score = ~np.isnan(scores)
        probabilities = np.where(has_score, calibration.predict_probability(scores), probabilities)
        is_at_risk = np.where(has_score, calibration.predict_risk(scores), is_at_risk)
    columns = (base_probabilities.tolist(), probabilities.tolist(), is_at_risk.tolist())
    return list(map(RiskVerdict, *columns, strict=True))
