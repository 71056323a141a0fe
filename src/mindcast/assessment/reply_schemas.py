"""JSON schemas of the LLM's replies. No free text of a reply appears in an assessment.

A schema's title and description are sent to the LLM and are part of the reply cache's key. The
subclasses of `ReplySchema` therefore have no docstring, and keep their titles.
"""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

MAX_CITATIONS = 2  # for each data source

# One sentence of 3 to 24 words. The back end enforces it, which keeps a small model brief.
Sentence = Annotated[
    str, Field(json_schema_extra={"pattern": r"^[A-Za-z'-]{1,20}(,? [A-Za-z'-]{1,20}){2,23}[.]$"})
]


class ReplySchema(BaseModel):
    model_config = ConfigDict(extra="forbid")


class CritiqueReply(ReplySchema, title="Critique"):
    critique: Sentence


class RewriteReply(ReplySchema, title="Rewrite"):
    line: str


@cache
def build_citation_schema(fact_names: tuple[str, ...]) -> type[Any]:
    """Return a schema whose field `evidence` lists some of `fact_names`, most important first."""
    citations_type = list[Literal[fact_names]]  # type: ignore[valid-type]
    evidence_field = (citations_type, Field(min_length=1, max_length=MAX_CITATIONS))
    return create_model("Analysis", __base__=ReplySchema, evidence=evidence_field)
