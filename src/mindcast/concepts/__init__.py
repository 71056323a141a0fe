"""Teachers, which give each sensor window an abnormality score and a confidence per concept."""

from mindcast.concepts.deviation import DeviationTeacher
from mindcast.concepts.ocsvm import OneClassSVMTeacher
from mindcast.concepts.teacher import ConceptAnnotation, ConceptTeacher
from mindcast.utils.errors import validate_choices

TEACHERS: dict[str, ConceptTeacher] = {
    "deviation": DeviationTeacher(),
    "ocsvm": OneClassSVMTeacher(),
}


def resolve_teacher(teacher: str | ConceptTeacher) -> ConceptTeacher:
    """Return the built-in teacher with this name, or `teacher` itself if it is not a name."""
    if not isinstance(teacher, str):
        return teacher
    validate_choices("teacher", [teacher], TEACHERS)
    return TEACHERS[teacher]


__all__ = [
    "TEACHERS",
    "ConceptAnnotation",
    "ConceptTeacher",
    "DeviationTeacher",
    "OneClassSVMTeacher",
    "resolve_teacher",
]
