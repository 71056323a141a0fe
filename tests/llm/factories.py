"""Small questions that the tests of `mindcast.llm` share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from mindcast.llm import Choice, Structured, chat


class ColourRating(BaseModel):
    model_config = ConfigDict(extra="forbid")
    colour: Literal["red", "green", "blue"]
    stars: int = Field(ge=1, le=5)


def make_yes_no_question(text="Is snow white?"):
    return Choice(chat("Answer yes or no.", text), ("yes", "no"))


def make_questions(count):
    return [make_yes_no_question(f"Is {number} even?") for number in range(count)]


def make_rating_question(text="Grass.", max_tokens=60, **options):
    system = 'Give the colour of the thing and rate it, as JSON with "colour" and "stars".'
    return Structured(chat(system, text), ColourRating, max_tokens, **options)


def get_user_message(body):
    return body["messages"][-1]["content"]
