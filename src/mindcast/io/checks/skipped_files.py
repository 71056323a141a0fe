"""Find the data files that are in the same directories as a study's own, but are not read."""

import glob
from itertools import islice
from pathlib import Path, PurePosixPath

from mindcast.io.formats import TABLE_SUFFIXES
from mindcast.io.path_patterns import convert_to_glob, find_files, is_data_file_name
from mindcast.study.spec import StudySpec

MAX_INSPECTED_FILES = 100_000  # in each table's directories


def find_skipped_files(spec: StudySpec, base_directory: Path) -> tuple[str, ...]:
    """Return the sorted paths of those files, as seen from `base_directory`."""
    sources = (*spec.tables, spec.participants, spec.ids)
    patterns = [source.path for source in sources if source and source.path]
    used_files = {file for pattern in patterns for file in find_files(pattern, base_directory)}
    used_files.add(base_directory / str(spec.review.contacts))
    sibling_patterns = {
        str(PurePosixPath(convert_to_glob(pattern)).with_name("*")) for pattern in patterns
    }
    skipped_files = set()
    for pattern in sibling_patterns:
        names = glob.iglob(pattern, root_dir=base_directory, recursive=True)  # noqa: PTH207
        for name in islice(names, MAX_INSPECTED_FILES):
            file = base_directory / name
            is_table = file.suffix.lower() in TABLE_SUFFIXES and is_data_file_name(file.name)
            if is_table and file not in used_files:
                skipped_files.add(Path(name).as_posix())
    return tuple(sorted(skipped_files))
