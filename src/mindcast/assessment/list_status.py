"""A participant's status on the check-on list, from which their assessment starts."""

from dataclasses import dataclass
from datetime import date

from mindcast.monitoring.checklist import WeeklyChecklist


@dataclass(frozen=True)
class ListStatus:
    """One participant's row of the list."""

    status: str
    reason: str | None
    section: str
    is_high_then_silent: bool  # also after a contact has moved them out of "fell silent"
    last_contact: date | None
    contacted_by: str | None

    def explain_difference(self, week_risk: int | None) -> str | None:
        """Explain why this status differs from `week_risk`, or return None if they agree.

        `week_risk` is the assessment's result without the list: 1, 0, or None without a verdict.
        """
        if self.status == "elevated":
            if week_risk == 1:
                return None
            week_result = "gives no verdict" if week_risk is None else "would have cleared them"
            return (
                "The risk is raised because the list has them elevated. The week's assessment "
                f"alone {week_result}: it judges one item's mean, and the list watches the single "
                "answers to every item."
            )
        if week_risk is None:
            return None
        if self.is_high_then_silent and week_risk == 0:
            return "They are not cleared, because their answers stopped after high ones."
        if self.status == "no-data":
            return (
                "The list has too little data for a status. This card needs only this week's "
                "answers to its own item."
            )
        if week_risk == 1:
            return (
                "No rule of the list applies to their single answers. This card asks another "
                "question, about a whole week, and has its own cutoff and threshold."
            )
        return None


def collect_list_statuses(checklist: WeeklyChecklist) -> dict[str, ListStatus]:
    """Collect the status of each enrolled participant, by id."""
    return {
        row["participant"]: ListStatus(
            status=row["status"],
            reason=row["reason"],
            section=row["section"],
            is_high_then_silent=row["fell_silent"],
            last_contact=row["last_contact"],
            contacted_by=row["contacted_by"],
        )
        for row in checklist.detailed_table.to_dicts()
    }
