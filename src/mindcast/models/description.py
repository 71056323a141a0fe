"""Model metadata, so that code outside this package never tests a model's name or class."""

from dataclasses import dataclass
from typing import Literal

from mindcast.concepts import ConceptTeacher

# Registry keys of the models that other models are compared with.
SKILL_BASELINE_MODEL = "person"  # Skill scores are relative to this model.
ANSWERS_ONLY_MODEL = "history"  # A model that beats this one shows that the sensors help.
NO_INPUT_MODEL = "cohort"
DEFAULT_MODEL = "personal"
PRETRAINED_MODEL = "pretrained"  # This model can forecast without training data.
REFERENCE_MODELS = (NO_INPUT_MODEL, "last", SKILL_BASELINE_MODEL)

JEAN_CITATION = "Jean et al."
WANG_CITATION = "Wang et al."

type ModelRole = Literal["default", "challenger", "part", "reference"]
type FitCost = Literal["light", "heavy"]
type ExplanationType = Literal["parts", "contributions", "nothing"]


@dataclass(frozen=True)
class About:
    """Metadata that a model exposes as its ``about`` attribute.

    Parameters
    ----------
    label : str
        Short name for a table row.
    description : str
        Noun phrase for a methods section.
    role : {"default", "challenger", "part", "reference"}, default="challenger"
        A challenger is an alternative to the default model. A part uses a subset of the default
        model's inputs. A reference is a baseline without sensors.
    cost : {"light", "heavy"}, default="light"
        Heavy fits run in worker processes, and their results are cached.
    explains : {"parts", "contributions", "nothing"}, default="nothing"
        With "parts", the forecast's ``usual``, ``recent`` and ``contributions`` sum exactly to
        its logits, and contributions are relative to the participant's baseline. With
        "contributions", they are relative to the cohort average.
    teacher : ConceptTeacher or None, default=None
        Teacher with which the model's concept scores are compared, if it outputs any.
    taught : bool, default=False
        Whether the model is trained on the scores of ``teacher``.
    portable : bool, default=True
        Whether JSON settings and numeric arrays fully restore the model. Only portable models
        can be saved or cached.
    source : str or None, default=None
        Citation of the paper that the model reproduces.
    required_extra : str or None, default=None
        The package extra, such as "torch", that fitting and prediction require.
    """

    label: str
    description: str
    role: ModelRole = "challenger"
    cost: FitCost = "light"
    explains: ExplanationType = "nothing"
    teacher: ConceptTeacher | None = None
    taught: bool = False
    portable: bool = True
    source: str | None = None
    required_extra: str | None = None
