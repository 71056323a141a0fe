"""The pages that `assess` and `ablate` write."""

import math

from mindcast.assessment.ablation import AblationResult
from mindcast.assessment.facts import format_value
from mindcast.assessment.reasoning import select_evidence
from mindcast.assessment.risk import has_clinician_ratings
from mindcast.assessment.weekly import WeeklyAssessments
from mindcast.report.assessment.sparkline import build_sparkline
from mindcast.report.monitoring.notices import collect_urgent_notices
from mindcast.report.page import render_page


def collect_list_notices(weekly: WeeklyAssessments) -> list[str]:
    """Collect the warnings about the check-on list, for both the page and the terminal."""
    if failure := weekly.checklist.failure:
        return [f"The check-on list could not be made, so no card has its status. {failure}"]
    return collect_urgent_notices(weekly.checklist)


def render_assessments_page(weekly: WeeklyAssessments) -> str:
    """Return the HTML of `assessments.html`."""
    retriever = weekly.retriever
    return render_page(
        "assessment/page.html",
        weekly=weekly,
        list_notices=collect_list_notices(weekly),
        study=retriever.study,
        scale_bounds={scale.key: scale.bounds for scale in retriever.scales},
        has_ratings=has_clinician_ratings(retriever.study),
        select_evidence=select_evidence,
        build_sparkline=build_sparkline,
        format_value=_format_page_value,
    )


def render_ablation_page(ablation: AblationResult) -> str:
    """Return the HTML of `ablation.html`."""
    study = ablation.retriever.study
    return render_page("assessment/ablation.html", ablation=ablation, study=study)


def _format_page_value(value: float) -> str:
    """Round as the prompts do, with a typographic minus sign, and a dash for NaN."""
    return "–" if math.isnan(value) else format_value(value).replace("-", "−")
