"""Settings for the examples in docstrings, which pytest runs as doctests."""

import pytest

HUB_MODEL_PREFIX = "HuggingFaceTB/"


def pytest_itemcollected(item):
    """Mark an example that runs a real language model as slow."""
    if isinstance(item, pytest.DoctestItem) and any(
        HUB_MODEL_PREFIX in example.source for example in item.dtest.examples
    ):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def run_doctest_in_temporary_directory(request):
    """Let an example write to relative paths, as a user would."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
