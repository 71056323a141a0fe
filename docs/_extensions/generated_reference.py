"""A Sphinx extension that appends generated Markdown to the pages in `reference/`."""

import inspect
import json
from collections.abc import Iterator
from datetime import time
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.inspect import signature_from_str, stringify_signature
from typer.main import get_command

import mindcast
from mindcast.cli import app
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import ALL_COLUMNS_BY_DEFAULT

EXTENSION_NAMES = (
    ("autoclass", "mindcast.models.About"),
    ("autoclass", "mindcast.models.Forecast"),
    ("autofunction", "mindcast.llm.chat"),
    ("autoclass", "mindcast.llm.Choice"),
    ("autoclass", "mindcast.llm.Structured"),
    ("autoclass", "mindcast.llm.Perplexity"),
    ("autoclass", "mindcast.llm.Failure"),
)
TOML_TYPE_NAMES = {
    Any: "string or frame",
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
}


def generate_api_reference() -> Iterator[str]:
    """Yield an autodoc directive for each name in `mindcast.__all__`."""
    members = {name: getattr(mindcast, name) for name in sorted(mindcast.__all__)}
    yield "## Functions\n\n```{eval-rst}\n.. currentmodule:: mindcast\n"
    for name, member in members.items():
        if inspect.isfunction(member):
            yield f".. autofunction:: {name}"
    yield "```\n\n## Classes\n\n```{eval-rst}"
    for name, member in members.items():
        if inspect.isclass(member):
            # A result class has no documented constructor, so its signature is omitted.
            signature = "" if "\nParameters\n---" in inspect.getdoc(member) else "()"
            yield f".. autoclass:: {name}{signature}\n   :members:\n"
    yield "```\n\n## For your own models and questions\n\n```{eval-rst}"
    for directive, path in EXTENSION_NAMES:
        yield f".. {directive}:: {path}"
    yield "```"


def generate_command_reference(command: Any = None, path: str = "mindcast") -> Iterator[str]:
    """Yield a section for `command`, by default the program, and for each of its subcommands."""
    command = command or get_command(app)
    yield f"## `{path}`\n\n{inspect.cleandoc(command.help)}\n"
    if command.params:
        yield "| Argument or option | Default | Description |\n|---|---|---|"
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            usage = parameter.metavar or parameter.name.upper()
        else:
            flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
            usage = flags if parameter.is_flag else f"{flags} {parameter.metavar or 'VALUE'}"
        default = "required" if parameter.required else _format_default(parameter.default)
        yield _format_row(f"`{usage}`", default, parameter.help)
    yield ""
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from generate_command_reference(subcommand, f"{path} {name}")


def generate_study_file_reference(
    model: type[BaseModel] = StudySpec, title: str = "Top level", path: str = ""
) -> Iterator[str]:
    """Yield a table of the keys of `model`, and then a section for each nested table."""
    yield f"## {title}\n\n| Key | Type | Default | Description |\n|---|---|---|---|"
    nested_sections = []
    for name, field in model.model_fields.items():
        key = field.alias or name
        type_name = _format_type(field.annotation)
        if ALL_COLUMNS_BY_DEFAULT in field.metadata:
            type_name = (
                f"{_format_type(get_args(field.annotation)[1])}, or a table of those by column"
            )
        yield _format_row(
            f"`{key}`", type_name, _format_field_default(field), _find_doc(model, name)
        )
        if nested_model := _find_nested_model(field.annotation):
            container = get_origin(field.annotation)
            nested_path = f"{path}{key}.NAME" if container is dict else f"{path}{key}"
            header = f"[[{nested_path}]]" if container in (list, tuple) else f"[{nested_path}]"
            nested_sections.append((nested_model, f"`{header}`", f"{nested_path}."))
    yield ""
    for section in nested_sections:
        yield from generate_study_file_reference(*section)


def _find_doc(model: type[BaseModel], name: str) -> str:
    """Return the string literal below a field's declaration; without one, the build fails."""
    for base in model.__mro__:
        if name in inspect.get_annotations(base):
            attribute_docs = ModuleAnalyzer.for_module(base.__module__).find_attr_docs()
            return " ".join(attribute_docs[base.__qualname__, name])
    raise KeyError(name)


def _find_nested_model(annotation: Any) -> type[BaseModel] | None:
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_nested_model, get_args(annotation))), None)


def _format_type(annotation: Any) -> str:
    """Describe a type annotation in TOML's terms."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _format_type(annotation.__value__)
    if origin is Annotated:
        return _format_type(arguments[0])
    if origin is Literal:
        return " or ".join(f"`{json.dumps(value)}`" for value in arguments)
    if origin in (Union, UnionType):
        names = [_format_type(argument) for argument in arguments if argument is not NoneType]
        return " or ".join(dict.fromkeys(names))
    if origin in (list, tuple):
        return f"array of {_format_type(arguments[0])}"
    if origin is dict or _find_nested_model(annotation):
        return "table"
    return TOML_TYPE_NAMES.get(annotation, annotation.__name__.lower())


def _format_field_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, time):
        default = default.isoformat("minutes")
    is_scalar = isinstance(default, str | int | float)
    return f"`{json.dumps(default)}`" if is_scalar else ""


def _format_default(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    return "" if default is None else f"`{default}`"


def _format_row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


GENERATORS = {
    "reference/api": generate_api_reference,
    "reference/commands": generate_command_reference,
    "reference/study-file": generate_study_file_reference,
}


def append_generated_text(sphinx: Sphinx, document_name: str, source: list[str]) -> None:
    if document_name in GENERATORS:
        source[0] += "\n" + "\n".join(GENERATORS[document_name]()) + "\n"


def remove_annotations(
    sphinx: Sphinx, kind: str, name: str, member: Any, options: Any, signature: str | None, _: Any
) -> tuple[str, None] | None:
    """Omit the types that the docstring gives. A property has no signature, and keeps its type."""
    if not signature or kind == "property":
        return None
    return stringify_signature(signature_from_str(signature), show_annotation=False), None


def setup(sphinx: Sphinx) -> None:
    sphinx.connect("source-read", append_generated_text)
    sphinx.connect("autodoc-process-signature", remove_annotations)
