"""Check that each rule's answers are still arriving. Without them, no alert is no all-clear."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from mindcast.alerts.source_checks import SourceChecker
from mindcast.alerts.sources import estimate_cadence
from mindcast.study import Study
from mindcast.study.as_of import find_last_data_date
from mindcast.study.review_spec import AlertRule
from mindcast.utils.errors import format_truncated_list


@dataclass(frozen=True)
class RuleCheck:
    """What was checked for one rule."""

    rule: AlertRule
    answer_count: int
    latest_date: dt.date | None
    failures: tuple[str, ...]  # why some or all of its answers could not be checked
    overdue_days: int  # without an answer, after which its export counts as stopped
    lapsed_participants: tuple[str, ...]  # who still answer other items, but not this one

    def __str__(self) -> str:
        count = f"{self.answer_count:,} {'answer' if self.answer_count == 1 else 'answers'}"
        latest = f", the latest on {self.latest_date}" if self.latest_date else ""
        return f"{self.rule.name}: checked {count} to {self.rule.column}{latest}."


def check_rule(rule: AlertRule, checker: SourceChecker, store_failures: list[str]) -> RuleCheck:
    """Check `rule` on `checker.day`. `store_failures` name the sources that are gone."""
    study = checker.study
    answers = study.alert_answers.filter(item=rule.column)
    past_answers = answers.filter(pl.col("date") <= checker.day)
    latest_date = past_answers.select(pl.max("date")).item()
    overdue_days = rule.overdue_after or estimate_cadence(past_answers).staleness_threshold_days

    file_faults = study.faults.filter(pl.col("line").is_null(), item=rule.column)
    failures = file_faults["message"].unique(maintain_order=True).to_list()
    if answers.is_empty():
        failures.append(f"There is no answer to {rule.column!r}. Check that it is in the export.")
    else:
        failures += checker.describe_empty_files()
        if latest_date and (failure := _describe_stop(checker, latest_date, overdue_days)):
            failures.append(failure)
        else:
            failures += checker.describe_stopped_sources(overdue_days, bool(rule.overdue_after))
    failures += store_failures
    lapsed = (
        ()
        if failures
        else _find_lapsed_participants(study, past_answers, checker.day, overdue_days)
    )
    return RuleCheck(rule, answers.height, latest_date, tuple(failures), overdue_days, lapsed)


def _describe_stop(checker: SourceChecker, latest_date: dt.date, overdue_days: int) -> str | None:
    """Describe a column to which no source has a recent answer, if one is expected."""
    last_data_date = find_last_data_date(checker.study, checker.day) or latest_date
    if checker.expects_answers and (checker.day - latest_date).days > overdue_days:
        circumstance = "participants are enrolled"
        alternative = " If the study is over, add `ended = DATE` at the top of its file."
    elif not checker.has_ended and (last_data_date - latest_date).days > overdue_days:
        circumstance = f"the study goes on to {last_data_date}"
        alternative = ""
    else:
        return None
    sources = sorted(checker.sources, key=lambda source: source.latest_date, reverse=True)
    files = format_truncated_list([source.files[-1] for source in sources])
    return (
        f"The answers to {checker.column!r} stop on {latest_date}, while {circumstance}. Export "
        f"{files} again.{alternative} If the question is only asked now and then, give its rule "
        f"`overdue_after`, in days (now {overdue_days})."
    )


def _find_lapsed_participants(
    study: Study, rule_answers: pl.DataFrame, day: dt.date, overdue_days: int
) -> tuple[str, ...]:
    overdue = dt.timedelta(overdue_days)
    recent_answers = study.answers.filter(pl.col("date").is_between(day - overdue, day))
    last_rule_dates = rule_answers.group_by("participant").agg(rule_date=pl.max("date"))
    last_dates = recent_answers.group_by("participant").agg(any_date=pl.max("date"))
    lapsed = last_rule_dates.join(last_dates, on="participant").filter(
        pl.col("any_date") - pl.col("rule_date") > overdue
    )
    return tuple(lapsed["participant"].sort())
