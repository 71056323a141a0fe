"""Combine several runs of a teacher into one score and confidence: Wang et al., equations 6-11."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import isnan, nan
from statistics import fmean, median

# τ: the mean absolute deviation of the scores at which confidence reaches 0, as in the paper.
MAX_SCORE_DEVIATION = 0.15
# α: the confidence multiplier when runs cite disjoint evidence. The paper gives no value.
MIN_EVIDENCE_WEIGHT = 0.5
# The score consistency with fewer than two scores. The paper says only that it is small.
FALLBACK_SCORE_CONSISTENCY = 0.05
MAX_EVIDENCE_KEYS = 4


@dataclass(frozen=True)
class ConceptRating:
    """One run's rating of one concept. The default stands for a null score or a failed reply."""

    score: float = nan
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True)
class ConsensusRating:
    """The combination of several runs' ratings."""

    score: float
    confidence: float
    evidence: tuple[str, ...]  # The most frequently cited keys.


def compute_consensus(ratings: Sequence[ConceptRating]) -> ConsensusRating:
    """Take the median score, with a confidence from the agreement in scores and in evidence."""
    scores = [rating.score for rating in ratings if not isnan(rating.score)]
    citations = [() if isnan(rating.score) else rating.evidence for rating in ratings]
    similarities = sorted(
        _compute_jaccard_index(set(first), set(second))
        for first, second in combinations(citations, 2)
    )
    evidence_consistency = fmean(similarities[-2:] or [0])  # The two most similar pairs.
    evidence_weight = MIN_EVIDENCE_WEIGHT + (1 - MIN_EVIDENCE_WEIGHT) * evidence_consistency
    if len(scores) < 2:
        return ConsensusRating(nan, FALLBACK_SCORE_CONSISTENCY * evidence_weight, ())

    median_score = median(scores)
    mean_deviation = fmean(abs(score - median_score) for score in scores)
    score_consistency = max(0, 1 - mean_deviation / MAX_SCORE_DEVIATION)
    key_counts = Counter(key for keys in citations for key in keys)
    evidence = tuple(key for key, _ in key_counts.most_common(MAX_EVIDENCE_KEYS))
    return ConsensusRating(median_score, score_consistency * evidence_weight, evidence)


def _compute_jaccard_index(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(len(first | second), 1)
