import math

import pytest

from mindcast.llm import Choice, Failure, Perplexity
from mindcast.llm.request import LLMReply
from tests.llm.factories import ColourRating, make_rating_question, make_yes_no_question


def test_choice_sums_token_variants_and_normalizes():
    tokens = {"Yes": 0.4, " yes": 0.2, "no": 0.2, "Maybe": 0.1, " ": 0.1}
    assert make_yes_no_question().parse_reply(LLMReply(next_tokens=tokens)) == pytest.approx(
        (0.75, 0.25)
    )


def test_token_counts_only_if_it_is_a_prefix_of_one_choice():
    question = Choice((), ("no", "none", "extreme"))
    tokens = {"n": 0.2, "no": 0.4, "non": 0.1, "ext": 0.3}
    assert question.parse_reply(LLMReply(next_tokens=tokens)) == pytest.approx((0.5, 0.125, 0.375))


@pytest.mark.parametrize("tokens", [{"I": 0.9, "no": 0.1}, {}, {"yes": math.nan}])
def test_choice_with_too_little_probability_is_invalid(tokens):
    assert make_yes_no_question().parse_reply(LLMReply(next_tokens=tokens)).kind == "invalid"


def test_valid_json_reply_is_parsed_into_the_model():
    reply = LLMReply('{"colour": "green", "stars": 4}')
    assert make_rating_question().parse_reply(reply) == ColourRating(colour="green", stars=4)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Green, four stars.",
        '{"colour": "green"}',
        '{"colour": "green", "stars": 6}',
        '{"colour": "green", "stars": true}',
        '{"colour": "pink", "stars": 4}',
    ],
)
def test_reply_that_violates_the_schema_is_invalid(text):
    assert make_rating_question().parse_reply(LLMReply(text)).kind == "invalid"


def test_perplexity_is_the_exponential_of_the_mean_loss():
    assert Perplexity("a b").parse_reply(LLMReply(loss=math.log(8))) == pytest.approx(8)
    assert isinstance(Perplexity("a").parse_reply(LLMReply()), Failure)
