"""The report's section on groups of participants."""

from dataclasses import dataclass

from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.scoring import TaskResult
from mindcast.report.estimates import EstimateCell, collect_metric_cells


@dataclass(frozen=True)
class SubgroupRow:
    """The featured model's scores within one group."""

    column: str
    group: str
    participant_count: int
    answer_count: int
    cells: dict[str, EstimateCell]  # by metric


@dataclass(frozen=True, eq=False)
class SubgroupSection:
    """The subgroup table of one task."""

    result: TaskResult
    rows: list[SubgroupRow]


def build_subgroup_sections(results: EvaluationResults) -> list[SubgroupSection]:
    """Build one section per task, or none if the study has no groups."""
    sections = []
    for result in results.task_results:
        scores = results.subgroups.filter(**result.task.key, model=result.featured_model)
        groups = scores.group_by("by", "group", "people", "answers", maintain_order=True)
        rows = [
            SubgroupRow(column, group, participant_count, answer_count, collect_metric_cells(cells))
            for (column, group, participant_count, answer_count), cells in groups
        ]
        if rows:
            sections.append(SubgroupSection(result, rows))
    return sections
