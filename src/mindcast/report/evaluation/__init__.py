"""The page that `evaluate` writes."""

from mindcast.evaluation.metrics import METRICS
from mindcast.evaluation.results import EvaluationResults
from mindcast.evaluation.sample_counts import count_task_samples
from mindcast.evaluation.study_analysis import StudyAnalysis
from mindcast.report.evaluation.associations import SensorSection
from mindcast.report.evaluation.backtest import build_backtest_sections
from mindcast.report.evaluation.burden import build_burden_section
from mindcast.report.evaluation.external import build_saved_model_section, list_imported_models
from mindcast.report.evaluation.methods import build_methods_section
from mindcast.report.evaluation.ordinal import OrdinalFigures
from mindcast.report.evaluation.overview import build_findings_chart, build_skill_chart
from mindcast.report.evaluation.subgroups import build_subgroup_sections
from mindcast.report.evaluation.target_section import TargetSection
from mindcast.report.evaluation.verdicts import QUESTION_TEXTS, VerdictSummary
from mindcast.report.formatting import format_llm_cost, format_task_horizon
from mindcast.report.page import render_page


def render_evaluation_page(
    results: EvaluationResults, study_analysis: StudyAnalysis | None = None
) -> str:
    """Render ``report.html``. Pass `study_analysis` to reuse findings that are already computed."""
    study_analysis = study_analysis or StudyAnalysis(results)
    participant_ids = results.study.participants
    teacher_cost = results.plan.teacher_cost
    return render_page(
        "evaluation/page.html",
        results=results,
        study=results.study,
        plan=results.plan,
        metrics=METRICS,
        horizons=list(dict.fromkeys(map(format_task_horizon, results.tasks))),
        question_texts=QUESTION_TEXTS,
        verdicts=VerdictSummary(study_analysis),
        findings_chart=build_findings_chart(study_analysis),
        imported_models=list_imported_models(results),
        derived_targets={
            task.target.name: task.target for task in results.tasks if task.target.is_derived
        },
        saved_model=build_saved_model_section(results),
        burden=build_burden_section(results),
        sensor_sections=[
            SensorSection(analysis, participant_ids)
            for analysis in study_analysis.task_analyses
            if analysis.associations
        ],
        skill_chart=build_skill_chart(results),
        target_sections=[
            TargetSection(results, analyses)
            for analyses in study_analysis.analyses_by_target.values()
        ],
        ordinal_figures=OrdinalFigures(results),
        teacher_cost=format_llm_cost(teacher_cost) if teacher_cost else None,
        backtest_sections=build_backtest_sections(results),
        subgroup_sections=build_subgroup_sections(results),
        sample_counts=[count_task_samples(task, participant_ids) for task in results.tasks],
        methods=build_methods_section(study_analysis),
    )
