"""The facts of a run that the report's methods section states."""

from dataclasses import dataclass

from mindcast.evaluation.findings import TaskAnalysis
from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.sample_counts import (
    count_participants,
    count_repeated_answers,
    list_covariate_columns,
)
from mindcast.evaluation.study_analysis import StudyAnalysis
from mindcast.models import Model
from mindcast.report.formatting import format_task_horizon
from mindcast.report.page import format_count, join_with_commas
from mindcast.statistics.heterogeneity import HETEROGENEITY_ALPHA
from mindcast.statistics.sign_flip import SIGN_FLIP_ALPHA, SIGN_FLIP_COUNT

PER_DAY_DESCRIPTIONS = {
    "last": "Of several answers in a day, the last was kept",
    "mean": "Several answers in a day were averaged",
    "each": "Each of a day's several answers was forecast, and associations used their mean",
}


@dataclass(frozen=True, eq=False)
class MethodsSection:
    """The values that ``evaluation/methods.html`` inserts into its text."""

    answering_participant_count: int
    scored_participant_count: int
    count_sentences: list[str]
    per_day_sentences: list[str]
    split_descriptions: list[str]
    models: dict[str, Model]
    covariate_columns: list[str]
    has_dated_target: bool
    has_earlier_predictions: bool
    sign_flip_alpha: float = SIGN_FLIP_ALPHA
    sign_flip_count: int = SIGN_FLIP_COUNT
    heterogeneity_alpha: float = HETEROGENEITY_ALPHA


def build_methods_section(study_analysis: StudyAnalysis) -> MethodsSection:
    """Collect the facts for the methods section."""
    results = study_analysis.results
    tasks = results.tasks
    return MethodsSection(
        answering_participant_count=count_participants(task.samples for task in tasks),
        scored_participant_count=count_participants(task.test_samples for task in tasks),
        count_sentences=[
            _describe_target_counts(analyses)
            for analyses in study_analysis.analyses_by_target.values()
        ],
        per_day_sentences=_describe_repeated_answers(results),
        split_descriptions=list(dict.fromkeys(task.split.describe(task.samples) for task in tasks)),
        models={
            name: model for result in results.task_results for name, model in result.models.items()
        },
        covariate_columns=list_covariate_columns(results.study, tasks),
        has_dated_target=any(task.target.is_dated for task in tasks),
        has_earlier_predictions=any(result.earlier_predictions for result in results.task_results),
    )


def _describe_target_counts(analyses: list[TaskAnalysis]) -> str:
    """Write one sentence for a target. It names the horizons only if their counts differ."""
    horizons_by_text: dict[str, list[str]] = {}
    for analysis in analyses:
        text = _describe_task_counts(analysis)
        horizons_by_text.setdefault(text, []).append(format_task_horizon(analysis.task))
    clauses = [
        f"{text} ({join_with_commas(horizons)})" if len(horizons_by_text) > 1 else text
        for text, horizons in horizons_by_text.items()
    ]
    target = analyses[0].task.target
    subject = f"{target.name} ({target.description})" if target.is_derived else target.name
    return f"For {subject} there were {'; '.join(clauses)}."


def _describe_task_counts(analysis: TaskAnalysis) -> str:
    samples = analysis.task.samples
    test_samples = analysis.task.test_samples
    text = (
        f"{format_count(len(samples), 'answer')} from "
        f"{format_count(count_participants([samples]), 'participant')}, of which "
        f"{len(test_samples):,} from {count_participants([test_samples]):,} were the test set"
    )
    finding = analysis.findings["forecastable"]
    if finding.answer_count and finding.answer_count != len(test_samples):
        text += (
            f" and {finding.answer_count:,} from {finding.participant_count:,} were scored for the "
            "findings"
        )
    if subsample := analysis.subsample_size:
        text += f"; associations used an even sample of {subsample.used_count:,} participants"
    return text


def _describe_repeated_answers(results: EvaluationResults) -> list[str]:
    clauses_by_rule: dict[str, list[str]] = {}
    for counts in count_repeated_answers(results.study, results.plan.targets):
        clauses_by_rule.setdefault(counts.target.per_day, []).append(
            f"{counts.target.name}: {counts.answer_count:,} answers on "
            f"{format_count(counts.day_count, 'day')}"
        )
    return [
        f"{PER_DAY_DESCRIPTIONS[rule]} ({'; '.join(clauses)})."
        for rule, clauses in clauses_by_rule.items()
    ]
