"""What a draft reads and leaves out, in a few lines for its user to confirm."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from mindcast.config_inference import vocabulary
from mindcast.config_inference.partial_config import SELF_REPORT_ROLE, PartialConfig
from mindcast.config_inference.questionnaires import is_item
from mindcast.study import Study
from mindcast.study.names import is_pattern
from mindcast.utils.errors import InputError, format_truncated_list


def summarize_draft(
    part: PartialConfig, keys: dict[str, Any], study: Study | InputError
) -> Iterator[str]:
    """`study` is what reading the `keys` gave."""
    if part.layouts:
        yield f"Recognised: {', '.join(part.layouts)}"
    if isinstance(study, Study):
        yield from _people_and_days(study)
    yield f"Targets: {', '.join(keys.get('targets', ())) or 'none found'}"
    if keys.get("history"):
        yield f"Other self-reports: {format_truncated_list(keys['history'])}"
    concepts = []
    for name in keys["concepts"]:
        columns = [column for column, role in part.roles.items() if role == name]
        concepts.append(f"{name} ({format_truncated_list(columns, 3)})")
    yield f"Sensors: {'; '.join(concepts) or 'none found'}"
    if part.guessed:
        yield from _nights(keys["tables"])
    if isinstance(study, Study):
        yield from _alerts(part, study)
    for why, columns in _by_reason(part.doubtful.items()):
        yield f"Column left out: {format_truncated_list(columns)}. {why}"
    for why, files in _by_reason((file.name, why) for file, why in sorted(part.unused.items())):
        shown = [name if n == 1 else f"{name} ({n})" for name, n in Counter(files).most_common()]
        yield f"Left out {format_truncated_list(shown)}. {why}"


def _people_and_days(study: Study) -> Iterator[str]:
    people = study.participants
    sensed = study.days.filter(pl.any_horizontal(False, pl.col(study.sensors).is_not_null()))
    answered = study.answers.select("participant", "date").unique()
    both = len(set(sensed["participant"]) & set(answered["participant"]))
    joined = (
        f", {both:,} with both answers and sensors" if sensed.height and answered.height else ""
    )
    yield f"People: {len(people):,} ({format_truncated_list(people, 4)}){joined}"
    if len(dates := pl.concat([sensed["date"], answered["date"]]).sort()):
        counts = f"{answered.height:,} with answers, {sensed.height:,} with sensors"
        yield f"Days: {counts}, from {dates[0]} to {dates[-1]}"


def _nights(tables: list[dict[str, Any]]) -> Iterator[str]:
    """Where a night has just a date, a wrong guess at its meaning would leak the future."""
    dating = [
        (column, "evening" if table.get("next_morning") else "morning")
        for table in tables
        if "sleep_start" not in table
        for column in table.get("overnight", ())
        if not is_pattern(column)
    ]
    for part_of_day, columns in _by_reason(dict.fromkeys(dating)):
        yield f"Nights taken as dated by their {part_of_day}: {format_truncated_list(columns, 3)}"


def _alerts(part: PartialConfig, study: Study) -> Iterator[str]:
    if study.alerts:
        yield f"Alerts: {', '.join(alert.name for alert in study.alerts)}"
    watched = {alert.column for alert in study.alerts}
    scored = {item for score in study.spec.composite_scores.values() for item in score.items}
    reports = [c for c, role in part.roles.items() if role == SELF_REPORT_ROLE] + list(
        part.doubtful
    )
    unwatched = [
        column
        for column in reports
        if vocabulary.matches_name_pattern(vocabulary.SELF_HARM, column)
        or (
            not scored
            and is_item(column)
            and vocabulary.matches_name_pattern(r"phq.* q?0?9\b(?! \d)", column)
        )
    ]
    if unwatched := [column for column in unwatched if column not in watched]:
        names = format_truncated_list(unwatched)
        yield f"No alert is set on {names}. If it is on self-harm, add [[alerts]]."


def _by_reason(names: Iterable[tuple[str, str]]) -> Iterable[tuple[str, list[str]]]:
    grouped = defaultdict(list)
    for name, why in names:
        grouped[why].append(name)
    return grouped.items()
