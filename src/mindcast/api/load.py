"""Load a study from a file, a dictionary, a known study's directory, or a frame."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mindcast.io.load import StudyFile, read_study_file
from mindcast.study import Study
from mindcast.study.spec import StudySpec, parse_study_spec, read_study_spec
from mindcast.study.table_spec import TableSpec
from mindcast.utils.errors import InputError
lazy from mindcast.config_inference import infer_known_study_keys

type DataFrameLike = Any  # a Polars or pandas frame; pandas is not a dependency
type StudySource = Study | str | Path | Mapping[str, Any] | DataFrameLike

DEFAULT_STUDY_FILE_NAME = "study.toml"
IN_MEMORY_STUDY_LABEL = "The study"  # used in error messages instead of a path


def load_study(source: StudySource, *, tolerant: bool = False, **keys: Any) -> Study:
    """Read a study's tables, and validate them against its study file.

    Parameters
    ----------
    source : str, pathlib.Path, dict, DataFrame or Study
        A study file, or a directory that contains ``study.toml``; the file or directory of a known
        public study; the study file's keys as a dictionary, in which a table can have a frame as
        its ``data``; or one Polars or pandas frame. A :class:`Study` is returned unchanged.
    tolerant : bool, default=False
        If True, a cell, row or file that cannot be read is skipped and listed in
        ``Study.faults``, instead of raising an error.
    **keys
        With a frame as `source`, the keys of its table and of the study.

    Returns
    -------
    Study
        The loaded study, which every other function accepts.

    Raises
    ------
    InputError
        If a key or a table is invalid, or the study has no target.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.load_study(
    ...     mindcast.simulate(people=3).answers,
    ...     participant="id",
    ...     time="date",
    ...     targets={"mood": {"levels": [1, 2, 3, 4, 5], "worse": "low"}},
    ... )
    >>> len(study.participants), list(study.targets)
    (3, ['mood'])
    """
    study = read_study(source, tolerant=tolerant, **keys)
    require_targets(study)
    return study


def require_targets(study: Study) -> None:
    """Raise `InputError` if `study` has no target."""
    if not study.targets:
        raise InputError(
            "The study has nothing to forecast. Name a self-report column under [targets], as in "
            'mood = { levels = [1, 2, 3, 4, 5], worse = "low" }.'
        )


def read_study(
    source: StudySource, *, tolerant: bool = False, alerts_only: bool = False, **keys: Any
) -> Study:
    """Read a study as `load_study` does, without requiring a target."""
    resolved = resolve_study_source(source, **keys)
    if isinstance(resolved, Study):
        return resolved
    return read_study_file(resolved, tolerant, alerts_only)


def resolve_study_source(source: StudySource, **keys: Any) -> Study | StudyFile:
    """Parse the configuration that `source` refers to, without reading its tables."""
    if isinstance(source, Study | str | Path | Mapping) and keys:
        raise InputError(f"`{next(iter(keys))}` goes with a frame. Put it among the study's keys.")
    if isinstance(source, Study):
        return source
    if isinstance(source, str | Path):
        return _resolve_path(Path(source).expanduser())
    study_keys = dict(source) if isinstance(source, Mapping) else _build_frame_keys(source, keys)
    spec = parse_study_spec(study_keys, IN_MEMORY_STUDY_LABEL)
    return StudyFile(spec, Path(), IN_MEMORY_STUDY_LABEL)


def _resolve_path(path: Path) -> StudyFile:
    if (path / DEFAULT_STUDY_FILE_NAME).is_file():
        path = path / DEFAULT_STUDY_FILE_NAME
    if path.suffix.lower() == ".toml" or not path.exists():
        return StudyFile(read_study_spec(path), path.parent, str(path), path)
    spec = parse_study_spec(infer_known_study_keys(path), str(path))
    study_path = path / DEFAULT_STUDY_FILE_NAME if path.is_dir() else path
    return StudyFile(spec, path.parent, str(path), study_path)


def _build_frame_keys(frame: DataFrameLike, keys: dict[str, Any]) -> dict[str, Any]:
    """Divide `keys` between the study and its single table, whose data is `frame`."""
    table_key_names = TableSpec.model_fields.keys() - StudySpec.model_fields.keys()
    table_keys = {name: value for name, value in keys.items() if name in table_key_names}
    study_keys = {name: value for name, value in keys.items() if name not in table_key_names}
    return study_keys | {"tables": [table_keys | {"data": frame}]}
