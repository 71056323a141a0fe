"""The study file's `[assessment]` and `[diaries]` sections."""

from typing import Self

from pydantic import model_validator

from mindcast.study.table_spec import StrictModel


class AssessmentSpec(StrictModel):
    """The definition of risk: a target's mean over the next week, or a clinician's rating."""

    target: str | None = None
    """The target whose mean over the next week defines risk. Give this or `rating`."""
    rating: str | None = None
    """The column of clinicians' ratings that defines risk. No model or prompt sees it."""
    cutoff: float | None = None
    """The value that separates risk from no risk. Required with `target`."""

    @model_validator(mode="after")
    def _validate_risk_definition(self) -> Self:
        if (self.target is None) == (self.rating is None):
            raise ValueError("give either a `target` or a `rating` column")
        if self.target and self.cutoff is None:
            raise ValueError("give the `cutoff` at which the target counts as risk")
        return self


class DiarySpec(StrictModel):
    """The settings of one column of free text."""

    remote: bool = False
    """Whether this column's text may be sent to an LLM on another machine."""
