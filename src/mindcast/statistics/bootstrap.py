"""Confidence intervals from a bootstrap clustered by participant and by block of calendar time.

Participants share their calendar days, so resampling participants alone understates the variance.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

ALPHA = 0.05
BLOCK_DAYS = 7
MIN_BLOCKS = 4
MAX_BLOCKS = 16
MIN_SPANS_PER_BLOCK = 3  # keeps most overlapping outcome spans inside one time block
# Beyond this count, participants are resampled in groups, which leaves the variance unchanged.
MAX_CLUSTERS = 200
ROUNDING_TOLERANCE = 1e-9

type Comparison = Literal["better", "worse", "unclear"]


class Interval(NamedTuple):
    """A point estimate with its confidence bounds."""

    estimate: float
    low: float
    high: float


def assign_time_blocks(days: np.ndarray, block_days: int = BLOCK_DAYS) -> np.ndarray:
    """Assign each answer to a run of calendar days, with equally many answers in each run.

    Runs are about `block_days` long, as far as `MIN_BLOCKS` and `MAX_BLOCKS` allow.

    >>> assign_time_blocks(np.arange(8) * 3).tolist()
    [0, 0, 1, 1, 2, 2, 3, 3]
    """
    block_count = np.clip((np.ptp(days) + 1) // block_days, MIN_BLOCKS, MAX_BLOCKS)
    ranks = np.sort(days).searchsorted(days)
    return np.unique(ranks * block_count // len(days), return_inverse=True)[1]


def compute_two_way_cluster_variance[T: (float, np.ndarray)](
    participant_variance: T,
    block_variance: T,
    cell_variance: T,
    participant_degrees_of_freedom: T,
    block_degrees_of_freedom: T,
) -> tuple[T, T]:
    """Combine one-way cluster variances into a two-way variance and its degrees of freedom.

    The variance over time blocks in excess of that over their cells is shared between
    participants, and is added to the variance over participants (Cameron, Gelbach and Miller).
    The degrees of freedom follow Satterthwaite's approximation.
    """
    shared_variance = np.maximum(block_variance - cell_variance, 0) + 1e-100  # avoids 0 / 0
    variance = participant_variance + shared_variance
    degrees_of_freedom = variance**2 / (
        participant_variance**2 / participant_degrees_of_freedom
        + shared_variance**2 / block_degrees_of_freedom
    )
    return variance, degrees_of_freedom


def compute_margin_of_error[T: (float, np.ndarray)](
    variance: T, degrees_of_freedom: T, test_count: int = 1
) -> T:
    """Compute the half-width of a Student interval, Bonferroni-corrected for `test_count` tests."""
    return stdtrit(degrees_of_freedom, 1 - ALPHA / (2 * test_count)) * np.sqrt(variance)


@dataclass(frozen=True, eq=False)
class ClusterBootstrap:
    """Bootstrap weights for a set of answers. A cell is one cluster's answers in one time block.

    Draw 0 is the observed data. It is followed by the draws that resample participants, those that
    resample time blocks, and those that resample cells.
    """

    participant_indices: np.ndarray  # (n_answers,), renumbered from 0
    cell_indices: np.ndarray  # (n_answers,)
    cell_weights: np.ndarray  # (n_draws, n_cells): how often each cell is drawn
    cluster_count: int  # participants, or groups of them beyond `MAX_CLUSTERS`
    block_count: int
    first_block_draw: int
    first_cell_draw: int

    @classmethod
    def from_participants(
        cls,
        participants: np.ndarray,
        seed: int,
        resample_count: int = 1000,
        *,
        days: np.ndarray | None = None,
        span_days: int = 1,
    ) -> Self:
        """Draw the bootstrap weights.

        Parameters
        ----------
        participants : ndarray of shape (n_answers,)
            Participant of each answer.
        seed : int
            Seed of the random draws.
        resample_count : int
            Number of draws over participants. Blocks and cells get a quarter as many each.
        days : ndarray of shape (n_answers,), optional
            Day of each answer. If None, only participants are resampled.
        span_days : int
            Number of days that one outcome covers.
        """
        rng = np.random.default_rng(seed)
        participant_indices = np.unique(participants, return_inverse=True)[1]
        if days is None:
            blocks = np.zeros_like(participant_indices)
        else:
            blocks = assign_time_blocks(days, max(BLOCK_DAYS, MIN_SPANS_PER_BLOCK * span_days))
        cell_keys, cell_indices = np.unique(
            participant_indices % MAX_CLUSTERS * MAX_BLOCKS + blocks, return_inverse=True
        )
        cell_clusters, cell_blocks = np.divmod(cell_keys, MAX_BLOCKS)
        time_resample_count = resample_count // 4 if blocks.any() else 0
        cell_weights = np.vstack(
            [
                np.ones(len(cell_keys)),
                _draw_cell_weights(rng, cell_clusters, resample_count),
                _draw_cell_weights(rng, cell_blocks, time_resample_count),
                _draw_cell_weights(rng, np.arange(len(cell_keys)), time_resample_count),
            ]
        )
        return cls(
            participant_indices=participant_indices,
            cell_indices=cell_indices,
            cell_weights=cell_weights,
            cluster_count=int(cell_clusters.max()) + 1,
            block_count=int(blocks.max()) + 1,
            first_block_draw=1 + resample_count,
            first_cell_draw=1 + resample_count + time_resample_count,
        )

    @property
    def participant_count(self) -> int:
        return int(self.participant_indices.max()) + 1

    @property
    def cell_count(self) -> int:
        return self.cell_weights.shape[1]

    @property
    def draw_count(self) -> int:
        return len(self.cell_weights)

    def compute_sums(
        self, values: np.ndarray | None = None, groups: np.ndarray | int = 0, group_count: int = 1
    ) -> np.ndarray:
        """Sum `values` by group in each draw, giving shape (n_draws, group_count).

        If `values` is None, count the answers instead.
        """
        cell_sums = np.bincount(
            self.cell_indices * group_count + groups, values, self.cell_count * group_count
        )
        return self.cell_weights @ cell_sums.reshape(-1, group_count)

    def compute_mean(self, values: np.ndarray) -> np.ndarray:
        """Average `values` in each draw, giving shape (n_draws,)."""
        return (self.compute_sums(values) / self.compute_sums())[:, 0]

    def compute_interval(self, draws: np.ndarray, test_count: int = 1) -> Interval:
        """Compute the interval of a statistic from its `draws`, of shape (n_draws,).

        With a single participant, the interval is over that participant's time blocks.
        """
        participant_variance = _estimate_variance(
            draws[1 : self.first_block_draw], self.cluster_count
        )
        block_variance = _estimate_variance(
            draws[self.first_block_draw : self.first_cell_draw], self.block_count
        )
        cell_variance = _estimate_variance(draws[self.first_cell_draw :], self.cell_count)
        if self.cluster_count == 1:
            variance = block_variance
            degrees_of_freedom = self.block_count - 1.0
        elif np.isnan(block_variance + cell_variance):
            variance = participant_variance
            degrees_of_freedom = self.cluster_count - 1.0
        else:
            variance, degrees_of_freedom = compute_two_way_cluster_variance(
                participant_variance,
                block_variance,
                cell_variance,
                self.cluster_count - 1.0,
                self.block_count - 1.0,
            )
        # Rounding makes the margin exactly 0 where the draws do not vary.
        margin = np.round(compute_margin_of_error(variance, degrees_of_freedom, test_count), 15)
        return Interval(float(draws[0]), float(draws[0] - margin), float(draws[0] + margin))

    def compute_bounded_interval(
        self, draws: np.ndarray, minimum: float = 0, maximum: float = 1
    ) -> Interval:
        """Compute the interval of a statistic that is limited to [`minimum`, `maximum`].

        A proportion that is 0 or 1 in every draw has no variance. It gets Wilson's interval, with
        each participant (or each time block of a single participant) as one trial.
        """
        estimate, low, high = self.compute_interval(draws)
        is_proportion = (minimum, maximum) == (0, 1)
        is_at_limit = min(estimate, 1 - estimate) < ROUNDING_TOLERANCE
        if is_proportion and is_at_limit and high - low < ROUNDING_TOLERANCE:
            trial_count = self.participant_count if self.participant_count > 1 else self.block_count
            z_squared = ndtri(1 - ALPHA / 2) ** 2
            margin = z_squared / (z_squared + trial_count)
            low = estimate - margin
            high = estimate + margin
        return Interval(
            estimate, float(np.clip(low, minimum, maximum)), float(np.clip(high, minimum, maximum))
        )


def classify_difference(low: float, high: float) -> Comparison:
    """Classify the interval of a difference in a metric for which lower is better."""
    # Equivalent models differ by rounding error, with an even smaller variance.
    if high < -ROUNDING_TOLERANCE:
        return "better"
    if low > ROUNDING_TOLERANCE:
        return "worse"
    return "unclear"


def _draw_cell_weights(
    rng: np.random.Generator, cell_units: np.ndarray, draw_count: int
) -> np.ndarray:
    """Resample units with replacement, and count each cell's unit: (draw_count, n_cells)."""
    unit_count = cell_units.max() + 1
    drawn_units = rng.integers(unit_count, size=(draw_count, unit_count))
    draw_offsets = unit_count * np.arange(draw_count)[:, None]
    counts = np.bincount((drawn_units + draw_offsets).ravel(), minlength=draw_count * unit_count)
    return counts.reshape(draw_count, unit_count)[:, cell_units]


def _estimate_variance(draws: np.ndarray, unit_count: int) -> float:
    """Estimate the bootstrap variance with Bessel's correction; NaN with under two units or draws.

    Percentile intervals are too narrow with few participants, so Student intervals use this.
    """
    draws = draws[np.isfinite(draws)]
    if min(unit_count, len(draws)) <= 1:
        return np.nan
    return draws.var() * unit_count / (unit_count - 1)
