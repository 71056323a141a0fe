import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.slow
def test_tutorial_commands_print_documented_output(tmp_path, open_page):
    shutil.copy(DOCS / "tutorial/raw_files.py", tmp_path)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    programs = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    printed = ""
    blocks = re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)
    for kind, block in blocks:
        if kind == "text":
            assert all(line in printed for line in block.splitlines()), printed
        else:
            line = [*programs[kind], block]
            printed = subprocess.check_output(line, cwd=tmp_path, env=environment, text=True)
    assert "better" in printed
    assert open_page(tmp_path / "week/review.html").get_by_text("Phone within").count()


def test_manual_links_resolve():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors, (page.name, path, anchor)
