"""What a column holds, and the keys that its table needs in order to read it."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from mindcast.config_inference import vocabulary
from mindcast.config_inference.row_keys import contains_clock_times
from mindcast.io.numbers import BOOLEAN_WORDS, MISSING_MARKERS, normalize_cells, parse_numbers
from mindcast.io.timestamps import parse_clock_hours
from mindcast.io.values import find_undeclared_missing_code

ITEM_CODES = [-9.0, -8.0, -7.0, 77.0, 88.0, 98.0, 99.0, 777.0, 888.0, 998.0, 999.0, 9999.0]


@dataclass(frozen=True)
class ColumnProfile:
    values: pl.Series  # floats, null where missing
    missing: list[float | str] = field(default_factory=list)
    words: dict[str, float] = field(default_factory=dict)
    clock: bool = False  # written as 23:30

    @property
    def span(self) -> tuple[float, float]:
        present = self.values.drop_nulls().to_numpy()
        scale = list(self.words.values()) or present
        return float(np.min(scale, initial=np.inf)), float(np.max(scale, initial=-np.inf))

    @property
    def whole(self) -> bool:
        return bool((self.values == self.values.round()).all())

    @property
    def short_scale(self) -> bool:
        low, high = self.span
        return self.whole and not self.clock and high - min(low, 1) <= 10 and -10 <= low <= 3

    @property
    def slider(self) -> bool:
        """Whether the values run over most of a scale that ends at 100."""
        low, high = self.span
        return -100 <= low <= 15 and 85 <= high <= 100

    @property
    def rounded(self) -> bool:
        """Whether hours are in halves and minutes in fives, as people give them."""
        present = self.values.drop_nulls()
        step = 0.25 if self.clock else 0.5 if self.span[1] <= 24 else 5
        enough = len(present) >= 20 and present.n_unique() > 3
        return enough and (present % step == 0).sum() >= 0.95 * len(present)


def profile_column(cells: pl.Series, decimal: str) -> ColumnProfile | None:
    """None for a column that is empty, or holds free text."""
    found = ColumnProfile(cells.cast(pl.Float64)) if _is_typed(cells) else _of_text(cells, decimal)
    if found is None:
        return None
    values = found.values.set(~found.values.is_finite().fill_null(True), None)
    missing: list[float] = []
    while code := find_undeclared_missing_code(values):
        values, missing = values.replace(code, None), [*missing, code]
    if not values.count():
        return None
    rest = ColumnProfile(values.filter(~values.is_in(ITEM_CODES)))
    if rest.values.count() and rest.short_scale and rest.values.n_unique() > 1:
        low, high = rest.span
        codes = [c for c in ITEM_CODES if (c > high + 3 or c < low - 3) and (values == c).any()]
        values, missing = values.replace(codes, None) if codes else values, [*missing, *codes]
    return ColumnProfile(values, [*found.missing, *missing], found.words, found.clock)


def _is_typed(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)


def _of_text(cells: pl.Series, decimal: str) -> ColumnProfile | None:
    text = normalize_cells(cells)
    text = text.set(text.is_in(MISSING_MARKERS).fill_null(False), None)
    numbers = parse_numbers(text, decimal).fill_null(
        text.replace_strict(BOOLEAN_WORDS, default=None)
    )
    if numbers.count() < text.count() / 2 and (contains_clock_times(cells) or _holds_stamps(text)):
        hours = parse_clock_hours(pl.lit(text).str.extract(r"(\d\d?:\d\d(:\d\d)?( ?[ap]m)?)"))
        return ColumnProfile(pl.select(hours).to_series(), clock=True)
    said = text.filter(numbers.is_null()).drop_nulls().unique().sort().to_list()
    answers = [word for word in said if word not in vocabulary.NO_ANSWER]
    words = _word_scale(answers) if answers else {}
    missing: list[float | str] = [w for w in said if w in vocabulary.NO_ANSWER and w not in words]
    if words:
        numbers = numbers.fill_null(text.replace_strict(words, default=None))
    # A few typing errors do not make a column text. Reading it will point at them.
    elif numbers.count() < 0.9 * (text.count() - int(text.is_in(vocabulary.NO_ANSWER).sum())):
        return None
    return ColumnProfile(numbers, missing, words)


def _holds_stamps(text: pl.Series) -> bool:
    return bool(text.str.contains(r"^\d.*\d[t ]\d\d?:\d\d").all())


def _word_scale(answers: list[str]) -> dict[str, float]:
    numbered = {word: re.match(r"\(?(-?\d+)\)?\s*[-–=:.)]?\s+\(?[^\W\d]", word) for word in answers}
    if all(numbered.values()):
        return {word: float(match[1]) for word, match in numbered.items() if match}
    scale = next((s for s in vocabulary.ANSWER_SCALES if set(answers) <= set(s)), ())
    return {word: float(code) for code, word in enumerate(scale)}
