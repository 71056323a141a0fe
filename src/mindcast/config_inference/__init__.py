"""Look at files, and draft the study file that would read them."""

import logging
import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from mindcast.config_inference.partial_config import (
    SELF_REPORT_ROLE,
    TIMEZONE_QUESTION,
    GuessedValue,
    OpenQuestion,
    PartialConfig,
    contains_guess,
    unwrap_guesses,
)
from mindcast.config_inference.participant_ids import add_id_join_keys
from mindcast.config_inference.paths import list_files, make_pattern_relative
from mindcast.config_inference.recognition import apply_layout, read_layouts
from mindcast.config_inference.render import render_study_file
from mindcast.config_inference.summary import summarize_draft
from mindcast.config_inference.tables import group_similar_files, guess_table
from mindcast.io.formats import read_column_names
from mindcast.io.load import StudyFile, read_study_file
from mindcast.study import Study
from mindcast.study.names import get_column_setting, match_columns, normalize_column_name
from mindcast.study.spec import parse_study_spec
from mindcast.study.table_spec import validate_timezone
from mindcast.utils.errors import InputError

logger = logging.getLogger(__name__)

MIN_COLUMNS_FOR_PATTERN = 8  # columns with one prefix, before a pattern stands for them


@dataclass(frozen=True, repr=False)
class Draft:
    """A study file that was inferred from data files, as returned by :func:`init`.

    Attributes
    ----------
    path : pathlib.Path
        The location of the study file. The paths in it are relative to its directory.
    keys : dict
        The study file's keys, in the form that :func:`load_study` accepts.
    text : str
        The study file as TOML, with a comment on each guess and open question.
    layouts : tuple of str
        The names of the known studies and vendor exports that were recognised.
    questions : tuple of str
        What the files could not settle, and the user must fill in.
    unused : dict of pathlib.Path to str
        The reason for each file that was left out.
    doubtful : dict of str to str
        The reason for each column that was left out because its role is uncertain.
    summary : str
        The participants, days, targets and sensors that the draft reads, and what it leaves out.

    Examples
    --------
    >>> import tempfile
    >>> import mindcast
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = mindcast.simulate(people=4, days=30).save(f"{directory}/data")
    ...     draft = mindcast.init(f"{directory}/data", f"{directory}/draft.toml")
    >>> sorted(draft.keys["targets"])
    ['anxiety', 'mood', 'overwhelmed']
    >>> draft.questions
    ()
    """

    path: Path
    keys: dict[str, Any]
    text: str
    layouts: tuple[str, ...]
    questions: tuple[str, ...]
    unused: dict[Path, str]
    doubtful: dict[str, str]
    summary: str

    def __repr__(self) -> str:
        return self.text


def draft_study(paths: Sequence[Path], path: Path, timezone: str | None = None) -> Draft:
    part, keys = _guess(paths, timezone)
    study = _try(keys)
    if isinstance(study, Study):
        held = [set(table.participants) for table in study.tables]
        if add_id_join_keys(keys, held, part.rosters):
            study = _try(keys)
            part.unused.pop(Path(keys.get("ids", {}).get("path", "")), None)
    _start_paths_at(keys, path.parent)
    open_questions = [
        (section, value)
        for section in (keys, *keys["tables"], keys.get("targets", {}))
        for value in section.values()
        if isinstance(value, OpenQuestion)
    ]
    questions = [
        f"{section['path']}: {question.why}" if "path" in section else question.why
        for section, question in open_questions
    ]
    # The trial reading assumes a time zone, so only another question can explain its error.
    is_explained = any(question is not TIMEZONE_QUESTION for _, question in open_questions)
    if isinstance(study, InputError) and not is_explained:
        questions.append(str(study))
    logger.info(
        "Drafted %d tables, with %d open questions and %d unused files",
        len(keys["tables"]),
        len(questions),
        len(part.unused),
    )
    return Draft(
        path=path,
        keys=unwrap_guesses(keys),
        text=render_study_file(keys),
        layouts=tuple(part.layouts),
        questions=tuple(questions),
        unused=dict(sorted(part.unused.items())),
        doubtful=part.doubtful,
        summary="\n".join(summarize_draft(part, unwrap_guesses(keys), study)),
    )


def infer_known_study_keys(path: Path) -> dict[str, Any]:
    """The keys of a known study's own file or folder, in which nothing needs to be guessed."""
    part, keys = _guess([path], None)
    _start_paths_at(keys, path.parent)
    if keys["name"] not in part.layouts or contains_guess(keys):
        raise InputError(f"{path} is not a study file (.toml). Write one: mindcast init {path}")
    return dict(unwrap_guesses(keys))


def _guess(paths: Sequence[Path], timezone: str | None) -> tuple[PartialConfig, dict[str, Any]]:
    """What the files hold, and the study file's keys with their paths in full."""
    root = paths[0].resolve()
    owner = root.name if root.is_dir() else root.parent.name
    given = PartialConfig({"timezone": validate_timezone(timezone)} if timezone else {})
    part = _look(list_files(paths), owner, given)
    if not part.keys.get("tables"):
        doubts = (f"Column left out: {column}. {why}" for column, why in part.doubtful.items())
        why = next(doubts, next(iter(part.unused.values()), "No file there has a header."))
        raise InputError(f"Found no table to use in {', '.join(map(str, paths))}. {why}".strip())
    _prefer_named_targets(part.keys)
    name = root.name if root.is_dir() else root.stem
    keys: dict[str, Any] = {"name": name} | part.keys | _concepts_and_columns(part)
    for table in _sources(keys):
        # A lone file is that of the participant who is named in its path, or of the only one.
        owners = part.ids & set(re.split(r"[/.]", table["path"]))
        owners = owners or part.ids & set(re.split(r"[/._ ]", table["path"])) or part.ids
        if unwrap_guesses(table).get("participant_id") == owner and len(owners) == 1:
            table["participant_id"] = GuessedValue(min(owners))
    if keys.get("history") and part.guessed:
        keys["history"] = GuessedValue(
            keys["history"], "self-reports that are inputs, and not forecast"
        )
    if "zone" in keys.get("participants", {}) and keys.get("timezone") is TIMEZONE_QUESTION:
        del keys["timezone"]
    return part, keys


def _sources(keys: dict[str, Any]) -> list[dict[str, Any]]:
    return [*keys["tables"], *(keys[key] for key in ("participants", "ids") if key in keys)]


def _start_paths_at(keys: dict[str, Any], folder: Path) -> None:
    for source in _sources(keys):
        source["path"] = make_pattern_relative(source["path"], folder.resolve())


def _try(keys: dict[str, Any]) -> Study | InputError:
    """Any zone will do for counting people and days."""
    trial = unwrap_guesses(
        keys | {"timezone": "UTC"} if keys.get("timezone") is TIMEZONE_QUESTION else keys
    )
    try:
        return read_study_file(
            StudyFile(parse_study_spec(trial, "The study file"), Path(), "The study file")
        )
    except InputError as error:
        return error


def _look(files: list[Path], owner: str, study: PartialConfig) -> PartialConfig:
    """Add to `study` what the layouts make of the files, and then a guess for each other table."""
    problems: dict[Path, str] = {}

    @cache
    def header(file: Path, landmark: str | None, sheet: str | None) -> list[str]:
        try:
            return read_column_names(file, landmark, sheet)
        except InputError as error:
            problems[file] = str(error)
            return []

    for layout in read_layouts():
        part, claimed = apply_layout(layout, files, owner, header, study)
        study.unused = {file: why for file, why in study.unused.items() if file not in claimed}
        study.merge(part)
        files = [file for file in files if file not in claimed]
    groups = group_similar_files([file for file in files if file not in study.unused], header)
    # A lone file is likely to have a column of ids, by which those in paths are then known.
    for group, sheet in sorted(groups, key=lambda found: len(found[0]) > 1):
        study.merge(guess_table(group, owner, {"sheet": sheet} if sheet else {}, study))
    study.unused |= {file: problems[file] for file in files if file in problems}
    return study


def _prefer_named_targets(keys: dict[str, Any]) -> None:
    """Beside items that are plainly mental states, a column such as `weekend` is only history."""
    targets = keys.get("targets", {})
    unnamed = [
        name
        for name, t in targets.items()
        if isinstance(t, GuessedValue) and t.has_unrecognized_name
    ]
    if len(unnamed) < len(targets):
        keys["targets"] = {name: targets[name] for name in targets if name not in unnamed}
        keys["history"] = [*keys.get("history", []), *unnamed]


def _concepts_and_columns(study: PartialConfig) -> dict[str, Any]:
    everything = list(study.roles)
    prefixes = Counter(column.partition("_")[0] + "_*" for column in everything if "_" in column)
    patterns = study.patterns + [
        p for p, count in prefixes.items() if count >= MIN_COLUMNS_FOR_PATTERN
    ]
    concepts = {}
    for concept in sorted(
        filter(None, set(study.roles.values()) - {SELF_REPORT_ROLE}), key=_usual_order
    ):
        columns = sorted(
            (c for c, role in study.roles.items() if role == concept), key=normalize_column_name
        )
        listed = []
        for pattern in patterns:
            covered = set(match_columns([pattern], everything))
            if len(covered) > 1 and covered <= set(columns):
                listed.append(pattern)
                columns = [column for column in columns if column not in covered]
        concepts[concept] = GuessedValue(columns + listed) if study.guessed else columns + listed
    described = study.keys.get("columns", {})
    used = [column for column, role in study.roles.items() if role]
    described = {
        pattern: described[pattern] for pattern in described if match_columns([pattern], used)
    }
    if study.layouts and not study.guessed:
        common = tomllib.loads((package_files(__name__) / "common_columns.toml").read_text("utf-8"))
        described |= {
            c: d
            for c in used
            if not get_column_setting(described, c) and (d := get_column_setting(common, c))
        }
    return {"concepts": concepts, "columns": described}


def _usual_order(concept: str) -> tuple[int, str]:
    usual = ("sleep", "activity", "regularity", "cardiac", "context")
    return usual.index(concept) if concept in usual else len(usual), concept
