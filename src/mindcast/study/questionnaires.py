"""Standard questionnaires, and the scores that are computed from several item columns."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

MIN_ANSWERED_FRACTION = 0.75  # of its items, for a mean to be computed

PHQ_RESPONSES = ("not at all", "several days", "more than half the days", "nearly every day")
PSS_RESPONSES = ("never", "almost never", "sometimes", "fairly often", "very often")
PANAS_RESPONSES = (
    "very slightly or not at all",
    "a little",
    "moderately",
    "quite a bit",
    "extremely",
)


@dataclass(frozen=True)
class StandardQuestionnaire:
    """The published scoring rules of a questionnaire whose items are summed."""

    item_count: int
    responses: tuple[str, ...]  # the wording of each answer, lowest first
    edges: tuple[float, ...]  # the lowest score of each severity band but the first
    max_missing_items: int  # with more unanswered items, there is no score
    lowest_code: int = 0  # the standard number of the lowest answer
    reversed_items: tuple[int, ...] = ()  # item numbers, from 1
    worse: Literal["high", "low"] = "high"
    self_harm_item: int | None = None  # an item number, from 1

    @property
    def score_range(self) -> tuple[int, int]:
        """The lowest and highest possible sum."""
        highest_code = self.lowest_code + len(self.responses) - 1
        return self.item_count * self.lowest_code, self.item_count * highest_code


# PSS-4 and PANAS have no standard cutoffs, so each has four bands of equal width.
QUESTIONNAIRES = {
    "PHQ-9": StandardQuestionnaire(
        9, PHQ_RESPONSES, edges=(5, 10, 15, 20), max_missing_items=2, self_harm_item=9
    ),
    "PHQ-8": StandardQuestionnaire(8, PHQ_RESPONSES, edges=(5, 10, 15, 20), max_missing_items=1),
    "PHQ-4": StandardQuestionnaire(4, PHQ_RESPONSES, edges=(3, 6, 9), max_missing_items=0),
    "GAD-7": StandardQuestionnaire(7, PHQ_RESPONSES, edges=(5, 10, 15), max_missing_items=2),
    "PSS-10": StandardQuestionnaire(
        10, PSS_RESPONSES, edges=(14, 27), max_missing_items=2, reversed_items=(4, 5, 7, 8)
    ),
    "PSS-4": StandardQuestionnaire(
        4, PSS_RESPONSES, edges=(4, 8, 12), max_missing_items=0, reversed_items=(2, 3)
    ),
    "PANAS-positive": StandardQuestionnaire(
        10, PANAS_RESPONSES, edges=(20, 30, 40), max_missing_items=2, lowest_code=1, worse="low"
    ),
    "PANAS-negative": StandardQuestionnaire(
        10, PANAS_RESPONSES, edges=(20, 30, 40), max_missing_items=2, lowest_code=1
    ),
}


@dataclass(frozen=True)
class CompositeScore:
    """A score over columns of one table: a questionnaire's sum, or else the columns' mean."""

    items: tuple[str, ...]  # column names, in the questionnaire's order
    questionnaire: StandardQuestionnaire | None = None
    coded_from: int = 0  # the table's number for the lowest answer

    @property
    def response_codes(self) -> dict[str, float]:
        """The table's number for each standard response. Empty for a mean."""
        responses = self.questionnaire.responses if self.questionnaire else ()
        return {response: float(code) for code, response in enumerate(responses, self.coded_from)}

    @property
    def self_harm_item(self) -> str | None:
        """The column of the item about self-harm, if the questionnaire has one."""
        item_number = self.questionnaire.self_harm_item if self.questionnaire else None
        return self.items[item_number - 1] if item_number else None

    def build_expression(self) -> pl.Expr:
        """Build the expression for the score, which is null where too few items were answered.

        Each unanswered item counts as the mean of the answered ones.
        """
        answered_count = pl.sum_horizontal(pl.col(self.items).is_not_null())
        questionnaire = self.questionnaire
        if questionnaire is None:
            has_enough_items = answered_count >= MIN_ANSWERED_FRACTION * len(self.items)
            return pl.when(has_enough_items).then(pl.mean_horizontal(self.items))

        max_points = len(questionnaire.responses) - 1
        item_points = []
        for item_number, item in enumerate(self.items, 1):
            points = pl.col(item) - self.coded_from
            is_reversed = item_number in questionnaire.reversed_items
            item_points.append(max_points - points if is_reversed else points)
        prorated_sum = pl.sum_horizontal(item_points) * questionnaire.item_count / answered_count
        score = (prorated_sum + questionnaire.score_range[0]).round(0, "half_away_from_zero")
        min_answered = questionnaire.item_count - questionnaire.max_missing_items
        return pl.when(answered_count >= min_answered).then(score)
