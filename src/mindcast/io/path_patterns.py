"""Find the files that match a table's `path`, with its wildcards and placeholders."""

import glob
import re
from pathlib import Path
from typing import NamedTuple

from mindcast.study.table_spec import PARTICIPANT_PLACEHOLDER, TIME_PLACEHOLDER

# A team keeps these beside its study file, and a wildcard must not match them.
NON_DATA_FILE_NAMES = ("contacts.csv", "alert-ledger.csv")
ALERT_STORE_SUFFIXES = (".sqlite", ".sqlite-journal")
EXCEL_LOCK_FILE_PREFIX = "~$"  # Excel keeps such a file beside an open workbook
WILDCARD_PATTERN = re.compile(r"(\{participant\}|\{time\}|\*\*/|\*|\?|\[[^\]]+\])")
REGEX_BY_WILDCARD = {
    # The id is greedy and `*` is not, so that P_01 and P_02 are never both shortened to P.
    PARTICIPANT_PLACEHOLDER: "([^/]+)",
    TIME_PLACEHOLDER: r"(\d[^/]*)",
    "**/": "(?:.*/)?",
    "*": "[^/]*?",
    "?": "[^/]",
}


class PathFields(NamedTuple):
    """What stands for {participant} and {time} in one file's path."""

    participant: str | None = None
    time: str | None = None


def find_files(pattern: str, base_directory: Path) -> dict[Path, str | None]:
    """Return the files that match a table's `path`, each with its value of {participant}."""
    matches = match_path_pattern(pattern, base_directory)
    return {path: fields.participant for path, fields in matches.items()}


def convert_to_glob(pattern: str) -> str:
    """Convert a table's `path` to a plain glob pattern.

    >>> convert_to_glob("watch/{participant}/{time}.csv")
    'watch/*/*.csv'
    """
    pattern = _normalize_path(pattern)
    return pattern.replace(PARTICIPANT_PLACEHOLDER, "*").replace(TIME_PLACEHOLDER, "*")


def is_data_file_name(name: str) -> bool:
    """Return whether a wildcard may match a file of this name."""
    return not (
        name in NON_DATA_FILE_NAMES
        or name.startswith(EXCEL_LOCK_FILE_PREFIX)
        or name.endswith(ALERT_STORE_SUFFIXES)
    )


def _normalize_path(pattern: str) -> str:
    return Path(pattern.replace("\\", "/")).expanduser().as_posix()


def match_path_pattern(pattern: str, base_directory: Path) -> dict[Path, PathFields]:
    """Return the files that match `pattern`, each with the values of its placeholders."""
    pattern = _normalize_path(pattern)
    if (base_directory / pattern).is_file():
        return {base_directory / pattern: PathFields()}
    parts = WILDCARD_PATTERN.split(pattern)
    regex = re.compile(
        "".join(
            REGEX_BY_WILDCARD.get(part, "[^/]" if part.startswith("[") else re.escape(part))
            for part in parts
        )
    )
    placeholders = [part for part in parts if part in (PARTICIPANT_PLACEHOLDER, TIME_PLACEHOLDER)]
    # Unlike Path.glob, this accepts absolute patterns and skips hidden files.
    names = glob.glob(convert_to_glob(pattern), root_dir=base_directory, recursive=True)  # noqa: PTH207
    files = {}
    for relative_path in sorted(map(Path, names)):
        path = base_directory / relative_path
        if not (path.is_file() and is_data_file_name(path.name)):
            continue
        values: dict[str, str] = {}
        if match := regex.fullmatch(relative_path.as_posix()):
            for placeholder, value in zip(placeholders, match.groups(), strict=True):
                values.setdefault(placeholder, value)  # the first occurrence wins
        files[path] = PathFields(values.get(PARTICIPANT_PLACEHOLDER), values.get(TIME_PLACEHOLDER))
    return files
