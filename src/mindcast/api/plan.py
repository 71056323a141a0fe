"""Estimate how many participants and days a study needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from mindcast.api.load import StudySource, load_study
from mindcast.report.page import format_count
from mindcast.samples import SampleBuilder
from mindcast.statistics.panel import PanelData
from mindcast.statistics.power import CANDIDATE_SAMPLE_SIZES, StudyDesign
from mindcast.utils.errors import InputError, validate_choices, validate_range

DEFAULT_OCCASION_COUNTS = (28, 56, 112)  # for each participant
# With more days than this between questions, the default counts are divided by the factor.
MAX_FREQUENT_GAP_DAYS = 3
INFREQUENT_OCCASION_DIVISOR = 4
MIN_OCCASION_COUNT = 5
MAX_OCCASION_COUNT = 1000
MAX_SENSOR_COUNT = 2000
MAX_PARTICIPANT_COUNT = CANDIDATE_SAMPLE_SIZES[-1]
MAX_DISPLAYED_POWER = 0.99  # a simulation cannot establish a power of 100%


@dataclass(frozen=True, eq=False, repr=False)
class StudyPlan:
    """The power analysis that :func:`plan` returns. Printing it gives the result in words.

    Attributes
    ----------
    table : polars.DataFrame
        The columns ``days``, ``people`` and ``power``. The last two are null where no number of
        participants reaches the requested power.
    effect : float
        The within-participant correlation that was simulated.
    design : object
        The other parameters of the simulation.
    pilot : str
        The effect in points of the pilot study's scale, as a clause. Empty without a pilot study.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.plan(effect=0.3, people=[30], days=[28]).table.columns
    ['days', 'people', 'power']
    """

    table: pl.DataFrame
    effect: float
    design: StudyDesign
    pilot: str = ""

    def __repr__(self) -> str:
        design = self.design
        lines = [
            f"To find a sensor that moves the answer by {abs(self.effect):g} of a person's SD for "
            f"one SD of its own{self.pilot}:"
        ]
        for day_count, participant_count, power in self.table.rows():
            if participant_count:
                participants = format_count(participant_count, "person", "people")
                result = f"{participants}, {min(power, MAX_DISPLAYED_POWER):.0%} chance"
            else:
                result = f"more than {MAX_PARTICIPANT_COUNT:,} people"
            lines.append(f"  {day_count:>5,} days each: {result}")
        interval = "day" if design.gap_days == 1 else f"{design.gap_days} days"
        lines.append(
            f"Simulated with {format_count(design.sensor_count, 'sensor')} read on "
            f"{design.wear_rate:.0%} of days, and a question every {interval} that is answered "
            f"{design.response_rate:.0%} of the time. From one occasion to the next, answers "
            f"correlate by {design.answer_autocorrelation:g} and readings by "
            f"{design.sensor_autocorrelation:g}. Recruit more people to allow for drop-out."
        )
        return "\n".join(lines)


def plan(
    pilot: StudySource | None = None,
    *,
    effect: float = 0.1,
    power: float = 0.8,
    people: Sequence[int] | None = None,
    days: Sequence[int] | None = None,
    target: str | None = None,
    sensors: int | None = None,
    gap: int | None = None,
    answered: float | None = None,
    worn: float | None = None,
    seed: int = 0,
) -> StudyPlan:
    """Estimate by simulation how many participants the finding ``sensors-related`` needs.

    Parameters
    ----------
    pilot : str, pathlib.Path, dict or Study, optional
        A pilot study. It provides the defaults of `sensors`, `gap`, `answered` and `worn`.
    effect : float, default=0.1
        The within-participant correlation of one sensor with the answer.
    power : float, default=0.8
        The required probability of detecting the effect.
    people : sequence of int, optional
        Numbers of participants. If given, their power is estimated instead.
    days : sequence of int, optional
        Study lengths for each participant. The default for daily answers is 28, 56 and 112.
    target : str, optional
        The pilot study's target. The default is its first with dated answers.
    sensors : int, optional
        The number of sensor columns. Without a pilot study, the default is 10.
    gap : int, optional
        The number of days between questions. Without a pilot study, the default is 1.
    answered : float, optional
        The fraction of questions answered. Without a pilot study, the default is 0.8.
    worn : float, optional
        The fraction of days with sensor data. Without a pilot study, the default is 0.9.
    seed : int, default=0
        The seed of the simulations.

    Returns
    -------
    StudyPlan
        The number of participants and the power, for each study length.

    Examples
    --------
    >>> import mindcast
    >>> mindcast.plan(effect=0.3, people=[30], days=[28]).table["power"].item() > 0.9
    True
    """
    design = StudyDesign()
    pilot_clause = ""
    if pilot is not None:
        design, pilot_clause = _estimate_pilot_design(pilot, target, effect)
    elif target:
        raise InputError("The option `target` names an item of a pilot study. Give the study too.")
    overrides: dict[str, Any] = {
        "sensor_count": sensors,
        "gap_days": gap,
        "response_rate": answered,
        "wear_rate": worn,
    }
    design = replace(
        design, **{key: value for key, value in overrides.items() if value is not None}
    )
    days = days or _get_default_study_lengths(design.gap_days)
    _validate_parameters(design, effect, power, people or (), days, seed)

    rows: list[tuple[int, int | None, float | None]] = []
    for day_count in days:
        sample_sizes: Sequence[int | None] = people or [
            design.find_required_sample_size(effect, power, day_count, seed)
        ]
        for size in sample_sizes:
            estimated_power = design.estimate_power(effect, size, day_count, seed) if size else None
            rows.append((day_count, size, estimated_power))
    schema = {"days": pl.Int64, "people": pl.Int64, "power": pl.Float64}
    return StudyPlan(pl.DataFrame(rows, schema, orient="row"), effect, design, pilot_clause)


def _get_default_study_lengths(gap_days: int) -> list[int]:
    divisor = INFREQUENT_OCCASION_DIVISOR if gap_days > MAX_FREQUENT_GAP_DAYS else 1
    return [count * gap_days // divisor for count in DEFAULT_OCCASION_COUNTS]


def _validate_parameters(
    design: StudyDesign,
    effect: float,
    power: float,
    participant_counts: Sequence[int],
    day_counts: Sequence[int],
    seed: int,
) -> None:
    """Raise `InputError` for the first option that is out of range."""
    validate_range("effect", abs(effect), 0.001, 0.95)
    validate_range("power", power, 0.1, 0.99)
    validate_range("seed", seed, 0, 2**32)
    validate_range("sensors", design.sensor_count, 1, MAX_SENSOR_COUNT)
    validate_range("gap", design.gap_days, 1, 365)
    validate_range("answered", design.response_rate, 0.01, 1)
    validate_range("worn", design.wear_rate, 0.01, 1)
    for count in participant_counts:
        validate_range("people", count, 1, MAX_PARTICIPANT_COUNT)
    min_days = MIN_OCCASION_COUNT * design.gap_days
    max_days = MAX_OCCASION_COUNT * design.gap_days
    for count in day_counts:
        validate_range("days", count, min_days, max_days)


def _estimate_pilot_design(
    pilot: StudySource, target_name: str | None, effect: float
) -> tuple[StudyDesign, str]:
    """Return the pilot study's design, and a clause that gives `effect` in points of its scale."""
    study = load_study(pilot)
    dated_targets = {name: target for name, target in study.targets.items() if target.is_dated}
    if not dated_targets:
        raise InputError("The pilot study has no target with dated answers. Add one to [targets].")
    target_name = target_name or next(iter(dated_targets))
    validate_choices("target", [target_name], dated_targets)
    samples = SampleBuilder(study).build_labeled_samples(dated_targets[target_name], 1)
    samples = samples[samples.non_overlapping_mask]
    if np.bincount(samples.person, minlength=1).max() < MIN_OCCASION_COUNT:
        raise InputError(
            f"No one in the pilot study gave {MIN_OCCASION_COUNT} answers to {target_name!r}. "
            "Choose another target, or omit the study and state the sizes."
        )
    panel = PanelData.from_samples(samples)
    variances = panel.mean_by_participant(panel.center_within_participant(panel.answers) ** 2)
    within_participant_std = np.sqrt(variances[panel.row_counts > 1].mean())
    effect_in_points = abs(effect) * within_participant_std
    clause = f" (in the pilot, {effect_in_points:.2g} points of {target_name})"
    return StudyDesign.from_pilot(samples, panel), clause
