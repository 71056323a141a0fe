"""Draft a study file from a study's data files."""

import os
from collections.abc import Sequence
from pathlib import Path

from mindcast.api.load import DEFAULT_STUDY_FILE_NAME
from mindcast.config_inference import Draft, draft_study
from mindcast.utils.errors import InputError
from mindcast.utils.output import write_files


def init(
    paths: str | Path | Sequence[str | Path],
    output: str | Path = DEFAULT_STUDY_FILE_NAME,
    *,
    timezone: str | None = None,
) -> Draft:
    """Inspect data files, and write a commented study file that reads them.

    Parameters
    ----------
    paths : str, pathlib.Path or sequence of them
        Data files, or directories to search for them.
    output : str or pathlib.Path, default="study.toml"
        The study file to write, or its directory. An existing file is never replaced.
    timezone : str, optional
        The participants' time zone, such as ``"Europe/Oslo"``. Times in UTC require it.

    Returns
    -------
    Draft
        The file's text, a summary to confirm, and the questions that the data left open.

    Raises
    ------
    InputError
        If `output` exists, or `paths` contains no readable table.

    Examples
    --------
    >>> import mindcast
    >>> cohort = mindcast.simulate(people=5)
    >>> cohort.answers.write_csv("answers.csv")
    >>> cohort.sensors.write_csv("sensors.csv")
    >>> draft = mindcast.init(["answers.csv", "sensors.csv"], "study.toml")
    >>> "[targets]" in draft.text
    True
    """
    study_path = Path(output).expanduser()
    if study_path.is_dir() or not study_path.suffix:
        study_path = study_path / DEFAULT_STUDY_FILE_NAME
    if study_path.suffix.lower() != ".toml":
        raise InputError(f"`output` must be a file name that ends in .toml; got {study_path}.")
    if os.path.lexists(study_path):
        raise InputError(f"{study_path} already exists. Delete it, or name another `output`.")
    data_paths = [paths] if isinstance(paths, str | Path) else paths
    if not data_paths:
        raise InputError("`paths` is empty. Name at least one file or directory.")
    draft = draft_study([Path(path).expanduser() for path in data_paths], study_path, timezone)
    write_files(study_path.parent, {study_path.name: draft.text})
    return draft
