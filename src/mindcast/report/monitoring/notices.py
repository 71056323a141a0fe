"""The headline, the call list and the notices of a review, for the page and the terminal."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from mindcast.alerts.messages import UNKNOWN_PARTICIPANT
from mindcast.monitoring.checklist import WeeklyChecklist
from mindcast.report.page import format_count, join_with_commas
from mindcast.utils.errors import format_truncated_list
lazy from mindcast.monitoring.forecasts import CohortForecasts
lazy from mindcast.report.monitoring.model_card import collect_trust_warnings

STATUS_WIDTH = 9
# In order. The first three keys are sections, and the others the statuses of everyone else.
HEADLINE_LABELS = {
    "alert": "with an alert",
    "fell silent": "fell silent while high",
    "done": "done (reached this week)",
    "elevated": "elevated",
    "usual": "usual",
    "no-data": "with too little data to say",
}


def format_headline(checklist: WeeklyChecklist) -> str:
    """Summarize the alerts and the statuses. The counts sum to the enrolled participants."""
    alert_headline = checklist.snapshot.alert_state.headline
    if not checklist.forecasts:
        return f"{alert_headline} No forecasts were made."
    participants = checklist.participant_table
    counts = Counter(
        section if section in HEADLINE_LABELS else status
        for section, status in participants.select("section", "status").iter_rows()
    )
    clauses = [f"{counts[key]:,} {label}" for key, label in HEADLINE_LABELS.items() if counts[key]]
    return f"{alert_headline} Of {participants.height:,} enrolled: {join_with_commas(clauses)}."


def generate_call_list_lines(checklist: WeeklyChecklist) -> Iterator[str]:
    """Yield one line per participant to call or done, and then one per alert rule checked."""
    alert_state = checklist.snapshot.alert_state
    rule_names = pl.col("alert").unique(maintain_order=True).str.join("; ")
    alerted = alert_state.alerts.group_by("participant", maintain_order=True).agg(rule_names)
    for participant, names in alerted.iter_rows():
        yield f"  {'alert':{STATUS_WIDTH}} {participant or UNKNOWN_PARTICIPANT}: {names}"

    participants = checklist.participant_table
    listed = participants.filter(pl.col("section").is_in(["fell silent", "check on"]))
    for participant, status, reason in listed.select("participant", "status", "reason").iter_rows():
        suffix = f" ({reason})" if reason else ""
        yield f"  {status:{STATUS_WIDTH}} {participant}{suffix}"
    overflow_count = participants.filter(section="beyond capacity", status="elevated").height
    if overflow_count:
        yield f"  and {overflow_count:,} more elevated, beyond this week's capacity"
    for row in participants.filter(section="done").to_dicts():
        caller = f" by {row['contacted_by']}" if row["contacted_by"] else ""
        state = "; ".join(filter(None, [row["status"], row["reason"]]))
        yield (
            f"  {'done':{STATUS_WIDTH}} {row['participant']}: reached {row['last_contact']}"
            f"{caller} ({state})"
        )
    yield from map(str, alert_state.checks)


def collect_notices(checklist: WeeklyChecklist) -> list[str]:
    """Collect the urgent notices, and then those about the alerts, the study and the model."""
    notices = [
        *collect_urgent_notices(checklist),
        *checklist.snapshot.alert_state.notices,
        *_generate_study_notices(checklist),
    ]
    if checklist.forecasts:
        notices += _generate_model_notices(checklist.forecasts)
    return notices


def collect_urgent_notices(checklist: WeeklyChecklist) -> list[str]:
    """Collect the notices that change whom to call: an untrusted model, and outdated contacts."""
    if not checklist.forecasts:
        return []
    manifest = checklist.forecasts.manifest
    notices = collect_trust_warnings(manifest) if manifest else []
    if worsened_ids := checklist.worsened_ids:
        notices.append(
            f"{format_count(len(worsened_ids), 'person has', 'people have')} answered worse since "
            f"being reached this week, and so cannot be shown as done: {', '.join(worsened_ids)}."
        )
    return notices


def _generate_study_notices(checklist: WeeklyChecklist) -> Iterator[str]:
    snapshot = checklist.snapshot
    study = snapshot.study
    if snapshot.postdated_count:
        yield (
            f"{format_count(snapshot.postdated_count, 'value is', 'values are')} dated in the "
            "future, and read for alerts alone. Correct the dates."
        )
    if checklist.target is None:
        return
    forecasts = checklist.forecasts
    uses_sensors = forecasts and forecasts.ranking_model.model.sensors and study.sensors
    if snapshot.age_days == 0 and uses_sensors:
        yield (
            "Today's sensor totals may be unfinished. If so, give yesterday as the option `as_of`: "
            "the alerts stay today's."
        )
    unenrolled_count = len(study.participants) - len(snapshot.enrolled_indices)
    if unenrolled_count:
        yield (
            f"{format_count(unenrolled_count, 'participant is', 'participants are')} not enrolled "
            "on this day (yet to start, ended or withdrawn), and shown only if an alert is open."
        )


def _generate_model_notices(forecasts: CohortForecasts) -> Iterator[str]:
    manifest = forecasts.manifest
    if manifest is None:
        yield (
            "No fitted model was given, so the pretrained one forecasts, from answers alone. It "
            "has not been validated on this study: `fit` does that, once there are enough answers."
        )
        return
    if manifest.last_day > forecasts.snapshot.day:
        yield (
            f"The model was fitted on data up to {manifest.last_day}, so it may have seen the "
            "answers that it forecasts here. To replay a past week, give fit the same `as_of`."
        )
    if manifest.simulated and not forecasts.snapshot.study.spec.simulated:
        yield "The model was fitted on simulated data."
    if forecasts.ignored_columns:
        names = format_truncated_list(forecasts.ignored_columns)
        yield f"Not used, as the model was fitted without: {names}."
    if empty_sensors := forecasts.empty_sensors:
        names = format_truncated_list(empty_sensors)
        yield f"No one has a reading in the last {forecasts.windows.length} days for {names}."
    if implausible_count := forecasts.implausible_participant_count:
        yield (
            f"{format_count(implausible_count, 'person has', 'people have')} readings far from any "
            "the model was fitted on, and so cannot be shown as usual. Check their devices and "
            "units."
        )
