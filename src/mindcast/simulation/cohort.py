"""Simulate a cohort in which one concept has a known effect on later answers."""

import logging
import tomllib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tomlkit

from mindcast.simulation.variables import CONCEPTS, TARGETS, SimulatedSensor, make_sensors
from mindcast.utils.errors import InputError, validate_choices
from mindcast.utils.output import write_files

logger = logging.getLogger(__name__)

MAX_CELLS = 500_000_000
MIN_COUNTED_FEATURES = 10  # the latent arrays take as much memory as this many sensors
FIRST_DAY = date(2025, 1, 6)  # a Monday
EFFECT_SHAPES = ("linear", "lagged-u")

# Enrollment and missing data.
ENROLLMENT_PERIOD_DAYS = 14
DROPOUT_PROBABILITY = 0.2
EARLIEST_DROPOUT_FRACTION = 0.4  # of the study's length
NON_WEAR_AUTOCORRELATION = 0.8
NON_WEAR_THRESHOLD_MEAN = 1.5  # a day is unworn if a standard normal series exceeds the threshold
NON_WEAR_THRESHOLD_SD = 0.3
RESPONSE_RATE_BETA_PARAMETERS = (8, 2)
MISSING_READING_PROBABILITY = 0.03

# Sensors, in units of their day-to-day standard deviation.
CONCEPT_AUTOCORRELATION = 0.3
CONCEPT_LOADING = 0.85
SENSOR_NOISE_SD = 0.5
SENSOR_TRAIT_SD = 0.8
MIN_SD_OF_INTEGER_SENSOR = 10  # a sensor that varies less is rounded to one decimal

# Latent distress, in units of its standard deviation between participants.
DISTRESS_AUTOCORRELATION = 0.9
DISTRESS_STATE_SD = 0.7
WEEKEND_RELIEF = 0.25
ITEM_TRAIT_SD = 0.4
ITEM_NOISE_SD = 0.55


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A simulated cohort, as returned by :func:`simulate`.

    Attributes
    ----------
    sensors : polars.DataFrame
        One row for each day on which a participant wore their device: ``id``, ``date`` and a
        column for each sensor.
    answers : polars.DataFrame
        One row for each survey: ``id``, ``date``, ``anxiety``, ``mood`` and ``overwhelmed``.
    people : polars.DataFrame
        One row for each participant: ``id``, ``sex`` and ``site``.
    keys : dict
        The keys of the cohort's study file, with the file names that :meth:`save` writes.

    Examples
    --------
    >>> import mindcast
    >>> cohort = mindcast.simulate(people=3, days=20)
    >>> cohort.answers.columns
    ['id', 'date', 'anxiety', 'mood', 'overwhelmed']
    >>> mindcast.load_study(cohort.study).participants
    ('S001', 'S002', 'S003')
    """

    sensors: pl.DataFrame
    answers: pl.DataFrame
    people: pl.DataFrame
    keys: dict[str, Any]

    @property
    def study(self) -> dict[str, Any]:
        """The study file's keys with frames in place of paths, as :func:`evaluate` accepts them."""
        frames = self._get_frames_by_file_name()

        def replace_path_with_frame(table: dict[str, Any]) -> dict[str, Any]:
            other_keys = {key: value for key, value in table.items() if key != "path"}
            return other_keys | {"data": frames[table["path"]]}

        return self.keys | {
            "tables": [replace_path_with_frame(table) for table in self.keys["tables"]],
            "participants": replace_path_with_frame(self.keys["participants"]),
        }

    def save(self, output_directory: str | Path) -> Path:
        """Write the three tables as CSV files, and a study file that reads them.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            The directory to write to. It is created if necessary.

        Returns
        -------
        pathlib.Path
            The path of ``study.toml``.

        Raises
        ------
        InputError
            If the directory already holds the study file of a real study.

        Examples
        --------
        >>> import tempfile
        >>> import mindcast
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     mindcast.simulate(people=3, days=20).save(directory).name
        'study.toml'
        """
        study_path = Path(output_directory, "study.toml").expanduser()
        if study_path.is_file() and not _is_simulated_study_file(study_path):
            raise InputError(f"{study_path} is a real study's. Name another directory.")
        inline_sections = {
            section: _convert_to_inline_tables(self.keys[section])
            for section in ("targets", "columns")
        }
        study_text = tomlkit.dumps(self.keys | inline_sections)
        files = {**self._get_frames_by_file_name(), "study.toml": study_text}
        return write_files(output_directory, files) / "study.toml"

    def __repr__(self) -> str:
        return f"<Simulated cohort: {len(self.people):,} people, {len(self.answers):,} surveys>"

    def _get_frames_by_file_name(self) -> dict[str, Any]:
        return {"sensors.csv": self.sensors, "answers.csv": self.answers, "people.csv": self.people}


def simulate(
    people: int = 30,
    days: int = 120,
    features: int = 12,
    effect: float = 0.7,
    seed: int = 0,
    concept: str = "sleep",
    shape: str = "linear",
) -> Simulation:
    """Simulate a cohort with stable traits, drifting states, a weekly rhythm, gaps and dropout.

    Each participant has a latent distress, from which three self-report items are drawn. One
    concept affects it on later days, and each sensor is a noisy measure of one concept.

    Parameters
    ----------
    people : int, default=30
        The number of participants.
    days : int, default=120
        The number of days for which each participant is enrolled, unless they drop out.
    features : int, default=12
        The number of sensor columns.
    effect : float, default=0.7
        The rise in latent distress after a day on which `concept` is one standard deviation below
        usual. The standard deviation of distress between participants is 1. With 0, the sensors
        carry no information about the answers.
    seed : int, default=0
        The seed of the random number generator.
    concept : {"sleep", "activity", "cardiac", "regularity", "context"}, default="sleep"
        The concept that affects distress. At least one of the sensors must measure it.
    shape : {"linear", "lagged-u"}, default="linear"
        With "linear", the effect comes on the next day. With "lagged-u", too much of the concept
        has the same effect as too little, and it comes two and three days later.

    Returns
    -------
    Simulation
        The tables, and the keys of a study file that reads them.

    Raises
    ------
    InputError
        If an argument is out of range, or the cohort would be too large for memory.

    Examples
    --------
    >>> import mindcast
    >>> cohort = mindcast.simulate(people=5, days=30, features=2)
    >>> cohort.sensors.columns
    ['id', 'date', 'sleep_hours', 'steps']
    >>> cohort.people.height
    5
    """
    _validate_arguments(people, days, features, effect, seed)
    sensors = make_sensors(features)
    measured_concepts = list(dict.fromkeys(sensor.concept for sensor in sensors))
    validate_choices("simulated concept", [concept], measured_concepts)
    validate_choices("shape", [shape], EFFECT_SHAPES)
    logger.info("Simulating %d participants for %d days, with seed %d", people, days, seed)

    # A seed must keep giving the same cohort, so the order of the random draws cannot change.
    # Unless noted, arrays have shape (people, days).
    rng = np.random.default_rng(seed)
    day_offsets = rng.integers(0, ENROLLMENT_PERIOD_DAYS, (people, 1)) + np.arange(days)
    is_weekend = day_offsets % 7 >= 5
    is_worn, is_answered = _simulate_adherence(rng, people, days)
    concept_values = {
        name: _simulate_ar1(rng, (people, days), CONCEPT_AUTOCORRELATION) for name in CONCEPTS
    }
    readings = {}
    for sensor in sensors:
        values = _simulate_sensor(rng, sensor, concept_values[sensor.concept], is_weekend)
        readings[sensor.name] = values[is_worn]
    concept_effects = effect * _compute_effect_shape(concept_values[concept], shape)
    answers = _simulate_answers(rng, concept_effects, is_weekend, is_answered)
    groups = {"sex": rng.choice(["female", "male"], people), "site": rng.choice(["A", "B"], people)}

    id_width = max(3, len(str(people)))
    ids = pl.Series([f"S{number:0{id_width}}" for number in range(1, people + 1)])

    def build_table(has_row: np.ndarray, columns: dict[str, np.ndarray]) -> pl.DataFrame:
        participant_indices = has_row.nonzero()[0]
        dates = np.datetime64(FIRST_DAY) + day_offsets[has_row].astype("timedelta64[D]")
        return pl.DataFrame({"id": ids.gather(participant_indices), "date": dates, **columns})

    return Simulation(
        sensors=build_table(is_worn, readings).fill_nan(None),
        answers=build_table(is_answered, answers),
        people=pl.DataFrame({"id": ids, **groups}),
        keys=_build_study_keys(sensors),
    )


def _validate_arguments(people: int, days: int, features: int, effect: float, seed: int) -> None:
    for name, value, minimum in (
        ("people", people, 1),
        ("days", days, 1),
        ("features", features, 1),
        ("seed", seed, 0),
    ):
        if value < minimum:
            raise InputError(f"`{name}` must be {minimum} or more; got {value}.")
    if not np.isfinite(effect):
        raise InputError(f"`effect` must be a finite number; got {effect}.")
    if people * days * max(features, MIN_COUNTED_FEATURES) > MAX_CELLS:
        raise InputError(f"People × days × features is over {MAX_CELLS:,}. Ask for fewer.")


def _simulate_ar1(
    rng: np.random.Generator, size: tuple[int, int], autocorrelation: float
) -> np.ndarray:
    """Draw a first-order autoregressive series with unit variance for each participant."""
    values = rng.normal(0, 1, size)
    innovation_sd = np.sqrt(1 - autocorrelation**2)
    for day in range(1, size[1]):
        values[:, day] = autocorrelation * values[:, day - 1] + innovation_sd * values[:, day]
    return values


def _simulate_adherence(
    rng: np.random.Generator, participant_count: int, day_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the days on which the device is worn, and those on which the survey is answered."""
    size = (participant_count, day_count)
    drops_out = rng.random(participant_count) < DROPOUT_PROBABILITY
    dropout_days = rng.uniform(EARLIEST_DROPOUT_FRACTION, 1, participant_count) * day_count
    is_enrolled = np.arange(day_count) < np.where(drops_out, dropout_days, day_count)[:, None]

    non_wear = _simulate_ar1(rng, size, NON_WEAR_AUTOCORRELATION)
    thresholds = rng.normal(NON_WEAR_THRESHOLD_MEAN, NON_WEAR_THRESHOLD_SD, (participant_count, 1))
    response_draws = rng.random(size)
    response_rates = rng.beta(*RESPONSE_RATE_BETA_PARAMETERS, (participant_count, 1))
    return is_enrolled & (non_wear < thresholds), is_enrolled & (response_draws < response_rates)


def _simulate_sensor(
    rng: np.random.Generator,
    sensor: SimulatedSensor,
    concept_values: np.ndarray,
    is_weekend: np.ndarray,
) -> np.ndarray:
    """Draw a sensor's value for every participant and day, with NaN for a failed reading."""
    size = concept_values.shape
    z_scores = CONCEPT_LOADING * concept_values + rng.normal(0, SENSOR_NOISE_SD, size)
    z_scores += rng.normal(0, SENSOR_TRAIT_SD, (size[0], 1)) + sensor.weekend_shift * is_weekend
    decimals = 1 if abs(sensor.sd) < MIN_SD_OF_INTEGER_SENSOR else 0
    values = np.maximum(sensor.mean + sensor.sd * z_scores, 0).round(decimals)
    return np.where(rng.random(size) < MISSING_READING_PROBABILITY, np.nan, values)


def _compute_effect_shape(concept_values: np.ndarray, shape: str) -> np.ndarray:
    """Return the concept's effect on each day's distress, scaled to about unit variance."""

    def shift_days(values: np.ndarray, lag_days: int) -> np.ndarray:
        return np.pad(values, ((0, 0), (lag_days, 0)))[:, :-lag_days]

    if shape == "linear":
        return shift_days(-concept_values, 1)
    # The absolute value of a standard normal has mean sqrt(2 / pi) and variance 1 - 2 / pi.
    extremeness = (np.abs(concept_values) - np.sqrt(2 / np.pi)) / np.sqrt(1 - 2 / np.pi)
    return (shift_days(extremeness, 2) + shift_days(extremeness, 3)) / np.sqrt(2)


def _simulate_answers(
    rng: np.random.Generator,
    concept_effects: np.ndarray,
    is_weekend: np.ndarray,
    is_answered: np.ndarray,
) -> dict[str, np.ndarray]:
    """Draw each target's answers, as a flat array over the answered days."""
    participant_count, day_count = concept_effects.shape
    size = (participant_count, day_count)
    traits = rng.normal(0, 1, (participant_count, 1))
    states = DISTRESS_STATE_SD * _simulate_ar1(rng, size, DISTRESS_AUTOCORRELATION)
    distress = traits + states - WEEKEND_RELIEF * is_weekend + concept_effects
    answers = {}
    for target in TARGETS:
        item_traits = rng.normal(0, ITEM_TRAIT_SD, (participant_count, 1))
        latent_values = distress + item_traits + rng.normal(0, ITEM_NOISE_SD, size)
        level_indices = np.digitize(latent_values[is_answered], target.cut_points)
        answers[target.name] = np.array(target.answers)[level_indices]
    return answers


def _build_study_keys(sensors: list[SimulatedSensor]) -> dict[str, Any]:
    concepts: dict[str, list[str]] = {}
    for sensor in sensors:
        concepts.setdefault(sensor.concept, []).append(sensor.name)
    row_keys = {"participant": "id", "time": "date"}
    return {
        "name": "Simulated cohort",
        "simulated": True,
        "tables": [
            {"path": "sensors.csv", **row_keys, "overnight": concepts["sleep"]},
            {"path": "answers.csv", **row_keys},
        ],
        "participants": {"path": "people.csv", "participant": "id", "groups": ["sex", "site"]},
        "targets": {
            target.name: {"levels": sorted(target.answers), "worse": target.worse}
            for target in TARGETS
        },
        "concepts": concepts,
        "columns": {sensor.name: {"unit": sensor.unit} for sensor in sensors},
    }


def _is_simulated_study_file(path: Path) -> bool:
    """Return whether a study file sets `simulated`. One that cannot be parsed may be real."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig")).get("simulated") is True
    except tomllib.TOMLDecodeError, UnicodeDecodeError:
        return False


def _convert_to_inline_tables(section: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Make each entry of a section an inline table, so that it is written on one line."""
    tables = {}
    for name, keys in section.items():
        tables[name] = tomlkit.inline_table()
        tables[name].update(keys)
    return tables
