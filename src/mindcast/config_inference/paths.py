"""Find the files to look at, and one path pattern for those that make up a table."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from mindcast.config_inference import vocabulary
from mindcast.config_inference.partial_config import GuessedValue
from mindcast.io.formats import TABLE_SUFFIXES
from mindcast.io.formats.apple_health import is_apple_export
from mindcast.io.path_patterns import NON_DATA_FILE_NAMES, find_files
from mindcast.study.table_spec import PARTICIPANT_PLACEHOLDER, TIME_PLACEHOLDER
from mindcast.utils.errors import InputError

DATE_LIKE = re.compile(r"(19|20)\d\d-?[01]\d(-?\d\d)?\D?.*")
CODE = re.compile(r"(?=.*\d).{1,16}")  # as a participant's is, and a download's is not
WRITTEN_BY_MINDCAST = (*NON_DATA_FILE_NAMES, "predictions.csv", "forecasts.csv", "concepts.csv")


def list_files(paths: Iterable[Path]) -> list[Path]:
    files: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check its spelling.")
        files |= set(_tables_under(path.resolve())) if path.is_dir() else {path.absolute()}
    return sorted(file.parent.resolve() / file.name for file in files)


def _tables_under(root: Path) -> Iterable[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__"))]
        if "run.json" in names:  # an earlier evaluation's output
            continue
        for file in (Path(folder, name) for name in names):
            wanted = not file.name.startswith((".", "~$")) and file.name not in WRITTEN_BY_MINDCAST
            if wanted and (file.suffix.lower() in TABLE_SUFFIXES or is_apple_export(file)):
                yield file


def find_id_directory_depth(
    tables: Iterable[Sequence[Path]], known: Collection[str] = ()
) -> int | None:
    """The depth of the folders that are named for participants, unless the files themselves are."""
    depths = (_id_depth(files, known) for files in tables)
    return min((depth for depth in depths if depth is not None), default=None)


def _id_depth(files: Sequence[Path], known: Collection[str]) -> int | None:
    """The level whose names other tables know as ids, or else the first that names no groups."""
    folders = enumerate(zip(*(file.parent.parts for file in files), strict=False))
    levels: list[tuple[int | None, Sequence[str]]] = [*folders, (None, _split(files, known)[1])]
    levels = [(depth, names) for depth, names in levels if _are_ids(names)]
    if not levels:
        return None
    chosen = max(levels, key=lambda level: _count_known(level[1], known))
    if not _count_known(chosen[1], known):
        for deeper in levels[1:]:
            chosen = deeper if _are_groups(chosen[1], deeper[1]) else chosen
    return chosen[0]


def _are_groups(outer: Sequence[str], inner: Sequence[str]) -> bool:
    """Whether folders stand for arms, sites or waves, and what lies in them for people."""
    nested = len(set(outer)) < len(set(inner)) == len(set(zip(outer, inner, strict=True)))
    coded = all(map(CODE.fullmatch, inner)) and not any(map(CODE.fullmatch, outer))
    return (nested and coded) or all(
        vocabulary.matches_name_pattern(vocabulary.GROUP_FOLDER, n) for n in outer
    )


def infer_path_keys(
    files: Sequence[Path],
    tail: str | None = None,
    id_depth: int | None = None,
    owner: str | None = None,
    known: Collection[str] = (),
) -> list[dict[str, Any]]:
    """
    The fewest `path`s that read just these files. `tail` is a pattern that their paths are known to
    end in. With an `owner`, the files have no column of ids, and belong to that participant unless
    their paths tell several apart.
    """
    ending = Path(tail or "*")
    in_name = owner is not None and id_depth is None and PARTICIPANT_PLACEHOLDER not in ending.parts
    derived = ending.with_name("".join(_split(files, known, in_name)[0])).as_posix()
    tails = [tail] if "{" in ending.name else [tail, derived]
    ids: dict[Path, str | None] = {}
    for pattern in (_pattern(files, end, id_depth) for end in tails if end):
        ids = (found := find_files(pattern, Path())) | ids
        others = found.keys() - set(files)
        if found.keys() >= set(files) and not any(file.stat().st_size for file in others):
            one = {"participant_id": GuessedValue(owner, "one person's data")} if owner else {}
            return [{"path": pattern} | ({} if PARTICIPANT_PLACEHOLDER in pattern else one)]
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.parent, []).append(file)
    if len(folders) > 1 and min(map(len, folders.values())) > 1:
        return [
            p
            for held in folders.values()
            for p in infer_path_keys(held, tail, id_depth, owner, known)
        ]
    return [
        {"path": glob.escape(file.as_posix())}
        | ({"participant_id": GuessedValue(id_)} if (id_ := ids.get(file) or owner) else {})
        for file in files
    ]


def insert_time_placeholder(pattern: str, files: Sequence[Path]) -> str:
    """The pattern with {time} for its wildcards, if the files' names differ by a date."""
    path = Path(pattern)
    dated = all(any(map(DATE_LIKE.fullmatch, re.split("[_ ]", file.stem))) for file in files)
    name, found = re.subn(r"\*(?:[^{]*\*)?", TIME_PLACEHOLDER, path.name)
    return path.with_name(name).as_posix() if dated and found == 1 else pattern


def make_pattern_relative(pattern: str, folder: Path) -> str:
    """The pattern as seen from the study file's folder, unless the two have nothing in common."""
    start = Path(glob.escape(folder.as_posix()))
    near = Path(pattern).parts[:2] == start.parts[:2]
    return Path(os.path.relpath(pattern, start)).as_posix() if near else pattern


def _pattern(files: Sequence[Path], tail: str, id_depth: int | None) -> str:
    parents = [file.parts[: -len(Path(tail).parts)] for file in files]
    shared = [
        PARTICIPANT_PLACEHOLDER if depth == id_depth else _shared(names)
        for depth, names in enumerate(zip(*parents, strict=False))
    ]
    if len(set(map(len, parents))) > 1:
        shared.append("**")
    return Path(*shared, tail).as_posix()


def _shared(names: Sequence[str]) -> str:
    return glob.escape(names[0]) if len(set(names)) == 1 else "*"


def _are_ids(names: Sequence[str]) -> bool:
    return len(set(names)) > 1 and not all(map(DATE_LIKE.fullmatch, names))


def _count_known(names: Iterable[str], known: Collection[str]) -> int:
    return sum(name in known for name in set(names))


def _split(
    files: Sequence[Path], known: Collection[str], with_id: bool = True
) -> tuple[list[str], list[str]]:
    """The words of the files' names, with a wildcard for each that varies, and each file's id."""
    words = [re.split(r"([_ .])", file.name) for file in files]
    if len(set(map(len, words))) > 1:
        words = [[file.stem, "", file.suffix] for file in files]
    places = list(zip(*words, strict=True))
    shared = [_shared(names) for names in places]
    first = next((at for at, names in enumerate(places) if with_id and _are_ids(names)), None)
    if first is None:
        return shared, []

    def numbers(at: int) -> bool:
        return at < len(places) and all(map(str.isdigit, places[at])) and _are_ids(places[at])

    def ids(span: tuple[int, int]) -> list[str]:
        return ["".join(name[span[0] : span[1]]) for name in words]

    # In P_01 and in control_7, both words make the id.
    start = first - 2 if first > 1 and len(places[first - 2][0]) < 4 and numbers(first) else first
    end = first + 3 if numbers(first + 2) and all(map(str.isalpha, places[first])) else first + 1
    spans = [(start, end), *combinations(range(len(places)) if known else (), 2)]
    start, end = max(spans, key=lambda span: _count_known(ids(span), known))
    return [*shared[:start], PARTICIPANT_PLACEHOLDER, *shared[end:]], ids((start, end))
