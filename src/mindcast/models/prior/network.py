"""NumPy inference for the prior's two networks. `benchmarks/prior` trains them."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from mindcast.models.base import Weights
from mindcast.models.prior.cohort_statistics import CohortStatistics
from mindcast.models.prior.features import (
    BASE_LOGIT_FEATURE,
    LOGIT_SCALE,
    PriorFeatures,
    build_prior_features,
    stack_features,
)
from mindcast.samples import Samples
from mindcast.utils.errors import InputError
from mindcast.utils.sampling import generate_batch_slices

SHIPPED_PRIOR_PATH = Path(__file__).with_name("weights.safetensors")
# Parameters are stored as "<network>.<parameter>". "signed" and "plain" are the first layer's
# matrices for the odd and the even features.
LONG_RUN_NETWORK = "usual"
FULL_NETWORK = "whole"
PARAMETER_NAMES = ("signed", "plain", "first_bias", "second", "second_bias", "last")
BATCH_SIZE_DIVISOR = 32  # Makes batches small enough for the activations to fit in the CPU cache.


@dataclass(frozen=True, eq=False)
class PriorLogits:
    """The two additive components of the prior's exceedance logits."""

    usual: np.ndarray  # (n_samples, n_thresholds): from the participant's long-run level
    recent: np.ndarray  # (n_samples, n_thresholds): the change due to recent answers


def get_prior_path() -> Path:
    """Return the path in MINDCAST_PRIOR if it is set, or else that of the shipped weights.

    The variable lets a benchmark use weights that were trained without the study it scores.
    """
    return Path(os.environ.get("MINDCAST_PRIOR") or SHIPPED_PRIOR_PATH)


def fit_prior(training: Samples) -> Weights:
    """Return the cohort statistics of `training` together with the network parameters.

    Including the parameters keeps a saved model unchanged when a release ships a new prior.
    """
    statistics = CohortStatistics.from_samples(training)
    return statistics.to_weights() | read_network_weights(get_prior_path())


def compute_prior_logits(weights: Weights, samples: Samples) -> PriorLogits:
    """Run both networks with the weights that `fit_prior` returned."""
    cohort = CohortStatistics.from_weights(weights)
    long_run_features, recent_features = build_prior_features(samples, cohort)
    base_logits = LOGIT_SCALE * long_run_features.odd[BASE_LOGIT_FEATURE]
    long_run_correction = _run_network(weights, LONG_RUN_NETWORK, long_run_features)
    full_correction = _run_network(weights, FULL_NETWORK, long_run_features + recent_features)
    return PriorLogits(base_logits + long_run_correction, full_correction - long_run_correction)


@cache
def read_network_weights(path: Path) -> Weights:
    """Read the parameters of both networks from a safetensors file."""
    keys = [
        f"{network}.{parameter}"
        for network in (LONG_RUN_NETWORK, FULL_NETWORK)
        for parameter in PARAMETER_NAMES
    ]
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        return {key: arrays[key] for key in keys}
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} does not contain the weights of a prior ({error!r}). Unset MINDCAST_PRIOR, "
            "or reinstall mindcast."
        ) from None


def _run_network(weights: Weights, network: str, features: PriorFeatures) -> np.ndarray:
    """Compute f(x) − f(x with the scale reversed), shape (n_samples, n_thresholds).

    The antisymmetry makes the forecast independent of which end of the scale is high.
    """
    odd_matrix, even_matrix, first_bias, second_matrix, second_bias, output_vector = (
        weights[f"{network}.{parameter}"].astype(float) for parameter in PARAMETER_NAMES
    )

    def compute_hidden_layer(first_preactivations: np.ndarray) -> np.ndarray:
        """Apply both ReLU layers, overwriting `first_preactivations`."""
        hidden = np.maximum(first_preactivations, 0, out=first_preactivations) @ second_matrix
        hidden += second_bias
        return np.maximum(hidden, 0, out=hidden)

    sample_count, threshold_count = features.odd[BASE_LOGIT_FEATURE].shape
    row_width = BATCH_SIZE_DIVISOR * threshold_count * len(second_matrix)
    logits = np.empty((sample_count, threshold_count))
    for batch in generate_batch_slices(sample_count, row_width):
        odd = stack_features(features.odd, batch) @ odd_matrix
        even = stack_features(features.even, batch) @ even_matrix
        even += first_bias
        difference = compute_hidden_layer(even + odd)
        even -= odd
        difference -= compute_hidden_layer(even)
        logits[batch] = (difference @ output_vector).reshape(-1, threshold_count)
    return logits
