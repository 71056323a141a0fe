import hashlib
import sqlite3
import stat
from dataclasses import replace

import pytest

from mindcast.llm import Failure, chat
from mindcast.llm.cache import open_cache
from mindcast.llm.request import LLMReply, LLMRequest
from mindcast.utils.errors import InputError

REQUEST = LLMRequest("write", chat("system", "private words"), 9, "{}", 0.5, 2)
CACHE_FILE = "llm-cache/replies.sqlite"


def test_cache_format_1_is_readable(tmp_path):
    key = (
        '["model", {"max_tokens": 9, "prompt": [["system", "system"], ["user", "private words"]], '
        '"schema": "{}", "seed": 2, "task": "write", "temperature": 0.5}]'
    )
    reply = (
        '{"text": "{", "next_tokens": {}, "loss": null, "tokens_read": 7, "tokens_written": 9, '
        '"failure": {"kind": "cut-off", "detail": "why"}}'
    )
    (tmp_path / CACHE_FILE).parent.mkdir()
    database = sqlite3.connect(tmp_path / CACHE_FILE)
    database.executescript(f"""
        CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
        INSERT INTO replies VALUES ('{hashlib.sha256(key.encode()).hexdigest()}', '{reply}');
        PRAGMA user_version = 1;
    """)
    database.close()
    with open_cache(tmp_path) as cache:
        assert cache.get_reply("model", REQUEST) == LLMReply(
            "{", {}, None, 7, 9, Failure("cut-off", "why")
        )


@pytest.mark.parametrize(
    "change",
    [
        {"task": "next-token"},
        {"prompt": chat("another", "private words")},
        {"max_tokens": 10},
        {"schema": None},
        {"temperature": 0.0},
        {"seed": 3},
    ],
)
def test_every_request_field_is_in_the_cache_key(tmp_path, change):
    with open_cache(tmp_path) as cache:
        cache.store_replies("model", [(REQUEST, LLMReply("hello"))])
        assert cache.get_reply("model", REQUEST) == LLMReply("hello")
        assert cache.get_reply("model", replace(REQUEST, **change)) is None
        assert cache.get_reply("another model", REQUEST) is None


def test_cache_is_owner_only_and_stores_no_prompt(tmp_path):
    (tmp_path / CACHE_FILE).parent.mkdir(mode=0o755)
    (tmp_path / CACHE_FILE).touch(mode=0o644)
    with open_cache(tmp_path) as cache:
        cache.store_replies("model", [(REQUEST, LLMReply("hello"))])
    assert stat.S_IMODE((tmp_path / CACHE_FILE).stat().st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / CACHE_FILE).parent.stat().st_mode) == 0o700
    assert b"private words" not in (tmp_path / CACHE_FILE).read_bytes()


def test_cache_in_a_group_shared_directory_is_group_writable(tmp_path):
    tmp_path.chmod(0o2770)
    with open_cache(tmp_path):
        assert stat.S_IMODE((tmp_path / CACHE_FILE).stat().st_mode) == 0o660


def test_newer_cache_format_is_rejected(tmp_path):
    with open_cache(tmp_path) as cache:
        cache.database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="later mindcast"), open_cache(tmp_path):
        pass


def test_corrupt_cache_error_gives_a_remedy(tmp_path):
    (tmp_path / CACHE_FILE).parent.mkdir()
    (tmp_path / CACHE_FILE).write_text("not a database" * 100)
    with pytest.raises(InputError, match="delete it"), open_cache(tmp_path):
        pass


def test_output_path_that_is_a_file_error_gives_a_remedy(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="Name an output directory"), open_cache(tmp_path / "out"):
        pass
