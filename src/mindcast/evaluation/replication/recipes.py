"""The papers' protocols, as named plans for the ordinary pipeline."""

from mindcast.evaluation.plan import EvaluationPlan
from mindcast.evaluation.replication.binarization import (
    binarize_at_balanced_threshold,
    binarize_at_participant_median,
)
from mindcast.model_selection import PerParticipantTimeSplit
from mindcast.models import MODELS, build_ablations
from mindcast.models.neural.paper_cit import PaperTransformerModel

WANG_REFERENCE = (
    "Wang et al., Explainable Prediction from Mobile Sensing Data through LLM-guided Concept "
    "Integration"
)
JEAN_REFERENCE = (
    "Jean et al., Forecasting mental states in schizophrenia using digital phenotyping data"
)

RECIPES = {
    "cit-affect": EvaluationPlan(
        models=build_ablations("cit-paper", PaperTransformerModel()),
        split=PerParticipantTimeSplit(min_answers=1),
        horizons=(0,),
        source=WANG_REFERENCE,
        protocol="paper",
        table_one=True,
        whole_day=True,
        relabel=binarize_at_participant_median,
    ),
    "cit-phq9": EvaluationPlan(
        models=build_ablations("cit-paper", PaperTransformerModel(selection="forward")),
        split=PerParticipantTimeSplit(min_answers=1),
        source=WANG_REFERENCE,
        protocol="paper",
        table_one=True,
        relabel=binarize_at_balanced_threshold,
    ),
    "crosscheck": EvaluationPlan(
        models={name: MODELS[name] for name in ("personal", "xgboost", "lstm")},
        split=PerParticipantTimeSplit(min_answers=21, test_answer_count=7, train_on_unscored=False),
        horizons=(0, 1, 7),
        source=JEAN_REFERENCE,
        protocol="paper",
        whole_day=True,
        relabel=binarize_at_balanced_threshold,
        keep_original=True,
    ),
}
