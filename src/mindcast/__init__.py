"""Forecast self-reported mental states from phone and wearable data."""

lazy from mindcast.api.alerts import (
    AlertCheckError,
    AlertList,
    assign_alerts,
    backup_alerts,
    dismiss_alerts,
    export_alerts,
    list_alerts,
    reopen_alerts,
    resolve_alerts,
)
lazy from mindcast.api.annotate import Annotations, annotate
lazy from mindcast.api.assess import Ablation, Assessments, ablate, assess
lazy from mindcast.api.check import Check, check
lazy from mindcast.api.evaluate import Evaluation, evaluate
lazy from mindcast.api.export import Export, export
lazy from mindcast.api.finetuning import augment, build_corpus, compare_models, finetune, pretrain
lazy from mindcast.api.fit import FittedModel, fit, load_model
lazy from mindcast.api.forecast import ForecastError, Review, forecast
lazy from mindcast.api.init import init
lazy from mindcast.api.load import load_study
lazy from mindcast.api.plan import StudyPlan, plan
lazy from mindcast.concepts.llm import LLMTeacher
lazy from mindcast.config_inference import Draft
lazy from mindcast.llm import LLM, LLMSettings
lazy from mindcast.models.estimator import Estimator
lazy from mindcast.simulation import Simulation, simulate
lazy from mindcast.study import Study
lazy from mindcast.utils.errors import InputError

__version__ = "0.3.0"
__all__ = [
    "LLM",
    "Ablation",
    "AlertCheckError",
    "AlertList",
    "Annotations",
    "Assessments",
    "Check",
    "Draft",
    "Estimator",
    "Evaluation",
    "Export",
    "FittedModel",
    "ForecastError",
    "InputError",
    "LLMSettings",
    "LLMTeacher",
    "Review",
    "Simulation",
    "Study",
    "StudyPlan",
    "ablate",
    "annotate",
    "assess",
    "assign_alerts",
    "augment",
    "backup_alerts",
    "build_corpus",
    "check",
    "compare_models",
    "dismiss_alerts",
    "evaluate",
    "export",
    "export_alerts",
    "finetune",
    "fit",
    "forecast",
    "init",
    "list_alerts",
    "load_model",
    "load_study",
    "plan",
    "pretrain",
    "reopen_alerts",
    "resolve_alerts",
    "simulate",
]
