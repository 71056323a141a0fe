"""The `alerts` commands."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import mindcast
from mindcast.cli.options import OutputOption, StudyArgument, VerboseOption, parse_names
from mindcast.utils.errors import format_truncated_list
from mindcast.utils.terminal import escape_control_characters

MAX_PRINTED_IDS = 20

app = Typer(
    help="List alerts, record decisions about them, and export or back up the alert store.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

IdsArgument = Annotated[
    list[str] | None, Argument(metavar="[ID]...", help="The ids of alerts, as `list` gives them.")
]
ByOption = Annotated[str, Option(metavar="NAME", help="Who decided.")]
ParticipantsOption = Annotated[
    str | None, Option(metavar="A,B", help="Select the alerts of these participants.")
]
BeforeOption = Annotated[
    str | None, Option(metavar="DATE", help="Select the answers dated before this day.")
]
ObsoleteOption = Annotated[
    bool,
    Option("--obsolete", help="Select the alerts that a corrected row or rule no longer raises."),
]


@app.command("list")
def run_list(
    study: StudyArgument,
    participants: ParticipantsOption = None,
    before: BeforeOption = None,
    obsolete: ObsoleteOption = False,
    include_closed: Annotated[bool, Option("--all", help="List closed alerts too.")] = False,
    verbose: VerboseOption = False,
) -> None:
    """Check the answers and contacts, and list the open alerts. No model is needed."""
    try:
        result = mindcast.list_alerts(
            study,
            participants=_parse_participants(participants),
            before=before,
            obsolete=obsolete,
            include_closed=include_closed,
        )
    except mindcast.AlertCheckError as error:
        _print_alert_list(error.result)
        raise
    _print_alert_list(result)


@app.command("resolve")
def run_resolve(
    study: StudyArgument,
    by: ByOption,
    ids: IdsArgument = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="What was done.")] = None,
    reached: Annotated[
        bool, Option("--reached", help="Also record that you reached each participant today.")
    ] = False,
    participants: ParticipantsOption = None,
    before: BeforeOption = None,
    obsolete: ObsoleteOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Close alerts that have been followed up."""
    changed_ids = mindcast.resolve_alerts(
        study,
        ids or None,
        by=by,
        note=note,
        reached=reached,
        participants=_parse_participants(participants),
        before=before,
        obsolete=obsolete,
    )
    _print_decision("Resolved", changed_ids, ids, "closed")


@app.command("dismiss")
def run_dismiss(
    study: StudyArgument,
    by: ByOption,
    reason: Annotated[str, Option(metavar="TEXT", help="Why no follow-up is needed.")],
    ids: IdsArgument = None,
    participants: ParticipantsOption = None,
    before: BeforeOption = None,
    obsolete: ObsoleteOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Close alerts that need no follow-up."""
    changed_ids = mindcast.dismiss_alerts(
        study,
        ids or None,
        by=by,
        reason=reason,
        participants=_parse_participants(participants),
        before=before,
        obsolete=obsolete,
    )
    _print_decision("Dismissed", changed_ids, ids, "closed")


@app.command("reopen")
def run_reopen(
    study: StudyArgument,
    by: ByOption,
    ids: IdsArgument = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why they are reopened.")] = None,
    participants: ParticipantsOption = None,
    before: BeforeOption = None,
    obsolete: ObsoleteOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Open closed alerts again."""
    changed_ids = mindcast.reopen_alerts(
        study,
        ids or None,
        by=by,
        reason=reason,
        participants=_parse_participants(participants),
        before=before,
        obsolete=obsolete,
    )
    _print_decision("Reopened", changed_ids, ids, "open")


@app.command("assign")
def run_assign(
    study: StudyArgument,
    to: Annotated[str, Option(metavar="NAME", help="Who follows them up.")],
    by: ByOption,
    ids: IdsArgument = None,
    participants: ParticipantsOption = None,
    before: BeforeOption = None,
    obsolete: ObsoleteOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Record who is to follow up open alerts."""
    changed_ids = mindcast.assign_alerts(
        study,
        ids or None,
        to=to,
        by=by,
        participants=_parse_participants(participants),
        before=before,
        obsolete=obsolete,
    )
    _print_decision("Assigned", changed_ids, ids, "closed")


@app.command("export")
def run_export(
    study: StudyArgument, output_directory: OutputOption, verbose: VerboseOption = False
) -> None:
    """Write every alert and every event as CSV files."""
    print(f"Alerts and events: {mindcast.export_alerts(study, output_directory)}")


@app.command("backup")
def run_backup(
    study: StudyArgument,
    path: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The new SQLite file to write.")
    ],
    verbose: VerboseOption = False,
) -> None:
    """Copy the alert store to a new SQLite file."""
    print(f"Backup: {mindcast.backup_alerts(study, path)}")


def _parse_participants(text: str | None) -> list[str] | None:
    """An empty value, as from an unset shell variable, selects no one."""
    return None if text is None else parse_names(text) or []


def _print_alert_list(result: mindcast.AlertList) -> None:
    print(result, flush=True)
    for notice in result.notices:
        print(f"Note: {escape_control_characters(notice)}", file=sys.stderr)


def _print_decision(
    participle: str, changed_ids: list[str], requested_ids: list[str] | None, unchanged_status: str
) -> None:
    noun = "alert" if len(changed_ids) == 1 else "alerts"
    suffix = f": {format_truncated_list(changed_ids, MAX_PRINTED_IDS)}" if changed_ids else ""
    print(f"{participle} {len(changed_ids):,} {noun}{suffix}.")
    unchanged_ids = {alert_id.strip().upper() for alert_id in requested_ids or ()} - {*changed_ids}
    if unchanged_ids:
        names = format_truncated_list(sorted(unchanged_ids), MAX_PRINTED_IDS)
        print(f"Already {unchanged_status}, and left unchanged: {names}.")
