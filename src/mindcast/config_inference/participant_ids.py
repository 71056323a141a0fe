"""Find the keys that join tables which write one person's id in different ways."""

from collections.abc import Sequence
from typing import Any

from mindcast.config_inference.partial_config import GuessedValue, IdRoster
from mindcast.study.names import normalize_participant_id


def add_id_join_keys(
    keys: dict[str, Any], held: Sequence[set[str]], rosters: list[IdRoster]
) -> bool:
    """Add those keys, given the ids that each table holds, and say whether there were any."""
    for roster in rosters:
        main = next(iter(roster.ids))
        best = [max(roster.ids, key=lambda column: len(ids & roster.ids[column])) for ids in held]
        if set(best) != {main}:
            for table, column in zip(keys["tables"], best, strict=True):
                table |= (
                    {} if column == main else {"ids": GuessedValue(column, "a column of [ids]")}
                )
            keys["ids"] = {"path": roster.path, "participant": GuessedValue(main)}
            return True
    everyone = set().union(*held)
    # Two such ids in one table may well be two people.
    if _has_variants(everyone) and not any(map(_has_variants, held)):
        keys["loose_ids"] = GuessedValue(
            True, "tables differ in their ids' letter case or leading zeros"
        )
        return True
    return False


def _has_variants(ids: set[str]) -> bool:
    return len({normalize_participant_id(id_) for id_ in ids}) < len(ids)
