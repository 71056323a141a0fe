"""The interface between the LLM teacher and its prompting protocols."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple, Protocol

from mindcast.concepts.consensus import ConceptRating
from mindcast.llm import LLMQuestion


class TeacherQuery(Protocol):
    """The content of one prompt. It is hashable, and equal queries are sent only once."""

    def build_question(self, run_index: int) -> LLMQuestion[Any]:
        """Build the question for one of the teacher's repeated runs."""

    def parse_rating(self, answer: Any, concept: str) -> ConceptRating:
        """Extract the rating of `concept` from a valid answer to the question."""


class ConceptQuery(NamedTuple):
    """How to rate one concept of one window."""

    query: TeacherQuery | None  # None if the window has too little data for this concept.
    evidence_keys: tuple[str, ...] = ()  # Empty if the LLM selects the evidence itself.


type ConceptQueryRows = Iterator[Sequence[ConceptQuery]]  # One row per window.


def read_prompt_file(name: str) -> str:
    """Read a file of the package's `prompts` directory."""
    return (files("mindcast.concepts") / "prompts" / name).read_text(encoding="utf-8")


def collapse_whitespace(text: str | None) -> str:
    """Put user-supplied text on one line, so that it cannot imitate further lines of evidence."""
    return " ".join((text or "").split())
