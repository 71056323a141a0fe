import pytest

from mindcast.api.init import init
from mindcast.api.load import read_study
from tests.io.conftest import get_cleaning_count  # noqa: F401


@pytest.fixture
def run_init(tmp_path):
    """Write `files`, a mapping from path to text or frame, and run `init` on their directory."""

    def write_and_init(files, **options):
        for name, content in files.items():
            path = tmp_path / "data [1]" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else content.write_csv())
        return init(tmp_path / "data [1]", tmp_path / "new/study.toml", **options)

    return write_and_init


@pytest.fixture
def load_inferred_study(run_init):
    """Run `init` on `files`, and load the study file that it writes."""
    return lambda files, **options: read_study(run_init(files, **options).path)
