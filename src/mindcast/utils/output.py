"""Write the files of a run as one transaction, so that a failure leaves earlier output intact.

Libraries replace a single file atomically, but not a set of files in a directory that also holds
a user's files. This module therefore keeps a journal in a staging directory:

    .mindcast-unfinished/new/      the new files, until each is moved to the output directory
    .mindcast-unfinished/old/      backups of the files that they replace
    .mindcast-unfinished/journal   for each file name, whether the file existed before

The transaction is committed when the last file has left `new/`.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from stat import S_IMODE

import polars as pl
from filelock import FileLock

from mindcast.utils.csv_escaping import escape_formulas
from mindcast.utils.errors import InputError

logger = logging.getLogger(__name__)

PRIVATE_DIRECTORY_MODE = 0o700
PRIVATE_FILE_MODE = 0o600
TEAM_DIRECTORY_MODE = 0o2770
TEAM_FILE_MODE = 0o660

LOCK_FILE_NAME = ".mindcast-lock"
OWNED_FILES_NAME = ".mindcast-files"
STAGING_DIRECTORY_NAME = ".mindcast-unfinished"

# A path is a finished file, which is moved. A frame, or a sequence of batches, is written as CSV.
type FileContent = str | bytes | Path | pl.DataFrame | Iterable[pl.DataFrame]


def write_files(
    output_directory: str | Path, files: Mapping[str, FileContent], stale_pattern: str = ""
) -> Path:
    """Write all of `files` or none of them, replacing only files that mindcast wrote.

    Parameters
    ----------
    output_directory : str or pathlib.Path
        Created if it does not exist.
    files : mapping of str to FileContent
        Contents by file name. The last file, usually the page, is never in the directory together
        with files of a different run.
    stale_pattern : str, optional
        Glob pattern. Matching files that mindcast wrote earlier are deleted, unless in `files`.

    Returns
    -------
    pathlib.Path
        The output directory.
    """
    output_directory = Path(output_directory).expanduser()
    try:
        file_mode = make_private_directory(output_directory)
        with FileLock(output_directory / LOCK_FILE_NAME, mode=file_mode):
            _roll_back_transaction(output_directory)  # left by a process that was killed
            previous_names = _record_owned_files(output_directory, list(files), file_mode)
            try:
                _write_staged_files(output_directory, files, file_mode)
                _commit_transaction(output_directory, list(files))
            finally:
                _roll_back_transaction(output_directory)
            if stale_pattern:
                _delete_files(output_directory, stale_pattern, previous_names - set(files))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Cannot write to {output_directory}: {cause}. Name a directory that you can write to, "
            "on a disk with free space, and close any of its files that another program has open."
        ) from error
    logger.info("Wrote %s to %s", ", ".join(files), output_directory)
    return output_directory


def make_private_directory(directory: Path) -> int:
    """Create `directory` if it does not exist, and return the permission bits for its files.

    Files are readable by their owner only, unless the directory has `TEAM_DIRECTORY_MODE`
    (`chmod 2770`). Such a directory shares its files and new subdirectories with its group.
    """
    if not directory.is_dir():
        is_team_parent = make_private_directory(directory.parent) == TEAM_FILE_MODE
        directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        if is_team_parent:
            directory.chmod(TEAM_DIRECTORY_MODE)
    is_team_directory = S_IMODE(directory.stat().st_mode) == TEAM_DIRECTORY_MODE
    return TEAM_FILE_MODE if is_team_directory else PRIVATE_FILE_MODE


def _record_owned_files(output_directory: Path, names: list[str], file_mode: int) -> set[str]:
    """Append `names` to the list of files that mindcast wrote, and return the previous list.

    Raises `InputError` if a file that is not on the list has one of the names.
    """
    list_path = output_directory / OWNED_FILES_NAME
    if not list_path.exists():
        list_path.touch()
        list_path.chmod(file_mode)
    previous_names = set(list_path.read_text().splitlines())
    new_names = [name for name in names if name not in previous_names]
    for name in new_names:
        if os.path.lexists(output_directory / name):
            raise InputError(
                f"{output_directory / name} was not written by mindcast, and would be replaced. "
                "Name another directory, or move the file."
            )
    with list_path.open("a") as file:
        file.writelines(f"\n{name}" for name in new_names)
    return previous_names


def _write_staged_files(
    output_directory: Path, files: Mapping[str, FileContent], file_mode: int
) -> None:
    new_directory = output_directory / STAGING_DIRECTORY_NAME / "new"
    make_private_directory(new_directory)
    for name, content in files.items():
        _write_file(new_directory / name, content)
        (new_directory / name).chmod(file_mode)


def _write_file(path: Path, content: FileContent) -> None:
    if isinstance(content, Path):
        content.replace(path)
    elif isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        batches = [content] if isinstance(content, pl.DataFrame) else content
        with path.open("wb") as file:
            for batch in batches:
                escape_formulas(batch).write_csv(
                    file,
                    include_header=file.tell() == 0,
                    datetime_format="%Y-%m-%dT%H:%M:%S",
                    time_format="%H:%M:%S",
                )


def _commit_transaction(output_directory: Path, names: list[str]) -> None:
    """Back up the existing files, write the journal, and move the staged files into position."""
    staging_directory = output_directory / STAGING_DIRECTORY_NAME
    backup_directory = staging_directory / "old"
    existed_before = {name: (output_directory / name).exists() for name in names}
    make_private_directory(backup_directory)
    for name in filter(existed_before.get, names):
        try:
            (backup_directory / name).hardlink_to(output_directory / name)
        except OSError:  # USB drives and some network shares do not support hard links
            shutil.copy2(output_directory / name, backup_directory)

    temporary_journal_path = staging_directory / "draft"
    temporary_journal_path.write_text(json.dumps(existed_before))
    temporary_journal_path.rename(staging_directory / "journal")

    if len(names) > 1:  # the previous page must not be visible beside the new tables
        (output_directory / names[-1]).unlink(missing_ok=True)
    for name in names:
        (staging_directory / "new" / name).replace(output_directory / name)


def _roll_back_transaction(output_directory: Path) -> None:
    """Undo an uncommitted transaction, and delete the staging directory.

    This function is idempotent, so it can itself be killed and run again.
    """
    staging_directory = output_directory / STAGING_DIRECTORY_NAME
    journal_path = staging_directory / "journal"
    if journal_path.exists():
        journal = json.loads(journal_path.read_text())
        # Only the base name is used, so that a journal cannot refer to another directory.
        existed_before = {Path(name).name: existed for name, existed in journal.items()}
        *other_names, last_name = existed_before
        is_committed = not (staging_directory / "new" / last_name).exists()
        if not is_committed:
            other_names.sort(key=lambda name: not existed_before[name])
            for name in [*other_names, last_name]:
                backup_path = staging_directory / "old" / name
                if not existed_before[name]:
                    (output_directory / name).unlink(missing_ok=True)
                elif backup_path.exists():
                    backup_path.replace(output_directory / name)
        journal_path.unlink()
    shutil.rmtree(staging_directory, ignore_errors=True)


def _delete_files(directory: Path, pattern: str, deletable_names: set[str]) -> None:
    for path in directory.glob(pattern):
        if path.name in deletable_names:
            path.unlink()
