"""Upgrade the weights of earlier formats at load time, so that models handle only the current one.

A migration must leave the model's forecasts unchanged. To add a format, increase `FORMAT_VERSION`
and register a function in `MIGRATIONS` under the version that it upgrades from.
"""

import logging
from collections.abc import Callable

import numpy as np

from mindcast.models.base import Weights, add_weight_prefix, get_weights_by_prefix
from mindcast.models.persistence.manifest import FORMAT_VERSION, FitSummary, ModelManifest
from mindcast.models.pretrained import PRIOR_PREFIX
from mindcast.models.prior import CohortStatistics
from mindcast.models.prior.network import SHIPPED_PRIOR_PATH, read_network_weights
from mindcast.models.sensor_model import BASE_PREFIX

logger = logging.getLogger(__name__)

# In format 1, the base features that vary by threshold were one intercept per threshold and this
# many logit features of the participant's answers.
FORMAT_1_LOGIT_FEATURE_COUNT = 4
PRIOR_LOGIT_FEATURE_COUNT = 2

type Migration = Callable[[Weights, ModelManifest, FitSummary], Weights]


def migrate_to_current_format(
    manifest: ModelManifest, weights_by_fit: list[Weights]
) -> tuple[ModelManifest, list[Weights]]:
    """Apply each pending migration to the weights of each entry of `manifest.parts`.

    The returned manifest has the current version, so a migrated model can be saved again.
    """
    for version in range(manifest.format, FORMAT_VERSION):
        logger.info("Migrating a saved model from format %d to %d", version, version + 1)
        weights_by_fit = [
            MIGRATIONS[version](weights, manifest, fit)
            for weights, fit in zip(weights_by_fit, manifest.parts, strict=True)
        ]
    return manifest.model_copy(update={"format": FORMAT_VERSION}), weights_by_fit


def _migrate_from_format_1(weights: Weights, manifest: ModelManifest, fit: FitSummary) -> Weights:
    """Upgrade the ordinal ridge weights, which are either the model's own or its base model's."""
    if "inputs" in weights:
        return _migrate_ridge_weights(weights, manifest, fit)
    if base_weights := get_weights_by_prefix(BASE_PREFIX, weights):
        migrated = _migrate_ridge_weights(base_weights, manifest, fit)
        return weights | add_weight_prefix(BASE_PREFIX, migrated)
    return weights


def _migrate_ridge_weights(weights: Weights, manifest: ModelManifest, fit: FitSummary) -> Weights:
    """Add an empty set of terms and, for a model that uses answers, a prior with no effect."""
    weights = weights | {
        "terms": np.empty((0, 3), int),
        "term_centres": np.empty(0),
        "term_slopes": np.empty(0),
    }
    if not manifest.settings["answers"]:
        return weights

    # The prior's logits follow the other features that vary by threshold, and the means of the
    # other items come last. All get a coefficient of 0.
    other_item_count = len({*manifest.history, *(manifest.targets.keys() - {fit.target})})
    threshold_count = len(fit.frequencies) - 1
    new_indices = [threshold_count + FORMAT_1_LOGIT_FEATURE_COUNT] * PRIOR_LOGIT_FEATURE_COUNT
    new_indices += [len(weights["inputs"])] * other_item_count
    weights["inputs"] = np.insert(weights["inputs"], new_indices, 0)
    weights["scale"] = np.insert(weights["scale"], new_indices, 1)
    weights["settled"] = np.asarray(1.0)
    return weights | add_weight_prefix(PRIOR_PREFIX, _build_unused_prior(weights, other_item_count))


def _build_unused_prior(weights: Weights, other_item_count: int) -> Weights:
    """Build prior weights for logits that are multiplied by 0, and so only need to be finite."""
    level_frequencies = weights["cohort"]
    zero = np.asarray(0.0)
    statistics = CohortStatistics(
        level_frequencies=level_frequencies,
        answer_gap_days=weights["pace"],
        level_width=np.asarray(1.0),
        mean=weights["mean"],
        total_variance=weights["variance"],
        within_variance=weights["variance"],
        von_neumann_ratio=weights["jumpiness"],
        repeat_rate=zero,
        answer_count=zero,
        participant_count=zero,
        drift_slopes=np.zeros(2),
        transition_matrix=np.tile(level_frequencies, (len(level_frequencies), 1)),
        other_item_means=np.zeros(other_item_count),
        between_slopes=np.zeros(other_item_count),
        between_r2=zero,
        within_slopes=np.zeros(other_item_count),
        within_r2=zero,
    )
    parameters = read_network_weights(SHIPPED_PRIOR_PATH)
    return statistics.to_weights() | {
        key: np.zeros_like(values) for key, values in parameters.items()
    }


MIGRATIONS: dict[int, Migration] = {1: _migrate_from_format_1}
