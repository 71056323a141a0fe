"""Find participant ids that fail to match between a study's tables."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mindcast.study.names import normalize_participant_id
from mindcast.study.study import Study
from mindcast.utils.errors import format_truncated_list

MAX_LISTED = 3

type IdsBySource = dict[str, set[str]]


class _LinkedTables(NamedTuple):
    sources: list[str]
    normalized_ids: set[str]


def check_unmatched_ids(study: Study) -> Iterator[str]:
    """Find ids that are spelled differently in different tables.

    A participant who is merely absent from a table is left to `check_partial_records`.
    """
    ids_by_source = {
        table.source: set(table.participants) for table in study.tables if table.participants
    }
    if study.enrollment.height:
        ids_by_source["the table of participants"] = set(study.enrollment["participant"])

    if variants := _find_spelling_variants(ids_by_source):
        yield (
            "These differ only by capitals or leading zeros, and count as two people: "
            f"{_format_list(variants)}. To join them, add `loose_ids = true` at the top of the "
            "study file."
        )
    table_groups = _group_linked_tables(ids_by_source)
    for sources in table_groups[1:]:
        own_ids = set().union(*(ids_by_source[source] for source in sources))
        other_ids = set().union(
            *(ids for source, ids in ids_by_source.items() if source not in sources)
        )
        yield (
            f"No id in {_format_list(sources)} ({_format_list(sorted(own_ids))}) is in any other "
            f"table ({_format_list(sorted(other_ids))}). If they are the same people, list both "
            "ids in an [ids] table, and name this table's column of it as `ids`."
        )
    if len(table_groups) == 1 and (pairs := _find_ids_with_same_number(ids_by_source)):
        yield (
            f"These have the same number, and are never in one table: {_format_list(pairs)}. If "
            "each pair is one person, correct the id, or list both in an [ids] table."
        )


def check_partial_records(study: Study) -> Iterator[str]:
    """Find participants who lack one kind of data, and whose id resembles no other."""
    sensed_ids = set(study.days["participant"].unique())
    answered_ids = set(study.answers["participant"].unique())
    if not sensed_ids & answered_ids:
        return
    all_ids = sensed_ids | answered_ids
    ids_by_description = {
        "sensing but no answer": sensed_ids - answered_ids,
        "answers but no sensing": answered_ids - sensed_ids,
    }
    if study.enrollment.height:
        unenrolled_ids = all_ids - set(study.enrollment["participant"])
        ids_by_description["data but no row in the table of participants"] = unenrolled_ids

    normalized_counts = Counter(map(normalize_participant_id, all_ids))
    number_counts = Counter(map(_extract_id_number, all_ids))
    for description, ids in ids_by_description.items():
        distinctive_ids = [
            participant
            for participant in sorted(ids)
            if normalized_counts[normalize_participant_id(participant)] == 1
            and number_counts[_extract_id_number(participant)] == 1
        ]
        if distinctive_ids and ids != all_ids:
            yield (
                f"With {description}: {format_truncated_list(distinctive_ids)}. Check that no file "
                "of theirs was left out."
            )


def _find_spelling_variants(ids_by_source: IdsBySource) -> list[str]:
    """Describe each set of ids that are equal once normalized."""
    spellings: dict[str, dict[str, str]] = {}  # each spelling's first source, by normalized id
    for source, ids in ids_by_source.items():
        for participant in sorted(ids):
            variants = spellings.setdefault(normalize_participant_id(participant), {})
            variants.setdefault(participant, source)
    return [_format_id_sources(variants) for variants in spellings.values() if len(variants) > 1]


def _group_linked_tables(ids_by_source: IdsBySource) -> list[list[str]]:
    """Return the connected components of tables that share a normalized id, largest first."""
    groups: list[_LinkedTables] = []
    for source, ids in ids_by_source.items():
        normalized_ids = set(map(normalize_participant_id, ids))
        linked_groups = [group for group in groups if group.normalized_ids & normalized_ids]
        groups = [group for group in groups if group not in linked_groups]
        linked_sources = [name for group in linked_groups for name in group.sources]
        merged_ids = normalized_ids.union(*(group.normalized_ids for group in linked_groups))
        groups.append(_LinkedTables([*linked_sources, source], merged_ids))
    return sorted((group.sources for group in groups), key=len, reverse=True)


def _find_ids_with_same_number(ids_by_source: IdsBySource) -> list[str]:
    """Describe ids such as P7 and sub-07, where no table has more than one of them."""
    spellings_by_source = {
        source: {normalize_participant_id(participant): participant for participant in sorted(ids)}
        for source, ids in ids_by_source.items()
    }
    sources_by_number: dict[str, dict[str, list[str]]] = {}  # and then by normalized id
    for source, spellings in spellings_by_source.items():
        for normalized_id in spellings:
            sources_by_id = sources_by_number.setdefault(_extract_id_number(normalized_id), {})
            sources_by_id.setdefault(normalized_id, []).append(source)

    descriptions = []
    for sources_by_id in sources_by_number.values():
        all_sources = [source for sources in sources_by_id.values() for source in sources]
        if len(sources_by_id) > 1 and len(all_sources) == len(set(all_sources)):
            first_sources = {
                spellings_by_source[sources[0]][normalized_id]: sources[0]
                for normalized_id, sources in sources_by_id.items()
            }
            descriptions.append(_format_id_sources(first_sources))
    return descriptions


def _extract_id_number(participant: str) -> str:
    """Return the numbers in an id, or the id itself if it has none.

    >>> _extract_id_number("sub-07"), _extract_id_number("Ann")
    ('7', 'Ann')
    """
    return "-".join(re.findall(r"\d+", normalize_participant_id(participant))) or participant


def _format_id_sources(source_by_id: dict[str, str]) -> str:
    return " and ".join(
        f"{participant} in {source}" for participant, source in source_by_id.items()
    )


def _format_list(names: list[str]) -> str:
    return format_truncated_list(names, MAX_LISTED)
