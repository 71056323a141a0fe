"""The page that `forecast` writes. Rendering only the alerts loads no model or chart library."""

from mindcast.monitoring.checklist import SECTIONS, WeeklyChecklist
from mindcast.report.monitoring.notices import (
    collect_notices,
    collect_urgent_notices,
    format_headline,
)
from mindcast.report.page import render_page
lazy from mindcast.report.monitoring.forecast_section import build_forecast_section


def render_review_page(checklist: WeeklyChecklist) -> str:
    """Render ``review.html``."""
    snapshot = checklist.snapshot
    participants = checklist.participant_table
    last_contacts = snapshot.alert_state.last_contacts
    forecasts = checklist.forecasts
    return render_page(
        "monitoring/page.html",
        checklist=checklist,
        study=snapshot.study,
        snapshot=snapshot,
        alert_state=snapshot.alert_state,
        forecasts=forecasts,
        forecast_section=build_forecast_section(forecasts) if forecasts else None,
        headline=format_headline(checklist),
        notices=collect_notices(checklist),
        urgent_notices=collect_urgent_notices(checklist),
        alerts_by_id=snapshot.alerts.rows_by_key("participant", named=True, include_key=True),
        participants_by_id={row["participant"]: row for row in participants.to_dicts()},
        contacts_by_id={row["participant"]: row for row in last_contacts.to_dicts()},
        sections={name: participants.filter(section=name).to_dicts() for name in SECTIONS},
    )
