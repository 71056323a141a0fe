import ast
import re
from pathlib import Path

import mindcast

PACKAGE = Path(mindcast.__file__).parent
OTHER_PROGRAMS = "llama-server|accelerate launch"


def test_library_messages_mention_no_command_line_flag():
    texts = [
        (file.name, node.value)
        for file in PACKAGE.rglob("*.py")
        if "cli" not in file.relative_to(PACKAGE).parts
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    flagged = [(name, text) for name, text in texts if re.search(r"(?<![\w(-])--[a-z]", text)]
    assert flagged
    assert [(name, text) for name, text in flagged if not re.search(OTHER_PROGRAMS, text)] == []
