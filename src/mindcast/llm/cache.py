"""A cache of replies on disk, so that an interrupted run resumes and a repeated one is free.

Format 1 is an SQLite file whose `user_version` is 1. The table `replies` maps the SHA-256 digest
of a model's identity and an `LLMRequest` to an `LLMReply` as JSON. Prompts are not stored. The
table `models` holds the identity that was last seen at each address. Renaming a field of either
class needs a new format.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from stat import S_IMODE

from mindcast.llm.request import Failure, LLMReply, LLMRequest, ReplyBatch
from mindcast.utils.errors import InputError
from mindcast.utils.output import make_private_directory

CACHE_DIRECTORY_NAME = "llm-cache"
CACHE_FILE_NAME = "replies.sqlite"
CACHE_FORMAT = 1
LOCK_TIMEOUT_SECONDS = 60
OWNER_ONLY_FILE_MODE = 0o600
OWNER_ONLY_DIRECTORY_MODE = 0o700
CREATE_TABLES_SQL = f"""
    CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS models (address TEXT PRIMARY KEY, identity TEXT NOT NULL);
    PRAGMA user_version = {CACHE_FORMAT};
"""


@dataclass(frozen=True)
class ReplyCache:
    """An open cache. Use `open_cache` to get one."""

    database: sqlite3.Connection

    def get_reply(self, identity: str, request: LLMRequest) -> LLMReply | None:
        """Return the stored reply of the model with this `identity`, if there is one."""
        query = "SELECT reply FROM replies WHERE key = ?"
        row = self.database.execute(query, (_compute_key(identity, request),)).fetchone()
        if row is None:
            return None
        fields = json.loads(row[0])
        failure = Failure(**fields["failure"]) if fields["failure"] else None
        return LLMReply(**fields | {"failure": failure})

    def store_replies(self, identity: str, batch: ReplyBatch) -> None:
        """Write the replies in `batch`, except for failures that a retry might fix."""
        rows = [
            (_compute_key(identity, request), json.dumps(asdict(reply)))
            for request, reply in batch
            if reply.is_final(request)
        ]
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)

    def get_last_identity(self, address: str) -> str | None:
        """Return the identity of the model that was last seen at `address`."""
        query = "SELECT identity FROM models WHERE address = ?"
        row = self.database.execute(query, (address,)).fetchone()
        return row[0] if row else None

    def store_identity(self, address: str, identity: str) -> None:
        """Write the identity of the model that is now at `address`."""
        with self.database:
            query = "INSERT OR REPLACE INTO models VALUES (?, ?)"
            self.database.execute(query, (address, identity))


@contextmanager
def open_cache(output_directory: Path) -> Iterator[ReplyCache]:
    """Open the cache inside `output_directory`, creating it if necessary."""
    path = _create_cache_file(output_directory / CACHE_DIRECTORY_NAME)
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > CACHE_FORMAT:
                raise InputError(
                    f"{path} was written by a later mindcast. Upgrade, or use another directory."
                )
            database.executescript(CREATE_TABLES_SQL)
            yield ReplyCache(database)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"Cannot use {path}: {error}. Check that the disk has room. "
            "If the file is damaged, delete it, and the LLM will be asked again."
        ) from error


def _create_cache_file(directory: Path) -> Path:
    """Create the file. Replies are health data, so it gets the same permissions as results."""
    path = directory / CACHE_FILE_NAME
    gitignore_path = directory / ".gitignore"
    try:
        file_mode = make_private_directory(directory)
        # Unless a team shares the directory, undo any wider permissions that copying gave it.
        if file_mode == OWNER_ONLY_FILE_MODE:
            directory.chmod(OWNER_ONLY_DIRECTORY_MODE)
        for file in (path, gitignore_path):
            file.touch(file_mode)
            if S_IMODE(file.stat().st_mode) != file_mode:
                file.chmod(file_mode)
        gitignore_path.write_text("*\n")
    except OSError as error:
        raise InputError(
            f"Cannot keep the LLM's replies in {directory}: {error.strerror}. "
            "Name an output directory that you own and can write to."
        ) from error
    return path


def _compute_key(identity: str, request: LLMRequest) -> str:
    text = json.dumps([identity, vars(request)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
