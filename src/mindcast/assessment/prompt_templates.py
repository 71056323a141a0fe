"""Load prompt templates from a package's `prompts/` directory.

A template has sections separated by a line `---`: the system message, any number of example
pairs of a user message and a reply, and the final user message.
"""

from functools import cache
from importlib.resources import files
from string import Template

from mindcast.llm import Prompt, chat

SECTION_SEPARATOR = "\n---\n"


def render_prompt(name: str, package: str = "mindcast.assessment", /, **values: object) -> Prompt:
    """Substitute `values` in the template `prompts/<name>.txt` of `package`."""
    sections = [section.substitute(values) for section in _load_sections(package, name)]
    system_message, *examples, user_message = sections
    return chat(system_message, user_message, zip(examples[::2], examples[1::2], strict=True))


@cache
def _load_sections(package: str, name: str) -> list[Template]:
    text = (files(package) / "prompts" / f"{name}.txt").read_text("utf-8")
    return [Template(section.strip()) for section in text.split(SECTION_SEPARATOR)]
