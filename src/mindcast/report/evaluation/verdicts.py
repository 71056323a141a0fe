"""The findings in plain words, for both the page and the terminal."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from mindcast.evaluation.findings import QUESTIONS, Finding, Question, TaskAnalysis, Verdict
from mindcast.evaluation.study_analysis import StudyAnalysis
from mindcast.report.formatting import format_task_horizon
from mindcast.report.page import format_count, format_number, join_with_commas

type ReportedVerdict = Verdict | Literal["untested"]

QUESTION_TEXTS: dict[Question, str] = {
    "forecastable": "Can the answers be forecast?",
    "sensors-related": "Are the sensors related to them?",
    "sensors-help": "Do the sensors improve the forecast?",
    "people-differ": "Does a sensor's effect differ between people?",
}
VERDICT_LABELS: dict[ReportedVerdict, str] = {
    "yes": "Yes",
    "no": "No",
    "unclear": "Unclear",
    "untested": "Not tested",
}
MAX_NAMED_TARGETS = 4
MAX_NAMED_CONCEPTS = 3
MAX_SUGGESTED_WEEKS = 156  # no study is extended by more than three years
MIN_DISPLAYED_FRACTION = 0.0005  # a smaller one would be rounded to 0.0%


@dataclass(frozen=True)
class FindingStatement:
    """One finding in words."""

    verdict: ReportedVerdict
    effect: str = ""  # the estimate and its bounds
    remark: str = ""

    @property
    def label(self) -> str:
        return VERDICT_LABELS[self.verdict]

    def __str__(self) -> str:
        return " ".join(part for part in (f"{self.label}.", self.effect, self.remark) if part)


class VerdictRow(NamedTuple):
    """The statements of one task."""

    analysis: TaskAnalysis
    statements: dict[Question, FindingStatement]


@dataclass(frozen=True, eq=False)
class VerdictSummary:
    """The statements of all tasks, and one overall answer per question."""

    study_analysis: StudyAnalysis

    @cached_property
    def rows(self) -> list[VerdictRow]:
        return [
            VerdictRow(
                analysis, {question: describe_finding(analysis, question) for question in QUESTIONS}
            )
            for analysis in self.study_analysis.task_analyses
        ]

    @cached_property
    def overall_answers(self) -> dict[Question, list[str]]:
        """Each question's answer over all targets, in one sentence or in one per horizon."""
        rows_by_horizon: dict[str, list[VerdictRow]] = {}
        for row in self.rows:
            rows_by_horizon.setdefault(format_task_horizon(row.analysis.task), []).append(row)
        target_count = len(self.study_analysis.analyses_by_target)
        answers = {}
        for question in QUESTIONS:
            texts = {
                horizon: _summarize_question(rows, question, target_count)
                for horizon, rows in rows_by_horizon.items()
            }
            sentences = list(dict.fromkeys(texts.values()))
            if len(sentences) > 1:
                sentences = [f"{horizon}: {text}" for horizon, text in texts.items()]
            answers[question] = [sentence[0].upper() + sentence[1:] for sentence in sentences]
        return answers

    @property
    def tested_questions(self) -> dict[Question, str]:
        """The entries of `QUESTION_TEXTS` that have an estimate for some task."""
        return {
            question: text
            for question, text in QUESTION_TEXTS.items()
            if any(row.statements[question].verdict != "untested" for row in self.rows)
        }

    @property
    def headline(self) -> list[str]:
        """Each question followed by its overall answer."""
        return [
            f"{QUESTION_TEXTS[question]} {' '.join(sentences)}"
            for question, sentences in self.overall_answers.items()
        ]

    def __str__(self) -> str:
        lines = []
        for analysis, statements in self.rows:
            lines.append(f"{analysis.task.target.name}, {format_task_horizon(analysis.task)}")
            lines += [
                f"  {text} {statements[question]}"
                for question, text in self.tested_questions.items()
            ]
        return "\n".join([*lines, "", *self.headline])


def describe_finding(analysis: TaskAnalysis, question: Question) -> FindingStatement:
    """Put the finding for `question` into words."""
    finding = analysis.findings[question]
    if not finding.is_tested:
        return FindingStatement("untested", remark=finding.note or "")
    remarks = [finding.note] if finding.note else []
    if finding.verdict == "no":
        remarks.append(f"Any gain is under {analysis.smallest_gain * 100:g}%.")

    extra_participants, extra_weeks = analysis.estimate_required_data(finding)
    options = []
    if extra_participants:
        options.append(format_count(extra_participants, "more person", "more people"))
    if extra_weeks and (extra_weeks <= MAX_SUGGESTED_WEEKS or not extra_participants):
        options.append(format_count(extra_weeks, "more week"))
    if options:
        remarks.append(f"About {join_with_commas(options, 'or')} would settle it.")

    if question in ("forecastable", "sensors-help"):
        effect = _describe_gain(finding)
    else:
        effect = _describe_explained_variance(analysis, question)
    return FindingStatement(finding.verdict, effect, " ".join(remarks))


def _summarize_question(rows: list[VerdictRow], question: Question, target_count: int) -> str:
    """Summarize one horizon, as in "yes for mood, mostly through sleep; unclear for stress."."""
    if all(row.statements[question].verdict == "untested" for row in rows):
        return f"not tested. {rows[0].statements[question].remark}"
    clauses = []
    for verdict, label in VERDICT_LABELS.items():
        analyses = [row.analysis for row in rows if row.statements[question].verdict == verdict]
        if not analyses:
            continue
        if len(analyses) == target_count > 1:
            targets = "every item"
        elif len(analyses) > MAX_NAMED_TARGETS:
            targets = f"{len(analyses)} of {len(rows)} items"
        else:
            targets = join_with_commas([analysis.task.target.name for analysis in analyses])
        cause = _describe_responsible_concepts(analyses, question) if verdict == "yes" else ""
        clauses.append(f"{label.lower()} for {targets}{cause}")
    return f"{'; '.join(clauses)}."


def _describe_responsible_concepts(analyses: list[TaskAnalysis], question: Question) -> str:
    concepts = [analysis.find_responsible_concept(question) for analysis in analyses]
    names = list(dict.fromkeys(concept for concept in concepts if concept))
    if not names or len(names) > MAX_NAMED_CONCEPTS:
        return ""
    return f", mostly through {join_with_commas(names)}"


def _describe_gain(finding: Finding) -> str:
    if finding.estimate == finding.low == 0 and not math.isnan(finding.high):
        return f"No gain was seen; it could be up to {finding.high:.1%}."
    estimate = f"The {finding.subject} model has {_format_error_change(finding.estimate)} error"
    if math.isnan(finding.low + finding.high):
        return f"{estimate}, with too little data for bounds."
    if finding.low >= 0:
        return f"{estimate} ({_format_bounds(finding)})."
    bounds = f"{_format_error_change(finding.low)} to {_format_error_change(finding.high)}"
    return f"{estimate} ({bounds})."


def _describe_explained_variance(analysis: TaskAnalysis, question: Question) -> str:
    finding = analysis.findings[question]
    if finding.verdict != "yes":
        subject = (
            "No sensor explains" if question == "sensors-related" else "Differences explain no"
        )
        return f"{subject} more than {finding.high:.1%} of a typical person's ups and downs."
    fraction = f"{finding.estimate:.1%} of a person's ups and downs ({_format_bounds(finding)})"
    # "sensors-related" reuses this finding where only the heterogeneity is significant.
    if finding is analysis.findings["people-differ"]:
        return f"An effect of {finding.subject} that differs by person explains {fraction}."
    return f"{finding.subject} explains {fraction}."


def _format_bounds(finding: Finding) -> str:
    is_tiny = 0 < finding.low < MIN_DISPLAYED_FRACTION
    low = "just over 0%" if is_tiny else format_number(finding.low, ".1%")
    return f"{low} to {format_number(finding.high, '.1%')}"


def _format_error_change(gain: float) -> str:
    return f"{abs(gain):.1%} {'less' if gain >= 0 else 'more'}"
