import csv
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import polars as pl
import pytest
from filelock import FileLock

from mindcast import InputError, simulate
from mindcast.utils.output import LOCK_FILE_NAME, STAGING_DIRECTORY_NAME, write_files

OLD_FILES = {"a.csv": "old", "b.csv": "old", "page.html": "old"}
NEW_FILES = {"added.csv": "new", "a.csv": "new", "b.csv": "new", "page.html": "new"}
USER_FILES = {"mine.txt": "the user's"}


@pytest.fixture
def output_directory(tmp_path):
    write_files(tmp_path, OLD_FILES)
    (tmp_path / "mine.txt").write_text(USER_FILES["mine.txt"])
    return tmp_path


def read_visible_files(output_directory):
    return {path.name: path.read_text() for path in output_directory.glob("[!.]*")}


def test_full_disk_leaves_previous_output_intact(output_directory, monkeypatch):
    write = Path.write_bytes

    def write_until_disk_is_full(path, content):
        if path.name == "b.csv":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_disk_is_full)
    with pytest.raises(InputError, match="No space left"):
        write_files(output_directory, NEW_FILES)
    assert read_visible_files(output_directory) == OLD_FILES | USER_FILES
    assert not (output_directory / STAGING_DIRECTORY_NAME).exists()


@pytest.mark.parametrize("supports_hard_links", [True, False])
def test_locked_file_rolls_back_all_files(output_directory, monkeypatch, supports_hard_links):
    replace = Path.replace

    def replace_unless_locked(path, target):
        if path.parts[-2:] == ("new", "b.csv"):
            raise PermissionError(13, "Permission denied")
        replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    if not supports_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", Mock(side_effect=PermissionError))
    with pytest.raises(InputError, match="close any of its files"):
        write_files(output_directory, NEW_FILES)
    assert read_visible_files(output_directory) == OLD_FILES | USER_FILES


KILL_AT_EACH_STEP_SCRIPT = """
import os, sys
from mindcast.utils.output import write_files
for step in range(100):
    if not os.fork():
        steps = iter(range(step))
        def hook(event, _):
            if event.startswith(("os.", "open")) and next(steps, None) is None:
                os._exit(9)
        sys.addaudithook(hook)
        write_files(f"{sys.argv[1]}/{step}", %r)
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kill_at_any_step_is_rolled_back_by_next_run(tmp_path):
    directories = [write_files(tmp_path / str(step), OLD_FILES) for step in range(100)]
    subprocess.run(
        [sys.executable, "-c", KILL_AT_EACH_STEP_SCRIPT % NEW_FILES, tmp_path], check=True
    )
    contents = [read_visible_files(output_directory) for output_directory in directories]
    assert (contents[0], contents[-1]) == (OLD_FILES, NEW_FILES)
    interrupted = [
        output_directory
        for output_directory, files in zip(directories, contents, strict=True)
        if files not in (OLD_FILES, NEW_FILES)
    ]
    assert interrupted
    for output_directory in interrupted:
        assert "page.html" not in read_visible_files(output_directory)
        write_files(output_directory, {"other.txt": "any later run"})
        assert read_visible_files(output_directory) == OLD_FILES | {"other.txt": "any later run"}


def test_concurrent_runs_do_not_interleave(tmp_path):
    def write_and_read(number):
        write_files(tmp_path, dict.fromkeys(NEW_FILES, str(number)))
        with FileLock(tmp_path / LOCK_FILE_NAME):
            return set(read_visible_files(tmp_path).values())

    with ThreadPoolExecutor(4) as pool:
        assert all(len(runs) == 1 for runs in pool.map(write_and_read, range(12)))


def test_user_file_is_never_replaced(output_directory):
    with pytest.raises(InputError, match=r"mine\.txt was not written by mindcast"):
        write_files(output_directory, NEW_FILES | {"mine.txt": "new"})
    write_files(output_directory, {"page.html": "new"}, stale_pattern="*")
    assert read_visible_files(output_directory) == {"page.html": "new"} | USER_FILES


def test_unrelated_lock_file_does_not_allow_replacing_user_files(tmp_path):
    for name, text in (OLD_FILES | {".lock": ""}).items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="was not written by mindcast"):
        write_files(tmp_path, NEW_FILES)
    assert read_visible_files(tmp_path) == OLD_FILES


@pytest.mark.parametrize(
    ("parent_mode", "directory_mode", "file_mode"),
    [(0o777, 0o700, 0o600), (0o2775, 0o700, 0o600), (0o2770, 0o770, 0o660)],
)
def test_output_is_private_unless_directory_has_team_mode(
    tmp_path, parent_mode, directory_mode, file_mode
):
    tmp_path.chmod(parent_mode)
    for output_directory in (tmp_path, tmp_path / "weeks" / "first"):
        write_files(output_directory, OLD_FILES)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")}
    assert modes == {(True, directory_mode), (False, file_mode)}


def test_simulation_does_not_replace_real_study(tmp_path):
    write_files(tmp_path, {"study.toml": 'name = "Real"'})  # as init does
    with pytest.raises(InputError, match="is a real study's"):
        simulate(people=2, days=5).save(tmp_path)


def test_batches_are_written_with_one_header(tmp_path):
    write_files(tmp_path, {"t.csv": pl.DataFrame({"n": [1, 2, 3]}).iter_slices(2)})
    assert read_visible_files(tmp_path) == {"t.csv": "n\n1\n2\n3\n"}


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    text = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "\tx", "-1", "p-01"]
    write_files(tmp_path, {"t.csv": pl.DataFrame({"text": text, "number": -1.5})})
    rows = list(csv.reader((tmp_path / "t.csv").open()))[1:]
    assert [row[0] for row in rows] == [f"'{value}" for value in text[:5]] + text[5:]
    assert {row[1] for row in rows} == {"-1.5"}
