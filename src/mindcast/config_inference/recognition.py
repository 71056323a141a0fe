"""Recognise known studies and exports, from the descriptions in `drafting/layouts`."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from importlib.resources import files as package_files
from itertools import compress
from pathlib import Path
from typing import Any

from mindcast.config_inference.partial_config import (
    SELF_REPORT_ROLE,
    TIMEZONE_QUESTION,
    PartialConfig,
    restrict_keys_to_columns,
)
from mindcast.config_inference.paths import find_id_directory_depth, infer_path_keys
from mindcast.config_inference.tables import HeaderReader, group_similar_files, guess_table
from mindcast.io.path_patterns import convert_to_glob
from mindcast.sensing.sleep import NAP_COLUMN, NIGHT_COLUMNS
from mindcast.study.names import is_pattern, match_columns
from mindcast.study.table_spec import PARTICIPANT_PLACEHOLDER
from mindcast.utils.sampling import make_systematic_sample_mask

type Layout = dict[str, Any]

SHARED_KEYS = {"timezone", "day_starts", "columns"}
SAMPLED_FILES = 6  # whose headers stand for a table's


def read_layouts() -> list[Layout]:
    """Studies come first, then exports with fixed columns, then those whose columns are guessed."""
    found = sorted(
        (package_files("mindcast.config_inference") / "layouts").iterdir(), key=lambda f: f.name
    )
    layouts = [tomllib.loads(file.read_text("utf-8")) for file in found]
    for layout in layouts:
        layout["tables"] = [form for table in layout["tables"] for form in _forms_of(table)]
    return sorted(layouts, key=lambda one: (not one.get("study"), "guess" in one["tables"][0]))


def _forms_of(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A table once for each of its paths, where they differ in more than a suffix."""
    paths = _listed(table["path"])
    if not (table.get("covers") or any(PARTICIPANT_PLACEHOLDER in path for path in paths)):
        yield table
        return
    anonymous = {key: value for key, value in table.items() if key != "participant"}
    yield from (
        (anonymous if PARTICIPANT_PLACEHOLDER in path else table) | {"path": path} for path in paths
    )


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def matches_path_suffix(file: Path, tails: str | list[str]) -> bool:
    """Whether a file's path ends as one of the patterns does."""
    tails = list(map(convert_to_glob, _listed(tails)))
    path = file.as_posix()
    return any(fnmatchcase(path, f"*/{t}") if "**" in t else file.match(t) for t in tails)


def apply_layout(
    layout: Layout, files: Sequence[Path], owner: str, header: HeaderReader, so_far: PartialConfig
) -> tuple[PartialConfig, set[Path]]:
    """What the layout makes of the files, and those that it accounts for."""
    matched = list(_matches(layout, files, header))
    if not matched or (layout.get("study") and not _is_study(layout, matched)):
        return PartialConfig(), set()
    part, used = PartialConfig(layouts=[layout["name"]]), set[Path]()
    id_depth = find_id_directory_depth(held for _, held in matched)
    covered = False
    for table, held in matched:
        if covered:
            part.unused |= dict.fromkeys(set(held) - used, "Another file holds the same values.")
        elif "guess" not in table:
            part.merge(_described(table, held, owner, id_depth, header))
        else:
            for group, sheet in group_similar_files(
                [file for file in held if file not in used], header
            ):
                known = PartialConfig(roles=so_far.roles | part.roles, ids=so_far.ids | part.ids)
                given = _for_header(table, header(group[0], None, sheet))
                part.merge(guess_table(group, owner, given | {"sheet": sheet}, known))
        used |= set(held)
        covered |= table.get("covers", False)
    _add_study_keys(part, layout)
    people = layout.get("participants", {})
    if people and (held := [file for file in files if matches_path_suffix(file, people["path"])]):
        part.keys["participants"] = people | infer_path_keys(held)[0]
        used |= set(held)
    folders = {file.parent for file in used}
    for file in set(files) - used:
        beside = file.parent in folders and matches_path_suffix(file, layout.get("skip_beside", []))
        if beside or matches_path_suffix(file, layout.get("skip", [])):
            part.unused[file] = f"The {layout['name']} layout has no use for it."
    # A study's folder may also hold a device's export, which another layout reads.
    return part, used if layout.get("study") else used | part.unused.keys()


def _matches(
    layout: Layout, files: Sequence[Path], header: HeaderReader
) -> Iterator[tuple[dict[str, Any], list[Path]]]:
    for table in layout["tables"]:
        named = [file for file in files if matches_path_suffix(file, table["path"])]
        if table["path"] in ("*", "*.csv"):
            named = [
                file for file in named if not matches_path_suffix(file, layout.get("skip", []))
            ]
        if held := _with_columns(table, named, header):
            yield table, held


def _with_columns(table: dict[str, Any], files: list[Path], header: HeaderReader) -> list[Path]:
    """The files with the table's columns. Where names tell, one file stands for many."""

    def signed(file: Path) -> bool:
        names = _names(table, file, header)
        sources = table.get("columns", {}).values()
        return (
            all(match_columns(_listed(sign), names) for sign in table.get("signs", []))
            and ("time" not in table or bool(_time_among(table, names)))
            and (not sources or bool(match_columns(sources, names)))
        )

    kinds: dict[str, list[Path]] = {}
    for file in files:
        kind = str(file) if "signs" in table else "".join(filter(str.isalpha, file.name))
        kinds.setdefault(kind, []).append(file)
    return [file for group in kinds.values() if any(map(signed, _sampled(group))) for file in group]


def _time_among(table: dict[str, Any], names: list[str]) -> str | None:
    """The first of the table's ways to give its time for which the columns are there."""
    for time in _listed(table["time"]):
        if all(match_columns([part], names) for part in re.findall(r"\{(.+?)\}", time) or [time]):
            return time
    return None


def _names(table: dict[str, Any], file: Path, header: HeaderReader) -> list[str]:
    """A file that may be anything is read without a landmark, and so just once for all layouts."""
    return header(file, None if "signs" in table else table["time"], table.get("sheet"))


def _for_header(table: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A layout's table, less what it says of columns that these files lack."""
    table = {key: value for key, value in table.items() if key != "signs"}
    for key in table.keys() & {"where", "unless"}:
        table[key] = {column: value for column, value in table[key].items() if column in names}
    if "columns" in table:
        sources = {
            ours: match_columns([theirs], names) for ours, theirs in table["columns"].items()
        }
        table["columns"] = {ours: theirs[0] for ours, theirs in sources.items() if theirs}
    if (worn := table.get("wear", {}).get("column")) and not match_columns([worn], names):
        del table["wear"]
    if isinstance(table.get("participant"), list):
        table["participant"] = (match_columns(table["participant"], names) or table["participant"])[
            0
        ]
    if "time" in table:
        table["time"] = _time_among(table, names) or _listed(table["time"])[0]
    if "guess" in table and PARTICIPANT_PLACEHOLDER not in table["path"]:
        del table["path"]
    return table


def _is_study(layout: Layout, matched: list[tuple[dict[str, Any], list[Path]]]) -> bool:
    return matched[0][0] is layout["tables"][0] or len(matched) > 2


def _sampled(files: list[Path]) -> list[Path]:
    return list(compress(files, make_systematic_sample_mask(len(files), SAMPLED_FILES)))


def _described(
    table: dict[str, Any],
    files: list[Path],
    owner: str,
    id_depth: int | None,
    header: HeaderReader,
) -> PartialConfig:
    names = list[str]()
    for file in _sampled(files):
        names += _names(table, file, header)
        if "columns" in table and set(table["columns"].values()) <= set(names):
            break
    table = _for_header(table, names)
    path = table.pop("path")
    tail = path if isinstance(path, str) and Path(path).stem != "*" else None
    if "participant" in table or PARTICIPANT_PLACEHOLDER in (tail or ""):
        places = infer_path_keys(files, tail)
    else:
        places = infer_path_keys(files, tail, id_depth, owner)
    columns = list(table.get("columns") or names)
    if "sleep_start" in table:
        columns += [*NIGHT_COLUMNS, NAP_COLUMN]
    keys: dict[str, Any] = {
        "tables": [restrict_keys_to_columns(table | place, columns) for place in places]
    }
    if table.get("clock") == "UTC" or table.get("zoned"):
        keys["timezone"] = TIMEZONE_QUESTION
    return PartialConfig(keys, dict.fromkeys(columns))


def _add_study_keys(part: PartialConfig, layout: Layout) -> None:
    """The layout's targets, concepts and rules, as far as their columns are here."""
    columns = list(part.roles)
    keys: dict[str, Any] = {k: layout[k] for k in sorted(layout.keys() & SHARED_KEYS)}
    keys |= {"name": layout["name"]} if layout.get("study") else {}
    keys["history"], keys["targets"] = match_columns(layout.get("history", []), columns), {}
    for name, target in layout.get("targets", {}).items():
        needed = target.get("mean_of") or [target.get("column", name)]
        if len(match_columns(needed, columns)) == len(needed):
            keys["targets"][name] = target
            part.roles |= dict.fromkeys(needed, SELF_REPORT_ROLE)
    part.roles |= dict.fromkeys(keys["history"], SELF_REPORT_ROLE)
    for concept, patterns in layout.get("concepts", {}).items():
        part.roles |= dict.fromkeys(match_columns(patterns, columns), concept)
        part.patterns += filter(is_pattern, patterns)
    sensors = [
        column for column, role in part.roles.items() if role not in (None, SELF_REPORT_ROLE)
    ]
    keys["not_recorded"] = [
        rule | {"columns": [p for p in rule.get("columns", []) if match_columns([p], sensors)]}
        for rule in layout.get("not_recorded", [])
        if all(match_columns([pattern], sensors) for pattern in rule["when"])
    ]
    part.merge(PartialConfig(keys))
