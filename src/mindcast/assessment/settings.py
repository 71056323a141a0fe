"""The settings that `assess` and `ablate` share."""

from dataclasses import dataclass

from mindcast.utils.errors import InputError, validate_choices

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RECIPES = ("promind",)


@dataclass(frozen=True)
class AssessmentSettings:
    """The field names are those of the public options, and keys of `assessments.run.json`."""

    refine: int = 2  # the number of rounds of self-refine
    causal: bool = True
    tau: float = 0.5  # links are kept above this probability
    forecast: bool = False  # whether prompts include mindcast's forecast and concept scores
    calibration_weeks: int = 60
    recipe: str | None = None  # with "promind", the verdict is the LLM's alone

    def __post_init__(self) -> None:
        if self.recipe:
            validate_choices("recipe", [self.recipe], RECIPES)
        if not 0 <= self.tau <= 1:
            raise InputError(f"The option `tau` is a probability, from 0 to 1; got {self.tau}.")
        for name, value in (("refine", self.refine), ("calibration_weeks", self.calibration_weeks)):
            if value < 0:
                raise InputError(f"The option `{name}` must be 0 or more; got {value}.")
