"""A forecaster for any ordinal self-report, pretrained on public studies. See MODEL_CARD.md."""

from mindcast.models.prior.cohort_statistics import CohortStatistics
from mindcast.models.prior.network import (
    PriorLogits,
    compute_prior_logits,
    fit_prior,
    get_prior_path,
)

__all__ = ["CohortStatistics", "PriorLogits", "compute_prior_logits", "fit_prior", "get_prior_path"]
