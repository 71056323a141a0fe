"""Query an LLM several times about each window, and score by the consensus of its answers."""

import logging
from itertools import batched
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mindcast.concepts.consensus import ConceptRating, compute_consensus
from mindcast.concepts.llm import brief, paper
from mindcast.concepts.llm.query import ConceptQuery, TeacherQuery
from mindcast.concepts.teacher import ConceptAnnotation
from mindcast.llm import CostEstimate, Failure, LLMQuestion, LLMSource, open_llm
from mindcast.samples import SensorWindows
from mindcast.utils.errors import InputError, validate_choices

logger = logging.getLogger(__name__)

type ProtocolName = Literal["brief", "paper"]

QUERY_BUILDERS = {"brief": brief.build_queries, "paper": paper.build_queries}
MIN_RUNS = 2


class LLMTeacher:
    """Score each concept's abnormality with a language model, after Wang et al.

    Pass it as ``teacher`` to :func:`evaluate`, :func:`fit` or :func:`annotate`. The language
    model receives summary statistics of the sensors, and no answer, participant id or date.
    It is not loaded or contacted until the first question.

    Parameters
    ----------
    llm : LLM, LLMSettings, str or pathlib.Path
        The language model, its settings, its name on the Hugging Face Hub, or its directory.
    protocol : {"brief", "paper"}, optional
        "brief" describes each concept's two largest changes in words, and reads a one-word
        reply. "paper" sends the whole summary table, and reads a JSON reply. The default is
        the recipe's protocol, or "brief" without a recipe.
    runs : int, default=3
        Number of times that each window is rated (M in the paper). The agreement between runs
        gives the confidence. At least 2, and at most 6 with the brief protocol.
    cache : str or pathlib.Path, optional
        Directory of the reply cache, if ``llm`` is not already an :class:`LLM`.

    Attributes
    ----------
    llm : LLM
        The language model, with its usage counts.
    protocol : {"brief", "paper"}
        The protocol in use.
    runs : int
        Number of ratings per window.
    name : str
        The name that reports show.

    Raises
    ------
    InputError
        If ``protocol`` is unknown, or ``runs`` is out of range.

    Examples
    --------
    >>> import tempfile
    >>> import mindcast
    >>> with tempfile.TemporaryDirectory() as cache:
    ...     teacher = mindcast.LLMTeacher("Qwen/Qwen3-0.6B", runs=2, cache=cache)
    >>> teacher.name
    'llm (Qwen/Qwen3-0.6B, brief protocol)'
    >>> teacher.with_default_protocol("paper").protocol
    'paper'
    """

    def __init__(
        self,
        llm: LLMSource,
        protocol: ProtocolName | None = None,
        runs: int = 3,
        *,
        cache: str | Path | None = None,
    ) -> None:
        self.llm = open_llm(llm, cache)
        self.runs = runs
        self.protocol: ProtocolName = protocol or "brief"
        self._has_explicit_protocol = bool(protocol)
        # Answers are kept in memory, because folds and targets share most of their windows.
        self._answers_by_query: dict[TeacherQuery, tuple[Any, ...]] = {}
        validate_choices("LLM protocol", [self.protocol], QUERY_BUILDERS)
        if runs < MIN_RUNS:
            raise InputError(f"Confidence needs {MIN_RUNS} or more runs of the LLM, got {runs}.")
        if self.protocol == "brief" and runs > brief.MAX_RUNS:
            raise InputError(
                f"The brief protocol has {brief.MAX_RUNS} prompt variants, so `runs` must be at "
                f"most {brief.MAX_RUNS}, got {runs}."
            )

    @property
    def name(self) -> str:
        """The name that reports show."""
        return f"llm ({self.llm.settings.name}, {self.protocol} protocol)"

    def with_default_protocol(self, protocol: ProtocolName) -> LLMTeacher:
        """Apply a recipe's protocol, unless this teacher was given one explicitly.

        Parameters
        ----------
        protocol : {"brief", "paper"}
            The protocol to use by default.

        Returns
        -------
        LLMTeacher
            This teacher, or a new one with the same language model and ``protocol``.
        """
        return self if self._has_explicit_protocol else LLMTeacher(self.llm, protocol, self.runs)

    def plan(self, *window_sets: SensorWindows) -> CostEstimate:
        """Estimate the cost of :meth:`annotate` without sending anything.

        Parameters
        ----------
        *window_sets : SensorWindows
            The windows that would be annotated.

        Returns
        -------
        CostEstimate
            The numbers of requests and tokens with an empty reply cache.
        """
        rows = [row for windows in window_sets for row in self._build_query_rows(windows)]
        return self.llm.estimate_cost(self._build_questions(_list_distinct_queries(rows)))

    def annotate(self, windows: SensorWindows, training: SensorWindows) -> ConceptAnnotation:
        """Rate every concept of every window.

        Parameters
        ----------
        windows : SensorWindows
            The windows to rate.
        training : SensorWindows
            Ignored, because this teacher has no parameters to fit.

        Returns
        -------
        ConceptAnnotation
            Scores, confidences and evidence keys of shape (n_windows, n_concepts), and the
            usage that this call added. A score is NaN with fewer than two valid ratings.

        Raises
        ------
        InputError
            If the language model cannot be used, or most of its replies are invalid.
        """
        rows = self._build_query_rows(windows)
        usage_before = self.llm.usage.get_counts()
        self._fetch_new_answers(_list_distinct_queries(rows))

        shape = (len(windows), len(windows.concepts))
        score = np.empty(shape)
        confidence = np.empty(shape)
        evidence = np.empty(shape, object)
        for window_index, row in enumerate(rows):
            for concept_index, concept in enumerate(windows.concepts):
                query, evidence_keys = row[concept_index]
                consensus = compute_consensus(self._get_ratings(query, concept) if query else [])
                cell = window_index, concept_index
                score[cell] = consensus.score
                confidence[cell] = consensus.confidence
                evidence[cell] = (evidence_keys or consensus.evidence) if consensus.evidence else ()
        usage = self.llm.usage.get_counts()
        cost = {name: count - usage_before[name] for name, count in usage.items()}
        return ConceptAnnotation(score, confidence, evidence, cost)

    def _build_query_rows(self, windows: SensorWindows) -> list[list[ConceptQuery]]:
        return [list(row) for row in QUERY_BUILDERS[self.protocol](windows)]

    def _build_questions(self, queries: list[TeacherQuery]) -> list[LLMQuestion[Any]]:
        return [query.build_question(index) for query in queries for index in range(self.runs)]

    def _fetch_new_answers(self, queries: list[TeacherQuery]) -> None:
        new_queries = [query for query in queries if query not in self._answers_by_query]
        logger.info("Rating %d new prompts %d times each", len(new_queries), self.runs)
        answers = self.llm.ask(self._build_questions(new_queries))
        self.llm.usage.raise_if_failing(min_requests=1)
        answers_per_query = batched(answers, self.runs, strict=True)
        self._answers_by_query.update(zip(new_queries, answers_per_query, strict=True))

    def _get_ratings(self, query: TeacherQuery, concept: str) -> list[ConceptRating]:
        return [
            ConceptRating() if isinstance(answer, Failure) else query.parse_rating(answer, concept)
            for answer in self._answers_by_query[query]
        ]


def _list_distinct_queries(rows: list[list[ConceptQuery]]) -> list[TeacherQuery]:
    return list(dict.fromkeys(query for row in rows for query, _ in row if query))
