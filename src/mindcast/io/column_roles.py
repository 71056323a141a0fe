"""Assign each column one role. With two, an answer could reach a model as a sensor value."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from itertools import combinations

from mindcast.study.names import is_pattern, match_columns, validate_column_patterns
from mindcast.study.spec import StudySpec
from mindcast.utils.errors import InputError


class ColumnRole(StrEnum):
    """What a column is used for. The values are the words that error messages use."""

    RATING = "clinician's rating"
    DIARY = "diary"
    SELF_REPORT = "self-report"
    SENSOR = "sensor"


def get_role_patterns(spec: StudySpec) -> dict[ColumnRole, list[str]]:
    """Return the column names and patterns that the study file gives for each role."""
    return {
        ColumnRole.RATING: list(spec.rating_columns),
        ColumnRole.DIARY: list(spec.diaries),
        ColumnRole.SELF_REPORT: [*spec.answer_columns, *spec.history, *spec.score_item_columns],
        ColumnRole.SENSOR: [pattern for patterns in spec.concepts.values() for pattern in patterns],
    }


def assign_column_roles(
    spec: StudySpec, columns: Collection[str], source: str
) -> dict[ColumnRole, list[str]]:
    """Return those of `columns` that have each role. Raise `InputError` if one has two."""
    columns_by_role = {
        role: match_columns(patterns, columns) for role, patterns in get_role_patterns(spec).items()
    }
    for first_role, second_role in combinations(columns_by_role, 2):
        if shared := set(columns_by_role[first_role]) & set(columns_by_role[second_role]):
            section = "[concepts]" if second_role is ColumnRole.SENSOR else "the study file"
            raise InputError(
                f"{source}: column {min(shared)!r} is a {first_role}, so it cannot be a "
                f"{second_role}. Change {section} so that nothing else matches it."
            )
    return columns_by_role


def resolve_concept_columns(
    spec: StudySpec, columns: Collection[str], source: str
) -> dict[str, tuple[str, ...]]:
    """Return each concept's columns, after checking every column that the study file names.

    `columns` are those of all tables together.
    """
    assign_column_roles(spec, columns, source)
    _validate_exact_names(spec, columns, source)
    validate_column_patterns(spec.history, columns, f"{source}, under `history`")

    columns_by_concept = {}
    concept_by_column: dict[str, str] = {}
    for concept, patterns in spec.concepts.items():
        validate_column_patterns(patterns, columns, f"{source}, under the concept {concept!r}")
        concept_columns = match_columns(patterns, columns)
        if concept_columns:
            columns_by_concept[concept] = tuple(concept_columns)
        for column in concept_columns:
            first_concept = concept_by_column.setdefault(column, concept)
            if first_concept != concept:
                raise InputError(
                    f"{source}: column {column!r} is in two concepts, {first_concept!r} and "
                    f"{concept!r}. Narrow the patterns under [concepts] so that it is in one."
                )
    _validate_not_recorded_rules(spec, columns, concept_by_column, source)
    return columns_by_concept


def _validate_exact_names(spec: StudySpec, columns: Collection[str], source: str) -> None:
    """Check the sections in which each name must be exactly one column."""
    names_by_section: Mapping[str, Collection[str]] = {
        "[targets] or [[alerts]]": spec.answer_columns,
        "[diaries]": spec.diaries,
        "[assessment]": spec.rating_columns,
    }
    for section, names in names_by_section.items():
        location = f"{source}, under {section}"
        validate_column_patterns(names, columns, location)
        for name in names:
            if name not in columns:
                problem = "is a pattern" if is_pattern(name) else "is spelled in two ways"
                raise InputError(f"{location}: {name!r} {problem}. Name one column.")


def _validate_not_recorded_rules(
    spec: StudySpec, columns: Collection[str], sensors: Collection[str], source: str
) -> None:
    """Check that each rule is about sensors or about other columns, and not about both."""
    for rule in spec.not_recorded:
        location = f"{source}, under [[not_recorded]]"
        validate_column_patterns([*rule.when, *rule.columns], columns, location)
        # Each set holds True if it has a sensor, and False if it has any other column.
        condition_kinds = {column in sensors for column in match_columns(rule.when, columns)}
        blanked_kinds = {column in sensors for column in match_columns(rule.columns, columns)}
        if len(condition_kinds) > 1 or (blanked_kinds and not blanked_kinds & condition_kinds):
            raise InputError(
                f"{source}: the [[not_recorded]] rule on {', '.join(rule.when)} mixes sensors with "
                "other columns. Keep it to columns under [concepts], or to one table's answers."
            )
