"""Equations 6 to 11, with τ = 0.15, α = 0.5 and a floor of 0.05."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindcast.concepts.consensus import ConceptRating, compute_consensus

NULL_RATING = ConceptRating()


def make_rating(score, keys):
    return ConceptRating(score, tuple(keys))


@pytest.mark.parametrize(
    ("runs", "score", "confidence"),
    [
        # Spread 0.15 / 3, so 2/3. Overlaps 2/3, 1/3 and 1/4, of which the best two average 1/2.
        (
            [make_rating(0.6, "ab"), make_rating(0.7, "abc"), make_rating(0.75, "ad")],
            0.7,
            2 / 3 * (0.5 + 0.5 / 2),
        ),
        # Spread 0.03, so 0.8. One pair, with overlap 1/3.
        ([make_rating(0.2, "ab"), make_rating(0.26, "bc")], 0.23, 0.8 * (0.5 + 0.5 / 3)),
        # Spread (0.1 + 0 + 0 + 0.2) / 4, so 1/2. The best of six overlaps are 1 and 1/3.
        (
            [
                make_rating(0.4, "ab"),
                make_rating(0.5, "ab"),
                make_rating(0.5, "ac"),
                make_rating(0.7, "de"),
            ],
            0.5,
            0.5 * 5 / 6,
        ),
        # Four scores of five: spread (0.02 + 0.02 + 0.02 + 0.06) / 4, so 0.8. No overlap.
        (
            [
                make_rating(0.1, "a"),
                make_rating(0.1, "b"),
                NULL_RATING,
                make_rating(0.14, "c"),
                make_rating(0.18, "d"),
            ],
            0.12,
            0.8 * 0.5,
        ),
        # A null run has no evidence, so the best overlaps are 1 and 0.
        ([make_rating(0.3, "ab"), NULL_RATING, make_rating(0.3, "ab")], 0.3, 0.75),
        # Spread 0.8 / 3 is over τ.
        ([make_rating(0.1, "ab"), make_rating(0.5, "ab"), make_rating(0.9, "ab")], 0.5, 0),
        ([make_rating(0.9, "ab"), NULL_RATING, NULL_RATING], math.nan, 0.05 * 0.5),
        ([make_rating(0.9, "ab")], math.nan, 0.05 * 0.5),
    ],
)
def test_consensus_matches_hand_computed_values(runs, score, confidence):
    consensus = compute_consensus(runs)
    assert (consensus.score, consensus.confidence) == pytest.approx(
        (score, confidence), nan_ok=True
    )


def test_evidence_is_most_frequently_cited_keys():
    assert compute_consensus(
        [make_rating(0, "xyab"), make_rating(0, "abcd"), make_rating(0, "abcd")]
    ).evidence == tuple("abcd")
    assert compute_consensus([make_rating(0, "ab"), NULL_RATING]).evidence == ()


valid_ratings = st.builds(
    make_rating, st.floats(0, 1), st.sets(st.sampled_from("abcde"), min_size=2)
)


@given(runs=st.lists(valid_ratings | st.just(NULL_RATING), max_size=8), random=st.randoms())
def test_consensus_is_bounded_and_independent_of_order(runs, random):
    consensus = compute_consensus(runs)
    shuffled = compute_consensus(random.sample(runs, len(runs)))
    assert 0 <= consensus.confidence <= 1
    assert math.isnan(consensus.score) == (sum(rating is not NULL_RATING for rating in runs) < 2)
    assert (shuffled.score, shuffled.confidence) == pytest.approx(
        (consensus.score, consensus.confidence), nan_ok=True
    )
