"""Associations of one target with each sensor: within, between and for each participant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mindcast.samples import Samples
from mindcast.samples.time_keys import make_day_keys
from mindcast.statistics.adjustment import residualize_panel
from mindcast.statistics.bootstrap import assign_time_blocks
from mindcast.statistics.effect_sizes import (
    estimate_between_participant_effect,
    estimate_within_participant_effects,
)
from mindcast.statistics.heterogeneity import (
    HETEROGENEITY_ALPHA,
    HeterogeneityTestResult,
    estimate_participant_effects,
)
from mindcast.statistics.moments import ResidualMoments
from mindcast.statistics.panel import TERM_DEFINITIONS, TermDefinition, generate_panel_batches
from mindcast.statistics.sign_flip import SIGN_FLIP_ALPHA, SignFlipTestResult

TERM_Z_PENALTIES = np.array([definition.z_penalty for definition in TERM_DEFINITIONS])
UNLAGGED_DEFINITION_COUNT = sum(not definition.is_lagged for definition in TERM_DEFINITIONS)


@dataclass(frozen=True, eq=False)
class AssociationAnalysis:
    """The tests and effect sizes for one set of samples, computed on first use.

    Effects have the estimate, the lower bound and the upper bound along their first axis.
    """

    samples: Samples
    seed: int

    @cached_property
    def participant_indices(self) -> np.ndarray:
        """The index in the study of each participant who has samples."""
        return np.unique(self.samples.person)

    @property
    def sensor_count(self) -> int:
        return len(self.samples.windows.sensors)

    @cached_property
    def answered_day_counts(self) -> np.ndarray:
        """The number of days on which each participant answered."""
        day_keys = make_day_keys(self.samples.person, self.samples.day)
        _, first_of_day = np.unique(day_keys, return_index=True)
        return np.unique_counts(self.samples.person[first_of_day]).counts

    @cached_property
    def test_moments(self) -> ResidualMoments:
        """The moments of all terms, adjusted for the calendar and for earlier answers."""
        all_terms = np.arange(len(TERM_DEFINITIONS) * self.sensor_count)
        return self._compute_moments(all_terms, include_history=True)

    @cached_property
    def effect_moments(self) -> ResidualMoments:
        """The moments of `selected_terms`, adjusted for the calendar only."""
        return self._compute_moments(self.selected_terms, include_history=False)

    @cached_property
    def sign_flip_test(self) -> SignFlipTestResult:
        z_penalties = TERM_Z_PENALTIES.repeat(self.sensor_count)
        return SignFlipTestResult.from_moments(self.test_moments, z_penalties, self.seed)

    @cached_property
    def heterogeneity_test(self) -> HeterogeneityTestResult:
        """The test of the unlagged terms, which come first in the term order."""
        unlagged_terms = slice(UNLAGGED_DEFINITION_COUNT * self.sensor_count)
        return HeterogeneityTestResult.from_moments(self.test_moments.select_terms(unlagged_terms))

    @cached_property
    def selected_terms(self) -> np.ndarray:
        """For each sensor, the index of its linear term, unless another term is significant.

        Always selecting the strongest term would overstate every effect that is due to chance.
        """
        sign_flip = self.sign_flip_test
        heterogeneity = self.heterogeneity_test
        # The offsets rank a significant mean effect above significant heterogeneity.
        priorities = np.where(
            sign_flip.p_values <= SIGN_FLIP_ALPHA, 2 + sign_flip.ranking_scores, 0
        )
        heterogeneity_priorities = np.where(
            heterogeneity.p_values <= HETEROGENEITY_ALPHA, 1 + heterogeneity.variances, 0
        )
        unlagged = slice(len(heterogeneity_priorities))
        priorities[unlagged] = np.maximum(priorities[unlagged], heterogeneity_priorities)
        definition_indices = priorities.reshape(len(TERM_DEFINITIONS), -1).argmax(axis=0)
        return definition_indices * self.sensor_count + np.arange(self.sensor_count)

    @property
    def selected_definitions(self) -> list[TermDefinition]:
        """For each sensor, the definition of its selected term."""
        return [TERM_DEFINITIONS[term // self.sensor_count] for term in self.selected_terms]

    @cached_property
    def within_effects(self) -> np.ndarray:
        """The pooled within-participant slopes, of shape (3, n_sensors)."""
        return estimate_within_participant_effects(self.effect_moments)

    @cached_property
    def between_effects(self) -> np.ndarray:
        """The between-participant slopes, of shape (3, n_sensors)."""
        batch_means = [
            panel.mean_by_participant(np.c_[panel.answers, panel.latest_readings])
            for panel in generate_panel_batches(self.samples)
        ]
        mean_answers, *sensor_means = np.concatenate(batch_means).T
        return np.transpose(
            [estimate_between_participant_effect(mean_answers, means) for means in sensor_means]
        )

    @cached_property
    def participant_effects(self) -> np.ndarray:
        """Each participant's shrunken slopes, of shape (3, n_participants, n_sensors)."""
        if len(self.participant_indices) == 1:  # there is no cohort to shrink towards
            return self.within_effects[:, None]
        return estimate_participant_effects(self.effect_moments)

    def _compute_moments(self, term_indices: np.ndarray, include_history: bool) -> ResidualMoments:
        distinct_days, first_rows = np.unique(self.samples.day, return_index=True)
        block_by_day = assign_time_blocks(self.samples.day)[first_rows]
        participant_count = len(self.participant_indices)
        batches = []
        for panel in generate_panel_batches(self.samples):
            residuals = residualize_panel(panel, panel.build_terms(term_indices), include_history)
            time_blocks = block_by_day[distinct_days.searchsorted(panel.days)]
            batches.append(
                ResidualMoments.from_residuals(panel, residuals, time_blocks, participant_count)
            )
        return ResidualMoments.concatenate(batches)
