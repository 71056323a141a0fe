"""The model `pretrained`: the shipped prior, given only summary statistics of the study."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mindcast.models.base import (
    Forecast,
    Weights,
    add_weight_prefix,
    get_weights_by_prefix,
    make_training_sample_mask,
    predict_in_batches,
)
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.covariates import compute_covariate_logits, fit_covariate_model
from mindcast.models.description import About
from mindcast.models.history_statistics import compute_shrinkage_weight
from mindcast.models.prior import PriorLogits, compute_prior_logits, fit_prior
from mindcast.models.training import UNCALIBRATED_CONFORMAL_QUANTILE, TrainedModel
from mindcast.samples import Samples

MAX_TRAINING_SAMPLES = 80_000
PRIOR_PREFIX = "prior"


@dataclass(frozen=True)
class PretrainedModel:
    """The shipped prior network with frozen parameters, shifted by any covariates."""

    answers: ClassVar[bool] = True
    sensors: ClassVar[bool] = False
    about: ClassVar[About] = About(
        "Pretrained",
        "a small network on each participant's earlier answers, trained on public diary studies "
        "and given only this study's totals",
        "part",
        explains="parts",
    )

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        tuning_weights = self.fit_weights(training[~validation])
        validation_forecast = predict_in_batches(self, tuning_weights, training[validation])
        return self.fit_weights(training), validation_forecast.probabilities

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        logits = self.compute_logits(weights, samples)
        return Forecast.from_components(logits.usual, logits.recent, np.zeros((len(samples), 0)))

    def fit_weights(self, training: Samples) -> Weights:
        """Estimate the cohort statistics and covariate effects. `training` may be empty."""
        training = training[make_training_sample_mask(self, training, MAX_TRAINING_SAMPLES)]
        return add_weight_prefix(PRIOR_PREFIX, fit_prior(training)) | fit_covariate_model(training)

    def compute_logits(self, weights: Weights, samples: Samples) -> PriorLogits:
        """Compute the prior's logits, plus a covariate effect that decays as answers arrive."""
        logits = compute_prior_logits(get_weights_by_prefix(PRIOR_PREFIX, weights), samples)
        covariate_logits = compute_covariate_logits(weights, samples)
        if covariate_logits is None:
            return logits
        shift = covariate_logits * compute_shrinkage_weight(samples.past)
        return PriorLogits(logits.usual + shift[:, None], logits.recent)


def build_pretrained_model(labeled_samples: Samples) -> TrainedModel[Weights]:
    """Prepare `pretrained` for a study from its answers so far, of which there may be none."""
    model = PretrainedModel()
    return TrainedModel(
        model,
        model.fit_weights(labeled_samples),
        compute_cohort_frequencies(labeled_samples),
        UNCALIBRATED_CONFORMAL_QUANTILE,
    )
